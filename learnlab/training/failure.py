"""Finds where a diverged run first had a value that was not finite, by training its last steps again.

Checking every array at every step would slow all runs. Steps depend only on the state and their number, so a
replay from the last sound checkpoint finds the step, in strides that shorten as it comes near.
"""

import math
import sysconfig
import traceback
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab.engine.evaluate import Position
from learnlab.engine.group import TrialGroup
from learnlab.engine.sharding import Named
from learnlab.runs import checkpoints

_PACKAGE = Path(__file__).parents[1]

STRIDES = (1024, 16, 1)
KEPT_LOSSES = 16
EAGER_STEPS = (
    16  # Compiled code rounds differently, so without jit the same fault may come a few steps later.
)
GROWTH, HUGE = 10, 1e4  # a loss was blowing up if it ends at this multiple of its median, or above the second


class Failure(NamedTuple):
    step: int  # the first, counted from 1, whose loss or new state is not finite
    array: str  # "loss", or an array of the state, as a checkpoint names it
    value: str  # NaN or infinite
    others: int  # the arrays that failed in the same step
    losses: list[float]  # of the batches of the steps before it

    @property
    def was_growing(self) -> bool:
        sizes = np.abs(self.losses or [0.0])
        return bool(sizes[-1] > min(GROWTH * np.median(sizes), HUGE))

    def describe(self) -> str:
        what = "the loss" if self.array == "loss" else self.array
        others = f", with {self.others} other array(s)" if self.others else ""
        losses = ", ".join(f"{loss:.4g}" for loss in self.losses[-4:])
        before = f" The losses before it: {losses}." if losses else ""
        return f"At step {self.step}, {what} became {self.value}{others}.{before}"


class Replay:
    """`group` is a new one, in which the trial that failed has the place `slot`."""

    def __init__(self, group: TrialGroup, slot: int, folder: Path) -> None:
        self._group, self._slot = group, slot
        group.start()
        start = self._saved()
        self._placeholders = set(_not_finite(start[0]))  # such as the infinite first value of a line search
        saved = checkpoints.latest(folder)
        while saved and self._failed(saved.state):
            saved = checkpoints.latest(folder, saved.position.step - 1)
        self._sound = deque([(saved.state, saved.position) if saved else start], maxlen=KEPT_LOSSES + 1)

    def first_failure(self, until: int) -> Failure | None:
        """None if all stays finite up to step `until`. Else it leaves the group just before the failure."""
        losses: dict[int, float] = {}
        for stride in STRIDES:
            # The single steps begin a stride early, to have the losses that led up to the failure.
            earlier = self._sound[max(-2, -len(self._sound))] if stride == 1 else self._sound[-1]
            self._sound = deque([own for own in self._sound if own[1].step <= earlier[1].step], maxlen=2)
            self._restore()
            while True:
                if self._group.step >= until:
                    return None
                loss = self._advance(min(until, self._group.step + stride))
                state, position = self._saved()
                if (failed := self._failed(state)) or not math.isfinite(loss):
                    break
                self._sound.append((state, position))
                losses |= {position.step: loss} if stride == 1 else {}
        self._restore()
        before = list(losses.values())
        if not math.isfinite(loss):
            return Failure(position.step, "loss", _kind(loss), 0, before[-KEPT_LOSSES:])
        # An optimizer's own buffers are computed before the parameters that they move.
        first = min(failed, key=lambda name: name.startswith("params/"))
        return Failure(
            position.step, first, _kind(state[first]), len(failed) - 1, [*before, loss][-KEPT_LOSSES:]
        )

    def raise_at(self, failure: Failure) -> None:
        """Take the failing step an operation at a time, and raise FloatingPointError at the fault."""
        try:
            self._group.step_eagerly(self._slot, EAGER_STEPS, stops_at_infinity=failure.value != "NaN")
        except FloatingPointError as error:
            libraries = sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), str(_PACKAGE)
            frames = traceback.extract_tb(error.__traceback__)
            for frame in [frame for frame in frames if not frame.filename.startswith(libraries)][-1:]:
                error.add_note(f"It arose in {frame.filename}, line {frame.lineno}: {frame.line}")
            raise
        raise FloatingPointError(
            f"{failure.describe()} The same steps stay finite without jit. So suspect an effect of "
            "rounding, such as the root of a difference that is nearly zero."
        )

    def _advance(self, until: int) -> float:
        """Returns the last chunk's mean loss, or the first that is not finite."""
        while True:
            self._group.advance(until)
            self._group.position(self._slot)  # waits for the chunk
            if not math.isfinite(loss := float(self._group.loss[self._slot])) or self._group.step >= until:
                return loss

    def _saved(self) -> tuple[Named, Position]:
        state = {name: array[self._slot, ...] for name, array in self._group.state().items()}
        return state, self._group.position(self._slot)

    def _restore(self) -> None:
        (state, position), width = self._sound[-1], len(self._group.trials)
        self._group.restore([state] * width, [position] * width)

    def _failed(self, state: Named) -> list[str]:
        names = _not_finite(state)
        return [name for name in names if name not in self._placeholders and not name.startswith("kept/")]


def _not_finite(state: Named) -> list[str]:
    return [name for name, array in state.items() if not np.isfinite(array).all()]


def _kind(values: Any) -> str:
    return "NaN" if np.isnan(values).any() else "infinite"
