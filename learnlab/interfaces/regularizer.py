"""The contract of a regularizer."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from learnlab.interfaces.declarations import Context, Declaring, require
from learnlab.interfaces.needs import EXAMPLES
from learnlab.interfaces.roles import Roles
from learnlab.interfaces.types import Batch, Budget, Params, Scalar, Schema

LossGradient = Callable[[Params], tuple[Array, Params]]  # a batch's loss, and its gradient


class Probe(NamedTuple):
    """The model being trained, at its present parameters, as a regularizer may call it.

    Each call draws its own dropout masks and other random numbers.
    """

    scores: Callable[[Array], Array]  # of raw inputs
    losses: Callable[[Batch], Array]  # one an example
    schema: Schema
    mean: Array  # of the training inputs, by channel or column
    training_pass: Any = None  # a Probe
    features: Any = None  # like `scores`, a function: the inputs of the model's head
    params: Params = None

    def with_fixed_masks(self) -> "Probe":
        """The model with the training pass's random numbers in every call, as a finite difference needs."""
        return self.training_pass or self


class Regularizer(Declaring):
    """Overrides one or more slots. In a training step they apply in the order in which they stand here."""

    stage: ClassVar[int] = 0  # within a slot, lower stages apply first, and equal ones by name
    takes_distributions: ClassVar[bool] = False  # whether `loss` takes blended labels as one distribution
    aims_at: ClassVar[str | None] = None  # the metric that it is for, if that is not the workload's own

    def prepare(self, schema: Schema | None) -> Self:
        """Refuse inputs that this cannot act on. `schema` is None for a problem with no examples."""
        name = f"regularizer={self.option_name()}"
        require([EXAMPLES] if self.acts_on_examples else [], name, Context(schema))
        self.check_needs(name, Context(schema))
        return self

    def with_roles(self, roles: Roles) -> Self:
        """This regularizer, for a model whose parameters have these roles."""
        return self

    def for_run(self, problem: Any, budget: Budget) -> Self:
        """This regularizer, for a run of this length on this workload."""
        return self

    def at_step(self, step: Array) -> Self:
        """In compiled code: this regularizer, as it acts in the step of this number."""
        return self

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        """Change the training examples."""
        return batch

    def hidden(self, activations: Array, key: Array) -> Array:
        """Change a hidden layer's activations."""
        return activations

    def loss(self, logits: Array, y: Array) -> Array:
        """Replace the loss in training, with one value an example. The reported losses stay as they were."""
        raise NotImplementedError

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Scalar:
        """One penalty an example."""
        return 0.0

    def change_gradient(self, of_loss: LossGradient, params: Params) -> tuple[Array, Params]:
        """Change the gradient of a batch's loss that the optimizer is given."""
        return of_loss(params)

    def penalty(self, params: Params) -> Scalar:
        """A penalty on the parameters alone."""
        return 0.0

    def project(self, params: Params) -> Params:
        """The nearest parameters that meet a constraint."""
        return params

    @property
    def l2(self) -> Scalar:
        """The weight with which `penalty` holds |w|^2 / 2, for methods that treat that term exactly."""
        return 0.0

    def as_l1(self) -> Scalar | None:
        """The weight, if all that this adds is that times |w|_1."""
        return None

    def fills(self, slot: str) -> bool:
        return getattr(type(self), slot) is not getattr(Regularizer, slot)

    @property
    def is_l2(self) -> bool:
        """`is_l2_on` a dense layer."""
        return self.is_l2_on(lambda: {"output": {"kernel": np.empty((3, 2)), "bias": np.empty(2)}})

    def is_l2_on(self, shapes: Callable[[], Params]) -> bool:
        """Whether (l2 / 2) |w|^2 is all that this adds, for parameters like those that `shapes` gives.

        An elastic net reports an `l2` too, so `penalty` is tried at some points.
        """
        if (
            not self.fills("l2")
            or self.acts_on_examples
            or self.fills("project")
            or self.fills("change_gradient")
        ):
            return False
        rng, like = np.random.RandomState(0), shapes()
        for scale in (1e-4, 1.0, 1e4):
            w = jax.tree.map(lambda leaf, scale=scale: rng.normal(0, scale, leaf.shape), like)
            expected = float(self.l2) / 2 * sum(np.sum(leaf**2) for leaf in jax.tree.leaves(w))
            with jax.enable_x64(True):
                found = float(self.penalty(jax.tree.map(jax.numpy.asarray, w)))
            if not math.isclose(found, expected, rel_tol=1e-9):
                return False
        return True

    @property
    def acts_on_examples(self) -> bool:
        return any(self.fills(slot) for slot in ("perturb", "hidden", "loss", "example_penalty"))
