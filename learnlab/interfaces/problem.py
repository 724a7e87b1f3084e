"""The contract of an objective, as an optimizer sees it."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces.declarations import Declaring
from learnlab.interfaces.gradients import SHAPING, accumulate, clip_by_global_norm
from learnlab.interfaces.mesh import batch_devices
from learnlab.interfaces.regularizer import LossGradient, Regularizer
from learnlab.interfaces.roles import Roles, roles_from_shapes
from learnlab.interfaces.types import Metrics, Params, Precision, Scalar
from learnlab.settings import supplied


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


class Problem(Declaring, ABC):
    """An objective: a mean loss plus penalties. A pytree, so its arrays enter compiled code as arguments."""

    data: Any = supplied(None)  # the arrays that all trials of a group share, resident on the device
    regularizers: tuple[Regularizer, ...] = supplied(())
    precision: Precision = supplied("float32")
    facts: Facts = supplied(Facts())
    gradient_clip: float | None = supplied(None)  # train.clip
    micro_batches: int = supplied(1)  # train.accumulate
    micro_batch_size: int | None = supplied(None)  # train.micro_batch_size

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
        """`objective`, and a workload's `metrics` on training and validation data."""

    def parameter_shapes(self) -> Params:
        with jax.enable_x64(self.precision == "float64"):
            return jax.eval_shape(self.init, jax.random.key(0, impl="threefry2x32"))

    def roles(self) -> Roles:
        """Each parameter's role, and its input and output axes."""
        return roles_from_shapes(self.parameter_shapes())

    @property
    def keeps_start(self) -> bool:
        """Whether its first weights are given, so that an optimizer's own initializer must leave them."""
        return False

    def without_gradient(self) -> set[int]:
        """On the host: the parameters, by position, that no backward pass has reached since the last call."""
        return set()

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
