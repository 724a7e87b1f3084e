"""Accuracy under a shift: its mean over six common corruptions of images, after Hendrycks and Dietterich.

The kinds are among theirs, but the strengths are not, so figures are not those of CIFAR-10-C.
"""

from typing import Annotated, Self

import jax
import jax.numpy as jnp
import pydantic
from jax import Array

from learnlab.attacks.threat import is_boxed
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Metric, Problem, Scalar
from learnlab.interfaces.needs import CLASSES, IMAGES, ONE_TARGET, REAL_INPUTS
from learnlab.losses import correct
from learnlab.monitors.base import OnHeldOut
from learnlab.workloads.predictor import Predictor


class Corruptions(OnHeldOut):
    requires = (IMAGES, REAL_INPUTS, CLASSES, ONE_TARGET)
    metrics = (Metric("corrupted_accuracy", maximize=True, is_share=True),)

    severity: Annotated[float, pydantic.Field(gt=0, le=5)]

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        if not is_boxed(problem.schema):  # type: ignore[attr-defined]
            raise Refusal("monitor=corruptions needs pixels, from 0 to 1 or from 0 to 255.")
        return super().prepare(problem, budget)

    def of_examples(self, model: Predictor, batch: Batch, split: str, key: Array) -> dict[str, Array]:
        images = jnp.stack(list(corrupted(batch.x, self.severity, key).values()))
        hits = jax.lax.map(lambda x: correct(model(x), batch.y), images)
        return {"corrupted_accuracy": hits.mean(axis=0)}


def corrupted(x: Array, severity: Scalar, key: Array) -> dict[str, Array]:
    """Each corruption of a batch of images."""
    first, second, third = jax.random.split(key, 3)
    draws, mean = jax.random.uniform(second, x.shape), x.mean(axis=(1, 2), keepdims=True)
    rows, columns = (_blurring(size, severity * size / 100) for size in x.shape[1:3])
    found = {
        "gaussian_noise": x + 0.04 * severity * jax.random.normal(first, x.shape),
        "impulse_noise": jnp.where(draws < 0.02 * severity, draws < 0.01 * severity, x),
        "speckle_noise": x * (1 + 0.08 * severity * jax.random.normal(third, x.shape)),
        "blur": jnp.einsum("ih,jw,nhwc->nijc", rows, columns, x),
        "contrast": mean + (1 - 0.16 * severity) * (x - mean),
        "brightness": x + 0.08 * severity,
    }
    return {name: jnp.clip(own, 0, 1).astype(x.dtype) for name, own in found.items()}


def _blurring(size: int, deviation: Scalar) -> Array:
    """The matrix of a Gaussian blur along one axis."""
    return jax.nn.softmax(-(((jnp.arange(size)[:, None] - jnp.arange(size)) / deviation) ** 2) / 2)
