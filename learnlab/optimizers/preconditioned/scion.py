"""Scion (Pethick et al.): stochastic conditional gradient steps in a ball of each layer's own norm.

    D <- beta D + (1 - beta) G;   W <- (1 - lr) W - lr radius LMO(D)

Without `constrained` there is no factor 1 - lr. The linear minimization oracle (LMO) depends on the role:

    hidden            NewtonSchulz(D) sqrt(fan-out / fan-in), and for a convolution, over sqrt(window size)
    head, embedding   sign(D) / width, at `sign_radius`
    vector            D / RMS(D), at `vector_radius`

Departures: the model keeps its own initialization, where the authors may start on the ball's surface. An
untied embedding takes the sign, as their tied one does.
"""

import math
from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Budget, Params, Precision, Problem, Role, Scalar, Schedule
from learnlab.optimizers.adapter import Adapter
from learnlab.optimizers.preconditioned import newton_schulz
from learnlab.optimizers.unused import unused_without
from learnlab.settings import Fraction, Positive

EPSILON = 1e-8


class Scion(Adapter):
    unused_settings = (
        unused_without(("hidden",), "radius", "ns_steps", "coefficients"),
        unused_without(("embedding", "head"), "sign_radius"),
        unused_without(("vector",), "vector_radius"),
    )

    lr: Positive
    beta: Fraction
    radius: Positive
    sign_radius: Positive
    vector_radius: Positive
    constrained: bool
    ns_steps: newton_schulz.Iterations
    coefficients: newton_schulz.Coefficients
    _precision: Precision = "float32"

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        return replace(self, _precision=problem.precision)

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        def oracle(averages: Params, params: Params) -> Params:
            rows = newton_schulz.table(self.coefficients, self.ns_steps)
            directions = newton_schulz.orthogonalized_hidden(averages, self.roles, rows, self._precision)
            return jax.tree.map(self._on_its_ball, directions, self.roles)

        return optax.chain(
            optax.ema(self.beta, debias=False),
            optax.stateless(oracle),
            optax.add_decayed_weights(float(self.constrained)),
            optax.scale_by_learning_rate(lr),
        )

    def _on_its_ball(self, d: Array, role: Role) -> Array:
        """`d` is orthogonalized already, if it is hidden."""
        fan_in, fan_out = role.matrix_shape(d.shape)[-2:]
        if role.name == "hidden":
            window = math.prod(d.shape[axis] for axis in role.window_axes)
            return self.radius * math.sqrt(fan_out / (fan_in * window)) * d
        if role.name == "vector":
            return self.vector_radius * d / (jnp.sqrt(jnp.mean(d**2)) + EPSILON)
        return self.sign_radius / (fan_in if role.name == "head" else fan_out) * jnp.sign(d)
