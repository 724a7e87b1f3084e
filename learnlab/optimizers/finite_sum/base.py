"""What the variance-reduced methods share: the problem as a finite sum, its sampling, and its checks.

    P(w) = (1/n) sum_i phi_i(w) + (lam/2) |w - centre|^2

The centre is zero, except inside Catalyst. A proximal method also takes l1 |w|_1.

With `sampling=importance`, example i is drawn with probability p_i = (1 + L_i / mean(L)) / (2 n), and its
correction is divided by n p_i. The steps then depend on mean(L), where they did on max(L).
"""

from abc import abstractmethod
from dataclasses import fields, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import (
    Batch,
    Budget,
    Info,
    Metrics,
    Need,
    Optimizer,
    Params,
    Scalar,
    Schedule,
    State,
    Tick,
    Unused,
    known,
)
from learnlab.optimizers.proximal import l1_columns
from learnlab.optimizers.sparse.lazy import can_be_lazy
from learnlab.settings import PositiveOrAuto
from learnlab.workloads.design import design_of
from learnlab.workloads.needs import FINITE_SUM, ONLY_L1_AND_L2, ONLY_L2
from learnlab.workloads.risk import EmpiricalRisk

Sampling = Literal["shuffle", "independent"]
WeightedSampling = Literal["shuffle", "independent", "importance"]

UNUSED_SAMPLING = Unused(
    ("optimizer.sampling",),
    "every step takes the whole training split",
    lambda self, problem, budget: not budget.batch_size,
)


class Ridge(NamedTuple):
    weight: Scalar
    centre: Params | None = None

    def gradient(self, params: Params) -> Params:
        offset = params if self.centre is None else optax.tree.sub(params, self.centre)
        return optax.tree.scale(self.weight, offset)


class Constants(NamedTuple):
    """What automatic steps are made of. The smoothness constants leave out the penalty."""

    batch_smoothness: float  # L_b = q L_max + (1 - q) L_f, a heuristic of Gazagnadou, Gower and Salmon
    example_smoothness: float  # L_max
    q: float
    batches: float  # n / b; with importance, one over the least probability


