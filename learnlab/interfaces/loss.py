"""The contract of a loss."""

from abc import ABC, abstractmethod
from typing import ClassVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces.declarations import Context, Declaring
from learnlab.interfaces.types import Batch, Schema


class Loss(Declaring, ABC):
    curvature: ClassVar[tuple[float, float] | None] = None  # bounds on its Hessian in the logits, if smooth

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__call__" in vars(cls) and "curvature" not in vars(cls):
            cls.curvature = None  # its parent's bounds are those of another function

    def prepare(self, schema: Schema) -> "Loss":
        """Return the loss to use on this task, or refuse the task."""
        self.check_needs(f"loss={self.option_name()}", Context(schema))
        return self

    def reported(self) -> "Loss":
        """The loss that a run reports. One that only regularizes another, by smoothing say, names that."""
        return self

    @abstractmethod
    def __call__(self, scores: Array, y: Array) -> Array:
        """One loss per example, from logits of shape (examples, outputs)."""

    def soft(self, scores: Array, labels: Array) -> Array:
        """Its expectation under each example's distribution over the classes."""
        classes = jnp.array([-1, 1]) if scores.shape[1] == 1 else jnp.arange(scores.shape[1])
        each = jax.vmap(lambda label: self(scores, jnp.full(len(scores), label)), out_axes=1)(classes)
        return jnp.sum(labels * each, axis=1)

    def blended(self, scores: Array, batch: Batch) -> Array:
        """The same, against a batch's labels and any that are blended with them."""
        if batch.soft is not None:
            return self.soft(scores, batch.soft)
        if batch.blend is None:
            return self(scores, batch.y)
        return cast(Array, sum(share * self(scores, y) for y, share in batch.weighted_labels()))
