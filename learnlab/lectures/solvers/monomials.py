"""Improper learning of square networks: least squares on all monomials of degree at most D.

A square network of depth t is a polynomial of degree at most 2^(t-1), so this contains it, at the price of
C(p + D, D) features for p inputs. The penalty covers every coefficient, the constant too.
"""

import itertools
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab._system.memory import require_memory
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Params
from learnlab.lectures.solvers.blocks import Blocks
from learnlab.settings import Count
from learnlab.workloads.solver import Fitting, Solution, Solver

MAX_MONOMIALS = 12_000
MAX_DEGREE = 64
# The normal equations square the condition number; solving again for the residual undoes that.
REFINEMENTS = 3


def monomials(x: Array, degree: int) -> Array:
    """Every product of `degree` factors from (1, x_1, ..., x_p)."""
    x = jnp.concatenate([jnp.ones((len(x), 1), x.dtype), x.reshape(len(x), -1)], axis=1)
    factors = np.array(list(itertools.combinations_with_replacement(range(x.shape[1]), degree)), np.int32)
    return math.prod(x[:, column] for column in factors.T)  # type: ignore[return-value]


class Polynomial(Fitted):
    degree: int

    def __call__(self, x: Array) -> Array:
        return monomials(x, self.degree) @ self.params["weights"]


class Monomials(Solver):
    penalty = "optional"

    degree: Count

    def prepare(self, problem: Fitting) -> Self:
        inputs = math.prod(problem.schema.shape)
        if self.degree > MAX_DEGREE:
            raise Refusal(f"model.degree={self.degree} is over the limit of {MAX_DEGREE}.")
        if (count := math.comb(inputs + self.degree, self.degree)) > MAX_MONOMIALS:
            raise Refusal(
                f"{inputs} inputs have {count:,} monomials up to model.degree={self.degree}, and the "
                f"limit is {MAX_MONOMIALS:,}. Lower the degree, or use model=kernel_ridge "
                "model.kernel=polynomial."
            )
        require_memory(
            5 * count**2 * problem.dtype.itemsize, f"{count:,} monomials need", "Lower model.degree."
        )
        return self

    def fit(self, problem: Fitting, key: Array) -> Solution:
        rows = Blocks(problem.size, lambda rows: monomials(problem.inputs(rows), self.degree), keep=False)
        y, lam = rows.cut(problem.targets()), problem.l2
        spectrum, vectors = jnp.linalg.eigh(rows.mean(lambda block: block.T @ block))
        sound = spectrum + lam > 16 * jnp.finfo(spectrum.dtype).eps * spectrum[-1]
        inverse = jnp.where(sound, 1 / (spectrum + lam), 0)[:, None]

        def refine(_: int, w: Array) -> Array:
            slope = rows.mean(lambda block, y: block.T @ (block @ w - y), y) + lam * w
            return w - vectors @ (inverse * (vectors.T @ slope))

        w = jax.lax.fori_loop(0, REFINEMENTS, refine, jnp.zeros((len(spectrum), y.shape[-1]), y.dtype))
        return Solution({"weights": w}, 1 + REFINEMENTS, jnp.sum(w**2))

    def fitted(self, params: Params) -> Fitted:
        return Polynomial(params=params, degree=self.degree)
