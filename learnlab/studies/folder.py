"""A comparison's plan, and its folder: comparison.json, then ordinary runs and sweeps for each method."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import pydantic

from learnlab.errors import Refusal
from learnlab.files import write_json, write_table
from learnlab.runs.config import difference
from learnlab.runs.folder import FORMAT, RunFolder, read_versioned, require_unused
from learnlab.runs.sweep import SweepFolder
from learnlab.settings import Component, Count, Seed, construct


class Settings(Component):
    budget: Count
    tuning_seeds: Count
    seeds: Annotated[int, pydantic.Field(ge=2)]
    first_seed: Seed
    metric: Literal["auto", "accuracy", "loss", "objective", "gap"]
    level: Annotated[float, pydantic.Field(gt=0, lt=1)]
    target: float | None


class Method(Component):
    name: str
    folder: Annotated[str, pydantic.Field(pattern=r"^\w[\w+-]*$")]
    overrides: list[str]  # for `learnlab train`
    config: dict[str, Any]
    space: dict[str, dict[str, Any]]
    candidates: list[dict[str, float]]


class Plan(Component):
    """All that a comparison depends on, so that it resumes without composing or drawing anything again."""

    overrides: list[str]
    settings: Settings
    grad_evals: Count  # that each run may spend
    methods: list[Method]

    @property
    def trials(self) -> int:
        tuned = sum(len(method.candidates) for method in self.methods) * self.settings.tuning_seeds
        return tuned + len(self.methods) * (1 + self.settings.seeds)


class ComparisonFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._plan, self._table = path / "comparison.json", path / "comparison.csv"

    def exists(self) -> bool:
        return self._plan.is_file()

    def plan(self) -> Plan:
        stored = {key: value for key, value in read_versioned(self._plan).items() if key != "format"}
        stored["settings"] = construct(Settings, stored.get("settings"), f"{self._plan}: settings")
        stored["methods"] = [construct(Method, node, f"{self._plan}: methods") for node in stored["methods"]]
        return Plan(**stored)

    def check(self, plan: Plan) -> None:
        """Refuse unless the folder is new or holds this comparison, with its methods in any order."""
        if not self.exists():
            return require_unused(self.path)
        if changed := difference(_identity(self.plan()), _identity(plan)):
            raise Refusal(f"{self.path} holds another comparison: {changed[:200]}. Choose another folder.")

    def write_plan(self, plan: Plan) -> None:
        write_json(self._plan, {"format": FORMAT} | dataclasses.asdict(plan))

    def pilot(self, method: Method) -> RunFolder:
        return RunFolder(self.path / "pilot" / method.folder)

    def tuning(self, method: Method) -> SweepFolder:
        return SweepFolder(self.path / "tuning" / method.folder)

    def final(self, method: Method) -> SweepFolder:
        return SweepFolder(self.path / "final" / method.folder)

    def table(self) -> pd.DataFrame | None:
        if not self._table.exists():
            return None
        text = ("method", "settings", "at_edge")
        table = pd.read_csv(self._table, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values="")
        return table.fillna(dict.fromkeys(text, ""))

    def write_table(self, table: pd.DataFrame) -> None:
        write_table(self._table, table)


def _identity(plan: Plan) -> dict[str, Any]:
    methods = {method.name: method.config | {"space": method.space} for method in plan.methods}
    return dataclasses.asdict(plan.settings) | {"grad_evals": plan.grad_evals} | methods
