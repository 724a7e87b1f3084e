"""A single run's part of a report."""

import functools
from typing import Any

import pandas as pd

from learnlab.config.commands import train_command
from learnlab.report.bands import band
from learnlab.report.curves import draw_run
from learnlab.report.labels import is_share, metric_label, split_of
from learnlab.report.records import Found, read_trial
from learnlab.report.remarks import on_metrics
from learnlab.report.section import Result
from learnlab.report.tables import Table, cell


class RunResult(Result):
    def __init__(self, found: Found) -> None:
        trial = read_trial(found.path, found.name)
        super().__init__(found, [trial], train_command([trial.spec]) if trial.spec.config else "")
        self.scores, self.ranked_by = trial.outcome.metrics, trial.outcome.ranked_by

    def fill(self) -> None:
        trial, outcome = self.trials[0], self.trials[0].outcome
        if trial.status != "damaged":
            self.facts["step"] = f"{outcome.step:,} of {outcome.steps:,}"
        if trial.seconds is not None:
            self.facts["training"] = f"{trial.seconds:.3g} s"
        self.notes += filter(None, (outcome.cause, outcome.warning))
        if self.scores:
            self.answers += filter(None, [on_metrics(self.scores, self.ranked_by)])
            frame = pd.DataFrame([self.scores])
            self.tables.append(Table("metrics", "Final metrics", frame, page=_by_split(self.scores)))
        if own := band(trial.name, [trial]):
            self.add_curves([own], "", functools.partial(draw_run, history=own.mean, everything=True))


def _by_split(metrics: dict[str, float | None]) -> pd.DataFrame:
    """A row for each metric and a column for each split. The layers' norms are left to the CSV file."""
    rows: dict[str, dict[str, Any]] = {}
    for name, value in metrics.items():
        split, kind = split_of(name)
        if "/" not in name:
            row = rows.setdefault(kind, {"metric": metric_label(kind)})
            row[metric_label(split or "train")] = cell(value, is_share(kind))
    return pd.DataFrame(rows.values())
