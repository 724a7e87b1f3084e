"""The constants and the certified optimum of a linear model under a smooth loss and an l2 penalty.

All of it is computed on the host in float64, whatever the run's precision, and cached by the data's checksum.
"""

import contextlib
import functools
import hashlib
import logging
import zipfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import linalg
from scipy.sparse import linalg as iterative

from learnlab.cache import entries
from learnlab.data.normalization import raw_inputs
from learnlab.errors import Refusal
from learnlab.files import cache_folder
from learnlab.interfaces import Facts
from learnlab.memory import require_host_memory
from learnlab.models.linear import Linear
from learnlab.problems.blocks import host_blocks
from learnlab.problems.risk import EmpiricalRisk

log = logging.getLogger(__name__)

GRAM_FEATURES = 2048  # up to here X'X is formed; beyond, only its greatest eigenvalue is found
QUICK_SOLVE = 10**8  # examples x features x outputs, up to which train.optimum=auto solves
TOLERANCE = 1e-15  # on the certified gap, relative to the objective at zero
NEWTON_STEPS = 100


def convex_facts(problem: EmpiricalRisk, checksum: str, solve: bool | str) -> Facts:
    model, curvature = problem.network.model, problem.criterion.curvature
    if type(model) is not Linear or curvature is None or problem.other_than_l2():
        if solve is True:
            raise Refusal("train.optimum=true needs model=linear, a smooth loss and no regularizer but l2.")
        return Facts()
    design = _Design(problem, model.bias)
    identity = (checksum, problem.data.normalizer.kind, model.bias)
    least, greatest, longest = _remembered(identity, design.extremes).tolist()
    weight = float(problem.l2)
    convexity = curvature[0] * least + weight
    facts = Facts(
        smoothness=curvature[1] * greatest + weight,
        example_smoothness=curvature[1] * longest + weight,
        convexity=convexity or None,
    )
    outputs = problem.network.schema.outputs
    if solve is True and not convexity:
        raise Refusal("train.optimum=true needs a strongly convex problem. Add regularizer=l2.")
    if not convexity or not solve or (solve == "auto" and np.prod(design.shape) * outputs > QUICK_SOLVE):
        return facts
    found = _remembered(
        (*identity, repr(problem.criterion), weight), lambda: _solve(problem, design, convexity)
    )
    (start, value, error), w = found[:3].tolist(), found[3:].reshape(-1, outputs)
    if not error <= 1e3 * TOLERANCE * start:
        log.warning("The optimum could be certified only to %.1e, so `gap` is left out.", error)
        return facts
    output = {"kernel": w[:-1], "bias": w[-1]} if model.bias else {"kernel": w}
    return facts._replace(
        optimum=value - error,
        optimum_error=error,
        minimizer={"output": output},
        start_gap=start - value + error,
        start_distance=float(np.linalg.norm(w)),
    )


class _Design:
    """The normalized training inputs as a matrix X, with a column of ones for a bias; made if needed."""

    def __init__(self, problem: EmpiricalRisk, bias: bool) -> None:
        self._data, self._bias = problem.data, bias
        self.shape = problem.size, problem.data.train.x[0].size + bias

    @functools.cached_property
    def x(self) -> np.ndarray:
        require_host_memory(
            8 * np.prod(self.shape), "Finding a linear model's constants needs", "Lower dataset.limit."
        )
        x, stored = np.ones(self.shape), self._data.train.x
        with _on_host():
            normalized = jax.jit(lambda block: self._data.normalizer(raw_inputs(block, np.float64)))
            for rows, _ in host_blocks(len(x), 4096):
                block = np.asarray(normalized(stored[rows]))
                x[rows, : self.shape[1] - self._bias] = block.reshape(len(block), -1)
        return x

    @functools.cached_property
    def gram(self) -> np.ndarray | None:
        return self.x.T @ self.x / len(self.x) if self.shape[1] <= GRAM_FEATURES else None

    def extremes(self) -> np.ndarray:
        """The least and greatest eigenvalues of X'X / n, and the greatest squared length of a row."""
        longest = np.einsum("ij,ij->i", self.x, self.x).max()
        if self.gram is None:
            top = iterative.svds(self.x, 1, v0=np.ones(min(self.shape)), return_singular_vectors=False)[0]
            return np.array([0.0, top**2 / len(self.x), longest])
        least, *_, greatest = np.repeat(linalg.eigvalsh(self.gram), 2)
        return np.array([least if least > 1e-12 * greatest else 0.0, greatest, longest])


def _solve(problem: EmpiricalRisk, design: _Design, convexity: float) -> np.ndarray:
    """Newton's method with conjugate gradients. Returns P(0), P(w), the certificate, then w.

    Strong convexity gives the certificate: P(w) - P* <= |grad P(w)|^2 / (2 mu).
    """
    x, y, weight = design.x, problem.data.train.y, float(problem.l2)
    shape = design.shape[1], problem.network.schema.outputs

    def risk(scores: jax.Array) -> jax.Array:
        return problem.criterion(scores, y).mean()

    slope = jax.jit(jax.value_and_grad(risk))
    bend = jax.jit(lambda scores, change: jax.jvp(jax.grad(risk), (scores,), (change,))[1])

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        scores = x @ w
        value, derivative = slope(scores)
        return float(value) + weight / 2 * np.sum(w**2), (np.asarray(derivative).T @ x).T + weight * w, scores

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

    with _on_host():
        w = np.zeros(shape)
        value, gradient, scores = evaluate(w)
        start = value
        for _ in range(NEWTON_STEPS):
            if np.sum(gradient**2) / (2 * convexity) <= TOLERANCE * start:
                break
            hessian = operator(lambda v, at=scores: (np.asarray(bend(at, x @ v)).T @ x).T + weight * v)  # type: ignore[misc]
            step = iterative.cg(hessian, -gradient.ravel(), rtol=1e-2, maxiter=200, M=preconditioner)[
                0
            ].reshape(shape)
            for length in 0.5 ** np.arange(40):
                found = evaluate(w + length * step)
                if found[0] <= value + 1e-4 * length * np.sum(gradient * step) + 1e-15 * start:
                    break
            w, (value, gradient, scores) = w + length * step, found
    return np.concatenate([[start, value, np.sum(gradient**2) / (2 * convexity)], w.ravel()])


def _remembered(identity: tuple[Any, ...], compute: Callable[[], np.ndarray]) -> np.ndarray:
    root = cache_folder()
    entry = f"optima/{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.npz"
    entries.mark_used(root, entry)
    with (
        contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
        (root / entry).open("rb") as file,
    ):
        return np.load(file)["values"]
    values = compute()
    with contextlib.suppress(OSError), entries.writing(root, entry) as draft:  # a run works without the cache
        np.savez(draft, values=values)
    return values


@contextlib.contextmanager
def _on_host() -> Any:
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield
