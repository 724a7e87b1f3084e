"""Finds the examples that are copies of one another, so that no split that learnlab draws parts them.

Equal examples have equal fingerprints. Rows that are shuffled keep their copies in one split. A text is cut
in order, so its later copies are left out. Splits that the user gives stay as they are, and any overlap is
reported.
"""

import logging
from typing import Any

import numpy as np

from learnlab.data.records import Records
from learnlab.data.sparse import is_scipy, is_sparse

log = logging.getLogger(__name__)

BEYOND_CHANCE = 20  # times the equal pairs of rows that independent columns would give
MIXED_SHARE = 0.1  # of the repeated inputs. If more have several targets, they are separate observations.
FEWEST_DISTINCT = 30  # rows. With fewer, no split could leave whole groups out.
FEWEST_IMAGES = 4  # the same for images, which never repeat by chance
MOST_COLUMNS = 200  # from which chance is judged


def fingerprints(x: Any) -> np.ndarray | None:
    """A number for each row of an array, a sparse matrix or Records. None where they cannot be read."""
    if isinstance(x, Records):
        return x.fingerprints if x.fingerprints is None or x.rows is None else x.fingerprints[x.rows]
    if isinstance(x, np.ndarray) and x.ndim == 4:
        return np.array([hash(image.tobytes()) for image in x])
    return _projections(_matrix(x))


def copied_examples(x: Any, y: np.ndarray, source: str) -> np.ndarray | None:
    """Like `copied_rows`, for inputs that may be images or Records."""
    if not isinstance(x, Records) and len(x.shape) != 4:
        return copied_rows(x, y, source)
    if (found := fingerprints(x)) is None:
        return None
    return kept_together(np.unique(found, return_inverse=True)[1], source, FEWEST_IMAGES)


def copied_rows(x: Any, y: np.ndarray, source: str) -> np.ndarray | None:
    """A number for each distinct row of an array or a sparse matrix. None if chance explains the repeats."""
    import pandas as pd  # a run on built-in data does without it

    x = _matrix(x)
    groups = pd.factorize(_projections(x), use_na_sentinel=False)[0]
    sizes = np.bincount(groups)
    if not (pairs := (sizes * (sizes - 1.0)).sum()):
        return None
    targets = y.ravel() if y.size == len(y) else _projections(y)
    is_mixed = pd.Series(pd.factorize(targets)[0]).groupby(groups).nunique().to_numpy() > 1
    are_observations = is_mixed[sizes > 1].mean() > MIXED_SHARE
    if are_observations or pairs <= BEYOND_CHANCE * len(y) ** 2 * _chance_of_a_pair(x):
        return None
    return kept_together(groups, source)


def kept_together(groups: np.ndarray, source: str, fewest: int = FEWEST_DISTINCT) -> np.ndarray | None:
    """Return `groups`, which numbers equal rows alike, unless there is nothing to do."""
    if not fewest <= (distinct := groups.max() + 1) < len(groups):
        return None
    log.warning(
        "%s: %d rows are copies of others, and stay in the same split.", source, len(groups) - distinct
    )
    return groups


def report_left_out(copies: int) -> None:
    if copies:
        log.warning("Leaving out %d documents that are copies of earlier ones (dataset.find_copies).", copies)


def report_overlap(split: str, shared: int, total: int, unit: str) -> None:
    """For a held-out split of which some `unit`s are in the training data too."""
    if shared:
        log.warning(
            "The %s split overlaps the training data in %d of %d %s (%.3g%%), which flatters its scores.",
            *({"val": "validation"}.get(split, split), shared, total, unit, 100 * shared / total),
        )


def _matrix(x: Any) -> Any:
    x = x.scipy() if is_sparse(x) else x
    return x.tocsr() if is_scipy(x) else x.reshape(len(x), -1)


def _projections(x: Any) -> np.ndarray:
    """Of a matrix's rows, on one random direction."""
    weights = np.random.RandomState(0).standard_normal(x.shape[1])
    if is_scipy(x):
        return x @ weights
    blocks = np.array_split(x, max(1, x.size >> 20))  # a matrix product might round equal rows differently
    return np.concatenate([(np.nan_to_num(block, nan=np.pi) * weights).sum(axis=1) for block in blocks])


def _chance_of_a_pair(x: Any) -> float:
    """That two rows are equal, if the columns are independent. The fullest columns stand for all."""
    filled = np.bincount(x.indices, minlength=x.shape[1]) if is_scipy(x) else np.count_nonzero(x, axis=0)
    chosen, chance = x[:, np.argsort(-filled, kind="stable")[:MOST_COLUMNS]], 1.0
    for number in range(chosen.shape[1]):
        column = chosen[:, [number]].toarray().ravel() if is_scipy(x) else chosen[:, number]
        chance *= np.sum(np.square(np.unique(column, return_counts=True)[1] / len(column)))
    return chance
