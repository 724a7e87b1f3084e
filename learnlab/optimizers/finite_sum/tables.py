"""The table of past gradients that SDCA, SAG and SAGA keep.

A linear model's gradient is x_i r_i', so its table holds r_i: one number for each example and output.
A network's gradient has no such form. Its examples are cut once into fixed blocks of one batch, each block
counts as one term of the sum, and the table holds a whole gradient for each block.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab._system.memory import require_memory
from learnlab.interfaces import Batch, Budget, Params, storage_dtype
from learnlab.models.linear import Linear
from learnlab.optimizers.finite_sum.base import VarianceReduced
from learnlab.optimizers.proximal import summed_loss
from learnlab.workloads.risk import EmpiricalRisk

Entries = Any  # a pytree of arrays with one row for each term


class GradientTable(NamedTuple):
    """A write is held back until the next read. Reading a row and then writing it within one step would
    make XLA copy the whole table at every step."""

    entries: Entries
    held_terms: Array
    held: Entries

    def merged_entries(self) -> Entries:
        """Return the entries with the held write applied."""

        def put(column: Array, rows: Array) -> Array:
            if len(rows) == 1:
                return jax.lax.dynamic_update_slice_in_dim(column, rows, self.held_terms[0], 0)
            return column.at[self.held_terms].set(rows, unique_indices=True, mode="promise_in_bounds")

        return jax.tree.map(put, self.entries, self.held)

    def read(self, terms: Array) -> tuple[Entries, Callable[[Entries], "GradientTable"]]:
        """These terms' entries, and the function that stores new ones."""
        entries = self.merged_entries()
        stored = jax.tree.map(lambda column: jnp.take(column, terms, axis=0, mode="clip"), entries)
        return stored, lambda new: GradientTable(entries, terms.astype(jnp.int32), new)


class Visit(NamedTuple):
    """A batch's terms: their gradients now and their entries, both in the table's form."""

    loss: Array
    fresh: Entries
    stored: Entries
    mean: Callable[[Entries], Params]  # from that form to the mean of the gradients
    store: Callable[[Entries], GradientTable]


class Tabled(VarianceReduced, inherits=True):
    _blocks: bool = False

    def configured(self, problem: EmpiricalRisk, budget: Budget, lam: float) -> Self:
        blocks = type(problem.network.model) is not Linear
        method = replace(super().configured(problem, budget, lam), _blocks=blocks)
        if blocks:
            terms, count = method.terms(problem), problem.network.parameters
            size = terms * count * storage_dtype(problem.precision).itemsize
            require_memory(
                3 * size,
                f"The table of {terms:,} blocks by {count:,} parameters takes {size / 1e9:,.1f} GB; with the "
                "copies that a checkpoint makes, that is",
                "Raise train.batch_size, or use optimizer=svrg, which keeps no table.",
            )
        return method

    def unit_rows(self, problem: EmpiricalRisk) -> int:
        return self._batch_size if self._blocks else 1

    def terms(self, problem: EmpiricalRisk) -> int:
        return -(-problem.size // self.unit_rows(problem))

    def share(self, problem: EmpiricalRisk) -> float:
        """The fraction of the terms that one batch holds."""
        return (1 if self._blocks else self._batch_size) / self.terms(problem)

    def draw(self, rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
        if not self._blocks:
            return super().draw(rng, size, batch_size)
        chosen = super().draw(rng, -(-size // batch_size), 1)[: size // batch_size]
        return chosen * batch_size + np.arange(batch_size)

    def table(self, problem: EmpiricalRisk, each: Params) -> GradientTable:
        """A table in which every term's entry is the gradient `each`, which is zero for a linear model."""
        if not self._blocks:
            each = jnp.zeros(problem.network.schema.outputs, storage_dtype(problem.precision))

        def repeated(count: int) -> Entries:
            return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), each)

        held = 1 if self._blocks else self._batch_size
        return GradientTable(repeated(self.terms(problem)), jnp.arange(held, dtype=jnp.int32), repeated(held))

    def visit(self, problem: EmpiricalRisk, table: GradientTable, w: Params, batch: Batch) -> Visit:
        if self._blocks:
            terms = batch.rows[:1] // self._batch_size
            loss, fresh, mean = self._block_gradient(problem, w, batch)
        else:
            terms = batch.rows
            loss, fresh, mean = self._residuals(problem, w, batch)
        stored, store = table.read(terms)
        return Visit(loss, fresh, stored, mean, store)

    def _residuals(self, problem: EmpiricalRisk, w: Params, batch: Batch) -> tuple[Array, Entries, Any]:
        scores, pull_back = jax.vjp(lambda w: problem.scores(w, batch.x), w)
        total, residuals = jax.value_and_grad(lambda scores: problem.criterion(scores, batch.y).sum())(scores)
        return total / len(scores), residuals, lambda entries: pull_back(entries / len(scores))[0]

    def _block_gradient(self, problem: EmpiricalRisk, w: Params, batch: Batch) -> tuple[Array, Entries, Any]:
        # The last block may be short. Weighting each block by its size keeps the objective what it was.
        def term(w: Params) -> Array:
            return summed_loss(problem, w, batch) * (self.terms(problem) / problem.size)

        loss, gradient = jax.value_and_grad(term)(w)
        fresh = jax.tree.map(lambda leaf: leaf[None], gradient)
        return loss, fresh, lambda entries: jax.tree.map(lambda leaf: leaf[0], entries)
