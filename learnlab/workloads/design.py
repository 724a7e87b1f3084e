"""A linear model's design matrix X: the normalized training inputs, with a column of ones for a bias.

It is on the host, in float64. Only what passes over it many times makes a whole copy.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from learnlab._system.memory import require_host_memory
from learnlab.data.normalization import raw_inputs
from learnlab.data.sparse import is_sparse
from learnlab.models.linear import Linear
from learnlab.workloads.risk import EmpiricalRisk

GRAM_FEATURES = 2048  # up to here X'X is formed; beyond, only its greatest eigenvalue is found
BLOCK_VALUES = 2**20
SPARSE_COST = 10  # of an entry, against one of a dense matrix


class Design:
    def __init__(self, problem: EmpiricalRisk, bias: bool) -> None:
        self._stored, self._normalizer, self._bias = problem.data.train.x, problem.data.normalizer, bias
        self.shape = problem.size, math.prod(problem.schema.shape) + bias

    @property
    def cost(self) -> int:
        """Of a product with a vector, in multiplications of a dense matrix."""
        return math.prod(self.shape)

    def times(self, w: np.ndarray) -> np.ndarray:
        return self.matrix @ w

    def transposed_times(self, r: np.ndarray) -> np.ndarray:
        return (r.T @ self.matrix).T  # in this order it reads the matrix row by row

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        require_host_memory(
            8 * math.prod(self.shape), "Finding a linear model's constants needs", "Lower dataset.limit."
        )
        x, first = np.empty(self.shape), 0
        for block in self._blocks():
            x[first : first + len(block)], first = block, first + len(block)
        return x

    @functools.cached_property
    def gram(self) -> np.ndarray | None:
        """X'X / n."""
        if self.shape[1] > GRAM_FEATURES:
            return None
        return functools.reduce(np.add, (block.T @ block for block in self._blocks())) / self.shape[0]

    def longest_row(self) -> float:
        """Its squared length."""
        if self._normalizer.kind == "unit_norm" and any(row.any() for row in self._stored):
            return 1.0 + self._bias
        return self.squared_lengths().max()

    def squared_lengths(self) -> np.ndarray:
        return np.concatenate([np.einsum("ij,ij->i", block, block) for block in self._blocks()])

    def extremes(self) -> np.ndarray:
        """The least and greatest eigenvalues of X'X / n, and `longest_row`."""
        if self.gram is None:
            return np.array([0.0, self._greatest_eigenvalue(), self.longest_row()])
        least, *_, greatest = np.repeat(np.linalg.eigvalsh(self.gram), 2)
        return np.array([least if least > 1e-12 * greatest else 0.0, greatest, self.longest_row()])

    def _greatest_eigenvalue(self) -> float:
        from scipy.sparse.linalg import LinearOperator, eigsh

        def product(v: np.ndarray) -> np.ndarray:
            return self.transposed_times(self.times(v.reshape(-1, 1))) / self.shape[0]

        size = self.shape[1]
        start = np.random.RandomState(0).uniform(0.5, 1.5, size)
        return eigsh(LinearOperator((size, size), product, dtype=float), 1, v0=start, ncv=8, tol=1e-8)[0][0]

    def _blocks(self) -> Iterator[np.ndarray]:
        size = max(1, BLOCK_VALUES // self.shape[1])
        for first in range(0, self.shape[0], size):
            block = self._normalizer.on_host(raw_inputs(self._stored[first : first + size], np.float64))
            block = block.reshape(len(block), -1)
            yield np.pad(block, ((0, 0), (0, 1)), constant_values=1) if self._bias else block


class SparseDesign(Design):
    """X is a sparse matrix less one row, and is never made dense."""

    @property
    def cost(self) -> int:
        return SPARSE_COST * (self._stored.values.size + self.shape[1])

    def times(self, w: np.ndarray) -> np.ndarray:
        (matrix, shift), kernel = self._parts, w[: self._stored.width]
        return matrix @ kernel - shift @ kernel + (w[-1] if self._bias else 0)

    def transposed_times(self, r: np.ndarray) -> np.ndarray:
        (matrix, shift), sums = self._parts, r.sum(axis=0, keepdims=True)
        return np.concatenate([matrix.T @ r - shift[:, None] * sums, *[sums] * self._bias])

    @functools.cached_property
    def gram(self) -> np.ndarray | None:
        if self.shape[1] > GRAM_FEATURES:
            return None
        (matrix, shift), size = self._parts, self.shape[0]
        means = matrix.T @ np.ones(size) / size
        gram = (
            (matrix.T @ matrix).toarray() / size
            - np.outer(means, means)
            + np.outer(means - shift, means - shift)
        )
        return (
            np.block([[gram, (means - shift)[:, None]], [means - shift, np.ones(1)]]) if self._bias else gram
        )

    def squared_lengths(self) -> np.ndarray:
        return self._normalizer.squared_lengths(self._stored) + self._bias

    def longest_row(self) -> float:
        if self._normalizer.kind == "unit_norm" and self._stored.values.any():
            return 1.0 + self._bias
        return self.squared_lengths().max()

    @functools.cached_property
    def _parts(self) -> tuple[Any, np.ndarray]:
        return self._normalizer.sparse_on_host(self._stored)


def design_of(problem: EmpiricalRisk) -> Design:
    kind = SparseDesign if is_sparse(problem.data.train.x) else Design
    return kind(problem, cast(Linear, problem.network.model).bias)
