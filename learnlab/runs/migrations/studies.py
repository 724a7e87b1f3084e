"""Older comparisons, scaling studies and suites."""

from pathlib import Path
from typing import Any

import pandas as pd

from learnlab.config.spec import RunSpec
from learnlab.runs.migrations.configs import migrate_config
from learnlab.runs.migrations.records import is_maximized

_LATER_COLUMNS = {"collapsed": 0, "widen": "", "undersampled": ""}
_LATER_COLUMNS |= dict.fromkeys(("tuning_gain", "ratio", "detectable", "detectable_ratio"), float("nan"))
_LATER_COLUMNS |= dict.fromkeys(("peak_bytes", "state_bytes"), float("nan"))
_LATER_TABLES = {
    "repeats": ["workload", "method"],
    "budgets": ["workload", "method", "expected"],
    "timings": ["workload", "method", "step_seconds"],
}


def migrate_plan(stored: dict[str, Any], unnamed: str) -> dict[str, Any]:
    """Take the content of comparison.json. Format 1 has one workload, `unnamed`, and one search a method."""
    plan = {key: value for key, value in stored.items() if key != "format"}
    if stored["format"] == 1:
        settings = dict(stored["settings"])
        workload = {
            "name": unnamed,
            "folder": "",
            "metric": settings.pop("metric"),
            "target": settings.pop("target"),
            "grad_evals": stored["grad_evals"],
            "methods": [method | {"candidates": [method["candidates"]]} for method in stored["methods"]],
        }
        plan = {
            "overrides": stored["overrides"],
            "config_dir": None,
            "settings": settings | {"tuning": "once", "reference": None},
            "workloads": [workload],
            "first_format": 1,
            "finished": None,
        }
    plan["settings"] = migrate_protocol(plan["settings"])
    for workload in plan["workloads"]:
        for method in (*workload["methods"], *workload.get("retired", ())):
            method["config"] = migrate_config(method["config"])
            if "changed" not in method:
                method["changed"] = list(RunSpec(Path(), {}, method["overrides"]).typed)
    return plan


def migrate_protocol(settings: dict[str, Any]) -> dict[str, Any]:
    """Take a comparison's settings. Before format 4, and in stored results of format 1, tuning was random."""
    return {"tuner": "random"} | settings


def _migrate_verdicts(table: pd.DataFrame, unnamed: str) -> pd.DataFrame:
    """Take comparison.csv. Format 1 names no workload, and formats 1 and 2 count no collapsed runs."""
    later = _LATER_COLUMNS | {"workload": unnamed, "failed": table["diverged"]}
    later["maximize"] = table["metric"].map(is_maximized)
    if "widen" not in table:  # it did not say at which edge
        table = table.assign(undersampled=table["at_edge"], at_edge="")
    return table.assign(**{name: value for name, value in later.items() if name not in table})


def migrate_tables(tables: dict[str, pd.DataFrame], unnamed: str) -> dict[str, pd.DataFrame]:
    """Take those that a comparison's folder has, by name. One that its format did not have gets no rows."""
    tables = {name: pd.DataFrame(columns=columns) for name, columns in _LATER_TABLES.items()} | tables
    tables["comparison"] = _migrate_verdicts(tables["comparison"], unnamed)
    if "collapsed" not in tables["repeats"]:
        tables["repeats"] = tables["repeats"].assign(collapsed=False)
    if "on_host" not in tables["timings"]:  # such a method had no step time
        tables["timings"] = tables["timings"].assign(on_host=False)
    return tables


def lacks_tables(stored: dict[str, Any]) -> bool:
    """Whether comparison.json is of format 1, which had comparison.csv alone."""
    return stored["format"] == 1


def why_cannot_grow(first_format: int) -> str | None:
    return "a comparison of format 1, which tuned fewer settings" if first_format == 1 else None


def migrate_runs(runs: pd.DataFrame, protocol: dict[str, Any]) -> pd.DataFrame:
    """Take a suite's runs.csv, as text. Before format 3, only a confirming run showed a search's choice."""
    runs = runs.replace('"learnlab.monitors.coordinates.Coordinates"', '"coordinates"')
    if (runs["stage"] == "choice").any():
        return runs
    finals = runs[runs["stage"] == "final"]
    seeds = finals["seed"].astype(int) - protocol["tuning_seeds"]
    return pd.concat([runs, finals.assign(stage="choice", seed=seeds.astype(str))], ignore_index=True)
