"""Batched Bayesian optimization of one method's hyperparameters on validation scores.

The first round spreads the learning rate over its range. Each later one minimizes a lower confidence bound
of the surrogate, near the best candidates so far, and steps outward until worse learning rates lie on
both sides of the best. A round depends only on its search's seed and earlier rounds, never on the budget.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import scipy

from learnlab.studies.search import LEARNING_RATE, Candidate, Choices, Range, Space, primary_keys
from learnlab.studies.tuning.surrogate import Surrogate

FIRST_ROUND, LATER_ROUND = 8, 4  # candidates in each search
FIRST_SPREAD = 0.6  # the middle share of a secondary range that the first round covers
EXPLORATION = 1.2  # standard deviations in the lower confidence bound
CAUTION = 1.0  # standard deviations that count against a candidate in the final choice
MARGIN = 1.2  # the factor in the learning rate over which that choice must hold
# A choice is near the edge of stability if, at up to this multiple of its learning rate, a run failed or
# ended at that multiple of the least loss.
EDGE_FACTOR, BLOWN_UP = 4.0, 5.0
POOL, STEP = 400, 0.12  # how many neighbours are rated, and their usual distance as a share of a range
BRACKET_DECADES = 0.5  # a learning rate this far beyond the best one shows that the optimum is not out there
NEAR_DECADES, FAR_DECADES = 0.6, 1.5  # of a first step outward


class Observed(NamedTuple):
    candidate: Candidate
    loss: float  # lower is better. NaN if a run diverged.
    useless: bool = False  # see `RunResult`


def first_round(space: Space, budget: int, seed: int) -> list[Candidate]:
    """Scrambled Halton points, without repeats. With nothing to tune, there is one."""
    if not space:
        return [{}]
    primary = primary_keys(space)
    keys = sorted(space, key=lambda key: (key != LEARNING_RATE, key not in primary))  # base 2 is most even
    points = scipy.stats.qmc.Halton(len(keys), seed=seed).random(min(budget, FIRST_ROUND))
    is_wide = [key in primary or isinstance(space[key], Choices) for key in keys]
    points = 0.5 + (points - 0.5) * np.where(is_wide, 1, FIRST_SPREAD)
    drawn = [{key: space[key].value(point[keys.index(key)]) for key in space} for point in points]
    return list({repr(candidate): candidate for candidate in drawn}.values())


class Search:
    """What one search makes of its runs so far."""

    def __init__(self, space: Space, observed: Sequence[Observed], seed: int) -> None:
        self._space, self._seed = space, seed
        self._tried = [own.candidate for own in observed]
        # To the digits that stored results keep, so that a search goes on from those as from its own runs.
        losses = np.array([float(f"{own.loss:.6g}") for own in observed])
        sound = np.where([own.useless for own in observed], np.nan, losses)
        self._has_learnt = bool(np.isfinite(sound[np.argmin(np.nan_to_num(losses, nan=np.inf))]))
        self._losses = sound if self._has_learnt else losses
        self._has_log_rate = getattr(space.get(LEARNING_RATE), "scale", None) == "log"
        self._has_scores = bool(space) and bool(np.isfinite(self._losses).any())

    def next_round(self, count: int, accepts: Callable[[Candidate], bool]) -> list[Candidate]:
        """Up to `count` new candidates that the method `accepts`: fewer only if no others are left."""
        found: list[Candidate] = []

        def add(candidate: Candidate) -> bool:
            if is_new := candidate not in self._tried + found and accepts(candidate):
                found.append(candidate)
            return is_new

        for candidate in self._steps_outward():
            add(candidate)
        pool = self._neighbours(POOL) if self._space else []
        if not self._has_scores:
            for candidate in pool:
                if len(found) < count:
                    add(candidate)
            return found[:count]
        model = copy.copy(self._model)
        inputs, assumed = model.encode(pool), 0
        while len(found) < count:
            if found:
                model.assume_tried(model.encode(found[assumed:]))
            assumed, (mean, deviation) = len(found), model.predict(inputs)
            if not any(add(pool[row]) for row in np.argsort(mean - EXPLORATION * deviation, kind="stable")):
                break
        return found[:count]

    def choice(self, backoff: float = 1.0) -> Candidate:
        """The sound candidate whose expected loss is least, which its neighbours' runs help to decide.

        Another seed moves the edge of stability. So the loss is averaged over slightly other learning rates,
        and near that edge the learning rate is multiplied by `backoff`.
        """
        if not self._has_scores or not self._has_log_rate:
            return self._tried[self._ranking[0]]
        bounds = [
            self._upper_bounds([own | {LEARNING_RATE: factor * own[LEARNING_RATE]} for own in self._tried])
            for factor in (1 / MARGIN, 1, MARGIN)
        ]
        best = self._tried[np.lexsort([np.mean(bounds, axis=0), np.isnan(self._losses)])[0]]
        span = cast(Range, self._space[LEARNING_RATE])
        if backoff == 1 or not span.is_logarithmic or not self._is_near_the_edge(best, span):
            return best
        return best | {
            LEARNING_RATE: span.value(max(span.share(backoff * best[LEARNING_RATE]), span.reach[0]))
        }

    def expected_gain(self) -> float:
        """By how much the best settings nearby are expected to beat the choice. NaN if every run diverged."""
        if not self._has_scores:
            return math.nan if self._space else 0.0
        inputs = self._model.encode([self.choice(), *self._tried, *self._neighbours(POOL // 4)])
        return self._model.expected_regret(inputs, np.random.default_rng(self._seed))

    def open_ends(self) -> list[str]:
        """The expanding ends of the learning rate's range toward which no worse one has been found."""
        span = self._space.get(LEARNING_RATE)
        if not isinstance(span, Range) or not span.is_logarithmic:
            return []
        if not self._has_scores:
            return ["low"] if "low" in span.expands else []
        decades = np.log10([candidate[LEARNING_RATE] for candidate in self._tried])
        best = math.log10(self._best[LEARNING_RATE])
        beyond = {"low": best - decades.min(), "high": decades.max() - best}
        return [end for end in span.expands if beyond[end] < BRACKET_DECADES]

    @property
    def _best(self) -> Candidate:
        """By its own score."""
        return self._tried[int(np.nanargmin(self._losses)) if self._has_scores else 0]

    @functools.cached_property
    def _model(self) -> Surrogate:
        return Surrogate(self._space, self._tried, self._losses)

    @functools.cached_property
    def _ranking(self) -> np.ndarray:
        """The numbers of the candidates, the most promising first and the failed last."""
        if not self._has_scores:  # the least learning rate is the likeliest to survive another seed
            return np.argsort([own.get(LEARNING_RATE, 0) for own in self._tried], kind="stable")
        return np.lexsort([self._upper_bounds(self._tried), np.isnan(self._losses)])

    def _is_near_the_edge(self, candidate: Candidate, span: Range) -> bool:
        own, *others = self._model.effective_rates([candidate, *self._tried])
        factors, least = (span.high / span.low) ** (np.array(others) - own), np.nanmin(self._losses)
        blew_up = np.isnan(self._losses) | ((least > 0) & (self._losses > BLOWN_UP * least))
        return bool((blew_up & (factors > 1) & (factors < EDGE_FACTOR)).any())

    def _upper_bounds(self, candidates: list[Candidate]) -> np.ndarray:
        mean, deviation = self._model.predict(self._model.encode(candidates))
        return mean + CAUTION * deviation

    def _steps_outward(self) -> Iterator[Candidate]:
        """The best candidate with learning rates past those tried, the farther the more the range has grown.

        A first round that learnt nothing may have been too slow or too fast, so both ends are tried.
        """
        span = self._space.get(LEARNING_RATE)
        if not isinstance(span, Range) or not span.is_logarithmic:
            return
        rates = [candidate[LEARNING_RATE] for candidate in self._tried]
        is_lost = not self._has_scores or (not self._has_learnt and len(rates) <= FIRST_ROUND)
        for end in span.expands if is_lost and self._has_scores else self.open_ends():
            last, edge, sign = (min(rates), span.low, -1) if end == "low" else (max(rates), span.high, 1)
            far = FAR_DECADES + max(0.0, sign * math.log10(last / edge))
            steps = [far, NEAR_DECADES] if last == self._best[LEARNING_RATE] else [far]
            for decades in [far, far + FAR_DECADES] if is_lost else steps:
                share = np.clip(span.share(last * 10 ** (sign * decades)), *span.reach)
                yield self._best | {LEARNING_RATE: span.value(share)}

    def _neighbours(self, count: int) -> list[Candidate]:
        """Random candidates around the best three, at several distances, and along the surrogate's ridges."""
        rng = np.random.default_rng([self._seed, len(self._tried)])
        ranks = np.minimum(rng.choice(3, count, p=[0.6, 0.25, 0.15]), len(self._tried) - 1)
        centres = [self._tried[number] for number in self._ranking[ranks]]
        steps, columns = STEP * rng.choice([0.3, 1, 2], count), {}
        moves = {key: steps * rng.standard_normal(count) for key in self._space}
        if self._has_scores and LEARNING_RATE in moves:
            moves[LEARNING_RATE] += sum(slope * moves[key] for key, slope in self._model.slopes.items())
        for key, span in self._space.items():
            values = [centre[key] for centre in centres]
            if isinstance(span, Choices):
                changes = zip(values, rng.random(count) < 2 * steps, rng.random(count), strict=True)
                columns[key] = [span.value(share) if changed else own for own, changed, share in changes]
            else:
                shares = span.share(np.array(values, float)) + moves[key]
                columns[key] = [span.value(share) for share in shares.clip(*span.reach)]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
