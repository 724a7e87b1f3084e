"""Kernel ridge regression: mean (f - y)^2 / 2 + (weight/2) a'Ma, with one-hot y for classes and no bias.

Exactly, (M + n weight I) a = y; scikit-learn's alpha is n weight. With m centres, where K is n x m,

    (K'K / n + weight M) a = K'y / n

is solved by conjugate gradients, a pass over K each. The preconditioner is M (D M + weight I), which
takes the centres for the whole sample, as Falkon does (Rudi, Carratino and Rosasco). D is diagonal, with the
share of the examples that each centre stands for: 1/m if all are random.

With `hard_centres`, that many are instead the examples which a rough fit on the random ones misses by most.
Like support vectors, they lie where the function needs detail. Each stands for itself alone.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Scalar, Unused
from learnlab.lectures.solvers.blocks import Blocks, ratio
from learnlab.lectures.solvers.kernels import KernelMachine
from learnlab.settings import Count
from learnlab.workloads.iterations import Announcer
from learnlab.workloads.solver import Fitting, Solution

ROUGH_TOLERANCE = 0.05  # of the fit that finds the hard centres


class _Iterate(NamedTuple):
    done: Array  # iterations
    a: Array
    residual: Array
    direction: Array
    size: Array  # of the residual, squared, in the preconditioner's norm


class KernelRidge(KernelMachine):
    unused_settings = (
        Unused(
            ("model.tolerance", "model.iterations", "model.cache_gb", "model.hard_centres"),
            "the examples are no more than model.centres, so the fit is exact",
            lambda self, problem, budget: self.centres == problem.size,
        ),
    )

    square_matrices = 4

    hard_centres: Count | None = None

    def prepare(self, problem: Fitting) -> Self:
        if (self.hard_centres or 0) >= self.centres:
            raise Refusal(
                f"model.hard_centres={self.hard_centres} are some of model.centres={self.centres}, and a "
                "fit on the others finds them. Leave a quarter or more for that."
            )
        return super().prepare(problem)

    def fit(self, problem: Fitting, key: Array) -> Solution:
        y, is_exact = problem.targets(), self.centres == problem.size
        if self.hard_centres and not is_exact:
            centres, shares = self._with_hard_centres(problem, key, self.hard_centres)
        else:
            centres, shares = self.choose_centres(problem, key), jnp.asarray(1 / self.centres, y.dtype)
        gram = self.function(centres, centres)
        if is_exact:
            a, report = _solve(_factor(gram, problem.size * problem.l2), y), {"iterations": jnp.int32(0)}
        else:
            a, report = self._nystrom(problem, self.rows(problem, centres), gram, shares)
        return self.solution(centres, a, jnp.zeros_like(a[0]), jnp.sum(a * (gram @ a), axis=0), report)

    def _with_hard_centres(self, problem: Fitting, key: Array, hard: int) -> tuple[Array, Array]:
        """All the centres, and the share of the examples that each stands for."""
        y, size, count = problem.targets(), problem.size, self.centres - hard
        drawn = jax.random.permutation(key, size)[:count]
        centres, rough = problem.inputs(drawn), replace(self, tolerance=ROUGH_TOLERANCE)
        rows = self.rows(problem, centres)
        a, _ = rough._nystrom(problem, rows, self.function(centres, centres), jnp.asarray(1 / count, y.dtype))
        errors = rows.sweep(lambda block, y: (None, jnp.sum((block @ a - y) ** 2, axis=1)), rows.cut(y))[1]
        worst = jax.lax.top_k(errors.ravel()[:size].at[drawn].set(-1), hard)[1]
        shares = np.repeat([(size - hard) / count, 1], [count, hard]) / size
        return problem.inputs(jnp.concatenate([drawn, worst])), jnp.asarray(shares, y.dtype)

    def _nystrom(
        self, problem: Fitting, rows: Blocks, gram: Array, shares: Array
    ) -> tuple[Array, dict[str, Array]]:
        lam, y = problem.l2, problem.targets()
        jitter = _rounding(gram)  # M may be singular, so the penalty is a'(M + jitter I)a
        factors = _factor(gram, jitter), _factor(gram, jitter + lam / shares)
        announcer = Announcer("residual", self.tolerance, self.iterations, rows.size * len(gram))

        def precondition(v: Array) -> Array:
            return _solve(factors[0], _solve(factors[1], v) / shares[..., None])

        def iterate(state: _Iterate) -> _Iterate:
            announcer.announce(state.done, left(state))
            p = state.direction
            across = p.T  # with the outputs as rows, a CPU multiplies twice as fast
            bent = rows.mean(lambda block: across @ block.T @ block).T + lam * (gram @ p + jitter * p)
            length = ratio(state.size, jnp.sum(p * bent, axis=0))
            residual = state.residual - length * bent
            guided = precondition(residual)
            size = jnp.sum(residual * guided, axis=0)
            direction = guided + ratio(size, state.size) * p
            return _Iterate(state.done + 1, state.a + length * p, residual, direction, size)

        def left(state: _Iterate) -> Array:
            return jnp.sqrt(ratio(state.size, start.size).max())

        right = rows.mean(lambda block, y: y.T @ block, rows.cut(y)).T
        guided = precondition(right)
        start = _Iterate(jnp.int32(0), jnp.zeros_like(right), right, guided, jnp.sum(right * guided, axis=0))
        end = jax.lax.while_loop(
            lambda s: (s.done < self.iterations) & (left(s) > self.tolerance), iterate, start
        )
        # A failed factorization must not pass for a = 0.
        failed = jnp.where(jnp.isfinite(start.size), 0, jnp.nan)
        return end.a + failed, {"iterations": end.done, "residual": left(end)}


def _rounding(gram: Array) -> Array:
    """A bound on how far rounding may have moved the eigenvalues."""
    return 4 * jnp.finfo(gram.dtype).eps * jnp.trace(gram)


def _factor(gram: Array, shift: Scalar) -> Array:
    shifted = gram + shift * jnp.eye(len(gram), dtype=gram.dtype)
    return jax.lax.linalg.cholesky(shifted, symmetrize_input=False)


def _solve(factor: Array, v: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), v)
