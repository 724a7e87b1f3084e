"""A scaling study's plan and folder. They are a comparison's, whose workloads are a ladder's rungs."""

import dataclasses
from typing import NamedTuple

import pandas as pd

from learnlab.errors import Damage, Refusal
from learnlab.runs.folder import is_table_of
from learnlab.studies.folder import ComparisonFolder, read_study_table
from learnlab.studies.plan import Plan


class LadderPlan(Plan):
    # Of the reference's runs, as multiples of each rung's own length.
    lengths: list[float] = dataclasses.field(default_factory=lambda: [1.0])
    # Whether the rungs are more and more epochs of one text. `lengths` are then multiples of that text, in
    # runs of the rung's steps, and every rung is tuned.
    repeats_text: bool = False


class Speedups(NamedTuple):
    """The tables that a ladder's runs and runs made elsewhere both give."""

    scaling: pd.DataFrame
    trends: pd.DataFrame


class ScalingTables(NamedTuple):
    """Each is a CSV file of its name."""

    scaling: pd.DataFrame  # a row for each method and rung
    trends: pd.DataFrame  # a row for each method
    repeats: pd.DataFrame  # a row for each confirming run
    transfer: pd.DataFrame  # a row for each learning rate that was tested

    @property
    def speedups(self) -> Speedups:
        return Speedups(self.scaling, self.trends)


class ScalingFolder(ComparisonFolder):
    manifest, group, plan_type, table_names = "scaling.json", "ladder", LadderPlan, ScalingTables._fields

    def exists(self) -> bool:
        has_runs = any((self.path / name).is_dir() for name in ("stored", "workloads"))
        has_table = has_runs and is_table_of(self._table("scaling"), "method,rung,")
        return (self.path / self.manifest).is_file() or has_table

    def finished_tables(self) -> ScalingTables:
        if not self.is_finished():
            raise Refusal(f"{self.path} is an unfinished scaling study. `learnlab resume` finishes it.")
        plan = self.plan()
        rows = {"scaling": len(plan.methods), "trends": len(plan.extent.methods)}
        names = [*plan.extent.methods, *plan.extent.workloads]
        try:
            return ScalingTables(
                *(read_study_table(self._table(n), rows.get(n), names) for n in self.table_names)
            )
        except Damage as damage:
            raise Damage(f"{damage} `learnlab resume` makes it again.") from damage
