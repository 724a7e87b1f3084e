"""Kernel ridge regression: mean (f - y)^2 / 2 + (weight/2) a'Ma, with one-hot y for classes and no bias.

Exactly, (M + n weight I) a = y; scikit-learn's alpha is n weight. With m centres, where K is n x m,

    (K'K / n + weight M) a = K'y / n

is solved by conjugate gradients, a pass over K each. The preconditioner is M (M / m + weight I), which
takes the centres for the whole sample, as Falkon does (Rudi, Carratino and Rosasco).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Scalar, Unused
from learnlab.solvers.iterations import Announcer
from learnlab.solvers.kernels import KernelMachine
from learnlab.solvers.solver import Fitting, Solution


class _Iterate(NamedTuple):
    done: Array  # iterations
    a: Array
    residual: Array
    direction: Array
    size: Array  # of the residual, squared, in the preconditioner's norm


class KernelRidge(KernelMachine):
    unused_settings = (
        Unused(
            ("model.tolerance", "model.iterations", "model.cache_gb"),
            "the examples are no more than model.centres, so the fit is exact",
            lambda self, problem, budget: self.centres == problem.size,
        ),
    )

    square_matrices = 4

    def fit(self, problem: Fitting, key: Array) -> Solution:
        centres, y = self.choose_centres(problem, key), problem.targets()
        gram = self.function(centres, centres)
        if len(centres) == problem.size:
            a = _solve(_factor(gram, problem.size * problem.l2), y)
            report = {"iterations": jnp.int32(0)}
        else:
            a, report = self._nystrom(problem, centres, gram, y)
        return self.solution(centres, a, jnp.zeros_like(a[0]), jnp.sum(a * (gram @ a), axis=0), report)

    def _nystrom(
        self, problem: Fitting, centres: Array, gram: Array, y: Array
    ) -> tuple[Array, dict[str, Array]]:
        lam, rows = problem.l2, self.rows(problem, centres)
        jitter = _rounding(gram)  # M may be singular, so the penalty is a'(M + jitter I)a
        factors = _factor(gram, jitter), _factor(gram, jitter + len(centres) * lam)
        announcer = Announcer("residual", self.tolerance, self.iterations, rows.size * len(centres))

        def precondition(v: Array) -> Array:
            return _solve(factors[0], _solve(factors[1], v))

        def iterate(state: _Iterate) -> _Iterate:
            announcer.announce(state.done, left(state))
            p = state.direction
            across = p.T  # with the outputs as rows, a CPU multiplies twice as fast
            bent = rows.mean(lambda block: across @ block.T @ block).T + lam * (gram @ p + jitter * p)
            length = _ratio(state.size, jnp.sum(p * bent, axis=0))
            residual = state.residual - length * bent
            guided = precondition(residual)
            size = jnp.sum(residual * guided, axis=0)
            return _Iterate(
                state.done + 1, state.a + length * p, residual, guided + _ratio(size, state.size) * p, size
            )

        def left(state: _Iterate) -> Array:
            return jnp.sqrt(_ratio(state.size, start.size).max())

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
    return jax.lax.linalg.cholesky(
        gram + shift * jnp.eye(len(gram), dtype=gram.dtype), symmetrize_input=False
    )


def _solve(factor: Array, v: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), v)


def _ratio(top: Array, bottom: Array) -> Array:
    """Zero for an output that is already solved exactly."""
    return jnp.where(bottom > 0, top / bottom, 0)
