"""Continues a stored run, sweep or comparison."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import pandas as pd

from learnlab._system.files import absolute
from learnlab.api import scale
from learnlab.api.compare import complete
from learnlab.api.runner import Runner, library_call
from learnlab.config.components import Tokens
from learnlab.config.trust import require_trust
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.run import Run, open_folder
from learnlab.runs.sweep import SweepFolder
from learnlab.settings import Component, Count, construct
from learnlab.studies.comparison import Comparison
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.load import load, study_folder
from learnlab.studies.scaling.folder import ScalingFolder
from learnlab.studies.scaling.study import Scaling
from learnlab.studies.verdict_file import require_met
from learnlab.training.continuation import branch, remaining_work


class Length(Component):
    epochs: Count | None
    steps: Count | None
    tokens: Tokens | None

    @property
    def given(self) -> dict[str, int]:
        return {key: value for key, value in dataclasses.asdict(self).items() if value}


@library_call()
def resume(
    path: str | os.PathLike[str],
    *,
    epochs: int | None = None,
    steps: int | None = None,
    tokens: int | None = None,
    output: str | os.PathLike[str] | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Run | pd.DataFrame:
    """Continue or extend a run, a sweep, a comparison or a scaling study, as `learnlab resume` does.

    Args:
        path: Its folder.
        epochs: A greater length, in epochs.
        steps: A greater length, in steps.
        tokens: A greater length, in a language model's tokens.
        output: A new folder, into which to branch a run under schedule=wsd. The original stays as it is.
        trust: Whether classes that the folder names outside learnlab may be imported.
        quiet: Whether to print no progress and no results.

    Returns:
        What `load` does.

    Examples:
        >>> run = learnlab.train(["train.steps=5"], quiet=True)
        >>> learnlab.resume(run.path, steps=10, quiet=True).record["step"]
        10
    """
    length = construct(Length, {"epochs": epochs, "steps": steps, "tokens": tokens}, "")
    folder = continue_folder(
        absolute(path), length, trust, Runner(quiet), absolute(output) if output else None
    )
    return load(folder.path, trust=trust)


def continue_folder(
    path: Path, length: Length, trust: bool, runner: Runner, output: Path | None = None
) -> RunFolder | SweepFolder | ComparisonFolder:
    if output:
        if not (source := RunFolder(path)).exists():
            raise Refusal(f"{path} is not one run, and only a run can be branched.")
        return runner.run(branch(source, output, length.given, trust))
    if comparison := study_folder(path):
        if length.given:
            raise Refusal("A comparison cannot be extended: its methods were tuned for its length.")
        study = stored_study(comparison, trust)
        if isinstance(study, Scaling):
            scale.complete(study, runner)
        else:
            complete(study, runner)
        require_met(comparison.path)
        return comparison
    folder = open_folder(path)
    work, listed = remaining_work(folder, length.given, trust)
    typed = [f"train.{key}={value}" for key, value in length.given.items()]
    if isinstance(folder, RunFolder):
        runner.run(work, typed)
    else:
        runner.sweep(work, folder, listed, typed)
    return folder


def stored_study(folder: ComparisonFolder, trust: bool) -> Comparison:
    plan: Any = folder.plan()
    for method in plan.methods:
        require_trust(method.config, folder.path, trust, plan.config_dir)
    return Scaling(plan, folder) if isinstance(folder, ScalingFolder) else Comparison(plan, folder)
