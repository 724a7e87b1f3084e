"""Accelerated SGD's recurrence on orthogonalized gradients. This method is ours, and not the lectures'.

    hidden matrices:   d = sqrt(max(1, fan-out / fan-in)) NewtonSchulz(g)
    the rest:          d = (adam_lr / lr) times `acc_adam`'s RMS-normalized gradient

`acc_sgd` then steps with d in place of g. Muon orthogonalizes its momentum; here the averaging comes after.
The lectures' guarantee does not carry over.
"""

from dataclasses import replace
from typing import Self

import jax
import optax
from jax import Array

from learnlab.interfaces import Budget, Params, Precision, Problem, Role, Roles, Schedule
from learnlab.interfaces.optimizer import entrywise_gain
from learnlab.optimizers.accelerated.acc_adam import AccAdam
from learnlab.optimizers.preconditioned.muon import scaled_for_shape, shape_factor
from learnlab.optimizers.preconditioned.newton_schulz import Iterations, orthogonalized_hidden, table
from learnlab.optimizers.unused import unused_without
from learnlab.settings import Positive


class AccMuon(AccAdam):
    unused_settings = (unused_without(("hidden",), "ns_steps"),)

    adam_lr: Positive
    ns_steps: Iterations
    _precision: Precision = "float32"

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        return replace(super().prepare(problem, budget, schedule), _precision=problem.precision)

    def update_gain(self, role: Role, fan_in: int, fan_out: int) -> float | None:
        if role.name == "hidden":
            return shape_factor(fan_in, fan_out)
        return entrywise_gain(self, role, fan_in, fan_out)

    def preconditioner(self, roles: Roles) -> optax.GradientTransformation:
        def scaled(d: Array, role: Role) -> Array:
            return scaled_for_shape(d, role) if role.name == "hidden" else self.adam_lr / self.lr * d

        def orthogonalize(gradient: Params, params: Params) -> Params:
            d = orthogonalized_hidden(gradient, roles, table("jordan", self.ns_steps), self._precision)
            return jax.tree.map(scaled, d, roles)

        is_rest = jax.tree.map(lambda role: role.name != "hidden", roles)
        normalize_rest = optax.masked(super().preconditioner(roles), is_rest)
        return optax.chain(normalize_rest, optax.stateless(orthogonalize))
