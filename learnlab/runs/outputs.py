"""Keeps a command's output off the files that a run reads or owns."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from learnlab.config.plain import leaves
from learnlab.errors import Damage, Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder

# The tables that belong to a folder, by the file that marks its kind.
_TABLES = {
    "run.json": ("metrics.csv",),
    "sweep.json": ("summary.csv",),
    "comparison.json": ("comparison.csv", "overall.csv", "repeats.csv", "budgets.csv"),
    "scaling.json": ("scaling.csv", "trends.csv", "repeats.csv", "transfer.csv"),
    "summary.json": ("examples.csv", "runs.csv", "means.csv"),
}


def data_paths(run: Path) -> list[Path]:
    """The files and folders that a run's dataset names, by any key; for a sweep's trial, every trial's."""
    specs = [RunFolder(run).spec()]
    with contextlib.suppress(Damage):
        specs += SweepFolder(run.parent).specs()
    values = {str(v) for r in specs for _, own in leaves(r.config.get("dataset") or {}) for v in _listed(own)}
    return [Path(value) for value in values if os.path.exists(value)]  # noqa: PTH110 - which never raises


def require_no_input(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input or a result's own table, by whatever link or spelling."""
    owned = [
        output.parent / name
        for marker, names in _TABLES.items()
        for name in names
        if (output.parent / marker).exists()
    ]
    for path in (*inputs, *owned):
        if output == path or (output.exists() and path.exists() and output.samefile(path)):
            raise Refusal(f"output={output} would overwrite an input, {path}. Choose another name.")


def require_outside(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output folder inside a folder of inputs, where pictures would become examples."""
    for path in filter(Path.is_dir, inputs):
        if any(place.exists() and place.samefile(path) for place in (output, *output.parents)):
            raise Refusal(f"output={output} lies inside the run's data, {path}. Choose another folder.")


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
