"""Signs of why a supervised run failed: a dead network, a degenerate loss, or values that are too large."""

import functools
import math
from typing import Any

import jax
import numpy as np

from learnlab.data.normalization import raw_inputs
from learnlab.data.records import Records
from learnlab.data.sparse import SparseMatrix
from learnlab.interfaces import ModelState, Params, Problem, storage_dtype
from learnlab.models.network import PureNetwork
from learnlab.workloads.blocks import block_rows
from learnlab.workloads.examples import OnExamples
from learnlab.workloads.risk import EmpiricalRisk

EXAMPLES = 64
SHARE = 0.9  # of the examples that must get the same logits: a few may still reach a live unit
TOLERANCE = 1e-4  # relative to the largest logit
LARGE, LARGE_INPUT = 1e3, 1e2  # targets and inputs beyond these defeat the usual learning rates


def is_constant(problem: EmpiricalRisk, params: Params, statistics: ModelState) -> bool:
    """Whether a network gives one output for a few training examples, at each of their positions."""
    stored = problem.data.train.x
    rows = np.arange(min(problem.size, EXAMPLES, max(4, block_rows(problem.schema))))
    x = raw_inputs(
        stored.read(rows) if isinstance(stored, Records) else stored[rows], storage_dtype(problem.precision)
    )
    x = np.unique(problem.data.normalizer.on_host(x), axis=0)
    logits = np.asarray(_compiled(problem.network)(params, statistics, x)).reshape(len(x), -1)
    spread = np.abs(logits - np.median(logits, axis=0)).max(axis=1)
    return len(x) > 2 and bool(np.mean(spread <= TOLERANCE * np.abs(logits).max()) >= SHARE)


@functools.lru_cache(maxsize=8)
def _compiled(network: PureNetwork) -> Any:
    return jax.jit(network.scores)


def is_floor(problem: Problem, objective: float) -> bool:
    """Whether it is a 0 that a classifier reaches by giving all classes one score, as under loss=max_margin.

    A rise from there is no sign that training went wrong.
    """
    if objective or not isinstance(problem, OnExamples) or not problem.schema.classifies:
        return False
    loss: Any = getattr(problem.criterion, "inner", problem.criterion)
    return not loss(np.zeros((1, problem.schema.outputs), np.float32), np.ones(1, np.int32))[0]


def large_data(problem: Problem, can_scale: bool) -> str:
    """A sentence on the targets or inputs, if they reach the model too large."""
    if not isinstance(problem, OnExamples) or problem.schema.next_token:
        return ""
    x, y = problem.data.train
    if problem.schema.task == "regression" and (most := float(np.nanmax(np.abs(y)))) > LARGE:
        return (
            f"The targets reach {most:.3g}: {'set dataset.scale_target=true' if can_scale else 'scale them'}."
        )
    x = x.values if isinstance(x, SparseMatrix) else x
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":  # pixels, or streamed
        return ""
    most = float(max(x.max(), -x.min()))
    if most > LARGE_INPUT and problem.data.normalizer.kind == "none":
        return f"The inputs reach {most:.3g}: scale them, or set dataset.normalize=standard."
    if most > math.sqrt(np.finfo(np.float32).max):
        return f"The inputs reach {most:.3g}, which overflows: scale them in the file."
    return ""
