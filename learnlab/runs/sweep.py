"""A sweep's folder: sweep.json lists its trials, so that it resumes even if some never began."""

import functools
import itertools
import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from learnlab._system.files import write_json, write_table
from learnlab.config.plain import LENGTH_KEYS, difference, identity, leaves, length_of
from learnlab.config.spec import RunSpec
from learnlab.errors import Damage, Refusal
from learnlab.interfaces.metric import BITS_PER_BYTE, LOSS
from learnlab.runs.folder import FORMAT, Record, RunFolder, is_table_of, read_versioned, require_unused
from learnlab.runs.history import COMPLETED, DONE
from learnlab.runs.migrations.configs import migrate_config
from learnlab.runs.rows import Row, read_rows, write_rows

if TYPE_CHECKING:  # a single run does without it
    import pandas as pd

log = logging.getLogger(__name__)

OTHER_LENGTH = "other length"  # the status of a trial that finished, but not at its sweep's length
_PROBLEM_KEYS = ("workload", "dataset", "dataset.path")


class Ranking(NamedTuple):
    """The column by which runs are selected, which is never a test metric."""

    column: str | None = None
    maximize: bool = False

    @staticmethod
    def of(records: Sequence[Record]) -> "Ranking":
        """That of most of these runs. Texts are ranked by bits per byte, which holds across tokenizers."""
        scored = [record for record in records if record["metrics"]]
        column = max(
            (own := [record["ranked_by"] for record in scored]), key=Counter(own).__getitem__, default=None
        )
        if column == LOSS.column() and any(BITS_PER_BYTE.column() in record["metrics"] for record in scored):
            return Ranking(BITS_PER_BYTE.column())
        return Ranking(column, any(column in record["maximized"] for record in scored))


