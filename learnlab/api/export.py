"""Publishes a finished comparison or scaling study."""

import os
import re
from pathlib import Path

from learnlab._system.files import absolute
from learnlab.api.resume import stored_study
from learnlab.api.runner import library_call
from learnlab.errors import Refusal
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
    """Write a study as a suite or a ladder with stored results, as `learnlab export` does.

    Args:
        path: Its folder.
        output: A config folder, which others then give as --config-dir.
        name: The suite's or the ladder's. By default it is that of the one that the study ran.
        trust: Whether classes that the folder names outside learnlab may be imported.

    Returns:
        The path of its YAML file.

    Examples:
        `learnlab.export("outputs/baselines", "my_conf", name="mine")`
    """
    if not (folder := study_folder(absolute(path))) or not folder.is_finished():
        raise Refusal(f"{absolute(path)} holds no finished comparison or scaling study.")
    if not re.fullmatch(r"\w[\w-]*", name := str(name or folder.plan().suite or "")):
        raise Refusal("Give the suite a name of letters, digits, _ and -, as in name=mine.")
    return export_study(stored_study(folder, trust), absolute(output), name)
