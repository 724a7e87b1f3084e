"""A method's tuning under either tuner: what each stage tries, what is chosen, and how well it was tuned.

Nothing here reads a test metric.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from learnlab.studies.bayesian import FIRST_ROUND, LATER_ROUND
from learnlab.studies.halving import Rung, rungs
from learnlab.studies.measure import Measure
from learnlab.studies.plan import Method, Settings
from learnlab.studies.results import RunResult
from learnlab.studies.search import Candidate


def stages(settings: Settings) -> list[Rung]:
    """The adaptive tuner's rounds, or the random one's rungs. Each is trained as one batch."""
    if settings.tuner == "random":
        return rungs(settings)
    ends = [0, *range(FIRST_ROUND, settings.budget, LATER_ROUND), settings.budget]
    return [Rung(int(count), 1) for count in np.diff(ends)]


class Tried(NamedTuple):
    """One candidate of one search, over its tuning seeds."""

    candidate: Candidate
    diverged: int
    score: float  # the mean, in which a run that diverged has its untrained model's
    order: tuple[float, ...]  # the least is the best. Those that halving left behind come last.
    useless: bool = False  # see `RunResult`


class Tuned(ABC):
    """At each of the `stages`, `propose` gives every search's candidates, and `add` takes their runs."""

    def __init__(self, method: Method, settings: Settings, measure: Measure) -> None:
        self._space, self._measure, self._settings = method.dimensions, measure, settings
        # Accuracies on a small split often tie. With tuning=once, the first of them is taken.
        self._tie_break = "val_loss" if settings.tuning == "each" and measure.sign > 0 else measure.selecting
        self._first, self._searches = method.candidates, [list[Tried]() for _ in method.candidates]

    @abstractmethod
    def propose(self, count: int) -> list[list[Candidate]]: ...

    @abstractmethod
    def add(self, searches: list[list[Candidate]], runs: list[RunResult], divisor: int) -> None:
        """`runs` has one for each search, candidate and tuning seed, in that order."""

    @property
    @abstractmethod
    def chosen(self) -> list[Candidate]:
        """Of each search."""

    @abstractmethod
    def expected_scores(self) -> np.ndarray:
        """For each search, the best validation score that 1, 2, ... candidates give."""

    @abstractmethod
    def gains(self) -> list[float]:
        """For each search: by how much more tuning is expected to improve its validation score."""

    @abstractmethod
    def ends_to_widen(self) -> dict[str, str]:
        """`low` or `high`, for each key whose range holds the method back."""

    @abstractmethod
    def undersampled(self) -> list[str]:
        """The keys whose best values may lie beyond what the budget reached."""

    @property
    def tried(self) -> list[list[Candidate]]:
        return [[tried.candidate for tried in search] for search in self._searches]

    @property
    def diverged(self) -> int:
        """How many of the candidates' longest runs did."""
        return sum(sum({repr(t.candidate): t.diverged for t in search}.values()) for search in self._searches)

    def _scored(
        self, searches: list[list[Candidate]], runs: list[RunResult], divisor: int
    ) -> list[list[Tried]]:
        remaining, seeds = iter(runs), range(self._settings.tuning_seeds)
        return [[self._tried(c, [next(remaining) for _ in seeds], divisor) for c in own] for own in searches]

    def _tried(self, candidate: Candidate, runs: list[RunResult], divisor: int) -> Tried:
        finals: list[Any] = [run.metrics for run in runs]
        scores = [final.get(self._measure.selecting) for final in finals]
        diverged = scores.count(None)
        for number in (number for number, score in enumerate(scores) if score is None):
            scores[number] = runs[number].history()[self._measure.selecting].iloc[0]
        score = float(np.mean(scores))
        ties = [final.get(self._tie_break) for final in finals]
        tie = np.inf if None in ties else float(np.mean(ties))
        order = diverged, divisor, -self._measure.sign * score, tie
        return Tried(candidate, diverged, score, order, any(run.useless for run in runs))