class Summary(NamedTuple):
    table: "pd.DataFrame"  # as in summary.csv
    swept: list[str]
    ranking: Ranking
    records: Sequence[Record] = ()  # of the table's rows

    def by_problem(self) -> dict[str, "Summary"]:
        """A summary for each swept workload or dataset, under its name, since their scores do not compare."""
        if not (keys := [key for key in self.swept if key in _PROBLEM_KEYS]):
            return {"": self}
        others, parts = [key for key in self.swept if key not in keys], {}
        for values, rows in self.table.groupby(keys, sort=False):
            name = ", ".join(f"{key}={value}" for key, value in zip(keys, values, strict=True))
            ranking = Ranking.of([self.records[number] for number in rows.index])
            parts[name] = Summary(rows.drop(columns=keys).dropna(axis="columns", how="all"), others, ranking)
        return parts

    @property
    def criterion(self) -> str | None:
        """The column that ranks the trials. None if no trial has metrics that can be compared."""
        if (name := self.ranking.column) not in self.table:
            return None
        if name == "val_bits_per_byte":  # under one tokenizer the more familiar loss gives the same order
            ratios = self.table[name] / self.table["val_loss"]
            lacking = ratios.isna() & self.table["val_loss"].gt(0)  # their tokenizers alter the text
            return name if lacking.any() or ratios.max() > ratios.min() * (1 + 1e-6) else "val_loss"
        return None if "val_perplexity" in self.table and "dataset.tokenizer" in self.swept else name

    @property
    def ascending(self) -> bool:
        return not self.ranking.maximize

    def ranked(self) -> "pd.DataFrame":
        """The finished trials that have the criterion, best first; validation loss breaks ties."""
        if self.criterion is None:
            return self.table.iloc[:0]
        order = {self.criterion: self.ascending} | ({"val_loss": True} if "val_loss" in self.table else {})
        scored = self.table[self._is_finished].dropna(subset=self.criterion)
        return scored.sort_values(list(order), ascending=list(order.values()), kind="stable")

    def keys_without_effect(self) -> list[str]:
        """The swept keys at whose different values trials ended with the same metrics, to the last bit."""
        finished = self.table[self._is_finished]
        metrics = finished.drop(columns=["trial", "status", *self.swept])
        settings = finished[self.swept].astype(str)

        def has_none(key: str) -> bool:
            others = settings.drop(columns=key).assign(all=0)
            distinct = len(others.drop_duplicates())
            is_varied = len(settings.drop_duplicates()) > distinct
            return is_varied and len(others.join(metrics).drop_duplicates()) == distinct

        return list(filter(has_none, self.swept))

    def seed_means(self) -> "pd.DataFrame":
        """The metrics' means over seeds, a row per setting of the other keys, under its first trial's label.

        A setting with a seed that did not finish has none: its other seeds were the lucky ones.
        """
        keys, labels = [key for key in self.swept if key != "seed"], self.table.index.to_series()
        settings = labels.groupby([self.table[key] for key in keys] or labels * 0, dropna=False)
        metrics = self.table.drop(columns=["trial", "status", *self.swept]).astype(float)
        metrics.loc[~self._is_finished] = float("nan")
        return unless_missing(metrics.groupby(settings.transform("min")), "mean")

    @property
    def _is_finished(self) -> "pd.Series":
        return self.table.assign(status=self.table.get("status", "finished"))["status"] == "finished"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "sweep.json"

    def exists(self) -> bool:
        """Whether a sweep has begun here, even if it has lost sweep.json since."""
        return self._manifest.is_file() or is_table_of(self.path / "summary.csv", "trial,status")

    def specs(self) -> list[RunSpec]:
        specs = []
        for entry in read_versioned(self._manifest)["trials"]:
            name = Path(entry["folder"])
            if name.is_absolute() or ".." in name.parts:
                raise Refusal(f"{self._manifest} names the folder {name}, which lies outside the sweep.")
            config = migrate_config(entry["config"])
            specs.append(RunSpec(self.path / name, config, entry["overrides"], entry.get("config_dir")))
        return specs

    @functools.cached_property
    def rows(self) -> dict[Path, Row]:
        return {row.path: row for row in read_rows(self.path)}

    def trial(self, path: Path) -> RunFolder | Row:
        return self.rows.get(path) or RunFolder(path)

    def add_rows(self, rows: Sequence[Row]) -> None:
        if rows:
            joined = self.rows | {row.path: row for row in rows}
            write_rows(self.path, joined.values())
            self.rows = joined

    def fold(self, specs: Sequence[RunSpec]) -> None:
        """Replace by rows the folders of those of these trials that are done and have no model."""
        folders = [(spec, RunFolder(spec.path)) for spec in specs if spec.path not in self.rows]
        self.add_rows(
            [
                Row.of(folder, spec.path, spec.config, spec.wants == "test")
                for spec, folder in folders
                if (record := folder.record())["status"] in DONE and not record["has_model"]
            ]
        )
        for path in self.rows.keys() & set(self.path.glob("*")):  # a kill may have left earlier ones
            shutil.rmtree(path)

    def require_models(self) -> None:
        if self.rows:
            raise Refusal(
                f"The trials of {self.path} are a study's, and keep no models. Give the study's folder; or "
                "train one again, with its overrides in sweep.json."
            )

    def check(self, specs: Sequence[RunSpec]) -> None:
        """Refuse unless the folder is new or holds these same trials."""
        paths = {spec.path for spec in specs}
        if len(paths) < len(specs) or not all(self.path in path.parents for path in paths):
            raise Refusal("hydra.sweep.subdir must give each trial a folder of its own inside the sweep's.")
        if not self.exists():
            return require_unused(self.path)
        held = self.specs()
        changes = (difference(old.config, new.config) for old, new in zip(held, specs, strict=False))
        changed = next(filter(None, changes), None)
        if changed or {spec.path for spec in held} != paths:
            reason = changed or f"it has {len(held)} trials in folders of its own, and this has {len(specs)}"
            raise Refusal(f"{self.path} holds another sweep: {reason}. Choose another folder.")

    def place(self, wanted: Sequence[RunSpec]) -> list[RunSpec]:
        """Give each trial the folder that already has its config, or else the next number. Writes nothing.

        Equal trials get the same folder. One that sweep.json no longer lists is found too.
        """
        try:
            listed = {spec.path: spec.config for spec in self.specs()} if self.exists() else {}
        except Damage as damage:
            log.warning("%s Making it again from the trials' folders.", damage)
            listed = {}
        numbered = {path for path in (*self.path.glob("*"), *listed, *self.rows) if path.name.isdecimal()}
        unlisted = {path: own for path in numbered - listed.keys() if (own := self.trial(path).config())}
        folders = {identity(config): path for path, config in (unlisted | listed).items()}
        numbers = itertools.count(1 + max((int(path.name) for path in numbered), default=-1))
        placed = []
        for spec in wanted:
            if (key := identity(spec.config)) not in folders:
                folders[key] = self.path / str(next(numbers))
            placed.append(spec._replace(path=folders[key]))
        return placed

    def write(self, specs: Sequence[RunSpec]) -> None:
        trials = [
            {
                "folder": self._name(r),
                "overrides": r.overrides,
                "config": r.config,
                "config_dir": r.config_dir,
            }
            for r in specs
        ]
        write_json(self._manifest, {"format": FORMAT, "trials": trials})

    def summary(self) -> Summary:
        import pandas as pd

        specs = self.specs()
        settings = swept_settings(specs)
        rows, records = [], []
        for spec, values in zip(specs, settings, strict=True):
            folder = self.trial(spec.path)
            record: Record = folder.record() if folder.exists() else {"status": "interrupted", "metrics": {}}
            if has_another_length(spec, record):
                record = {"status": OTHER_LENGTH, "metrics": {}}
            name = self._name(spec)
            records.append(record)
            rows.append(
                {"trial": int(name) if name.isdecimal() else name, "status": record["status"]}
                | values
                | record["metrics"]
            )
        return Summary(pd.DataFrame(rows), list(settings[0]), Ranking.of(records), records)

    def write_summary(self) -> Summary:
        summary = self.summary()
        write_table(self.path / "summary.csv", summary.table)
        return summary

    def history(self) -> "pd.DataFrame":
        """Every trial's metrics.csv in one long table, beside its name, status and swept settings."""
        import pandas as pd

        table, swept, *_ = self.summary()
        histories = pd.concat({i: self.trial(spec.path).history() for i, spec in enumerate(self.specs())})
        labels = table[["trial", "status", *swept]]
        return labels.join(histories.droplevel(1), how="inner").reset_index(drop=True)

    def _name(self, spec: RunSpec) -> str:
        return spec.path.relative_to(self.path).as_posix()


