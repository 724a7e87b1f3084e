"""The constants and the certified optimum of a linear model under a smooth loss and an l2 penalty.

All of it is computed on the host in float64, whatever the run's precision, and cached by the data's checksum.
"""

import contextlib
import hashlib
import logging
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from learnlab._system.cache import entries
from learnlab._system.files import cache_folder
from learnlab.errors import Refusal
from learnlab.interfaces import Facts
from learnlab.models.linear import Linear
from learnlab.workloads.design import design_of
from learnlab.workloads.risk import EmpiricalRisk

log = logging.getLogger(__name__)

QUICK_SOLVE = 10**8  # examples x features x outputs, up to which train.optimum=auto solves


def convex_facts(problem: EmpiricalRisk, checksum: str, solve: bool | str, spectrum: bool = True) -> Facts:
    """Without `spectrum`, L and the data's part of mu are found only if the optimum is."""
    model, curvature = problem.network.model, problem.criterion.curvature
    if type(model) is not Linear or curvature is None or problem.other_than_l2():
        if solve is True:
            raise Refusal("train.optimum=true needs model=linear, a smooth loss and no regularizer but l2.")
        return Facts()
    design, outputs, weight = design_of(problem), problem.schema.outputs, float(problem.l2)
    identity = (checksum, problem.data.normalizer.kind, model.bias)
    solves = solve is True or (solve == "auto" and design.cost * outputs <= QUICK_SOLVE)
    if not spectrum and not solves:
        longest = _remembered((*identity, "longest"), lambda: np.array(design.longest_row())).item()
        return Facts(example_smoothness=curvature[1] * longest + weight, convexity=weight or None)
    least, greatest, longest = _remembered(identity, design.extremes).tolist()
    convexity = curvature[0] * least + weight
    facts = Facts(
        smoothness=curvature[1] * greatest + weight,
        example_smoothness=curvature[1] * longest + weight,
        convexity=convexity or None,
    )
    if solve is True and not convexity:
        raise Refusal("train.optimum=true needs a strongly convex problem. Add regularizer=l2.")
    if not convexity or not solves:
        return facts
    from learnlab.workloads import newton  # which imports SciPy

    found = _remembered(
        (*identity, repr(problem.criterion), weight), lambda: newton.solve(problem, design, convexity)
    )
    (start, value, error), w = found[:3].tolist(), found[3:].reshape(-1, outputs)
    if not error <= 1e3 * newton.TOLERANCE * start:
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
