"""Regression on the output of a random network, the teacher.

    relu    x ~ N(0, I); sum_j +-relu(w_j.x) with w_j ~ N(0, I / dim) and random signs, standardized
    square  x on the unit sphere; c + w.x + sum_j (-1)^j (v_j.x)^2 with unit v_j
    cubic   x on the unit sphere; (v.x)^2 + sum_j (-1)^j (u_j.x)(v_j.x)(s_j.x) with unit vectors

With task=classification, the label is whether the output is above its median.
"""

from typing import Literal

import numpy as np

from learnlab.data.synthetic.base import Generated, Rule
from learnlab.settings import Count


class Teacher(Generated):
    kind: Literal["relu", "square", "cubic"]
    units: Count

    @property
    def rule_size(self) -> int:
        return self.units * (3 if self.kind == "cubic" else 1)

    def inputs(self, rng: np.random.RandomState, count: int) -> np.ndarray:
        return super().inputs(rng, count) if self.kind == "relu" else self._sphere(rng, count)

    def rule(self, rng: np.random.RandomState) -> Rule:
        if self.kind == "relu":
            weights = rng.standard_normal((self.dim, self.units)) / self.dim**0.5
            signs = rng.choice([-1.0, 1.0], self.units)
            return lambda x: np.maximum(x @ weights, 0) @ signs
        signs = (-1.0) ** np.arange(self.units)
        w, v = self._sphere(rng, 1)[0], self._sphere(rng, self.units).T
        if self.kind == "square":
            c = rng.standard_normal()
            return lambda x: c + x @ w + (x @ v) ** 2 @ signs
        u, s = self._sphere(rng, self.units).T, self._sphere(rng, self.units).T
        return lambda x: (x @ w) ** 2 + ((x @ u) * (x @ v) * (x @ s)) @ signs

    def labels(self, values: np.ndarray) -> tuple[np.ndarray, Literal["classification", "regression"]]:
        pool = values[: self.rows]
        if self.task == "classification":
            return super().labels(values - np.median(pool))
        return (values - pool.mean()) / (pool.std() or 1) if self.kind == "relu" else values, "regression"

    def _sphere(self, rng: np.random.RandomState, count: int) -> np.ndarray:
        points = rng.standard_normal((count, self.dim))
        return points / np.linalg.norm(points, axis=1, keepdims=True)
