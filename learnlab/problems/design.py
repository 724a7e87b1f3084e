"""A linear model's design matrix X: the normalized training inputs, with a column of ones for a bias.

It is on the host, in float64. Only what passes over it many times makes a whole copy.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from learnlab.data.normalization import raw_inputs
from learnlab.memory import require_host_memory
from learnlab.problems.risk import EmpiricalRisk

GRAM_FEATURES = 2048  # up to here X'X is formed; beyond, only its greatest eigenvalue is found
BLOCK_VALUES = 2**20


class Design:
    def __init__(self, problem: EmpiricalRisk, bias: bool) -> None:
        self._stored, self._normalizer, self._bias = problem.data.train.x, problem.data.normalizer, bias
        self.shape = problem.size, math.prod(problem.schema.shape) + bias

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
        return max(np.einsum("ij,ij->i", block, block).max() for block in self._blocks())

    def extremes(self) -> np.ndarray:
        """The least and greatest eigenvalues of X'X / n, and `longest_row`."""
        if self.gram is None:
            from scipy.sparse.linalg import svds

            top = svds(self.matrix, 1, v0=np.ones(min(self.shape)), return_singular_vectors=False)[0]
            return np.array([0.0, top**2 / self.shape[0], self.longest_row()])
        least, *_, greatest = np.repeat(np.linalg.eigvalsh(self.gram), 2)
        return np.array([least if least > 1e-12 * greatest else 0.0, greatest, self.longest_row()])

    def _blocks(self) -> Iterator[np.ndarray]:
        size = max(1, BLOCK_VALUES // self.shape[1])
        for first in range(0, self.shape[0], size):
            block = self._normalizer.on_host(raw_inputs(self._stored[first : first + size], np.float64))
            block = block.reshape(len(block), -1)
            yield np.pad(block, ((0, 0), (0, 1)), constant_values=1) if self._bias else block