Sweeps = Sequence[tuple[SweepFolder, Sequence[RunSpec]]]


def unless_missing(groups: Any, statistic: str) -> Any:
    """A statistic of each group, and NaN where any of its values is. Pandas 2 has no `skipna` for groups."""
    return groups.agg(statistic).where(groups.count().eq(groups.size(), axis=0))


def has_another_length(listed: RunSpec, record: Record) -> bool:
    """Whether a finished trial was extended alone, or has yet to begin an extension of its sweep."""
    if record["status"] not in COMPLETED or record.get("stopped_early"):
        return False
    return record["length"] != length_of(listed.config)


def swept_settings(specs: Sequence[RunSpec]) -> list[dict[str, Any]]:
    """For each trial, the values of the keys whose overrides differ between trials."""
    given = [spec.typed for spec in specs]
    spellings = defaultdict(set)
    for key in dict.fromkeys(key for overrides in given for key in overrides):
        spellings[key] = {overrides.get(key) for overrides in given}
    settings = []
    for spec, overrides in zip(specs, given, strict=True):
        config = dict(leaves(spec.config))
        # A group's choice, a list and null keep their spelling; other values keep their type.
        settings.append(
            {
                key: value
                if isinstance(value := config.get(key), int | float | str)
                else overrides.get(key, "")
                for key, found in spellings.items()
                if len(found) > 1
            }
        )
    return settings


def ranking_warnings(summary: Summary) -> list[str]:
    texts = [
        f"{key} has no effect: its values all give the same results." for key in summary.keys_without_effect()
    ]
    if others := list(summary.table["trial"][summary.table["status"] == OTHER_LENGTH]):
        texts.append(
            f"{len(others)} trial(s), such as {others[0]}, ran to another length than the sweep's, and are "
            "not ranked. `learnlab resume` on the sweep, with the longest's length, makes them equal."
        )
    if any(
        "val_perplexity" in part.table and len(part.ranked()) < sum(part.table["status"] == "finished")
        for part in summary.by_problem().values()
    ):
        texts.append("Trials whose tokenizers alter the text have no bits per byte, and are not ranked.")
    if keys := [key for key in summary.swept if key in LENGTH_KEYS]:
        texts.append(f"The trials differ in {keys[0]}, so the ranking compares runs of unequal cost.")
    return texts
