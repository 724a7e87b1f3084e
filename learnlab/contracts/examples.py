"""What one example is, and a batch of them."""

from typing import Any, Literal, NamedTuple

from jax import Array

from learnlab.settings import Component


class Schema(Component):
    """What a model takes and answers. It is saved with a run, so predicting needs no data."""

    task: Literal["binary", "multiclass", "regression", "clustering", "projection"]
    shape: tuple[int, ...]  # of one input: (features,) or (height, width, channels)
    classes: tuple[int | str, ...]  # the user's labels; for a binary task, those of -1 and +1
    pixel_max: int | None  # for images, the whole number that stands for 1.0

    @property
    def outputs(self) -> int:
        return 1 if self.task in ("binary", "regression") else len(self.classes)

    @property
    def classifies(self) -> bool:
        return self.task in ("binary", "multiclass")


class Batch(NamedTuple):
    x: Array  # raw inputs: images in [0, 1], before normalization
    y: Array  # class numbers from 0; -1 or +1 for a binary task; values for regression
    rows: Array  # positions in the split
    blend: tuple[Array, Array] | None = None  # second labels, and the share of each loss that is theirs


class Fetched(NamedTuple):
    """Examples as they are stored, sent to the device for one step."""

    x: Any
    y: Any
    rows: Any
