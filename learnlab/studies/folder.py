"""A comparison's folder: its plan, its tables, and ordinary runs and sweeps for each method."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from learnlab.files import write_json, write_table
from learnlab.runs.folder import RunFolder, read_versioned, require_unused
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.plan import FORMAT, UNNAMED, Method, Plan, Workload, read_plan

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
)


class Tables(NamedTuple):
    """Each is a CSV file of its name. Format 1 has only `comparison`."""

    comparison: pd.DataFrame  # a row for each workload and method
    repeats: pd.DataFrame | None  # a row for each confirming run
    budgets: pd.DataFrame | None  # the expected validation score after each number of candidates
    overall: pd.DataFrame | None  # a row for each method, if there are several workloads


class ComparisonFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._plan = path / "comparison.json"

    def exists(self) -> bool:
        return self._plan.is_file()

    def is_finished(self) -> bool:
        return self._table("comparison").exists()

    def require_unused(self) -> None:
        require_unused(self.path)

    def plan(self) -> Plan:
        return read_plan(read_versioned(self._plan, FORMAT), str(self._plan))

    def write_plan(self, plan: Plan) -> None:
        """Tables that another plan gave are removed first. The runs stay, and give them again."""
        stored = self.plan() if self.exists() else None
        if stored and (stored.settings, stored.workloads) != (plan.settings, plan.workloads):
            for name in Tables._fields:
                self._table(name).unlink(missing_ok=True)
        elif stored and (stored.overrides, stored.config_dir) == (plan.overrides, plan.config_dir):
            return
        write_json(self._plan, {"format": FORMAT} | dataclasses.asdict(plan))

    def pilot(self, workload: Workload, method: Method, number: int = 1) -> RunFolder:
        """A method has several only if what a step costs depends on a setting that is searched."""
        return RunFolder(
            self._root(workload) / "pilot" / (method.folder + (f".{number}" if number > 1 else ""))
        )

    def tuning(self, workload: Workload, method: Method) -> SweepFolder:
        return SweepFolder(self._root(workload) / "tuning" / method.folder)

    def final(self, workload: Workload, method: Method) -> SweepFolder:
        return SweepFolder(self._root(workload) / "final" / method.folder)

    def tables(self) -> Tables | None:
        """None until the comparison is finished."""
        if not self.is_finished():
            return None
        plan = self.plan()
        names = [*plan.extent.methods, *plan.extent.workloads]
        comparison, *others = (self._read(self._table(name), names) for name in Tables._fields)
        assert comparison is not None
        return Tables(
            comparison if "workload" in comparison else comparison.assign(workload=UNNAMED), *others
        )

    def write_tables(self, tables: Tables) -> None:
        for name, table in reversed(tables._asdict().items()):  # comparison.csv last: it says "finished"
            if table is not None:
                write_table(self._table(name), table)

    def _root(self, workload: Workload) -> Path:
        return self.path / "workloads" / workload.folder if workload.folder else self.path

    def _table(self, name: str) -> Path:
        return self.path / f"{name}.csv"

    def _read(self, path: Path, names: list[str]) -> pd.DataFrame | None:
        if not path.exists():
            return None
        text = dict.fromkeys(_TEXT_COLUMNS, str)
        table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values="")
        # The file has a quote before a name that a spreadsheet would run.
        unquoted = {f"'{name}": name for name in names if f"'{name}" not in names}
        return table.fillna(dict.fromkeys(text, "")).replace({"method": unquoted, "workload": unquoted})
