"""The tuner: in each stage it proposes candidates for every search, and then takes in their runs.

Random search is one stage, of candidates that were all drawn at the start. The adaptive tuner goes on from a
few of those, in rounds that a surrogate model proposes. Successive halving tries the best quarter again, in
runs four times as long. A short run is a whole one, whose schedule decays within it: stopping a long run
early would favour learning rates that are too low. Nothing here reads a test metric.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from learnlab.studies.measure import Measure
from learnlab.studies.plan import Method, Settings
from learnlab.studies.search import LEARNING_RATE, Candidate
from learnlab.studies.store.files import StoredSearch
from learnlab.studies.store.results import RunResult
from learnlab.studies.tuning import diagnostics
from learnlab.studies.tuning.bayesian import FIRST_ROUND, LATER_ROUND, Observed, Search
from learnlab.studies.tuning.diagnostics import Tried

FACTOR = 4
FINALISTS = 2  # the fewest candidates to which halving gives a run of full length


class Stage(NamedTuple):
    candidates: int  # of each search
    divisor: int  # of a run's length


def stages(settings: Settings) -> list[Stage]:
    """Each is trained as one batch. The last has runs of full length."""
    if settings.tuner == "adaptive":
        ends = [0, *range(FIRST_ROUND, settings.budget, LATER_ROUND), settings.budget]
        return [Stage(int(count), 1) for count in np.diff(ends)]
    counts = [settings.budget]
    while settings.halving and counts[-1] > FINALISTS:
        counts.append(max(FINALISTS, -(-counts[-1] // FACTOR)))
    return [Stage(count, FACTOR ** (len(counts) - 1 - number)) for number, count in enumerate(counts)]


class Tuner:
    """It replays any `stored` search, which another machine's rounding might otherwise lead elsewhere."""

    def __init__(
        self,
        method: Method,
        settings: Settings,
        measure: Measure,
        accepts: Callable[[Candidate], bool] = bool,
        stored: Sequence[StoredSearch] = (),
    ) -> None:
        self._space, self._measure, self._settings = method.dimensions, measure, settings
        self._accepts, self._stored = accepts, dict(enumerate(stored))
        self._first, self._searches = method.candidates, [list[Tried]() for _ in method.candidates]
        self._is_adaptive = settings.tuner == "adaptive"

    def propose(self, count: int) -> list[list[Candidate]]:
        return [self._next_stage(search, count) for search in range(len(self._searches))]

    def add(self, searches: list[list[Candidate]], runs: list[RunResult], divisor: int) -> None:
        """`runs` has one for each search, candidate and tuning seed, in that order."""
        remaining, seeds = iter(runs), range(self._settings.tuning_seeds)
        for held, candidates in zip(self._searches, searches, strict=True):
            scored = [self._scored(own, [next(remaining) for _ in seeds], divisor) for own in candidates]
            if held and self._settings.halving:
                longer = {repr(tried.candidate): tried for tried in scored}
                held[:] = [longer.get(repr(tried.candidate), tried) for tried in held]
            else:
                held += scored

    @functools.cached_property
    def chosen(self) -> list[Candidate]:
        """Of each search, once all stages are over."""
        if not self._is_adaptive:
            return [min(search, key=lambda tried: tried.order).candidate for search in self._searches]
        return [cast(Candidate, search.chosen) for search in self.ended]

    @functools.cached_property
    def ended(self) -> list[StoredSearch]:
        """The adaptive searches, once all stages are over."""
        searches = []
        for number, tried in enumerate(self.tried):
            search = self._stored.get(number)
            if not search or search.candidates != tried or search.chosen is None:
                model = self._modelled(number)
                chosen = model.choice(self._settings.lr_backoff)
                search = StoredSearch(
                    tried,
                    chosen if chosen in tried or self._accepts(chosen) else model.choice(),
                    model.expected_gain(),
                )
            searches.append(search)
        return searches

    @property
    def tried(self) -> list[list[Candidate]]:
        return [[tried.candidate for tried in search] for search in self._searches]

    @property
    def diverged(self) -> int:
        """How many of the candidates' longest runs did."""
        return sum(sum({repr(t.candidate): t.diverged for t in search}.values()) for search in self._searches)

    def expected_scores(self) -> np.ndarray:
        """For each search, the best validation score that 1, 2, ... candidates give.

        Those are an adaptive search's first ones, or any of a random one's. Halving knows only the last.
        """
        if self._is_adaptive:
            sign, size = self._measure.sign, self._settings.budget if self._space else 1
            best = [sign * np.maximum.accumulate([sign * t.score for t in own]) for own in self._searches]
            return np.array([np.pad(own, (0, size - len(own)), "edge") for own in best])
        ranked = [[t.score for t in sorted(own, key=lambda tried: tried.order)] for own in self._searches]
        if self._settings.halving:
            return np.array([[np.nan] * (len(scores) - 1) + scores[:1] for scores in ranked])
        return np.array([diagnostics.expected_best(np.array(scores)) for scores in ranked])

    def gains(self) -> list[float]:
        """For each search: by how much more tuning is expected to improve its validation score.

        That is the choice's expected regret under the surrogate; or for random candidates, what the second
        half of the budget gained, which another doubling seldom exceeds.
        """
        if self._is_adaptive:
            return [search.gain for search in self.ended]
        scores = self.expected_scores()
        if self._space and scores.shape[1] < 2:
            return [np.nan] * len(scores)
        return list(np.abs(scores[:, -1] - scores[:, (scores.shape[1] - 1) // 2]))

    def ends_to_widen(self) -> dict[str, str]:
        """`low` or `high`, for each key whose range holds the method back."""
        if not self._is_adaptive:
            return diagnostics.improving_ends(self._space, self._searches, self.chosen)
        return (
            diagnostics.limits_reached(self._space, self.chosen)
            if self._settings.budget > FIRST_ROUND
            else {}
        )

    def undersampled(self) -> list[str]:
        """The keys whose best values may lie beyond what the budget reached."""
        if not self._is_adaptive:
            return diagnostics.outermost_keys(self._space, self.tried, self.chosen)
        are_open = [bool(self._modelled(search).open_ends()) for search in range(len(self._searches))]
        return [LEARNING_RATE] if np.mean(are_open) > 0.5 else []

    def _next_stage(self, search: int, count: int) -> list[Candidate]:
        held, stored = self._searches[search], self._stored.get(search)
        if stored and len(stored.candidates) >= len(held) + count:
            return stored.candidates[len(held) : len(held) + count]
        if not held:
            return self._first[search]
        if self._is_adaptive:
            return self._modelled(search).next_round(count, self._accepts)
        distinct = list({repr(tried.candidate): tried for tried in held}.values())
        best = sorted(range(len(distinct)), key=lambda number: distinct[number].order)[:count]
        return [distinct[number].candidate for number in sorted(best)]

    def _modelled(self, search: int) -> Search:
        def loss(tried: Tried) -> float:
            return math.nan if tried.diverged else self._measure.as_loss(tried.score)

        observed = [Observed(t.candidate, loss(t), t.useless) for t in self._searches[search]]
        return Search(self._space, observed, self._settings.search_seeds(search)[0])

    def _scored(self, candidate: Candidate, runs: list[RunResult], divisor: int) -> Tried:
        name, finals = self._measure.selecting, [run.metrics for run in runs]
        scores: list[Any] = [final.get(name) for final in finals]
        diverged = scores.count(None)
        for number in (number for number, score in enumerate(scores) if score is None):
            scores[number] = runs[number].history()[name].iloc[0]
        score = float(np.mean(scores))
        # Accuracies on a small split often tie.
        ties: list[Any] = [final.get("val_loss") for final in finals]
        tie = np.inf if None in ties or not self._measure.is_share else float(np.mean(ties))
        order = diverged, divisor, -self._measure.sign * score, tie
        return Tried(candidate, diverged, score, order, any(run.useless for run in runs))
