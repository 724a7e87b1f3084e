"""A batch's rows in a linear model, read a segment at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from learnlab._system import hardware
from learnlab.interfaces import Batch, Problem
from learnlab.interfaces.passes import model_pass
from learnlab.workloads.risk import EmpiricalRisk, risk_of

Layer = dict[str, Array]  # `kernel` has a row for each feature, and `bias`, if there is one, is such a row

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def has_sparse_steps(problem: Problem) -> bool:
    """Standardized inputs are not sparse, and clipping needs a whole gradient."""
    if not (risk := risk_of(problem)) or not risk.is_sparse_linear:
        return False
    return risk.data.normalizer.kind != "standard" and not risk.shapes_gradient


class Rows:
    def __init__(self, problem: EmpiricalRisk, batch: Batch) -> None:
        self._x, self._problem, self._y = problem.data.train.x, problem, batch.y
        self._first, self._end = (_at(self._x.starts, batch.rows + offset) for offset in (0, 1))
        self._scale: Any = 1
        if problem.data.normalizer.kind == "unit_norm":
            zeros = jnp.zeros((len(batch.y), 1), self._x.dtype)
            squares = self._fold(
                lambda sums, _, values: sums + jnp.sum(values**2, axis=1, keepdims=True), zeros
            )
            self._scale = 1 / jnp.sqrt(jnp.where(squares > 0, squares, 1))

    def scores(self, layer: Layer, weights: Callable[[Array], Array] = lambda rows: rows) -> Array:
        """`weights` gives the model's own from some rows of the layer."""

        def add(sums: Array, columns: Array, values: Array) -> Array:
            return sums + jnp.sum(values[..., None] * weights(_at(layer["kernel"], columns)), axis=1)

        sums = self._fold(add, jnp.zeros((len(self._y), self._problem.schema.outputs), self._x.dtype))
        return self._scale * sums + (weights(layer["bias"]) if "bias" in layer else 0)

    def residuals(self, scores: Array) -> tuple[Array, Array]:
        """The mean loss, and each example's derivative in its logits."""
        loss = self._problem.criterion
        total, slopes = jax.value_and_grad(lambda f: loss(model_pass(f, len(f)), self._y).sum())(scores)
        return total / len(scores), slopes

    def added(self, layer: Layer, factors: Array) -> Layer:
        """The layer plus the sum of each example's inputs times its row of `factors`."""
        scaled = (self._scale * factors)[:, None]

        def add(kernel: Array, columns: Array, values: Array) -> Array:
            return _written(kernel, columns, values[..., None] * scaled, adds=True)

        bias = {"bias": layer["bias"] + factors.sum(axis=0)} if "bias" in layer else {}
        return {"kernel": self._fold(add, layer["kernel"])} | bias

    def changed(self, layer: Layer, change: Callable[[Array], Array]) -> Layer:
        """With `change` applied to the rows that the batch reads. Applying it twice must do no more."""

        def put(kernel: Array, columns: Array, _: Array) -> Array:
            return _written(kernel, columns, change(_at(kernel, columns)), adds=False)

        bias = {"bias": change(layer["bias"])} if "bias" in layer else {}
        return {"kernel": self._fold(put, layer["kernel"])} | bias

    def _fold(self, function: Callable[[Any, Array, Array], Any], start: Any) -> Any:
        """Call it with the columns and values of every row's first segment, then its second, and so on."""

        def one(number: Array, carried: Any) -> Any:
            wanted = self._first + number
            segments = jnp.where(wanted < self._end, wanted, len(self._x.owners) - 1)
            return function(carried, _at(self._x.columns, segments), _at(self._x.values, segments))

        return jax.lax.fori_loop(0, jnp.max(self._end - self._first), one, start)


# A CPU compiles a small loop as one kernel, which for one example is some ten times as fast. It does not if
# the loop has a gather or a scatter, so there the rows of an array are read and written in turn.
def _is_in_turn(rows: Array) -> bool:
    return len(rows) == 1 and hardware.platform() == "cpu"


def _at(array: Array, rows: Array) -> Array:
    if not _is_in_turn(rows):
        return array.at[rows].get(**_IN_BOUNDS)
    picked = jnp.concatenate([_one(array, row) for row in rows.ravel()])
    return picked.reshape(*rows.shape, *array.shape[1:])


def _written(kernel: Array, columns: Array, rows: Array, adds: bool) -> Array:
    """With these rows added, or put in place."""
    if not _is_in_turn(columns):
        place = kernel.at[columns]
        return place.add(rows, **_IN_BOUNDS) if adds else place.set(rows, **_IN_BOUNDS)

    def write(number: Array, kernel: Array) -> Array:
        column, row = _one(columns[0], number)[0], _one(rows[0], number)
        row = row + _one(kernel, column) if adds else row
        return jax.lax.dynamic_update_slice_in_dim(kernel, row, column, 0, allow_negative_indices=False)

    return jax.lax.fori_loop(0, columns.shape[1], write, kernel)


def _one(array: Array, row: Array) -> Array:
    return jax.lax.dynamic_slice_in_dim(array, row, 1, allow_negative_indices=False)
