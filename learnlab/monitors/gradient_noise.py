"""The gradient noise scale (McCandlish et al.): tr(S) / |G|^2.

G and S are the mean and the covariance of one example's gradient.
A batch of that size has as much noise as signal, and a much larger one is mostly wasted. Both terms are
estimated without bias from the gradients of `pieces` parts of the sample. Where the estimate of |G|^2 is not
positive, the scale is too large for the sample to tell, and is NaN. It costs one gradient of the sample.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax
import pydantic
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Metric, Metrics, Params, View
from learnlab.monitors.base import OnSample


class GradientNoise(OnSample):
    metrics = (Metric("gradient_noise", per_split=False),)
    pieces: Annotated[int, pydantic.Field(ge=2, lt=2**31)]

    def measure(self, view: View) -> Metrics:
        problem, arrays = view.problem, jax.tree.leaves(view.sample)
        examples = len(arrays[0]) if arrays else self.pieces  # an oracle's every call is one
        if (pieces := min(self.pieces, examples)) < 2:
            raise Refusal("monitor=gradient_noise needs two examples. Raise monitor.gradient_noise.examples.")
        size = examples // pieces

        def add(number: Array, sums: tuple[Params, Array]) -> tuple[Params, Array]:
            """Welford's update of the mean, and of the sum of squared distances from it."""
            piece = jax.tree.map(
                lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, number * size, size), view.sample
            )
            gradient = problem.gradient(view.params, piece, jax.random.fold_in(view.key, number))[1]
            change = optax.tree.sub(gradient, sums[0])
            mean = jax.tree.map(lambda old, own: old + own / (number + 1), sums[0], change)
            return mean, sums[1] + optax.tree.vdot(change, optax.tree.sub(gradient, mean))

        zeros = optax.tree.zeros_like(view.params)
        mean, squares = jax.lax.fori_loop(0, pieces, add, (zeros, optax.tree.norm(zeros)))
        noise, seen = size * squares / (pieces - 1), size * pieces
        unseen = 1 - seen / problem.size if problem.size else 1
        signal = optax.tree.norm(mean, squared=True) - unseen * noise / seen
        return {"gradient_noise": jnp.where(signal > 0, noise / signal, jnp.nan)}
