"""The contracts of an objective, which an optimizer calls and the engine measures."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import optax
from jax import Array

from learnlab.contracts.declarations import Declaring
from learnlab.contracts.gradients import SHAPING, accumulate, clip_by_global_norm
from learnlab.contracts.mesh import batch_devices
from learnlab.contracts.regularizer import LossGradient, Regularizer
from learnlab.contracts.roles import Roles, roles_from_shapes
from learnlab.contracts.types import Fetched, Metrics, ModelState, Params, Precision, Scalar
from learnlab.errors import Refusal
from learnlab.settings import Component


class Facts(NamedTuple):
    """What is known of the whole objective, penalty included. None means unknown, never a guess."""

    smoothness: float | None = None  # L
    convexity: float | None = None  # mu
    example_smoothness: float | None = None  # L_max, the greatest of the examples' own
    noise: float | None = None  # sigma, the root of the gradient noise's total variance
    optimum: float | None = None  # the least value
    optimum_error: float | None = None  # the true least value lies at most this far above `optimum`
    minimizer: Params | None = None  # x*, as NumPy arrays
    start_gap: float | None = None  # f(x_0) - optimum
    start_distance: float | None = None  # |x_0 - x*|


def known(fact: float | None, key: str, meaning: str) -> float:
    """Return a fact that `key=auto` depends on, or refuse."""
    if not fact or not math.isfinite(fact):
        raise Refusal(f"{key}=auto needs the problem's {meaning}, which is not known here. Give a number.")
    return fact


class Problem(Component, ABC):
    """An objective: a mean loss plus penalties. A pytree, so its arrays enter compiled code as arguments."""

    data: Any  # the arrays that all trials of a group share, resident on the device
    regularizers: tuple[Regularizer, ...]
    precision: Precision
    facts: Facts
    gradient_clip: float | None = None  # train.clip
    micro_batches: int = 1  # train.accumulate
    micro_batch_size: int | None = None  # train.micro_batch_size

    @property
    @abstractmethod
    def size(self) -> int | None:
        """The number of training examples; None where gradients come from an oracle."""

    @property
    def example_tokens(self) -> int | None:
        """For a language model: the tokens in one example."""
        return None

    @abstractmethod
    def init(self, key: Array) -> Params: ...

    @abstractmethod
    def batch(self, rows: Array | None) -> Any:
        """The training examples at `rows`; all of them for None."""

    @abstractmethod
    def loss(self, params: Params, batch: Any, key: Array) -> Array:
        """The mean training loss of a batch, without the penalty on parameters."""

    @abstractmethod
    def measure(self, params: Params) -> Metrics:
        """`objective`, and what else applies, on training and validation data."""

    def test(self, params: Params) -> Metrics:
        """The same on test data. The engine calls it once, when training is over."""
        return {}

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
        """What run.json should say of this problem."""
        return {}

    def init_state(self, key: Array) -> ModelState:
        """The model's state at the start, for the key that `init` is given. The engine carries it."""
        return {}

    def with_state(self, state: ModelState) -> Self:
        """This problem, with its model in that state. No gradient or measurement changes the state."""
        return self

    def next_state(self, params: Params, batch: Any, key: Array) -> ModelState:
        """The model's state after one pass in training mode over a batch."""
        return {}

    @property
    def parts(self) -> tuple[Declaring, ...]:
        """The components that it was made of, as they were prepared."""
        return self.regularizers

    def parameter_shapes(self) -> Params:
        with jax.enable_x64(self.precision == "float64"):
            return jax.eval_shape(self.init, jax.random.key(0, impl="threefry2x32"))

    def roles(self) -> Roles:
        """Each parameter's role, and its input and output axes."""
        return roles_from_shapes(self.parameter_shapes())

    def other_than_l2(self) -> list[Regularizer]:
        """The regularizers that do anything but add (l2 / 2) |w|^2."""
        return [one for one in self.regularizers if not one.is_l2_on(self.parameter_shapes)]

    def penalty(self, params: Params) -> Scalar:
        return sum(regularizer.penalty(params) for regularizer in self.regularizers)

    @property
    def l2(self) -> Scalar:
        return sum(regularizer.l2 for regularizer in self.regularizers)

    @property
    def has_l1(self) -> bool:
        return any(one.as_l1() is not None for one in self.regularizers)

    @property
    def l1(self) -> Scalar:
        return sum(weight for one in self.regularizers if (weight := one.as_l1()) is not None)

    def without_l1(self) -> Self:
        return replace(self, regularizers=tuple(one for one in self.regularizers if one.as_l1() is None))

    def project(self, params: Params) -> Params:
        for regularizer in self.regularizers:
            params = regularizer.project(params)
        return params

    def objective(self, params: Params, batch: Any, key: Array) -> Array:
        """A batch's loss plus the penalty. `jax.grad` of it gives what `gradient` does."""
        if not self.shapes_gradient:
            return self.loss(params, batch, key) + self.penalty(params)

        @jax.custom_vjp
        def value(params: Params) -> Array:
            loss = accumulate(functools.partial(self.loss, params), batch, key, self.micro_batches_in(batch))
            return loss + self.penalty(params)

        value.defvjp(
            lambda params: self.gradient(params, batch, key),
            lambda gradient, weight: (optax.tree.scale(weight, gradient),),
        )
        return value(params)

    def gradient(self, params: Params, batch: Any, key: Array) -> tuple[Array, Params]:
        """A batch's objective and its gradient: accumulated, changed by regularizers, and then clipped."""
        if not self.shapes_gradient:
            return jax.value_and_grad(self.objective)(params, batch, key)

        def accumulated(params: Params) -> tuple[Array, Params]:
            of_micro_batch = functools.partial(jax.value_and_grad(self.loss), params)
            return accumulate(of_micro_batch, batch, key, self.micro_batches_in(batch))

        of_loss: LossGradient = accumulated
        for regularizer in self.regularizers:
            of_loss = functools.partial(regularizer.change_gradient, of_loss)
        with jax.named_scope(SHAPING):
            penalty = jax.value_and_grad(lambda params: self.penalty(params) + 0.0)(params)
            value, gradient = optax.tree.add(of_loss(params), penalty)
            if self.gradient_clip is not None:
                gradient = clip_by_global_norm(gradient, self.gradient_clip, self.gradient_norm(gradient))
            return value, gradient

    def gradient_norm(self, gradient: Params) -> Array:
        """The norm that `train.clip` limits."""
        return optax.tree.norm(gradient)

    @property
    def shapes_gradient(self) -> bool:
        """Whether `gradient` does more than differentiate the whole batch's objective at once."""
        return self.changes_gradient or self.accumulates

    @property
    def accumulates(self) -> bool:
        return self.micro_batches > 1 or self.micro_batch_size is not None

    def micro_batches_in(self, batch: Any) -> int:
        """In traced code: the number into which a batch is divided. Each device takes a part of each."""
        if self.micro_batch_size is None or not (leaves := jax.tree.leaves(batch)):
            return self.micro_batches
        return max(self.micro_batches, -(-len(leaves[0]) // (self.micro_batch_size * batch_devices())))

    @property
    def changes_gradient(self) -> bool:
        """Whether what `gradient` gives is not the objective's own."""
        return self.gradient_clip is not None or any(
            one.fills("change_gradient") for one in self.regularizers
        )

    def with_true_gradient(self) -> Self:
        """Without clipping, or any regularizer's change to the gradient."""
        kept = tuple(one for one in self.regularizers if not one.fills("change_gradient"))
        return replace(self, gradient_clip=None, regularizers=kept)


class Labelled(Problem, ABC):
    """A problem made of examples with targets, which the host can read."""

    eval_examples: int | None = None  # train.eval_examples
    eval_batch_size: int = 1  # evaluation takes at least this many examples at a time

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
    """A problem whose examples stay off the device. `batch` is given them as `Fetched`, in place of rows.

    The engine passes over the splits itself, so `measure` and `test` leave out all that `sums` gives.
    """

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


class Oracle(Declaring, ABC):
    """An option of `dataset` that is a whole objective, with no examples, model or loss."""

    @abstractmethod
    def problem(self, regularizers: tuple[Regularizer, ...], precision: Precision) -> Problem: ...
