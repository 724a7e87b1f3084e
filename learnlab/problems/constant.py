"""Whether a network has died, so that it gives one output for any input."""

import functools
from typing import Any

import jax
import numpy as np

from learnlab.data.normalization import raw_inputs
from learnlab.data.records import Records
from learnlab.interfaces import ModelState, Params, storage_dtype
from learnlab.models.network import PureNetwork
from learnlab.problems.blocks import block_rows
from learnlab.problems.risk import EmpiricalRisk

EXAMPLES = 64
SHARE = 0.9  # of the examples that must get the same logits: a few may still reach a live unit
TOLERANCE = 1e-4  # relative to the largest logit


def is_constant(problem: EmpiricalRisk, params: Params, statistics: ModelState) -> bool:
    """On a few training examples. At each position, where an example has several targets."""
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
