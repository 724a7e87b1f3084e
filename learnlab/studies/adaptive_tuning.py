"""`tuner=adaptive`: a Bayesian search for each repeat, and the signs that it fell short."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from learnlab.studies.bayesian import FIRST_ROUND, Observed, Search
from learnlab.studies.measure import Measure
from learnlab.studies.plan import Method, Settings
from learnlab.studies.results import RunResult
from learnlab.studies.search import EDGE, LEARNING_RATE, Candidate, Range
from learnlab.studies.stored import StoredSearch
from learnlab.studies.tuning import Tried, Tuned


class AdaptiveTuning(Tuned):
    """Replays any `stored` search, which another machine's rounding might otherwise lead elsewhere."""

    def __init__(
        self,
        method: Method,
        settings: Settings,
        measure: Measure,
        accepts: Callable[[Candidate], bool],
        stored: Sequence[StoredSearch] = (),
    ) -> None:
        super().__init__(method, settings, measure)
        self._accepts, self._stored = accepts, dict(enumerate(stored))

    def propose(self, count: int) -> list[list[Candidate]]:
        return [self._next_round(search, count) for search in range(len(self._searches))]

    def add(self, searches: list[list[Candidate]], runs: list[RunResult], divisor: int) -> None:
        for held, scored in zip(self._searches, self._scored(searches, runs, divisor), strict=True):
            held += scored

    @functools.cached_property
    def chosen(self) -> list[Candidate]:
        return [
            stored.chosen if (stored := self._stored_whole(search)) else self._modelled(search).choice()
            for search in range(len(self._searches))
        ]

    def expected_scores(self) -> np.ndarray:
        """The best so far, in the order of the search. One that ran out of candidates stays level."""
        sign, size = self._measure.sign, self._settings.budget if self._space else 1
        best = [sign * np.maximum.accumulate([sign * t.score for t in search]) for search in self._searches]
        return np.array([np.pad(own, (0, size - len(own)), "edge") for own in best])

    def gains(self) -> list[float]:
        """The chosen hyperparameters' expected regret, under the surrogate's posterior."""
        return [
            stored.gain if (stored := self._stored_whole(search)) else self._modelled(search).expected_gain()
            for search in range(len(self._searches))
        ]

    def ends_to_widen(self) -> dict[str, str]:
        """The hard limits at which most searches' choices lie, and beyond which there are other values."""
        ends = {}
        for key, span in self._space.items():
            if isinstance(span, Range) and self._settings.budget > FIRST_ROUND:
                shares = np.array([span.share(chosen[key]) for chosen in self.chosen])
                for end, distances in (("low", shares), ("high", 1 - shares)):
                    is_limit = end not in span.expands and not span.is_last_possible(end)
                    if is_limit and np.mean(distances < EDGE) > 0.5:
                        ends[key] = end
        return ends

    def undersampled(self) -> list[str]:
        """The learning rate, if most searches ended while they were still stepping outward."""
        are_open = [bool(self._modelled(search).open_ends()) for search in range(len(self._searches))]
        return [LEARNING_RATE] if np.mean(are_open) > 0.5 else []

    def _next_round(self, search: int, count: int) -> list[Candidate]:
        done, stored = len(self._searches[search]), self._stored.get(search)
        if stored and len(stored.candidates) >= done + count:
            return stored.candidates[done : done + count]
        return self._modelled(search).next_round(count, self._accepts) if done else self._first[search]

    def _stored_whole(self, search: int) -> StoredSearch | None:
        stored = self._stored.get(search)
        return (
            stored if stored and stored.candidates == [t.candidate for t in self._searches[search]] else None
        )

    def _modelled(self, search: int) -> Search:
        def loss(tried: Tried) -> float:
            return math.nan if tried.diverged else 1 - tried.score if self._measure.sign > 0 else tried.score

        observed = [Observed(t.candidate, loss(t), t.useless) for t in self._searches[search]]
        return Search(self._space, observed, self._settings.search_seeds(search)[0])
