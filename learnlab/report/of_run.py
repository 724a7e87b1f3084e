"""A single run's part of a report."""

import functools
from typing import Any

import pandas as pd

from learnlab.config.commands import train_command
from learnlab.report.axes import AXES
from learnlab.report.bands import band, thinned
from learnlab.report.curves import draw_run
from learnlab.report.labels import metric_label
from learnlab.report.records import Found, read_trial
from learnlab.report.remarks import on_metrics
from learnlab.report.result import Result
from learnlab.report.section import UNTIMED, Chart, Section
from learnlab.report.tables import Table, cell


class RunResult(Result):
    def __init__(self, found: Found) -> None:
        super().__init__(found)
        self.trial = read_trial(found.path, found.name)
        self.trials = [self.trial]
        self.command = train_command([self.trial.spec]) if self.trial.spec.config else ""

    def scores(self) -> dict[str, Any]:
        return self.trial.outcome.metrics

    def fill(self, section: Section) -> None:
        trial, outcome = self.trial, self.trial.outcome
        if trial.status != "damaged":
            section.facts["step"] = f"{outcome.step:,} of {outcome.steps:,}"
        if trial.seconds is not None:
            section.facts["training"] = f"{trial.seconds:.3g} s"
        section.notes += filter(None, (outcome.cause, outcome.warning))
        if outcome.metrics:
            section.answers += filter(None, [on_metrics(outcome.metrics, outcome.ranked_by)])
            frame = pd.DataFrame([outcome.metrics])
            section.tables.append(Table("metrics", "Final metrics", frame, page=_by_split(outcome.metrics)))
        if (history := trial.history()) is None:
            return
        bands = [own for own in [band(trial.name, [trial])] if own]
        for axis in (axis for axis in AXES if axis in history):
            draw = functools.partial(draw_run, history=thinned(history), x=axis, everything=True)
            chart = Chart(f"curves-{axis}", "", draw, axis, bands)
            is_own = trial.timed or axis != "seconds"
            section.charts.append(chart if is_own else chart._replace(caption=UNTIMED, draw=None))


def _by_split(metrics: dict[str, float | None]) -> pd.DataFrame:
    """A row for each metric and a column for each split. The layers' norms are left to the CSV file."""
    rows: dict[str, dict[str, Any]] = {}
    for name, value in metrics.items():
        split, _, kind = name.partition("_")
        split, kind = (split, kind) if split in ("train", "val", "test") else ("train", name)
        if "/" not in name:
            row = rows.setdefault(kind, {"metric": metric_label(kind)})
            row[metric_label(split)] = cell(value, "accuracy" in kind)
    return pd.DataFrame(rows.values())
