"""What a workload's file needs of the framework that its model is written in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from learnlab.data.own_splits import OwnSplits
from learnlab.errors import Refusal
from learnlab.interfaces import Metric, ModelState, Params, Precision, Roles
from learnlab.workloads.from_file.functions import Functions

REHEARSAL_EXAMPLES = 8
EVALUATION_BATCH_SIZES = (
    4,
    256,
)  # the least, for a model of 67 million weights; the most, for one of a million


class Backend(ABC):
    """Pure functions for traced code. Each takes `arrays` first, as they lie on the device.

    A batch is given as its `rows`. Where examples are drawn, the first of them is the seed of the draw.
    """

    runs_on_host: ClassVar[bool] = False

    arrays: Any = None  # what all trials share: examples, and frozen weights
    shapes: Params
    state_shapes: ModelState
    roles: Roles
    metrics: tuple[Metric, ...]
    weights: int  # their number, frozen ones too
    checksum: str  # of the data and the frozen parameters
    has_fixed_noise = False  # whether the loss draws random numbers that do not depend on its key

    def __init__(self, functions: Functions, splits: OwnSplits | None, precision: Precision) -> None:
        self.functions, self.splits, self.precision = functions, splits, precision
        self.first_rows = np.arange(
            min(REHEARSAL_EXAMPLES, splits.sizes["train"] if splits else np.inf), dtype="int32"
        )

    @property
    def evaluation_batch_size(self) -> int:
        """It depends on the file alone, since a loss may depend on it, as a contrastive one does."""
        least, most = EVALUATION_BATCH_SIZES
        usual = min(most, max(least, 2 ** (28 - (self.weights - 1).bit_length())))
        if type(size := getattr(self.functions.module, "EVAL_BATCH_SIZE", usual)) is not int or size < 1:
            raise Refusal(f"EVAL_BATCH_SIZE in {self.functions.file} must be a positive whole number.")
        return size

    @abstractmethod
    def init(self, key: Array) -> tuple[Params, ModelState]: ...

    @abstractmethod
    def loss(self, arrays: Any, params: Params, state: ModelState, rows: Array, key: Array) -> Array:
        """In training mode."""

    @abstractmethod
    def next_state(
        self, arrays: Any, params: Params, state: ModelState, rows: Array, key: Array
    ) -> ModelState:
        """The state that `loss` leaves."""

    @abstractmethod
    def scores(
        self, arrays: Any, params: Params, state: ModelState, split: str, batches: Array, keys: Array
    ) -> dict[str, Array]:
        """In evaluation mode: each metric of each batch. `batches` has the shape (batches, rows)."""

    @abstractmethod
    def module(self, params: Params, state: ModelState) -> Any:
        """On the host: a new module of the user's, with these NumPy arrays, in evaluation mode."""

    @abstractmethod
    def save(self, module: Any, path: str) -> None:
        """Write all of a module's weights as safetensors."""

    def new_start(self, key: Array) -> tuple[Params, ModelState]:
        """On the host: `init`, from a new call of `model`."""
        return jax.jit(lambda key: self.init(key))(key)

    def without_gradient(self) -> set[int]:
        """See `Problem.without_gradient`."""
        return set()

    def host_error(self) -> Exception | None:
        """See `Workload.host_error`."""
        return None

    def reduced(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        """One number for each metric of a batch, where the file gave one for each example."""
        return {one.name: getattr(scores[one.name], one.combine)() for one in self.metrics}

    def refusal(self, what: str) -> Refusal:
        return Refusal(f"In {self.functions.file}, {what}")


NO_GRADIENT = (
    "the loss has no gradient with respect to any parameter. Compute it from the `model` that it is given."
)
SAME_BATCH = "batch gives the same examples each time. Draw them at random, or give fixed ones in `data`."
