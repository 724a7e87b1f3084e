"""`learnlab.load`: whatever a folder holds."""

import os
from typing import Any

from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.loading import Run, absolute, open_folder
from learnlab.studies.folder import ComparisonFolder


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Any:
    """Open a run as a `Run`, a sweep as one long DataFrame of its metrics, or a comparison as its table.

    With `trust`, predicting may import a model class that the folder names outside learnlab.
    """
    if (comparison := ComparisonFolder(absolute(path))).exists():
        if (table := comparison.table()) is None:
            raise Refusal(f"{comparison.path} is an unfinished comparison. `learnlab resume` finishes it.")
        return table
    folder = open_folder(absolute(path))
    return Run(folder, trust) if isinstance(folder, RunFolder) else folder.history()
