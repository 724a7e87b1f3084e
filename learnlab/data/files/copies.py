"""Finds the rows that are copies of one another, so that a split can keep them together."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from learnlab.data.sparse import is_scipy, is_sparse

log = logging.getLogger(__name__)

BEYOND_CHANCE = 20  # times the equal pairs of rows that independent columns would give
MIXED_SHARE = 0.1  # of the repeated inputs. If more have several targets, they are separate observations.
FEWEST_DISTINCT = 30  # rows. With fewer, no split could leave whole groups out.
MOST_COLUMNS = 200  # from which chance is judged


def copied_rows(x: Any, y: np.ndarray, source: str) -> np.ndarray | None:
    """A number for each distinct row of an array or a sparse matrix. None if chance explains the repeats."""
    x = x.scipy() if is_sparse(x) else x
    x = x.tocsr() if is_scipy(x) else x.reshape(len(x), -1)
    weights = np.random.RandomState(0).standard_normal(x.shape[1])
    if is_scipy(x):
        sums = x @ weights
    else:  # a matrix multiplication might round equal rows differently
        blocks = np.array_split(x, max(1, x.size >> 20))
        sums = np.concatenate([(np.nan_to_num(block, nan=np.pi) * weights).sum(axis=1) for block in blocks])
    groups = pd.factorize(sums, use_na_sentinel=False)[0]
    sizes = np.bincount(groups)
    if not (pairs := (sizes * (sizes - 1.0)).sum()):
        return None
    is_mixed = pd.Series(pd.factorize(y.ravel())[0]).groupby(groups).nunique().to_numpy() > 1
    if is_mixed[sizes > 1].mean() > MIXED_SHARE or pairs <= BEYOND_CHANCE * len(y) ** 2 * _chance_of_a_pair(
        x
    ):
        return None
    return kept_together(groups, source)


def kept_together(groups: np.ndarray, source: str) -> np.ndarray | None:
    """Return `groups`, which numbers equal rows alike, unless there is nothing to do."""
    if not FEWEST_DISTINCT <= (distinct := groups.max() + 1) < len(groups):
        return None
    log.warning(
        "%s: %d rows are copies of others, and stay in the same split.", source, len(groups) - distinct
    )
    return groups


def _chance_of_a_pair(x: Any) -> float:
    """That two rows are equal, if the columns are independent. The fullest columns stand for all."""
    filled = np.bincount(x.indices, minlength=x.shape[1]) if is_scipy(x) else np.count_nonzero(x, axis=0)
    chosen, chance = x[:, np.argsort(-filled, kind="stable")[:MOST_COLUMNS]], 1.0
    for number in range(chosen.shape[1]):
        column = chosen[:, [number]].toarray().ravel() if is_scipy(x) else chosen[:, number]
        chance *= np.sum(np.square(np.unique(column, return_counts=True)[1] / len(column)))
    return chance
