"""A built-in dataset as NumPy arrays, for a workload's file."""

from typing import Any

import numpy as np

from learnlab.data.dataset import Dataset
from learnlab.errors import Refusal, suggest
from learnlab.options import options
from learnlab.settings import build


def arrays(name: str, **keys: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Read a dataset's splits, as the `data` of a workload's file returns them.

    Args:
        name: An option of `dataset`.
        **keys: Its keys, such as `limit`.

    Returns:
        Inputs and targets, for `train` and for `val` and `test` if it has them. Inputs are not normalized,
        and an image's pixels may be bytes. A text gives windows of token ids, and the ids that follow them.

    Examples:
        >>> x, y = learnlab.arrays("digits", limit=100)["train"]
        >>> x.shape
        (100, 8, 8, 1)
    """
    if name not in options("dataset"):
        raise Refusal(f"dataset={name} is not an option. {suggest(name, options('dataset'))}")
    splits = build(Dataset, options("dataset")[name] | keys, "dataset").load().splits._asdict()
    given = {split: own for split in ("train", "val", "test") if (own := splits[split]) is not None}
    return {
        split: (np.asarray(own.x[rows]), np.asarray(own.y[rows]))
        for split, own in given.items()
        for rows in [np.arange(len(own.y))]
    }
