"""The values that pass between components."""

import enum
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.settings import Component

Params = Any  # a pytree of arrays
State = Any  # an optimizer's own pytree; its shapes and dtypes never change
Scalar = float | Array
Precision = Literal["float32", "tensorfloat32", "bfloat16", "float64"]

ModelState = Any  # a pytree of the arrays that a model has beside its parameters


def storage_dtype(precision: Precision) -> np.dtype:
    """The dtype of parameters, optimizer state and losses; bfloat16 applies only inside a model."""
    return np.dtype("float64" if precision == "float64" else "float32")


class Ratio(NamedTuple):
    """A metric that the host divides in float64, so that 978 of 1000 is exactly 0.978."""

    total: Array
    size: Scalar


Metrics = dict[str, Scalar | Ratio]


class Budget(NamedTuple):
    steps: int
    batch_size: int | None  # None for the whole training split
    steps_per_epoch: int


class Stream(enum.IntEnum):
    """The purposes of a seed's independent random streams. The numbers are part of every stored result."""

    MODEL = 0
    OPTIMIZER = 1
    BATCHES = 2
    STEP = 3
    REFRESH = 4
    REVIEW = 5
    MONITOR = 6


class Schema(Component):
    """What a model takes and answers. It is saved with a run, so predicting needs no data."""

    task: Literal["binary", "multiclass", "regression", "clustering", "projection"]
    shape: tuple[int, ...]  # of one input: (features,) or (height, width, channels)
    classes: tuple[int | str, ...]  # the user's labels; for a binary task, those of -1 and +1
    pixel_max: int | None  # for images, the whole number that stands for 1.0
    vocabulary: int | None = None  # if the inputs are token ids: they are int32, from 0 to below this
    positions: int | None = None  # if an example has a target at each of this many positions
    divisor: int | None = None  # if a dataset's inputs were divided by this, though they are not pixels
    next_token: bool | None = None  # if each target is the token that follows; then `classes` is empty

    @property
    def outputs(self) -> int:
        if self.next_token and self.vocabulary:
            return self.vocabulary
        return 1 if self.task in ("binary", "regression") else len(self.classes)

    @property
    def score_shape(self) -> tuple[int, ...]:
        """Of a model's answer for one example."""
        return (self.positions, self.outputs) if self.positions else (self.outputs,)

    @property
    def classifies(self) -> bool:
        return self.task in ("binary", "multiclass")


NO_CLASS = -2  # the class number at a position that is masked out; a real target there is NaN


def has_target(y: Any) -> Any:
    """The mask of some targets. It takes NumPy's arrays as well as JAX's."""
    return y == y if y.dtype.kind == "f" else y != NO_CLASS


def class_logits(scores: Array) -> Array:
    """A logit for each class, along the last axis. A binary task's one logit f becomes (0, f)."""
    return jnp.concatenate([jnp.zeros_like(scores), scores], axis=-1) if scores.shape[-1] == 1 else scores


def one_hot(y: Array, outputs: int, dtype: Any) -> Array:
    """Labels as distributions, to go with `class_logits`. A position that is masked out has zeros."""
    return jax.nn.one_hot(jnp.where(y == -1, 0, y) if outputs == 1 else y, max(2, outputs), dtype=dtype)


class Batch(NamedTuple):
    x: Array  # raw inputs, before normalization: images in [0, 1], other real numbers, or token ids
    y: Array  # class numbers from 0; -1 or +1 for a binary task; values for regression. See `has_target`.
    rows: Array  # positions in the split
    # Second labels, and the share of each loss that is theirs; then third labels and their share, and so on.
    blend: tuple[Array, ...] | None = None
    soft: Array | None = None  # distributions over the classes, which stand in for `y` and `blend`

    def distribution(self, outputs: int, dtype: Any) -> Array:
        """Each label as a distribution over the classes of a model with this many outputs."""
        if self.soft is not None:
            return self.soft
        labels = [one_hot(y, outputs, dtype).T * share for y, share in self.weighted_labels()]
        return sum(labels[1:], labels[0]).T

    def weighted_labels(self) -> list[tuple[Array, Any]]:
        """`y` and each of the other labels, with its share."""
        others = list(zip(self.blend[::2], self.blend[1::2], strict=True)) if self.blend else []
        return [(self.y, 1 - sum(share for _, share in others)), *others]

    def blended(self, x: Array, partner: Array, share: Scalar) -> "Batch":
        """With the inputs `x`, of which `share` came from the examples at the positions `partner`.

        The labels follow in that proportion, any that were blended already too.
        """
        if self.soft is not None:
            return self._replace(x=x, soft=(self.soft.T + share * (self.soft[partner] - self.soft).T).T)
        own = [(y, jnp.broadcast_to(weight, partner.shape)) for y, weight in self.weighted_labels()]
        kept = [(y, (1 - share) * weight) for y, weight in own[1:]]
        taken = [(y[partner], share * weight[partner]) for y, weight in own]
        return self._replace(x=x, blend=tuple(part for pair in (*kept, *taken) for part in pair))


class Fetched(NamedTuple):
    """Examples as they are stored, sent to the device for one step."""

    x: Any
    y: Any
    rows: Any
