"""The signs that a search fell short: a range that holds its method back, or a budget that is too small."""

from typing import NamedTuple

import numpy as np
import scipy

from learnlab.studies.search import EDGE, Candidate, Range, Space, at_edge

TREND_LEVEL = 0.01  # the chance of seeing a trend at an end of a range where there is none
NEAR = 0.1  # the share of a range within which a candidate has tried its end


class Tried(NamedTuple):
    """One candidate of one search, over its tuning seeds."""

    candidate: Candidate
    diverged: int
    score: float  # the mean, in which a run that diverged has its untrained model's
    order: tuple[float, ...]  # the least is the best. Those that halving left behind come last.
    useless: bool = False  # see `RunResult`


def limits_reached(space: Space, chosen: list[Candidate]) -> dict[str, str]:
    """The hard limits at which most adaptive searches' choices lie, though other values lie beyond."""
    ends = {}
    for key, span in _ranges(space).items():
        shares = np.array([span.share(own[key]) for own in chosen])
        for end, distances in (("low", shares), ("high", 1 - shares)):
            if end not in span.expands and not span.is_last_possible(end) and np.mean(distances < EDGE) > 0.5:
                ends[key] = end
    return ends


def improving_ends(space: Space, searches: list[list[Tried]], chosen: list[Candidate]) -> dict[str, str]:
    """`low` or `high`, for each key whose random candidates still improve as its range ends."""
    pooled, ranges = list({repr(t.candidate): t for own in searches for t in own}.values()), _ranges(space)
    places = np.array([[span.share(t.candidate[key]) for key, span in ranges.items()] for t in pooled])
    orders = sorted(tried.order for tried in pooled)
    ranks = np.array([orders.index(tried.order) for tried in pooled])
    ends = {}
    for column, (key, span) in enumerate(ranges.items()):
        middle = np.median([span.share(candidate[key]) for candidate in chosen])
        end, nearness = ("high", places[:, column]) if middle > 0.5 else ("low", 1 - places[:, column])
        lost_there = any(t.diverged and near > 1 - NEAR for t, near in zip(pooled, nearness, strict=True))
        is_open = abs(middle - 0.5) > 1 / 6 and not span.is_last_possible(end) and not lost_there
        if is_open and improves_to_the_end(nearness, np.delete(places, column, axis=1), ranks):
            ends[key] = end
    return ends


def outermost_keys(space: Space, tried: list[list[Candidate]], chosen: list[Candidate]) -> list[str]:
    """Those that most random searches chose at the edge of what they tried, with too few tried to say why."""
    outermost, keys = [at_edge(space, *own) for own in zip(tried, chosen, strict=True)], []
    for key, span in _ranges(space).items():
        if 2 * sum(key in own for own in outermost) > len(outermost):
            shares = [span.share(candidate[key]) for search in tried for candidate in search]
            is_high = np.median([span.share(own[key]) for own in chosen]) > np.median(shares)
            untried = 1 - max(shares) if is_high else min(shares)
            if untried > NEAR or len(tried[0]) < 2 * _fewest_for_a_trend(len(space)):
                keys.append(key)
    return keys


def _ranges(space: Space) -> dict[str, Range]:
    return {key: span for key, span in space.items() if isinstance(span, Range)}


def expected_best(ranked: np.ndarray) -> np.ndarray:
    """Given scores from the best down: for k = 1, 2, ..., the mean over all k-subsets of the best one's."""
    count, means = len(ranked), []
    for size in range(1, count + 1):
        # The chance that a subset has none of the first 1, 2, ... scores.
        missed = np.cumprod(np.maximum(count - size - np.arange(count), 0) / (count - np.arange(count)))
        means.append(-np.diff(missed, prepend=1) @ ranked)
    return np.array(means)


def improves_to_the_end(nearness: np.ndarray, others: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether, in the third of the candidates nearest one end of a range, nearer ones rank better.

    `nearness` is 1 at that end. The effect of the `others` settings is taken out by linear regression.
    """
    count = max(len(ranks) // 3, _fewest_for_a_trend(1 + others.shape[1]))
    if len(ranks) < count or nearness.max() < 1 - NEAR:
        return False
    rows = np.argsort(-nearness, kind="stable")[:count]
    design = np.column_stack([np.ones(count), others[rows]])
    x, y = (v - design @ np.linalg.lstsq(design, v)[0] for v in (nearness[rows], ranks[rows].astype(float)))
    if min(x @ x, y @ y) < 1e-12:
        return False
    correlation, freedom = -(x @ y) / np.sqrt((x @ x) * (y @ y)), count - design.shape[1] - 1
    critical = scipy.stats.t.isf(TREND_LEVEL, freedom)
    return bool(correlation > critical / np.sqrt(freedom + critical**2))


def _fewest_for_a_trend(keys: int) -> int:
    return keys + 4
