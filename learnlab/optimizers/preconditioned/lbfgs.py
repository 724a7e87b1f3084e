"""L-BFGS (Liu and Nocedal), with a line search for the strong Wolfe conditions.

Each point that the search tries costs a gradient. Where the objective is not random, the last of them serves
the next step too. `step_size` logs the length that the search found. It keeps 2 `memory` buffers.
"""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Context, Info, Optimizer, Params, Problem, Schedule, Tick
from learnlab.optimizers.adapter import AdapterState, state_field
from learnlab.settings import Count
from learnlab.workloads.needs import FIXED_LOSSES, FULL_BATCH


class Lbfgs(Optimizer, inherits=True):
    requires = (FULL_BATCH,)

    memory: Count
    _is_random: bool = True

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        require_true_gradient(problem, "optimizer=lbfgs")
        context = Context(getattr(problem, "schema", None), problem)
        is_fixed = problem.facts.noise == 0 or not FIXED_LOSSES.lack(context)
        return replace(self, _is_random=not is_fixed)

    def init(self, problem: Problem, params: Params, key: Array) -> AdapterState:
        return AdapterState(params, optax.lbfgs(memory_size=self.memory).init(params))

    def step(
        self, problem: Problem, state: AdapterState, batch: Any, tick: Tick
    ) -> tuple[AdapterState, Info]:
        value, gradient = (state_field(state.inner, name) for name in ("value", "grad"))
        is_stale = self._is_random | ~jnp.isfinite(value)
        value, gradient = jax.lax.cond(
            is_stale, lambda: problem.gradient(state.params, batch, tick.key), lambda: (value, gradient)
        )
        updates, inner = optax.lbfgs(memory_size=self.memory).update(
            gradient,
            state.inner,
            state.params,
            value=value,
            grad=gradient,
            value_fn=lambda params: problem.objective(params, batch, tick.key),
        )
        stepped = AdapterState(optax.apply_updates(state.params, updates), inner)
        return optax.tree.cast_like(stepped, state), Info(value, state_field(inner, "learning_rate"))

    def params(self, state: AdapterState) -> Params:
        return state.params


def require_true_gradient(problem: Problem, name: str) -> None:
    if problem.changes_gradient:
        raise Refusal(
            f"{name} searches along a line, which needs the objective's own gradient. Leave out train.clip "
            "and regularizer=sam."
        )
