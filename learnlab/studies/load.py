"""Opens whatever a folder holds: a run, a sweep or a comparison."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from learnlab._system.files import absolute
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.run import Run, open_folder
from learnlab.runs.sweep import SweepFolder, swept_settings
from learnlab.studies.folder import ComparisonFolder, Tables
from learnlab.studies.imported.folder import ImportedFolder
from learnlab.studies.scaling.folder import ScalingFolder


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Run | pd.DataFrame:
    """Open a stored run, sweep, comparison or scaling study.

    Args:
        path: Its folder.
        trust: Whether predicting may import a model class that the folder names outside learnlab.

    Returns:
        A `Run`; a sweep's metrics as one long DataFrame; or a study's comparison.csv or scaling.csv.

    Examples:
        >>> path = learnlab.train(["train.steps=5"], quiet=True).path
        >>> learnlab.load(path).status
        'finished'
    """
    if (imported := ImportedFolder(absolute(path))).exists():
        return imported.verdicts()
    if isinstance(study := study_folder(absolute(path)), ScalingFolder):
        return study.finished_tables().scaling
    if study:
        return finished_tables(study).comparison
    folder = open_folder(absolute(path))
    return Run(folder, trust) if isinstance(folder, RunFolder) else folder.history()


def study_folder(path: Path) -> ComparisonFolder | None:
    """The comparison or the scaling study that a folder holds."""
    _refuse_imported(path)
    return next((folder for folder in (ComparisonFolder(path), ScalingFolder(path)) if folder.exists()), None)


def runs_in(path: Path) -> dict[Path, dict[str, Any]] | None:
    """A sweep's trials or a comparison's confirming runs, each with what sets it apart. None for a run.

    A suite's stored runs have no folders, and are not among them.
    """
    _refuse_imported(path)
    if ScalingFolder(path).exists():
        raise Refusal(
            f"{path} is a scaling study. Give one of its sweeps, such as workloads/RUNG/final/METHOD."
        )
    if (comparison := ComparisonFolder(path)).exists():
        finished_tables(comparison)
        plan = comparison.plan()
        return {
            spec.path: {"workload": workload.name, "method": method.name, "seed": spec.config["seed"]}
            for workload, method in plan.entries()
            if (final := comparison.final(workload, method)).exists() or plan.suite is None
            for spec in final.specs()
        }
    if isinstance(sweep := open_folder(path), SweepFolder):
        sweep.require_models()
        specs = sweep.specs()
        return dict(zip((spec.path for spec in specs), swept_settings(specs), strict=True))
    return None


def _refuse_imported(path: Path) -> None:
    if ImportedFolder(path).exists():
        raise Refusal(
            f"{path} has only the results of runs that were made elsewhere. `learnlab report` draws them."
        )


def finished_tables(comparison: ComparisonFolder) -> Tables:
    if (tables := comparison.tables()) is None:
        raise Refusal(f"{comparison.path} is an unfinished comparison. `learnlab resume` finishes it.")
    return tables
