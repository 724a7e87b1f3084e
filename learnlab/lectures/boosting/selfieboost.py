"""SelfieBoost (Shalev-Shwartz): one network f, improved in rounds.

For each example and each wrong class c let m_ic = f_y - f_c (for a binary task, m_i = y f), and
Phi(f) = sum exp(-m). A round draws examples in proportion to sum_c exp(-m_ic), and trains a copy g on

    J = mean_i sum_c Q_ic (u_ic - 1)^2 / 2 - 1/2,    u = m(g) - m(f),    Q_i = softmax(-m_i(f))

Its edge is log Phi(f) - log Phi(g). Whatever is accepted,

    training error <= Phi(f_t) / n = (Phi(f_1) / n) exp(-sum of the accepted edges).

The lecture's theorem, that J <= -rho suffices, is false without a limit on u. So by default a round is
accepted when its edge is positive; a rejected one halves the learning rate, and an accepted one raises it by
a fifth, up to `lr`. A round costs its steps and one forward pass, accepted or not. The multiclass form is
ours.
"""

import math
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.nn import logsumexp

from learnlab.interfaces import Batch, Budget, Info, Metrics, Params, Scalar, Schedule, Tick, Unused
from learnlab.lectures.boosting.base import Boosting, on_every_example
from learnlab.settings import NonNegative, Positive
from learnlab.workloads.risk import EmpiricalRisk

LEAST_SURROGATE_GAIN = 0.01  # rho, for accept=surrogate


class Verdict(NamedTuple):
    edge: Array
    surrogate: Array  # J, on all examples
    largest_change: Array  # max |u|
    accepted: Array


class SelfieBoostState(NamedTuple):
    f: Params
    g: Params
    momentum: Params
    margins: Array  # of f, on all examples
    sample: Array
    rate: Array
    round: Array  # rounds begun, less those of the warm-up
    log_bound: Array
    verdict: Verdict


class SelfieBoost(Boosting, inherits=True):
    unused_settings = (
        Unused(
            ("optimizer.lr", "optimizer.accept"),
            "no whole round follows the warm-up",
            lambda self, problem, budget: budget.steps // self.round_steps <= self._warmup_rounds,
        ),
    )

    warmup_epochs: NonNegative
    warmup_lr: Positive
    accept: Literal["exact", "surrogate", "lecture"]
    _warmup_rounds: float = 0.0

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        rounds = max(1, math.ceil(self.warmup_epochs * budget.steps_per_epoch / self.round_steps))
        return replace(super().prepare(problem, budget, schedule), _warmup_rounds=float(rounds))

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> SelfieBoostState:
        zero = jnp.zeros((), optax.tree.dtype(params))
        rivals = max(1, problem.network.schema.outputs - 1)
        return SelfieBoostState(
            f=params,
            g=params,
            momentum=optax.tree.zeros_like(params),
            margins=jnp.zeros((problem.size, rivals), zero.dtype),
            sample=self.empty_sample(),
            rate=zero + self.lr,
            round=zero - self._warmup_rounds,
            log_bound=zero,
            verdict=Verdict(zero, zero, zero, zero),
        )

    def refresh(
        self, problem: EmpiricalRisk, state: SelfieBoostState, key: Array
    ) -> tuple[SelfieBoostState, Scalar]:
        begun = state.round + 1
        momentum = optax.tree.where(begun > 0, optax.tree.zeros_like(state.momentum), state.momentum)
        sample = self.sample(logsumexp(-state.margins, axis=1), key)
        return state._replace(g=state.f, momentum=momentum, sample=sample, round=begun), 0.0

    def step(
        self, problem: EmpiricalRisk, state: SelfieBoostState, batch: Batch, tick: Tick
    ) -> tuple[SelfieBoostState, Info]:
        """The warm-up is ordinary training: the run's own batches and loss."""
        boosting = state.round > 0
        batch = problem.batch(jnp.where(boosting, state.sample[tick.step % self.round_steps], batch.rows))
        before = state.margins[batch.rows]

        def objective(g: Params) -> Array:
            scores = problem.scores(g, batch.x)
            misses = (rival_margins(scores, batch.y) - before - 1) ** 2 / 2
            surrogate = jnp.sum(jax.nn.softmax(-before) * misses, axis=1)
            losses = jnp.where(boosting, surrogate, problem.criterion(scores, batch.y))
            return losses.mean() + problem.penalty(g)

        loss, gradient = jax.value_and_grad(objective)(state.g)
        rate = jnp.where(boosting, state.rate, self.warmup_lr)
        g, momentum = self.descend(state.g, state.momentum, gradient, rate)
        return state._replace(g=g, momentum=momentum), Info(loss, rate)

    def review(
        self, problem: EmpiricalRisk, state: SelfieBoostState, key: Array
    ) -> tuple[SelfieBoostState, Scalar]:
        def reviewed() -> SelfieBoostState:
            scores = on_every_example(problem, lambda x: problem.scores(state.g, x))
            margins = rival_margins(scores, problem.data.train.y)
            started = state._replace(
                f=state.g, margins=margins, log_bound=logsumexp(-margins) - math.log(problem.size)
            )
            return optax.tree.where(state.round > 0, self._judged(state, margins), started)

        # Only the warm-up's last round needs the margins.
        due = state.round >= 0
        return jax.lax.cond(due, reviewed, lambda: state._replace(f=state.g)), 0.0

    def _judged(self, state: SelfieBoostState, margins: Array) -> SelfieBoostState:
        verdict = judge(state.margins, margins, self.accept)
        taken = state._replace(
            f=state.g,
            margins=margins,
            rate=jnp.minimum(1.2 * state.rate, self.lr),
            log_bound=state.log_bound - verdict.edge,
        )
        rejected = state._replace(rate=state.rate / 2)
        return optax.tree.where(verdict.accepted > 0, taken, rejected)._replace(verdict=verdict)

    def params(self, state: SelfieBoostState) -> Params:
        return state.f

    def measure(self, problem: EmpiricalRisk, state: SelfieBoostState) -> Metrics:
        return {
            "round": jnp.maximum(state.round, 0),
            "bound": jnp.exp(state.log_bound),
            **state.verdict._asdict(),
        }


def rival_margins(scores: Array, y: Array) -> Array:
    """The label's lead over each wrong class, of shape (examples, classes - 1)."""
    classes = scores.shape[1]
    if classes == 1:
        return y[:, None] * scores
    turned = jnp.take_along_axis(scores, (y[:, None] + jnp.arange(classes)) % classes, axis=1)
    return turned[:, :1] - turned[:, 1:]


def judge(before: Array, after: Array, rule: str) -> Verdict:
    """Decide on a round from all margins before and after it. A NaN fails every rule that tests anything."""
    u, log_weights = after - before, jax.nn.log_softmax(-before, axis=None)
    edge = -logsumexp(log_weights - u)
    surrogate = jnp.sum(jnp.exp(log_weights) * (u**2 / 2 - u))
    largest = jnp.abs(u).max()
    rules = {
        "exact": edge > 0,
        "surrogate": (surrogate < -LEAST_SURROGATE_GAIN) & (largest <= 1),
        "lecture": True,
    }
    return Verdict(edge, surrogate, largest, jnp.asarray(rules[rule], edge.dtype))
