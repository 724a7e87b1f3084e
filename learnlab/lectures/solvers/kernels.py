"""What kernel machines share: f = sum_j a_j K(., c_j) + b, over centres c_j.

The centres are all training examples when there are no more than `centres`, and the fit is exact. Otherwise
they are a random sample of that size: the Nystrom approximation.
"""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab._system.memory import memory_bytes, require_memory
from learnlab.data.normalization import raw_inputs
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Params, Scalar, Unused
from learnlab.lectures.solvers.blocks import Blocks
from learnlab.settings import Component, Count, NonNegative, Positive, PositiveOrAuto
from learnlab.workloads.solver import Fitting, Solution, Solver

Kind = Literal["gaussian", "laplacian", "polynomial", "linear"]
MAX_CENTRES = 100_000
GAMMA_SAMPLE = 2048  # examples from which gamma=auto is estimated


class Kernel(Component):
    kind: Kind
    gamma: Scalar
    degree: int
    coef0: Scalar

    def __call__(self, x: Array, z: Array) -> Array:
        products = jax.lax.dot_general(x, z, (((1,), (1,)), ((), ())))
        return self._of(products, jnp.sum(x**2, axis=1)[:, None] + jnp.sum(z**2, axis=1))

    def diagonal(self, x: Array) -> Array:
        squares = jnp.sum(x**2, axis=1)
        return self._of(squares, 2 * squares)

    def _of(self, products: Array, squares: Array) -> Array:
        if self.kind == "linear":
            return products
        if self.kind == "polynomial":
            return (self.gamma * products + self.coef0) ** self.degree
        distances = squares - 2 * products
        if self.kind == "gaussian":
            return jnp.exp(-self.gamma * jnp.maximum(distances, 0))
        # The root would blow rounding up, and has no derivative at 0.
        apart = distances > 8 * jnp.finfo(distances.dtype).eps * squares
        return jnp.exp(-self.gamma * jnp.where(apart, jnp.sqrt(jnp.where(apart, distances, 1)), 0))


class Expansion(Fitted):
    kernel: Kernel  # without its gamma, which is among the parameters

    def __call__(self, x: Array) -> Array:
        x, coefficients = x.reshape(len(x), -1), self.params["coefficients"]

        def expanded() -> Array:
            return self._kernel(x, self.params["centres"]) @ coefficients

        def before_the_fit() -> Array:
            return jnp.zeros((len(x), coefficients.shape[1]), x.dtype)

        return jax.lax.cond(jnp.any(coefficients != 0), expanded, before_the_fit) + self.offsets()

    def norms(self) -> Array:
        """Each output's norm in the kernel's Hilbert space."""
        return self.params["norms"]

    def offsets(self) -> Array:
        return self.params["offsets"]

    def diagonal(self, x: Array) -> Array:
        return self._kernel.diagonal(x.reshape(len(x), -1))

    @property
    def _kernel(self) -> Kernel:
        return replace(self.kernel, gamma=self.params["gamma"])


class KernelMachine(Solver):
    unused_settings = (
        Unused(
            ("model.degree", "model.coef0"),
            "it belongs to model.kernel=polynomial",
            lambda self, *_: self.kernel != "polynomial",
        ),
    )

    penalty = "required"
    square_matrices: ClassVar[int]  # of centres x centres, that the solver holds at once

    kernel: Kind
    gamma: PositiveOrAuto
    degree: Count
    coef0: NonNegative
    centres: Count
    cache_gb: NonNegative
    tolerance: Positive
    iterations: Count
    _keep: bool = False

    def prepare(self, problem: Fitting) -> Self:
        if self.kernel == "linear" and self.gamma != "auto":
            raise Refusal("model.kernel=linear has no gamma. Leave model.gamma unset.")
        centres, width = min(self.centres, problem.size), problem.dtype.itemsize
        if centres > MAX_CENTRES:
            raise Refusal(
                f"The kernel matrix would have {centres:,} centres, and the limit is {MAX_CENTRES:,}. "
                "Lower model.centres."
            )
        fixed = width * centres * (self.square_matrices * centres + 2 * math.prod(problem.schema.shape))
        require_memory(fixed, f"Solving for {centres:,} centres needs", "Lower model.centres.")
        keep = width * centres * problem.size <= min(1e9 * self.cache_gb, (memory_bytes() - fixed) / 2)
        gamma = self._typical_gamma(problem) if self.gamma == "auto" else self.gamma
        return replace(self, centres=centres, gamma=gamma, _keep=keep)

    def fitted(self, params: Params) -> Fitted:
        return Expansion(params=params, kernel=replace(self.function, gamma=0.0))

    @property
    def function(self) -> Kernel:
        return Kernel(kind=self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)

    def choose_centres(self, problem: Fitting, key: Array) -> Array:
        if self.centres == problem.size:
            return problem.inputs()
        return problem.inputs(jax.random.permutation(key, problem.size)[: self.centres])

    def rows(self, problem: Fitting, centres: Array) -> Blocks:
        """The kernel between all examples and the centres."""
        return Blocks(problem.size, lambda rows: self.function(problem.inputs(rows), centres), self._keep)

    def solution(
        self, centres: Array, a: Array, offsets: Array, squared_norms: Array, report: dict[str, Any]
    ) -> Solution:
        norms = jnp.sqrt(jnp.maximum(squared_norms, 0))
        params = {
            "centres": centres,
            "coefficients": a,
            "offsets": offsets,
            "norms": norms,
            "gamma": jnp.asarray(self.gamma),
        }
        return Solution(params, report["iterations"] + 1, squared_norms.sum(), report | {"gamma": self.gamma})

    def _typical_gamma(self, problem: Fitting) -> float:
        """One over the mean squared distance between examples; for the Laplacian kernel, its root."""
        raw = raw_inputs(problem.data.train.x[:GAMMA_SAMPLE], np.float32)
        x = np.asarray(problem.data.normalizer(raw), np.float64)
        spread = float(2 * x.var(axis=0).sum()) or 1.0
        return spread**-0.5 if self.kernel == "laplacian" else 1 / spread
