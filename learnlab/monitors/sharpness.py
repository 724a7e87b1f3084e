"""The greatest eigenvalue of the objective's Hessian, by Lanczos iteration; and 2 / lr beside it.

Gradient descent is stable on a quadratic only below 2 / lr. Other methods have other limits. Each iteration
costs about three gradients of the sample, and the estimate approaches the truth from below.
"""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax
import pydantic
from jax import Array

from learnlab.interfaces import Metric, Metrics, Params, View
from learnlab.monitors.base import OnSample

_Carry = tuple[Params, Params, Array]  # the last two Lanczos vectors, and the entry that joins them


class Sharpness(OnSample):
    metrics = (Metric("sharpness", per_split=False),)
    iterations: Annotated[int, pydantic.Field(gt=0, le=1000)]

    def measure(self, view: View) -> Metrics:
        def iterate(carry: _Carry, _: None) -> tuple[_Carry, Array]:
            before, q, beta = carry
            bent = jax.jvp(view.gradient, (view.params,), (q,))[1]
            alpha = optax.tree.vdot(q, bent)
            rest = jax.tree.map(lambda h, q, before: h - alpha * q - beta * before, bent, q, before)
            beta = optax.tree.norm(rest)
            return (q, _divided(rest, beta), beta), jnp.stack([alpha, beta])

        start = optax.tree.random_like(view.key, view.params)
        length = optax.tree.norm(start)
        first = optax.tree.zeros_like(start), _divided(start, length), jnp.zeros_like(length)
        count = min(self.iterations, optax.tree.size(start))
        alphas, betas = jax.lax.scan(iterate, first, length=count)[1].T
        tridiagonal = jnp.diag(alphas) + jnp.diag(betas[:-1], 1) + jnp.diag(betas[:-1], -1)
        found: Metrics = {"sharpness": jnp.linalg.eigvalsh(tridiagonal)[-1]}
        return found if view.lr is None else found | {"two_over_lr": 2 / jnp.asarray(view.lr)}


def _divided(vector: Params, length: Array) -> Params:
    return optax.tree.scale(jnp.where(length > 0, 1 / length, 0), vector)
