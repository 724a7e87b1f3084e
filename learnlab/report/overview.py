"""The first part of a report on a folder of results: a list of them all, and its runs side by side."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from learnlab.config.plain import leaves
from learnlab.report.bands import band
from learnlab.report.of_sweep import MAX_BANDS
from learnlab.report.records import StoredTrial
from learnlab.report.section import LISTED, Result, Section
from learnlab.report.tables import Table


def overview(results: Sequence[Result], detail: int) -> Section:
    counts = Counter(result.kind for result in results)
    status = ", ".join(
        f"{count:,} {kind.removesuffix('s')}{'s' * (count > 1)}" for kind, count in counts.items()
    )
    section = Section("Overview", "folder", status)
    listed = [*LISTED, *(result.ranked_by for result in results if result.ranked_by)]
    rows = [
        {"folder": result.title, "kind": result.kind, "status": result.status}
        | {name: result.scores.get(name) for name in listed}
        | {"command": result.command}
        for result in results
    ]
    frame = pd.DataFrame(rows).dropna(axis="columns", how="all")
    section.tables.append(Table("results", "Results, newest first; a sweep shows its best setting", frame))
    if len(results) > detail:
        section.notes.append(
            f"The newest {detail} of {len(results):,} results are shown in full. For another, "
            "report on its own folder, or raise detail."
        )
    settings = _comparable([trial for result in results if result.kind == "run" for trial in result.trials])
    if sum(map(len, settings)) > 1:
        shown = settings[:MAX_BANDS]
        shared = set.intersection(*(set(trials[0].spec.typed.items()) for trials in shown))
        section.add_bands(
            [band(_label(trials[0], shared), trials) for trials in shown],
            f"Single runs on the newest one's data: the newest {len(shown)} of {len(settings):,} settings. "
            "Runs that differ only in their seed share a band, from the lowest to the highest.",
        )
    return section


def _comparable(runs: Sequence[StoredTrial]) -> list[list[StoredTrial]]:
    """The runs on the first one's data, grouped by all of their config but the seed, each seed once."""
    runs = [run for run in runs if run.status != "damaged"]
    settings: dict[str, dict[str, StoredTrial]] = defaultdict(dict)
    for run in runs:
        if _data(run) == _data(runs[0]):
            config = dict(leaves(run.spec.config))
            seed = str(config.pop("seed", None))
            code = run.outcome.environment.get("code_checksum")
            settings[json.dumps([config, code], sort_keys=True, default=str)].setdefault(seed, run)
    return [list(seeds.values()) for seeds in settings.values()]


def _data(run: StoredTrial) -> tuple[object, object]:
    return run.spec.value("workload._target_") or run.spec.config.get("dataset"), run.outcome.environment.get(
        "data_checksum"
    )


def _label(run: StoredTrial, shared: set[tuple[str, str]]) -> str:
    own = [
        f"{key}={text}" for key, text in run.spec.typed.items() if (key, text) not in shared and key != "seed"
    ]
    return " ".join(own) or run.name
