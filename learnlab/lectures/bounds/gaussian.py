"""`posterior=gaussian`: runs any optimizer on a distribution over weights.

To learn the prior it runs twice. The first stage reads only the prior's examples, so that no optimizer can
let the evidence into the prior. Each stage starts the optimizer afresh, and goes through the whole schedule.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.config.components import Posterior
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Info, Monitor, Optimizer, Params, State, Tick
from learnlab.lectures.bounds.posterior import Distribution, Frame, PosteriorRisk
from learnlab.workloads.risk import EmpiricalRisk


class Gaussian(Distribution, Posterior):
    def workload(self, risk: EmpiricalRisk, encoding: dict[str, Any] | None) -> PosteriorRisk:
        return PosteriorRisk.of(risk, self, encoding)

    def optimizer(self, inner: Optimizer, problem: Any, budget: Budget, monitors: Sequence[Monitor]) -> Any:
        if any(monitor.fills("measure") for monitor in monitors):
            raise Refusal("With posterior=gaussian, only monitors of predictions apply, such as auc and f1.")
        if inner.runs_on_host or inner.role_factors:
            raise Refusal("posterior=gaussian takes no optimizer that steps on the host, and no lr_scale.")
        is_constrained = any(regularizer.fills("project") for regularizer in problem.regularizers)
        if inner.period(budget) or not inner.fixed_units or is_constrained:
            raise Refusal("posterior=gaussian takes no optimizer that works in rounds, and no constraint.")
        first_steps = int(self.prior_steps * budget.steps)
        if problem.learns_prior and (not first_steps or not budget.batch_size):
            raise Refusal("A learnt prior needs batches, and a step or more. See posterior.prior_steps.")
        # Without a learnt prior, nothing depends on the run's length, and it can be extended.
        return ForPosterior(inner=inner, first_steps=first_steps, steps=budget.steps if first_steps else 0)


class PosteriorState(NamedTuple):
    inner: State
    frame: Frame


class ForPosterior(Optimizer[PosteriorRisk], inherits=True):
    inner: Optimizer
    first_steps: int  # that learn the prior
    steps: int

    def init(self, problem: PosteriorRisk, params: Params, key: Array) -> PosteriorState:
        trained = {name: part for name, part in params.items() if name != "frame"}
        frame = params["frame"]
        return PosteriorState(self.inner.init(replace(problem, frame=frame), trained, key), frame)

    def step(
        self, problem: PosteriorRisk, state: PosteriorState, batch: Batch, tick: Tick
    ) -> tuple[PosteriorState, Info]:
        if self.first_steps:
            state, batch, tick = self._in_stage(problem, state, batch, tick)
        inner, info = self.inner.step(replace(problem, frame=state.frame), state.inner, batch, tick)
        return state._replace(inner=inner), info

    def params(self, state: PosteriorState) -> Params:
        return self.inner.params(state.inner) | {"frame": state.frame}

    @property
    def unwrapped(self) -> Optimizer:
        return self.inner

    def unused_keys(self, *context: Any) -> dict[str, str]:
        return self.inner.unused_keys(*context)

    def _in_stage(
        self, problem: PosteriorRisk, state: PosteriorState, batch: Batch, tick: Tick
    ) -> tuple[PosteriorState, Batch, Tick]:
        def second_start() -> PosteriorState:
            return self.init(problem, problem.about_its_mean(self.params(state)), tick.key)

        is_first, seen = tick.step < self.first_steps, problem.size - problem.unseen
        seen_rows = jax.random.randint(jax.random.fold_in(tick.key, 2**20), batch.rows.shape, 0, seen)
        rows = jnp.where(is_first, seen_rows, batch.rows)
        pace = self.steps / jnp.where(is_first, self.first_steps, self.steps - self.first_steps)
        schedule: Any = lambda lr, step: tick.schedule(lr, step * pace)  # noqa: E731
        own = Tick(jnp.where(is_first, tick.step, tick.step - self.first_steps), tick.key, schedule)
        state = jax.lax.cond(tick.step == self.first_steps, second_start, lambda: state)
        return state, problem.batch(rows), own
