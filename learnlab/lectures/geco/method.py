"""GECO, greedy training of a polynomial network, from Shalev-Shwartz's lecture.

The first step fits the affine part. Each later one is a round:

    M = mean_i loss'(f(x_i), y_i) x_i x_i'
    add the unit (v.x)^2, for the eigenvector v of M whose eigenvalue is greatest in absolute value
    refit the affine part and every unit's coefficient, with the directions fixed

At depth 3 a cubic unit competes with that one. The winner has the greater slope^2 / mean_i unit(x_i)^2,
to which the guaranteed decrease is proportional; the slope alone would depend on the inputs' scale.
`refit=span` fits a whole quadratic form on the span of the directions, and diagonalizes it. With the
squared loss that is optimal after as many rounds as there are inputs.

Every direction, in use or not, has length 1, so an l2 penalty is a ridge on the coefficients plus a
constant. With n examples, d inputs and p coefficients, a round takes O(n d^2 + d^3), and O(n p^2 + p^3)
for each Newton iteration. Shapes are fixed, so p counts the whole width from the first round on.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pydantic
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Info, Metrics, Model, Optimizer, Params, Schedule, Tick
from learnlab.interfaces.needs import ONE_OUTPUT
from learnlab.lectures.geco import atoms
from learnlab.lectures.geco.polynomial import Polynomial, units
from learnlab.lectures.geco.refit import newton
from learnlab.losses import Squared
from learnlab.settings import Auto
from learnlab.workloads.needs import FULL_BATCH, ONLY_L2, SQUARED_OR_LOGISTIC
from learnlab.workloads.risk import EmpiricalRisk

MAX_COEFFICIENTS = 2**14  # a Newton iteration decomposes a square matrix of this size

Fit = Callable[[Array, Array], tuple[Array, Array]]


class GecoState(NamedTuple):
    params: Params
    units: Array  # how many are in use
    slope: Array  # |d risk / d coefficient| of the latest unit, when it was chosen


class Geco(Optimizer[EmpiricalRisk], inherits=True):
    requires = (ONE_OUTPUT, SQUARED_OR_LOGISTIC, ONLY_L2, FULL_BATCH)
    fixed_units = False

    refit: Literal["coefficients", "span"]
    restarts: Annotated[int, pydantic.Field(gt=0, le=1000)] | Auto
    sweeps: Annotated[int, pydantic.Field(ge=0, le=1000)] | Auto

    def wrap(self, model: Model) -> Model:
        if not isinstance(model, Polynomial) or type(model).module is not Polynomial.module:
            raise Refusal("optimizer=geco builds a polynomial network. Add model=polynomial.")
        if model.init_scale != "auto":
            raise Refusal("optimizer=geco chooses its own directions. Leave model.init_scale=auto.")
        if self.refit == "span" and model.depth == 3:
            raise Refusal("optimizer.refit=span fits a quadratic form. Set model.depth=2.")
        if model.depth == 2 and (self.restarts, self.sweeps) != ("auto", "auto"):
            raise Refusal(
                "optimizer.restarts and optimizer.sweeps search for cubic units. Set model.depth=3."
            )
        return model

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        schema, model = problem.schema, problem.network.model
        assert isinstance(model, Polynomial)  # see `wrap`
        width = model.width
        if problem.precision == "bfloat16":
            raise Refusal("optimizer=geco solves linear systems. Set train.precision to float32 or float64.")
        if budget.steps > width + 1:
            raise Refusal(
                f"optimizer=geco would add {budget.steps - 1} units in {budget.steps} steps, and "
                f"model.width={width}. Raise model.width, or set train.steps={width + 1}."
            )
        if (count := self._coefficients(math.prod(schema.shape), width)) > MAX_COEFFICIENTS:
            raise Refusal(
                f"optimizer=geco would refit {count:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
                "Lower model.width, or use fewer input features."
            )
        restarts, sweeps = (5, 10) if model.depth == 3 else (0, 0)
        return replace(
            self,
            restarts=restarts if self.restarts == "auto" else self.restarts,
            sweeps=sweeps if self.sweeps == "auto" else self.sweeps,
        )

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> GecoState:
        factors = {
            name: factor | {"kernel": factor["kernel"] / jnp.linalg.norm(factor["kernel"], axis=0)}
            for name, factor in params["factors"].items()
        }
        zero = jnp.zeros((), params["output"]["kernel"].dtype)
        return GecoState(params | {"factors": factors}, jnp.zeros((), jnp.int32), zero)

    def step(
        self, problem: EmpiricalRisk, state: GecoState, batch: Batch, tick: Tick
    ) -> tuple[GecoState, Info]:
        x = problem.data.normalizer(batch.x).reshape(len(batch.x), -1)
        affine, a = state.params["affine"], state.params["output"]["kernel"][:, 0]
        linear, factors = jnp.append(affine["kernel"], affine["bias"]), state.params["factors"]
        design, used = jnp.column_stack([x, jnp.ones(len(x), x.dtype)]), tick.step

        def risk(scores: Array) -> Array:
            return problem.criterion(scores[:, None], batch.y).mean()

        def fit(features: Array, start: Array) -> tuple[Array, Array]:
            is_quadratic = isinstance(problem.criterion, Squared)
            return newton(
                jnp.hstack([design, features]), risk, problem.l2, jnp.append(linear, start), is_quadratic
            )

        def choose(slopes: Array) -> tuple[Params, Array]:
            unit, slope = self._unit(x, slopes, factors, a, problem.l2, tick.key)
            return jax.tree.map(lambda all, new: all.at[..., used - 1].set(new[..., 0]), factors, unit), slope

        with jax.default_matmul_precision("highest"):
            loss, slopes = jax.value_and_grad(risk)(design @ linear + _values(factors, x) @ a)
            grown, slope = jax.lax.cond(used > 0, choose, lambda _: (factors, state.slope), slopes)
            refit = _refit_span if self.refit == "span" else _refit_coefficients
            grown, linear, a, iterations = refit(x, grown, a, used, fit)
        params = {
            "affine": {"kernel": linear[:-1, None], "bias": linear[-1:]},
            "factors": grown,
            "output": {"kernel": a[:, None]},
        }
        search, iteration = self._costs(params)
        cost = 1 + (used > 0) * search + iterations * iteration
        info = Info(loss + problem.penalty(state.params), 0.0, cost)
        return GecoState(params, used.astype(jnp.int32), slope), info

    def params(self, state: GecoState) -> Params:
        return state.params

    def measure(self, problem: EmpiricalRisk, state: GecoState) -> Metrics:
        return {"units": state.units, "slope": state.slope}

    def _unit(
        self, x: Array, slopes: Array, factors: Params, a: Array, l2: Any, key: Array
    ) -> tuple[Params, Array]:
        """The next unit, as factors of width 1, and its slope."""
        matrix = atoms.moment(x, slopes)
        if self.refit == "span":  # the penalty is then on the form, and so part of its gradient
            matrix += l2 * _form(factors[0]["kernel"], a)
        v = atoms.dominant(matrix)[:, None]
        if len(factors) == 1:
            return {0: {"kernel": v}}, abs(v.T @ matrix @ v)[0, 0]
        vectors, one = atoms.cubic(x, slopes, key, int(self.restarts), int(self.sweeps)), jnp.ones(1, x.dtype)
        pair = {k: {"kernel": jnp.column_stack([v * (k < 2), vectors[k]])} for k in range(3)}
        pair[2]["bias"] = jnp.append(one, 0 * one)
        values = _values(pair, x)
        found = abs(slopes @ values)
        sizes = jnp.linalg.norm(values, axis=0)
        winner = (found[1] * sizes[0] > found[0] * sizes[1]).astype(jnp.int32)
        return jax.tree.map(lambda leaf: leaf[..., winner, None], pair), found[winner]

    def _coefficients(self, inputs: int, width: int) -> int:
        return inputs + 1 + (math.comb(min(inputs, width) + 1, 2) if self.refit == "span" else width)

    def _costs(self, params: Params) -> tuple[int, int]:
        """What a search and a Newton iteration are charged, in gradients of the whole network.

        A pass over the data counts as one. A pass that builds a matrix counts as its multiplications,
        at three for each parameter to a gradient, and as one at least.
        """
        inputs, width = params["factors"][0]["kernel"].shape

        def matrix(size: int) -> int:
            return math.ceil(size**2 / (3 * optax.tree.size(params)))

        cubic = int(self.restarts) * matrix(inputs) + 3 * int(self.sweeps) + 1 if self.restarts else 0
        return matrix(inputs) + cubic, 1 + matrix(self._coefficients(inputs, width))


def _values(factors: Params, x: Array) -> Array:
    return units([x @ factors[k]["kernel"] + factors[k].get("bias", 0) for k in range(len(factors))])


def _form(directions: Array, a: Array) -> Array:
    return directions * a @ directions.T


def _refit_coefficients(x: Array, factors: Params, a: Array, used: Array, fit: Fit) -> tuple[Any, ...]:
    active = jnp.arange(len(a)) < used
    w, iterations = fit(_values(factors, x) * active, a)
    return factors, w[: -len(a)], w[-len(a) :] * active, iterations


def _refit_span(x: Array, factors: Params, a: Array, used: Array, fit: Fit) -> tuple[Any, ...]:
    directions = factors[0]["kernel"]
    rank = min(directions.shape)
    active, basis = jnp.arange(rank) < used, jnp.linalg.qr(directions[:, :rank])[0]
    i, j = np.triu_indices(rank)
    # With this weight off the diagonal, the coefficients' length is that of the form's eigenvalues.
    weight, z = np.where(i == j, 1, 2**0.5).astype(x.dtype), x @ basis
    w, iterations = fit(z[:, i] * z[:, j] * weight * active[j], _form(basis.T @ directions, a)[i, j] * weight)
    entries = w[-len(i) :] / weight * active[j]
    form = jnp.zeros((rank, rank), x.dtype).at[i, j].set(entries).at[j, i].set(entries)
    # Unused directions get an eigenvalue above all others, which keeps them last and unmixed.
    above = 2 * jnp.linalg.norm(form)
    values, vectors = jnp.linalg.eigh(form + jnp.diag(~active * jnp.where(above > 0, above, 1)))
    turned = jnp.where(active, atoms.oriented(basis @ vectors), directions[:, :rank])
    factors = {0: {"kernel": directions.at[:, :rank].set(turned)}}
    return factors, w[: -len(i)], a.at[:rank].set(values * active), iterations
