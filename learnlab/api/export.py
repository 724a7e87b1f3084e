"""Publishes a finished comparison or scaling study, or a run's weights."""

import os
import re
from pathlib import Path

from learnlab._system.files import absolute
from learnlab.api.resume import stored_study
from learnlab.api.runner import library_call
from learnlab.errors import Refusal
from learnlab.runs.run import load_run
from learnlab.studies.export import export_study
from learnlab.studies.load import study_folder


@library_call()
def export(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    name: str | None = None,
    trust: bool = False,
) -> Path:
    """Write a study as a suite or a ladder, or a run's weights, as `learnlab export` does.

    Args:
        path: Its folder.
        output: A config folder, which others then give as --config-dir. For a run on a workload's file, a
            .safetensors file.
        name: The suite's or the ladder's. By default it is that of the one that the study ran.
        trust: Whether classes that the folder names outside learnlab may be imported.

    Returns:
        The path of its YAML file, or of the weights.

    Examples:
        `learnlab.export("outputs/baselines", "my_conf", name="mine")`
    """
    if absolute(output).suffix == ".safetensors":
        load_run(os.fspath(path), trust).save_weights(output)
        return absolute(output)
    if not (folder := study_folder(absolute(path))) or not folder.is_finished():
        raise Refusal(
            f"{absolute(path)} holds no finished comparison or scaling study. For a run's weights, give "
            "output=FILE.safetensors."
        )
    if not re.fullmatch(r"\w[\w-]*", name := str(name or folder.plan().suite or "")):
        raise Refusal("Give the suite a name of letters, digits, _ and -, as in name=mine.")
    return export_study(stored_study(folder, trust), absolute(output), name)
