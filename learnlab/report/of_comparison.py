"""A comparison's part of a report: its verdicts, its confirming runs, and each method's tuning."""

import functools
import shlex

import pandas as pd

from learnlab.report.bands import band
from learnlab.report.commands import command
from learnlab.report.curves import draw_differences
from learnlab.report.of_sweep import SweepResult
from learnlab.report.reading import DAMAGE, Found, explain, tally
from learnlab.report.result import LISTED, Result
from learnlab.report.section import Chart, Section
from learnlab.report.tables import Cell, Table, cell, file_name
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.folder import ComparisonFolder

_MEAN = ["mean", "ci_low", "ci_high"]
_DIFFERENCE = ["difference", "difference_low", "difference_high"]
# What tuning saw, for each choice of `metric` that differs from a sweep's own order.
_SELECTING = {"loss": ("val_loss", "objective"), "objective": ("objective",), "gap": ("gap",)}


class ComparisonResult(Result):
    def __init__(self, found: Found) -> None:
        super().__init__(found)
        folder = ComparisonFolder(found.path)
        self._plan = folder.plan()
        self.command = command("compare", self._plan.overrides)
        self._faults: list[str] = []
        selecting = _SELECTING.get(self._plan.settings.metric, LISTED)
        methods = self._plan.methods
        self._tuning = {m.name: sweep for m in methods if (sweep := self._sweep(folder.tuning(m), selecting))}
        self._final = {m.name: sweep for m in methods if (sweep := self._sweep(folder.final(m), LISTED))}
        self.trials = [t for sweep in (*self._final.values(), *self._tuning.values()) for t in sweep.trials]
        self._verdicts, self._state = None, "unfinished"
        try:
            if (table := folder.table()) is not None:
                self._verdicts, self._state = self._verdicts_table(table), "finished"
        except DAMAGE as error:
            self._faults.append(explain(error, found.path / "comparison.csv"))
            self._state = "damaged"

    @property
    def status(self) -> str:
        return f"{self._state} (trials: {tally(self.trials) or 'none yet'})"

    def fill(self, section: Section) -> None:
        settings = self._plan.settings
        section.facts |= {
            "tuning": f"up to {settings.budget} candidates on {settings.tuning_seeds} seeds",
            "confirmation": f"{settings.seeds} fresh seeds",
        }
        section.notes += self._faults
        if self._verdicts is None:
            resume = shlex.quote(f"run={self.found.path}")
            section.notes.append(f"There are no verdicts yet. Continue with: learnlab resume {resume}")
        else:
            self._add_verdicts(section, self._verdicts)
        section.add_bands(
            [band(name, sweep.trials) for name, sweep in self._final.items()],
            "The chosen settings on the fresh seeds. Lines are means; bands run from the lowest seed to the "
            "highest.",
        )
        for number, method in enumerate(self._plan.methods, 1):
            if sweep := self._tuning.get(method.name):
                name, title = f"tuning-{number}-{file_name(method.folder)}", f"Tuning of {method.name}"
                section.tables.append(sweep.settings_table()._replace(name=name, title=title, folded=True))
                section.charts += sweep.sensitivity(name, f"{title}.")

    def _add_verdicts(self, section: Section, verdicts: Table) -> None:
        frame = verdicts.frame
        section.tables.append(verdicts)
        caption = (
            f"{100 * self._plan.settings.level:g}% intervals. Differences are paired by seed, and their "
            "intervals are corrected for the number of pairs."
        )
        draw = functools.partial(draw_differences, table=frame, metric=str(frame["metric"].iloc[0]))
        section.charts.append(Chart("differences", caption, draw))
        for row in frame.to_dict("records"):
            if row["at_edge"]:
                section.notes.append(
                    f"{row['method']}: the chosen {row['at_edge']} lies at the edge of its range, so a wider "
                    "search may do better."
                )
            if row["diverged"]:
                section.notes.append(
                    f"{row['method']}: {row['diverged']} of the fresh seeds diverged, and each scores what "
                    "its untrained model did."
                )

    def _verdicts_table(self, table: pd.DataFrame) -> Table:
        frame = table.astype(dict.fromkeys(_MEAN + _DIFFERENCE, float))
        # The CSV file has a quote before a name that a spreadsheet would run.
        quoted = {f"'{method.name}": method.name for method in self._plan.methods}
        frame["method"] = [quoted.get(name, name) for name in frame["method"]]
        frame["at_edge"] = frame["at_edge"].fillna("")
        frame["command"] = [self._final[n].command if n in self._final else "" for n in frame["method"]]
        metric = str(frame["metric"].iloc[0])
        shares = [*_MEAN, *_DIFFERENCE, "target"] if metric.endswith("accuracy") else []
        paper = pd.DataFrame(
            {
                "method": frame["method"],
                metric.replace("_", " "): _intervals(frame[_MEAN], bool(shares)),
                "difference": _intervals(frame[_DIFFERENCE], bool(shares)).where(frame["verdict"] != "best"),
                "verdict": frame["verdict"],
                "diverged": frame["diverged"],
            }
        )
        return Table("comparison", f"Verdicts on {metric}", frame, shares, paper)

    def _sweep(self, folder: SweepFolder, names: tuple[str, ...]) -> SweepResult | None:
        if not folder.exists():
            return None
        name = folder.path.relative_to(self.found.path).as_posix()
        try:
            sweep = SweepResult(Found(folder.path, "sweep", name), names)
        except DAMAGE as error:
            self._faults.append(explain(error, folder.path / "sweep.json"))
            return None
        for trial in sweep.trials:
            trial.name = f"{name}/{trial.name}"
        return sweep


def _intervals(frame: pd.DataFrame, are_shares: bool) -> pd.Series:
    rows = [[cell(value, are_shares) for value in row] for row in frame.to_numpy().tolist()]
    cells = [Cell(f"{centre.text} ({low.text}, {high.text})", centre.value) for centre, low, high in rows]
    return pd.Series(cells, frame.index, object)
