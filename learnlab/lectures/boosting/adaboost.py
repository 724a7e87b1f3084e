"""AdaBoost (Freund and Schapire), with a network trained by SGD as the weak learner. From F = 0, each round:

    D_i ~ exp(-y_i F(x_i));     h = the sign of a fresh network, trained on a sample from D
    e = sum_i D_i [h(x_i) != y_i], on all examples;     F <- F + log((1 - e) / e) / 2 * h

A learner with e >= 1/2 is discarded, and one with e = 0 replaces the vote. The training error is at most
prod_t 2 sqrt(e_t (1 - e_t)). A round costs its steps and one forward pass; a prediction, one pass per round.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Context, Info, Metrics, Model, Params, Scalar, Schedule, Tick
from learnlab.interfaces.needs import ONE_OUTPUT
from learnlab.lectures.boosting.base import Boosting, on_every_example
from learnlab.lectures.boosting.ensemble import Ensemble, sign
from learnlab.models.network import make_network
from learnlab.settings import Count
from learnlab.workloads.needs import NO_REGULARIZER
from learnlab.workloads.risk import EmpiricalRisk


class AdaBoostState(NamedTuple):
    ensemble: Params
    learner: Params
    momentum: Params
    margins: Array  # y F(x), on all examples
    sample: Array
    round: Array  # rounds completed
    error: Array  # e, of the latest
    bound: Array


class AdaBoost(Boosting, inherits=True):
    requires = (ONE_OUTPUT, NO_REGULARIZER)  # a penalty on a vote of signs means nothing
    fixed_units = False

    max_rounds: Count
    _network: Any = None

    def wrap(self, model: Model) -> Model:
        return Ensemble(member=model, size=self.max_rounds)

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        method, network = super().prepare(problem, budget, schedule), problem.network
        if (rounds := budget.steps // self.round_steps) > self.max_rounds:
            raise Refusal(
                f"The run's {budget.steps} steps make {rounds} rounds. Raise optimizer.max_rounds to that, "
                "or lower train.steps."
            )
        assert isinstance(network.model, Ensemble)  # see `wrap`
        member = make_network(network.model.member, network.schema, network.precision)
        self.check_needs("optimizer=adaboost", Context(problem.schema, replace(problem, network=member)))
        return replace(method, _network=member)

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> AdaBoostState:
        zeros, one = optax.tree.zeros_like(self._network.init(key)), jnp.ones((), params["votes"].dtype)
        margins = jnp.zeros(problem.size, one.dtype)
        return AdaBoostState(params, zeros, zeros, margins, self.empty_sample(), jnp.int32(0), one / 2, one)

    def refresh(
        self, problem: EmpiricalRisk, state: AdaBoostState, key: Array
    ) -> tuple[AdaBoostState, Scalar]:
        for_weights, for_sample = jax.random.split(key)
        return state._replace(
            learner=self._network.init(for_weights),
            momentum=optax.tree.zeros_like(state.momentum),
            sample=self.sample(-state.margins, for_sample),
        ), 0.0

    def step(
        self, problem: EmpiricalRisk, state: AdaBoostState, batch: Batch, tick: Tick
    ) -> tuple[AdaBoostState, Info]:
        batch = problem.batch(state.sample[tick.step % self.round_steps])
        loss, gradient = jax.value_and_grad(
            lambda learner: problem.criterion(self._scores(problem, learner, batch.x), batch.y).mean()
        )(state.learner)
        learner, momentum = self.descend(state.learner, state.momentum, gradient, self.lr)
        return state._replace(learner=learner, momentum=momentum), Info(loss, self.lr)

    def review(
        self, problem: EmpiricalRisk, state: AdaBoostState, key: Array
    ) -> tuple[AdaBoostState, Scalar]:
        scores = on_every_example(problem, lambda x: self._scores(problem, state.learner, x))
        agrees = problem.data.train.y * sign(scores[:, 0])
        error = jnp.sum(jax.nn.softmax(-state.margins), where=agrees < 0)
        perfect, useful = jnp.all(agrees > 0), (error < 0.5) & (state.bound > 0)
        floored = jnp.maximum(error, jnp.finfo(error.dtype).tiny)  # a mistake's weight may underflow
        vote = jnp.where(useful, jnp.where(perfect, 1, jnp.log((1 - floored) / floored) / 2), 0)
        kept = ~(perfect & useful)
        ensemble = {
            "members": jax.tree.map(
                lambda stack, new: stack.at[state.round].set(jnp.where(useful, new, 0)),
                state.ensemble["members"],
                state.learner,
            ),
            "votes": (kept * state.ensemble["votes"]).at[state.round].set(vote),
        }
        return state._replace(
            ensemble=ensemble,
            margins=kept * state.margins + vote * agrees,
            round=state.round + 1,
            error=error,
            bound=kept * state.bound * jnp.where(useful, 2 * jnp.sqrt(floored * (1 - floored)), 1),
        ), 0.0

    def params(self, state: AdaBoostState) -> Params:
        return state.ensemble

    def measure(self, problem: EmpiricalRisk, state: AdaBoostState) -> Metrics:
        return {"round": state.round, "edge": 0.5 - state.error, "bound": state.bound}

    def _scores(self, problem: EmpiricalRisk, learner: Params, x: Array) -> Array:
        return self._network.scores(learner, problem.state.get("members", {}), problem.data.normalizer(x))
