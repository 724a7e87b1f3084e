"""The contracts of an objective, which an optimizer calls and the engine measures."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from learnlab.contracts.declarations import Declaring
from learnlab.contracts.examples import Fetched
from learnlab.contracts.regularizer import Regularizer
from learnlab.contracts.types import Metrics, ModelState, Params, Precision, Scalar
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

    @property
    @abstractmethod
    def size(self) -> int | None:
        """The number of training examples; None where gradients come from an oracle."""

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

    def validation_margin(self, fall: np.ndarray, loss: np.ndarray) -> np.ndarray:
        """On the host: how far luck may lower a validation `loss`, after this `fall` in training loss."""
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
        return jax.eval_shape(self.init, jax.random.key(0, impl="threefry2x32"))

    def other_than_l2(self) -> list[Regularizer]:
        """The regularizers that do anything but add (l2 / 2) |w|^2."""
        return [one for one in self.regularizers if not one.is_l2_on(self.parameter_shapes)]

    def penalty(self, params: Params) -> Scalar:
        return sum(regularizer.penalty(params) for regularizer in self.regularizers)

    @property
    def l2(self) -> Scalar:
        return sum(regularizer.l2 for regularizer in self.regularizers)

    def project(self, params: Params) -> Params:
        for regularizer in self.regularizers:
            params = regularizer.project(params)
        return params

    @property
    def gradient_cost(self) -> int:
        """What one example's gradient adds to `grad_evals`."""
        return 1 + sum(regularizer.extra_gradients for regularizer in self.regularizers)

    def objective(self, params: Params, batch: Any, key: Array) -> Array:
        return self.loss(params, batch, key) + self.penalty(params)

    def gradient(self, params: Params, batch: Any, key: Array) -> tuple[Array, Params]:
        """A batch's objective and its gradient."""
        return jax.value_and_grad(self.objective)(params, batch, key)


class Streamed(Problem, ABC):
    """A problem whose examples stay off the device. `batch` is given them as `Fetched`, in place of rows.

    The engine passes over the splits itself, so `measure` and `test` leave out all that `sums` gives.
    """

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The number of examples in each of `train`, `val` and `test` that exists."""

    @abstractmethod
    def read(self, split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On the host, from any thread: the inputs and targets at `rows`."""

    @abstractmethod
    def sums(self, model: dict[str, Any], examples: Fetched) -> dict[str, Array]:
        """`loss` and what else applies, summed over the rows that are not -1. `model` is from `export`.

        `targets`, if it is among them, counts what the others are to be divided by.
        """


class Oracle(Declaring, ABC):
    """An option of `dataset` that is a whole objective, with no examples, model or loss."""

    @abstractmethod
    def problem(self, regularizers: tuple[Regularizer, ...], precision: Precision) -> Problem: ...
