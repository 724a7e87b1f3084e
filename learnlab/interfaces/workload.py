"""The contract of a workload: a loss, batches and metrics. What only some have is a capability."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from learnlab.interfaces.declarations import Declaring
from learnlab.interfaces.metric import GAP, OBJECTIVE, Metric
from learnlab.interfaces.problem import Problem
from learnlab.interfaces.regularizer import Regularizer
from learnlab.interfaces.types import Fetched, Metrics, ModelState, Params, Precision, Schema
from learnlab.settings import supplied


class Workload(Problem, ABC):
    """The `Problem` that an optimizer is given, and what the engine measures and saves of it.

    An option of `dataset` may be a whole workload, whose own fields are then that option's keys.
    """

    metrics: ClassVar[tuple[Metric, ...]] = ()  # by default, runs are ranked by the first
    is_solved: ClassVar[bool] = False  # whether it is fitted in one step, by a solver of its own

    schema: Schema | None = supplied(None)  # if a model gives logits for its examples
    eval_examples: int | None = supplied(None)  # train.eval_examples

    def prepare(self, regularizers: tuple[Regularizer, ...], precision: Precision, batch: int | None) -> Self:
        """For an option of `dataset`: take the run's other settings, or refuse them."""
        prepared = tuple(regularizer.prepare(None) for regularizer in regularizers)
        return replace(self, regularizers=prepared, precision=precision)

    def test(self, params: Params) -> Metrics:
        """Like `measure`, on test data. The engine calls it once, when training is over."""
        return {}

    def logged_metrics(self) -> tuple[Metric, ...]:
        """Those by which runs can be told apart without test data. The first is the default."""
        return (*self.metrics, *(() if self.facts.optimum is None else (GAP,)), OBJECTIVE)

    @property
    def splits(self) -> tuple[str, ...]:
        """Those of `train`, `val` and `test` on which it is measured."""
        return ()

    def at_step(self, step: Array) -> Self:
        """This workload, with its regularizers as they act in the training step of this number."""
        if not any(one.fills("at_step") for one in self.regularizers):
            return self
        return replace(self, regularizers=tuple(one.at_step(step) for one in self.regularizers))

    def step_batch(self, rows: Any, key: Array) -> Any:
        """What a training step is given. `key` is that step's."""
        return self.batch(rows)

    def derived(self, metrics: dict[str, float]) -> dict[str, float]:
        """On the host: the metrics that follow from these, such as a perplexity from a loss."""
        return {}

    def validation_margin(self, fall: np.ndarray, loss: np.ndarray) -> np.ndarray:
        """On the host: how far noise may lower a validation `loss`, after this `fall` in training loss."""
        return np.zeros_like(loss)

    def export(self, params: Params) -> dict[str, Any]:
        """The arrays to save as the trained model."""
        return {"params": params}

    def describe(self) -> dict[str, Any]:
        """What run.json should say of it."""
        return {}

    def init_state(self, key: Array) -> ModelState:
        """The model's state at the start, for the key that `init` is given. The engine carries it."""
        return {}

    def with_state(self, state: ModelState) -> Self:
        """This workload, with its model in that state. No gradient or measurement changes the state."""
        return self

    def next_state(self, params: Params, batch: Any, key: Array) -> ModelState:
        """The model's state after one pass in training mode over a batch."""
        return {}

    def host_error(self) -> Exception | None:
        """If it `runs_on_host`: what it raised there, after compiled code has failed for that."""
        return None

    @property
    def runs_on_host(self) -> bool:
        """Whether its compiled code calls back into Python. Its trials then run one at a time."""
        return False

    @property
    def draws_examples(self) -> bool:
        """Whether each step has fresh ones. `size` is then that of a batch."""
        return False

    @property
    def checksum(self) -> str | None:
        """Of the arrays that it has read for itself."""
        return None

    @property
    def parts(self) -> tuple[Declaring, ...]:
        """The components that it was made of, as they were prepared."""
        return self.regularizers

    @property
    def parameters(self) -> int | None:
        """Their number. None if a solver decides it."""
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.parameter_shapes()))

    @property
    def example_flops(self) -> int | None:
        """Those of one gradient evaluation, if they are known."""
        return None

    @property
    def example_tokens(self) -> int | None:
        """For a language model: the tokens in one example."""
        return None

    @property
    def labelled(self) -> "Labelled | None":
        """Its examples with their targets, if it has them."""
        return None

    @property
    def streamed(self) -> "Streamed | None":
        """Its examples, if they stay off the device."""
        return None


class Labelled(Workload, ABC):
    """A workload made of examples with targets, which the host can read."""

    eval_batch_size: int = 1  # evaluation takes at least this many examples at a time

    @property
    def labelled(self) -> Self:
        return self

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The number of examples in each of `train`, `val` and `test` that exists."""

    @abstractmethod
    def split_targets(self, split: str) -> np.ndarray:
        """On the host."""

    @abstractmethod
    def split_scores(self, params: Params, split: str) -> Array:
        """The trained model's logits for each example of a split."""

    def measured_rows(self, split: str) -> range:
        """Those on which metrics are taken."""
        return spread(self.sizes[split], self.eval_examples if split == "train" else None)


def spread(size: int, count: int | None) -> range:
    """`count` evenly spaced rows of a split, or all. The first would not do for a text, which is in order."""
    count = min(count or size, size)
    return range(0, size, size // count)[:count]


class Streamed(Labelled, ABC):
    """A workload whose examples stay off the device. `batch` is given them as `Fetched`, in place of rows.

    The engine passes over the splits itself, so `measure` and `test` leave out all that `sums` gives.
    """

    @property
    def streamed(self) -> Self:
        return self

    @property
    def is_unbounded(self) -> bool:
        """Whether the examples may be too many for even their order to be held in memory."""
        return False

    @abstractmethod
    def read(self, split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On the host, from any thread: the inputs and targets at `rows`."""

    @abstractmethod
    def sums(self, model: dict[str, Any], examples: Fetched) -> dict[str, Array]:
        """`loss` and what else applies, summed over the rows that are not -1. `model` is from `export`.

        `targets`, if it is among them, counts what the others are to be divided by.
        """

    @abstractmethod
    def block_scores(self, model: dict[str, Any], examples: Fetched) -> Array:
        """The logits of these examples. `model` is from `export`."""
