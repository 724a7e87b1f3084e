"""Carries tuned hyperparameters to a run of another size or length, and tests the learning rate there.

Timescales stay the same share of the run: weight decay is divided by the growth in steps, and a tuned warm-up
or plateau is multiplied by it. The learning rate is tried beside half and twice itself, and moves while a
neighbour is better.
"""

import math

from learnlab.studies.entry import Entry
from learnlab.studies.search import LEARNING_RATE, Candidate, Range
from learnlab.studies.store.results import RunResult

FACTOR = 2  # between neighbouring learning rates
MAX_MOVES = 12  # on one rung
DIVERGED = 1e9  # the loss that such a run counts as


def with_learning_rates(settings: Candidate, factor: float) -> Candidate:
    """Multiply every tuned learning rate, such as Muon's `lr` and `adam_lr`."""
    return _multiplied(settings, ("lr",), factor)


def _multiplied(settings: Candidate, names: tuple[str, ...], factor: float) -> Candidate:
    endings = tuple(separator + name for name in names for separator in "._")
    return {
        key: float(f"{value * factor:.4g}") if key.endswith(endings) and isinstance(value, float) else value
        for key, value in settings.items()
    }


class Transfer:
    """One search's settings, on a rung at one length. It tries the tuned learning rate times FACTOR^power."""

    def __init__(
        self, entry: Entry, tuned: Candidate, tuned_steps: int, steps: int, start: int, more: Candidate
    ) -> None:
        """`start` is the power that was best on the rung below. Its runs also have the settings `more`."""
        self.losses: dict[int, float] = {}  # on validation data, by power
        self._start, span, trial = start, entry.method.dimensions.get(LEARNING_RATE), entry.jobs[0].trial
        settings = {key: value for key, value in tuned.items() if key in entry.method.space}
        settings = _multiplied(settings, ("weight_decay", "wd"), tuned_steps / steps)
        self._settings = _multiplied(settings, ("warmup", "plateau"), steps / tuned_steps)
        self._settings |= {"train.steps": steps, **more}
        self._limits = None
        if isinstance(span, Range) and LEARNING_RATE in settings:
            low, high = map(span.value, span.reach)
            self._limits = low, min(high, trial.parts.optimizer.max_lr(trial.problem))

    @property
    def best(self) -> int:
        return min(sorted(self.losses), key=self.losses.__getitem__, default=self._start)

    @property
    def is_unsettled(self) -> bool:
        """Whether a better learning rate may lie beyond those tried."""
        return bool(self.losses) and not {self.best - 1, self.best + 1} <= self.losses.keys()

    def wanted(self) -> list[int]:
        """The powers to try next. There are none once the best has both its neighbours."""
        if not self._limits:
            return []
        low, high = self._limits
        return [
            power
            for power in range(self.best - 1, self.best + 2)
            if power not in self.losses
            and abs(power - self._start) <= MAX_MOVES + 1
            and low <= self.candidate(power)[LEARNING_RATE] <= high
        ]

    def candidate(self, power: float) -> Candidate:
        return with_learning_rates(self._settings, FACTOR**power)

    def add(self, power: int, runs: list[RunResult], metric: str) -> None:
        """Losses are rounded as stored results are, which then lead to the same choice."""
        losses = [float(f"{run.metrics.get(metric) or math.nan:.6g}") for run in runs]
        self.losses[power] = sum(losses) / len(losses) if all(map(math.isfinite, losses)) else DIVERGED

    def chosen(self) -> Candidate:
        """The vertex of the parabola through the best learning rate and its neighbours."""
        if self.is_unsettled or not self.losses:
            return self.candidate(self.best)
        lower, middle, higher = (self.losses[self.best + offset] for offset in (-1, 0, 1))
        return self.candidate(self.best + round((lower - higher) / (2 * (lower + higher - 2 * middle)), 2))
