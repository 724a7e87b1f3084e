"""The Tychonoff penalty, weight |u|^2, on each example's input gradient u = grad_x loss.

`exact` differentiates u itself (double backpropagation). The finite differences (Finlay and Oberman) hold
the steepest direction n, of unit Euclidean length, constant, and take the loss's slope along it:

    forward: (loss(x + h n) - loss(x)) / h        central: (loss(x + h n) - loss(x - h n)) / (2 h)

Their code weights the square by a half; this does not.
"""

import math
from typing import ClassVar, Literal

import jax
from jax import Array

from learnlab.attacks.threat import Norm, dual_norm, steepest
from learnlab.interfaces import Batch, Probe, Regularizer, Unused
from learnlab.interfaces.needs import REAL_INPUTS
from learnlab.settings import NonNegative, Positive


def unused_difference(option: str) -> Unused:
    return Unused(
        (f"regularizer.{option}.h",),
        "method=exact takes no finite difference",
        lambda self, *_: self.option == option and self.method == "exact",
    )


class InputGradient(Regularizer):
    option: ClassVar[str] = "input_gradient"
    requires = (REAL_INPUTS,)
    unused_settings = (unused_difference("input_gradient"),)

    weight: NonNegative
    method: Literal["exact", "forward", "central"]
    h: Positive

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Array:
        return self.weight * self.slope(batch, model, "l2") ** 2

    def slope(self, batch: Batch, model: Probe, norm: Norm) -> Array:
        """The norm of u that is dual to `norm`, one an example."""

        def losses(x: Array) -> Array:
            return model.with_fixed_masks().losses(batch._replace(x=x))

        gradient = jax.grad(lambda x: losses(x).sum())(batch.x)
        if self.method == "exact":
            return dual_norm(gradient, norm)
        length = self.h / (math.sqrt(batch.x[0].size) if norm == "linf" else 1)  # of the move, in `norm`
        move = length * steepest(jax.lax.stop_gradient(gradient), norm)
        if self.method == "forward":
            return (losses(batch.x + move) - losses(batch.x)) / length
        return (losses(batch.x + move) - losses(batch.x - move)) / (2 * length)
