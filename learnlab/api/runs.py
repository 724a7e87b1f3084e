"""Lists stored runs."""

import os
from collections.abc import Sequence

import pandas as pd

from learnlab._system.files import absolute
from learnlab.report.listing import listing


def list_runs(
    path: str | os.PathLike[str] = "outputs", filters: Sequence[str] = (), *, sort: str | None = None
) -> pd.DataFrame:
    """List the runs under a folder, as `learnlab runs` does.

    Args:
        path: The folder to search.
        filters: Conditions that a run must all meet, such as `optimizer=adam,muon` or `val_loss<0.1`.
        sort: A key or metric to sort by, with a leading `-` for descending order. By default, newest first.

    Returns:
        A row for each run or trial, and for each comparison or scaling study: its folder, start and status,
        each setting in which the runs differ, and its final metrics.

    Examples:
        >>> _ = learnlab.train(["-m", "seed=0,1", "train.steps=5", "hydra.run.dir=listed"], quiet=True)
        >>> list(learnlab.list_runs("listed", ["status=finished"], sort="seed")["seed"])
        [0, 1]
    """
    return listing(absolute(path), [filters] if isinstance(filters, str) else filters, sort).table
