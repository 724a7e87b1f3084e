"""Turns a finished comparison of a suite's baselines into the suite's stored results."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from learnlab.errors import Refusal
from learnlab.files import read_json, write_json
from learnlab.settings import construct
from learnlab.studies.comparison import Comparison
from learnlab.studies.entry import Entry
from learnlab.studies.measure import Measure
from learnlab.studies.probes import Probes
from learnlab.studies.results import RunResult, step_seconds
from learnlab.studies.reuse import described, why_stale
from learnlab.studies.stored import Baseline, Provenance, StoredRun, own_values, write_results
from learnlab.training.jobs import reload_data
from learnlab.training.recorder import environment

_DRAWN = ("gap", "train_loss", "val_loss", "val_accuracy")  # in a report


class Storing:
    """Make one before the comparison trains. It refuses a folder whose runs another code began."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._probes = probes = Probes(functools.cache(reload_data))
        entries, folder = list(comparison.plan.entries()), comparison.folder
        began = folder.path / ".baselines.json"
        nodes = read_json(began) if folder.exists() else []
        earlier = {
            (b.workload, b.method): b for b in (construct(Baseline, node, str(began)) for node in nodes)
        }
        self._baselines = {}
        for workload, method in entries:
            if not method.config.get("optimizer"):
                raise Refusal(f"{method.name} has no optimizer, and only a method with one can be stored.")
            key = workload.name, method.name
            if key in earlier and (change := why_stale(earlier[key], workload, method, probes)):
                raise Refusal(
                    f"The runs of {method.name} on {workload.name} in {folder.path} are out of date: "
                    f"{change}. "
                    "Delete that folder, or choose another."
                )
            self._baselines[key] = described(workload, method, probes)
        folder.path.mkdir(parents=True, exist_ok=True)
        write_json(began, [dataclasses.asdict(baseline) for baseline in (earlier | self._baselines).values()])

    def write(self, path: Path, provenance: Provenance) -> None:
        """After the comparison has run."""
        write_results(path, provenance, self._comparison.plan.settings, list(self._runs()))

    def _runs(self) -> Iterator[tuple[Baseline, StoredRun]]:
        settings = self._comparison.plan.settings
        for entry, outcome in zip(self._comparison.entries, self._comparison.outcomes, strict=True):
            baseline, measure = self._timed(entry), self._comparison.measures[entry.workload.name]
            gains = outcome.tuned.gains()
            stages = {
                "pilot": entry.pilot_requests(),
                "tuning": [request for sweep in entry.tuning_sweeps() for request in sweep.requests()],
                "final": entry.final.requests(),
            }
            for stage, requests in stages.items():
                for number, request in enumerate(requests):
                    result = kept(entry.result(request), stage, measure)
                    if stage == "final" and math.isfinite(gain := gains[settings.search_of(number)]):
                        result.metrics["tuning_gain"] = gain
                    yield baseline, StoredRun(stage, own_values(entry.method, request.config), result)

    def _timed(self, entry: Entry) -> Baseline:
        baseline = self._baselines[entry.workload.name, entry.method.name]
        # On a ladder, runs of other lengths follow these.
        timed = entry.final.requests()[: self._comparison.plan.settings.seeds]
        runs = [entry.result(request) for request in timed]
        if any(run.ran_alone_on != environment()["device"] for run in runs):
            return baseline
        return dataclasses.replace(
            baseline,
            device=runs[0].ran_alone_on,
            step_seconds=float(f"{min(step_seconds(run.history()) for run in runs):.3g}"),
            probe_seconds=float(f"{self._probes.step_seconds(entry.method):.3g}"),
        )


def kept(result: RunResult, stage: str, measure: Measure) -> RunResult:
    """What a comparison reads of a run at this stage. Of a tuning run, that is no test metric."""
    names = [measure.selecting, measure.reporting] if stage == "final" else [measure.selecting]
    if measure.sign > 0:
        names.append("val_loss")  # it decides between equal accuracies
    metrics = {name: result.metrics[name] for name in names if result.metrics.get(name) is not None}
    metrics |= {"useless": 1} if stage == "tuning" and result.useless else {}
    if stage == "tuning" and measure.selecting in metrics:
        return RunResult(metrics, pd.DataFrame)
    history = result.history()
    shown = {"pilot": [], "tuning": [measure.selecting], "final": [measure.selecting, *_DRAWN]}[stage]
    columns = [name for name in dict.fromkeys(["step", "grad_evals", *shown]) if name in history]
    return RunResult(metrics, lambda: history[columns])
