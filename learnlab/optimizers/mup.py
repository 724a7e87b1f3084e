"""Runs any optimizer under muP, so that its hyperparameters mean what they do at the base size.

With `in`, `out` and `L` a parameter's growth in fan-in, fan-out and depth, the optimizer is given

    the weights W / s and the gradient times out L,   where s = sqrt(out / in) / (its update gain's growth)

Its gradients then have the entries that they had at the base size, which takes care of epsilon. Its steps
reach W multiplied by s: 1 / in for Adam and SGD, and 1 for Muon's hidden matrices. Decoupled weight decay
acts on W / s, so learning rate times weight decay stays as it was.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Facts, Info, Metrics, Optimizer, Params, Problem, Roles, State, Tick
from learnlab.interfaces.optimizer import HostOptimizer
from learnlab.optimizers.mup_rule import gain_growths
from learnlab.optimizers.preconditioned.muon import Muon
from learnlab.workloads.risk import EmpiricalRisk


@dataclasses.dataclass(frozen=True)
class Factors:
    """For each array of the parameters. It is no pytree, so it is fixed at compilation."""

    weights: tuple[float, ...]  # s
    gradients: tuple[float, ...]
    norms: tuple[float, ...]  # give a gradient, which has more entries, the norm that it had at the base size

    def divided(self, weights: Params) -> Params:
        return _times([1 / factor for factor in self.weights], weights)


def _times(factors: Sequence[float], tree: Params) -> Params:
    structure: Any
    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten(x if f == 1 else f * x for f, x in zip(factors, leaves, strict=True))


class _AtBaseSize(Problem):
    """A problem as the optimizer sees it."""

    inner: Problem
    factors: Factors

    @property
    def size(self) -> int | None:
        return self.inner.size

    def init(self, key: Array) -> Params:
        return self.factors.divided(self.inner.init(key))

    def batch(self, rows: Array | None) -> Any:
        return self.inner.batch(rows)

    def loss(self, params: Params, batch: Any, key: Array) -> Array:
        return self.inner.loss(self._weights(params), batch, key)

    def penalty(self, params: Params) -> Any:
        return self.inner.penalty(self._weights(params))

    def project(self, params: Params) -> Params:
        if not any(regularizer.fills("project") for regularizer in self.regularizers):
            return params
        return self.factors.divided(self.inner.project(self._weights(params)))

    def gradient_norm(self, gradient: Params) -> Array:
        return optax.tree.norm(_times(self.factors.norms, gradient))

    def measure(self, params: Params) -> Metrics:
        return self.inner.measure(self._weights(params))

    def parameter_shapes(self) -> Params:
        return self.inner.parameter_shapes()

    def roles(self) -> Roles:
        return self.inner.roles()

    def _weights(self, params: Params) -> Params:
        """W. Its derivative is the gradient's factor, so that every way to a gradient gives the same."""
        factors = self.factors
        weights = jax.custom_jvp(lambda params: _times(factors.weights, params))
        weights.defjvp(
            lambda values, tangents: (_times(factors.weights, *values), _times(factors.gradients, *tangents))
        )
        return weights(params)


class UnderMup(Optimizer, inherits=True):
    inner: Optimizer
    factors: Factors

    @classmethod
    def of(cls, inner: Optimizer, name: str, problem: EmpiricalRisk, budget: Budget) -> "UnderMup":
        """`inner` has been prepared, and `problem` has a `widening`."""
        assert problem.widening
        if inner.declared("requires") or inner.period(budget) or inner.scaled_by == "nobody":
            raise Refusal(f"{name} has no rule for muP. Leave train.parameterization=standard.")
        if getattr(inner, "hyperball", False) and not isinstance(inner, Muon):
            raise Refusal(f"Under optimizer.hyperball, {name} has no rule for muP. Muon and NorMuon have.")
        arrays, gains = problem.widening.arrays, gain_growths(inner, problem)
        factors = Factors(
            weights=tuple(math.sqrt(a.fan_out / a.fan_in) / g for a, g in zip(arrays, gains, strict=True)),
            gradients=tuple(a.fan_out * a.depth for a in arrays),
            norms=tuple((a.fan_in * a.fan_out * a.depth) ** -0.5 for a in arrays),
        )
        return cls(inner=inner, factors=factors)

    def __getattr__(self, name: str) -> Any:
        """The method's own settings, such as `lr`."""
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)

    @property
    def runs_on_host(self) -> bool:  # type: ignore[override]
        return self.inner.runs_on_host

    def fills(self, slot: str) -> bool:
        return self.inner.fills(slot)

    def init(self, problem: Problem, params: Params, key: Array) -> State:
        return self.inner.init(self._seen(problem), self.factors.divided(params), key)

    def step(self, problem: Problem, state: State, batch: Any, tick: Tick) -> tuple[State, Info]:
        return self.inner.scaled_step(self._seen(problem), state, batch, tick)

    def params(self, state: State) -> Params:
        return _times(self.factors.weights, self.inner.params(state))

    def measure(self, problem: Problem, state: State) -> Metrics:
        return self.inner.measure(self._seen(problem), state)

    def draw(self, rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
        return self.inner.draw(rng, size, batch_size)

    def on_host(self, problem: Problem, state: State, seed: int) -> HostOptimizer:
        return self.inner.on_host(self._seen(problem), state, seed)

    def has_occasional_work(self, step: int) -> bool:
        return self.inner.has_occasional_work(step)

    def max_lr(self, problem: Problem) -> float:
        return self.inner.max_lr(problem)

    @property
    def unwrapped(self) -> Optimizer:
        return self.inner

    def unused_keys(self, *context: Any) -> dict[str, str]:
        return self.inner.unused_keys(*context)

    def _seen(self, problem: Problem) -> _AtBaseSize:
        shared = {field.name: getattr(problem, field.name) for field in dataclasses.fields(Problem)}
        return dataclasses.replace(_AtBaseSize(**shared, inner=problem, factors=self.factors), facts=Facts())