class VarianceReduced(Optimizer[EmpiricalRisk], inherits=True):
    """A subclass steps against a `Ridge`, so that Catalyst can give it its own. Its state has a field `w`."""

    requires: ClassVar[tuple[Need, ...]] = FINITE_SUM
    unused_settings = (UNUSED_SAMPLING,)

    lr: PositiveOrAuto
    sampling: WeightedSampling
    log_variance: bool
    _batch_size: int = 0
    _weights: Any = None  # with importance, 1 / (n p_i) for each example

    @classmethod
    def declared(cls, name: Literal["requires", "unused_settings"]) -> list[Any]:
        return [ONLY_L1_AND_L2 if one is ONLY_L2 and cls.proximal else one for one in super().declared(name)]

    @abstractmethod
    def safe_rate(self, constants: Constants, lam: float) -> float: ...

    @abstractmethod
    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: State, batch: Batch
    ) -> tuple[State, Info]: ...

    @abstractmethod
    def correction(self, problem: EmpiricalRisk, state: State, batch: Batch) -> Params:
        """The part of the step's direction that depends on the batch."""

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        method = self.configured(problem, budget, float(problem.l2))
        if (lazy := self.lazy_form()) and budget.batch_size and can_be_lazy(problem, method.lr):
            return lazy(**{field.name: getattr(method, field.name) for field in fields(method)})
        return method

    def lazy_form(self) -> type[Any] | None:
        """The class that takes the same steps on sparse rows. A subclass may step otherwise, so has none."""
        return None

    def uses_spectrum(self, budget: Budget) -> bool:
        return budget.batch_size != 1

    def configured(self, problem: EmpiricalRisk, budget: Budget, lam: float) -> Self:
        """Ready for a penalty of weight `lam`."""
        method = replace(self, _batch_size=budget.batch_size or problem.size)
        if self.sampling == "importance":
            return method._by_importance(problem, lam)
        if self.lr != "auto":
            return method
        return replace(method, lr=self.safe_rate(constants(problem, budget, "optimizer.lr"), lam))

    def weighted(self, batch: Batch, terms: Any) -> Any:
        """The batch's terms, each divided by n times the probability with which it was drawn."""
        return terms if self._weights is None else optax.tree.scale(self._weights[batch.rows[0]], terms)

    def _by_importance(self, problem: EmpiricalRisk, lam: float) -> Self:
        curvature = problem.criterion.curvature
        is_plain = self.proximal and self._batch_size == 1 and not self.log_variance
        if not (is_plain and problem.is_linear and curvature):
            raise Refusal(
                "optimizer.sampling=importance needs sdca, saga or svrg, model=linear, a smooth loss and "
                "train.batch_size=1, without optimizer.log_variance."
            )
        smoothness = curvature[1] * design_of(problem).squared_lengths()
        weights = 2 / (1 + smoothness / (smoothness.mean() or 1))
        greatest = float(np.max(weights * smoothness))
        found = Constants(greatest, greatest, 1.0, problem.size * float(weights.max()))
        lr = self.safe_rate(found, lam) if self.lr == "auto" else self.lr
        return replace(self, _weights=weights, lr=lr)

    def step(self, problem: EmpiricalRisk, state: State, batch: Batch, tick: Tick) -> tuple[State, Info]:
        return self.move(problem, Ridge(problem.l2), state, batch)

    def params(self, state: State) -> Params:
        return state.w

    def draw(self, rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
        if self.sampling == "shuffle":
            return super().draw(rng, size, batch_size)
        if self.sampling == "importance":
            chances = 1 / self._weights
            counts = rng.multinomial(size, chances / chances.sum())
            return rng.permutation(np.repeat(np.arange(size), counts))[:, None]
        return independent_batches(rng, size, batch_size)

    def measure(self, problem: EmpiricalRisk, state: State) -> Metrics:
        found = l1_columns(problem, self.params(state))
        if self.log_variance:
            found["variance"] = self.variance(problem, state, self._batch_size)
        return found

    def variance(self, problem: EmpiricalRisk, state: State, batch_size: int | None) -> Scalar:
        """E |v - grad P|^2 for the direction v of the next step, exactly, over all possible batches."""
        return jnp.nan if self._weights is not None else self._moments(problem, state, batch_size)[0]

    def unit_rows(self, problem: EmpiricalRisk) -> int:
        """How many examples are always drawn together."""
        return 1

    def _moments(self, problem: EmpiricalRisk, state: State, batch_size: int | None) -> tuple[Scalar, Scalar]:
        """The correction's variance over batches, and the squared length of its mean."""
        rows = self.unit_rows(problem)
        units = -(-problem.size // rows)

        def add(i: Array, moments: tuple[Params, Array]) -> tuple[Params, Array]:
            mean, spread = moments  # Welford's update, which loses nothing to cancellation
            batch = problem.batch(i * rows + jnp.arange(rows))
            change = optax.tree.sub(self.correction(problem, state, batch), mean)
            spread += optax.tree.norm(change, squared=True) * i / (i + 1)
            return optax.tree.add_scale(mean, 1 / (i + 1.0), change), spread

        zeros = optax.tree.zeros_like(self.params(state))
        mean, spread = jax.lax.fori_loop(0, units, add, (zeros, optax.tree.sum(zeros)))
        drawn = 1 if rows > 1 else batch_size or problem.size
        return spread / units * sampling_factor(units, drawn), optax.tree.norm(mean, squared=True)


def constants(problem: EmpiricalRisk, budget: Budget, key: str) -> Constants:
    facts, lam, batch_size = problem.facts, float(problem.l2), budget.batch_size or problem.size
    example = known(facts.example_smoothness, key, "smoothness L") - lam
    q = sampling_factor(problem.size, batch_size)
    whole = known(facts.smoothness, key, "smoothness L") - lam if q < 1 else example
    return Constants(q * example + (1 - q) * whole, example, q, problem.size / batch_size)


def sampling_factor(size: int, batch_size: Any) -> Any:
    """The variance of a mean of `batch_size` distinct draws, over that of one draw."""
    return (size - batch_size) / (batch_size * max(size - 1, 1))


def independent_batches(rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
    """An epoch of batches drawn independently of each other, each of distinct examples."""
    steps = size // batch_size
    if steps < 16:
        return np.stack([rng.permutation(size)[:batch_size] for _ in range(steps)])
    rows = np.sort(rng.randint(size, size=(steps, batch_size)), axis=1)
    while (repeats := rows[:, 1:] == rows[:, :-1]).any():
        rows[:, 1:][repeats] = rng.randint(size, size=repeats.sum())
        rows.sort(axis=1)
    return rows
