"""`tuner=random`: the best of some Halton points, and the signs that their ranges or number fell short."""

import numpy as np
import scipy

from learnlab.studies.measure import Measure
from learnlab.studies.plan import Method, Settings
from learnlab.studies.results import RunResult
from learnlab.studies.search import Candidate, Range, at_edge
from learnlab.studies.tuning import Tried, Tuned

TREND_LEVEL = 0.01  # the chance of seeing a trend at an end of a range where there is none
NEAR = 0.1  # the share of a range within which a candidate has tried its end


class RandomTuning(Tuned):
    """All the candidates are drawn at the start, and the one with the best score is chosen."""

    def __init__(self, method: Method, settings: Settings, measure: Measure) -> None:
        super().__init__(method, settings, measure)
        self._searches = [[Tried(c, 0, np.nan, (np.inf,)) for c in search] for search in method.candidates]

    def add(self, searches: list[list[Candidate]], runs: list[RunResult], divisor: int) -> None:
        for held, scored in zip(self._searches, self._scored(searches, runs, divisor), strict=False):
            tried = {repr(own.candidate): own for own in scored}
            held[:] = [tried.get(repr(earlier.candidate), earlier) for earlier in held]

    def propose(self, count: int) -> list[list[Candidate]]:
        """The best of each search so far, in their own order. With halving, no candidate is there twice."""
        found = []
        for search in self._searches:
            distinct = (
                list({repr(t.candidate): t for t in search}.values()) if self._settings.halving else search
            )
            best = sorted((tried.order, number) for number, tried in enumerate(distinct))[:count]
            found.append([distinct[number].candidate for number in sorted(number for _, number in best)])
        return found

    @property
    def chosen(self) -> list[Candidate]:
        return [min(search, key=lambda tried: tried.order).candidate for search in self._searches]

    def expected_scores(self) -> np.ndarray:
        """For each search, the mean validation score of the best of 1, 2, ... of its candidates.

        With halving only the last is known, since most candidates have no score at full length.
        """
        ranked = [
            [t.score for t in sorted(search, key=lambda tried: tried.order)] for search in self._searches
        ]
        if self._settings.halving:
            return np.array([[np.nan] * (len(scores) - 1) + scores[:1] for scores in ranked])
        return np.array([expected_best(np.array(scores)) for scores in ranked])

    def gains(self) -> list[float]:
        """What the second half of the budget gained, which another doubling seldom exceeds."""
        scores = self.expected_scores()
        if self._space and scores.shape[1] < 2:
            return [np.nan] * len(scores)
        return list(np.abs(scores[:, -1] - scores[:, (scores.shape[1] - 1) // 2]))

    def ends_to_widen(self) -> dict[str, str]:
        """`low` or `high`, for each key whose scores still improve as its range ends."""
        pooled = list({repr(t.candidate): t for search in self._searches for t in search}.values())
        ranges = {key: span for key, span in self._space.items() if isinstance(span, Range)}
        places = np.array([[span.share(t.candidate[key]) for key, span in ranges.items()] for t in pooled])
        orders = sorted(tried.order for tried in pooled)
        ranks = np.array([orders.index(tried.order) for tried in pooled])
        ends = {}
        for column, (key, span) in enumerate(ranges.items()):
            chosen = np.median([span.share(candidate[key]) for candidate in self.chosen])
            end, nearness = ("high", places[:, column]) if chosen > 0.5 else ("low", 1 - places[:, column])
            lost_there = any(t.diverged and near > 1 - NEAR for t, near in zip(pooled, nearness, strict=True))
            others = np.delete(places, column, axis=1)
            is_open = abs(chosen - 0.5) > 1 / 6 and not span.is_last_possible(end) and not lost_there
            if is_open and improves_to_the_end(nearness, others, ranks):
                ends[key] = end
        return ends

    def undersampled(self) -> list[str]:
        """The keys that most searches chose at the edge of what they tried, with too few tried to say why."""
        pooled = [tried.candidate for search in self._searches for tried in search]
        outermost = [
            at_edge(self._space, [tried.candidate for tried in search], chosen)
            for search, chosen in zip(self._searches, self.chosen, strict=True)
        ]
        keys = []
        for key, span in self._space.items():
            if isinstance(span, Range) and 2 * sum(key in own for own in outermost) > len(outermost):
                shares = [span.share(candidate[key]) for candidate in pooled]
                is_high = np.median([span.share(chosen[key]) for chosen in self.chosen]) > np.median(shares)
                untried = 1 - max(shares) if is_high else min(shares)
                if untried > NEAR or len(self._searches[0]) < 2 * _fewest_for_a_trend(len(self._space)):
                    keys.append(key)
        return keys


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
