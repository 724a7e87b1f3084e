"""The optimum of a linear model under a smooth loss and an l2 penalty, with a certificate."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from scipy import linalg
from scipy.sparse import linalg as iterative

from learnlab.workloads.design import Design
from learnlab.workloads.risk import EmpiricalRisk

TOLERANCE = 1e-15  # on the certified gap, relative to the objective at zero
NEWTON_STEPS = 100


def solve(problem: EmpiricalRisk, design: Design, convexity: float) -> np.ndarray:
    """Newton's method with conjugate gradients. Returns P(0), P(w), the certificate, then w.

    Strong convexity gives the certificate: P(w) - P* <= |grad P(w)|^2 / (2 mu).
    """
    y, weight = problem.data.train.y, float(problem.l2)
    shape = design.shape[1], problem.network.schema.outputs

    def risk(scores: jax.Array) -> jax.Array:
        return problem.criterion(scores, y).mean()

    slope = jax.jit(jax.value_and_grad(risk))
    bend = jax.jit(lambda scores, change: jax.jvp(jax.grad(risk), (scores,), (change,))[1])

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        scores = design.times(w)
        value, derivative = slope(scores)
        return (
            float(value) + weight / 2 * np.sum(w**2),
            design.transposed_times(np.asarray(derivative)) + weight * w,
            scores,
        )

    def curved(scores: np.ndarray, v: np.ndarray) -> np.ndarray:
        return design.transposed_times(np.asarray(bend(scores, design.times(v)))) + weight * v

    def operator(function: Callable[[np.ndarray], np.ndarray]) -> iterative.LinearOperator:
        size = shape[0] * shape[1]
        return iterative.LinearOperator(
            (size, size), lambda v: function(v.reshape(shape)).ravel(), dtype=float
        )

    preconditioner = None
    if design.gram is not None:
        assert problem.criterion.curvature
        factor = linalg.cho_factor(
            problem.criterion.curvature[1] / 2 * design.gram + weight * np.eye(shape[0])
        )
        preconditioner = operator(lambda v: linalg.cho_solve(factor, v))

    with _in_float64():
        w = np.zeros(shape)
        value, gradient, scores = evaluate(w)
        start = value
        for _ in range(NEWTON_STEPS):
            if np.sum(gradient**2) / (2 * convexity) <= TOLERANCE * start:
                break
            hessian = operator(functools.partial(curved, scores))
            step = iterative.cg(hessian, -gradient.ravel(), rtol=1e-2, maxiter=200, M=preconditioner)[
                0
            ].reshape(shape)
            for length in 0.5 ** np.arange(40):
                found = evaluate(w + length * step)
                if found[0] <= value + 1e-4 * length * np.sum(gradient * step) + 1e-15 * start:
                    break
            w, (value, gradient, scores) = w + length * step, found
    return np.concatenate([[start, value, np.sum(gradient**2) / (2 * convexity)], w.ravel()])


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    """On the CPU, unless JAX_PLATFORMS leaves JAX none."""
    try:
        place = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        place = jax.local_devices()[0]
    with jax.enable_x64(True), jax.default_device(place):
        yield
