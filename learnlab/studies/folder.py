"""A comparison's folder: its plan, its tables, and ordinary runs and sweeps for each method."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from learnlab._system.files import read_table, write_json, write_table
from learnlab.errors import Damage
from learnlab.runs.folder import RunFolder, is_table_of, read_versioned, require_unused
from learnlab.runs.migrations.studies import lacks_tables, migrate_tables
from learnlab.runs.sweep import SweepFolder
from learnlab.studies import verdict_file
from learnlab.studies.plan import FORMAT, UNNAMED, Method, Plan, WorkloadPlan, read_plan

_TEXT_COLUMNS = (
    "method",
    "workload",
    "run",
    "settings",
    "tuned",
    "fixed",
    "at_edge",
    "widen",
    "undersampled",
    "rung",
    "coordinate_check",
    "undertuned",
    "metric",
)
# The parts of a plan on which the tables depend.
_DECIDING = ("settings", "workloads", "suite", "retrain", "lengths")
_DESCRIBING = ("overrides", "config_dir", "reuse", "definition", "require", "own_methods")


class Tables(NamedTuple):
    """Each is a CSV file of its name."""

    comparison: pd.DataFrame  # a row for each workload and method
    repeats: pd.DataFrame  # a row for each workload, method and repeat
    budgets: pd.DataFrame  # the expected validation score after each number of candidates
    overall: pd.DataFrame | None  # a row for each method, if there are several workloads
    timings: pd.DataFrame  # the seconds of a step, for each workload and method


def stored_methods(repeats: pd.DataFrame, workload: str) -> set[str]:
    """Those with a confirming run on this workload that came from a suite's stored results."""
    if "stored_run" not in repeats:
        return set()
    return set(repeats["method"][(repeats["workload"] == workload) & repeats["stored_run"].notna()])


class ComparisonFolder:
    manifest, group = "comparison.json", "suite"  # the config group whose options have stored results
    plan_type: type[Plan] = Plan
    table_names: tuple[str, ...] = Tables._fields  # the first says "finished"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._plan = path / self.manifest
        self._verdicts = path / verdict_file.NAME
        self.stored = path / "stored"  # a copy of its suite's stored results
        self.sweep = functools.cache(SweepFolder)  # each reads its rows once

    def exists(self) -> bool:
        """Whether a comparison has begun here, even if it has lost its plan since."""
        has_runs = any((self.path / name).is_dir() for name in ("tuning", "workloads"))
        return self._plan.is_file() or (has_runs and is_table_of(self._table("comparison"), "method,mean,"))

    def is_finished(self) -> bool:
        return self._table(self.table_names[0]).exists()

    def require_unused(self) -> None:
        require_unused(self.path)

    def plan(self) -> Plan:
        try:
            return read_plan(read_versioned(self._plan, FORMAT), str(self._plan), self.plan_type)
        except (LookupError, TypeError) as error:
            raise Damage(f"{self._plan} is damaged: it is not a whole plan ({error}).") from error

    def write_plan(self, plan: Plan) -> None:
        """Tables that another plan gave are removed first. The runs stay, and give them again."""
        stored = self.plan() if self.exists() else None
        if stored and any(getattr(stored, key, None) != getattr(plan, key, None) for key in _DECIDING):
            for name in self.table_names:
                self._table(name).unlink(missing_ok=True)
        elif stored and all(getattr(stored, key) == getattr(plan, key) for key in _DESCRIBING):
            return
        self._verdicts.unlink(missing_ok=True)
        write_json(self._plan, {"format": FORMAT} | dataclasses.asdict(plan))

    def pilot(self, workload: WorkloadPlan, method: Method, number: int = 1) -> RunFolder:
        """A method has several only if what a step costs depends on a setting that is searched."""
        return RunFolder(
            self._root(workload) / "pilot" / (method.folder + (f".{number}" if number > 1 else ""))
        )

    def tuning(self, workload: WorkloadPlan, method: Method) -> SweepFolder:
        return self.sweep(self._root(workload) / "tuning" / method.folder)

    def short_runs(self, workload: WorkloadPlan, method: Method, divisor: int) -> SweepFolder:
        """With halving: those of one length."""
        return self.sweep(self._root(workload) / "halving" / str(divisor) / method.folder)

    def final(self, workload: WorkloadPlan, method: Method) -> SweepFolder:
        return self.sweep(self._root(workload) / "final" / method.folder)

    def replicates(self, workload: WorkloadPlan, method: Method) -> SweepFolder:
        """The confirming runs of each repeat but its first."""
        return self.sweep(self._root(workload) / "replicates" / method.folder)

    def check(self, workload: WorkloadPlan, method: Method) -> SweepFolder:
        """On a ladder: the short runs of the coordinate check."""
        return self.sweep(self._root(workload) / "check" / method.folder)

    def first_origin(self, workload: WorkloadPlan, method: Method) -> tuple[Path, list[Any]] | None:
        """The first of a method's runs that was trained here, and the checksums of its data and code."""
        sweeps = self.tuning(workload, method), self.final(workload, method)
        for run in (self.pilot(workload, method), *(sweep.trial(sweep.path / "0") for sweep in sweeps)):
            if run.exists() and (checksums := run.origin().get("checksums")):
                return run.path, checksums
        return None

    def tables(self) -> Tables | None:
        """None until the comparison is finished."""
        if not any(self._table(name).exists() for name in Tables._fields):
            return None
        plan, is_new = self.plan(), not lacks_tables(read_versioned(self._plan, FORMAT))
        rows = {
            "comparison": len(plan.methods),
            "repeats": len(plan.methods) * plan.settings.seeds,
            "budgets": sum(plan.settings.budget if method.space else 1 for method in plan.methods),
            "overall": len(plan.extent.methods),
            "timings": len(plan.methods),
        }
        due = {"comparison": True, "repeats": is_new, "budgets": is_new, "overall": len(plan.workloads) > 1}
        names = [*plan.extent.methods, *plan.extent.workloads]
        try:
            found = {
                name: read_study_table(self._table(name), rows[name], names)
                for name in Tables._fields
                if due.get(name) or self._table(name).exists()
            }
        except Damage as damage:
            raise Damage(f"{damage} `learnlab resume` makes it again.") from damage
        return Tables(overall=found.pop("overall", None), **migrate_tables(found, UNNAMED))

    def write_tables(self, plan: Plan, tables: Any) -> None:
        question = verdict_file.Question(
            plan.settings.level, plan.settings.reference, plan.require, plan.own_methods
        )
        write_json(
            self._verdicts, verdict_file.content(question, tables[0], getattr(tables, "overall", None))
        )
        for name, table in reversed(list(zip(self.table_names, tables, strict=True))):
            if table is not None:
                write_table(self._table(name), table)

    def _root(self, workload: WorkloadPlan) -> Path:
        return self.path / "workloads" / workload.folder if workload.folder else self.path

    def _table(self, name: str) -> Path:
        return self.path / f"{name}.csv"


def read_study_table(path: Path, rows: int | None, names: list[str]) -> pd.DataFrame:
    """`names` are those of the study's methods and workloads."""
    text = dict.fromkeys(_TEXT_COLUMNS, str)
    table = read_table(path, dtype=text, keep_default_na=False, na_values="")
    if rows is not None and len(table) != rows:
        raise Damage(f"{path} is damaged: it has {len(table)} rows, and should have {rows}.")
    # The file has a quote before a name that a spreadsheet would run.
    unquoted = {f"'{name}": name for name in names if f"'{name}" not in names}
    return table.fillna(dict.fromkeys(text, "")).replace(
        dict.fromkeys(("method", "workload", "rung"), unquoted)
    )
