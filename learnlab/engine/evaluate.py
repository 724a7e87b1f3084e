"""The host's side of evaluation: a group's costs so far, its rows of metrics.csv, and its best state."""

import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.engine.loader import StreamLoader
from learnlab.engine.sharding import Named, Placement, on_host, place
from learnlab.engine.step import TrainState
from learnlab.engine.trial import Trial
from learnlab.interfaces import Metrics, Problem, Ratio
from learnlab.interfaces.metric import LOSS

FIRST_COLUMNS = ("train_loss", "val_loss", "val_accuracy", "objective", "gap")
_LOSSES = ("train_loss", "val_loss", "test_loss", "objective", "gap")

_STATE = "kept/state/"  # in a checkpoint, beside kept/loss and the others


class Position(NamedTuple):
    """How far a trial has come. With its state, it is all that resuming needs."""

    step: int
    grad_evals: int
    step_size: float
    seconds: dict[str, float]


class Accounts:
    """The trials share their step and their seconds."""

    def __init__(self, width: int, problem: Problem) -> None:
        self._problem = problem
        self.step = 0
        self.seconds = {"compile": 0.0, "train": 0.0, "eval": 0.0}
        self.step_size = np.zeros(width)
        self._grad_evals = np.zeros(width, np.int64)

    def restore(self, positions: Sequence[Position]) -> None:
        for name, spent in positions[0].seconds.items():
            self.seconds[name] = self.seconds.get(name, 0.0) + spent
        self._grad_evals[:] = [position.grad_evals for position in positions]
        self.step_size[:] = [position.step_size for position in positions]

    def position(self, slot: int) -> Position:
        return Position(
            self.step, int(self._grad_evals[slot]), float(self.step_size[slot]), dict(self.seconds)
        )

    def charge(self, gradients: jax.Array, examples: jax.Array, batch_size: int | None) -> None:
        """Add each trial's gradients of a batch of this size (None for the split), and of single examples."""
        each = batch_size or self._problem.size or 1
        self._grad_evals += on_host(gradients).astype(np.int64) * each + on_host(examples)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began


class Measurement(NamedTuple):
    row: dict[str, float]  # of metrics.csv
    metrics: dict[str, float]  # the part of it that the problem measured


class Evaluator:
    """`call` runs a compiled function by name. `feed` is None unless the examples are streamed."""

    def __init__(
        self, call: Callable[..., Any], width: int, feed: StreamLoader | None, placement: Placement
    ) -> None:
        self._call, self._width, self._feed, self._placement = call, width, feed, placement

    def measure(self, state: TrainState) -> list[tuple[dict[str, float], dict[str, float]]]:
        """For each trial, the problem's metrics and the method's own."""
        measured, own = map(self._by_trial, self._call("measure", state))
        for metrics, streamed in zip(measured, self._streamed(state, "train", "val"), strict=False):
            metrics |= streamed | {"objective": metrics["objective"] + streamed["train_loss"]}
        return list(zip(measured, own, strict=True))

    def test(self, state: TrainState) -> list[dict[str, float]]:
        return self._streamed(state, "test") or self._by_trial(self._call("test", state))

    def _streamed(self, state: TrainState, *splits: str) -> list[dict[str, float]]:
        """Each trial's means over streamed splits. Resident ones are measured in compiled code."""
        if self._feed is None:
            return []
        model = self._call("export", state)
        means: Metrics = {}
        for split, size in self._feed.sizes(splits).items():
            totals: dict[str, Any] = defaultdict(float)
            blocks = (place(block, self._placement.by_example) for block in self._feed.blocks(split))
            # Each block is sent before the sums of the one before it are read.
            sent: Iterator[Any] = itertools.chain(
                (self._call("sums", model, block) for block in blocks), [None]
            )
            for sums, _ in itertools.pairwise(sent):
                for name, total in sums.items():
                    totals[name] += np.asarray(total, np.float64)
            count = totals.pop("targets", size)
            means |= {f"{split}_{name}": total / count for name, total in totals.items()}
        return self._by_trial(means)

    def _by_trial(self, metrics: Metrics) -> list[dict[str, float]]:
        return by_trial(metrics, self._width)


def by_trial(metrics: Metrics, width: int) -> list[dict[str, float]]:
    columns = {
        name: (
            np.asarray(value.total, np.float64) / np.asarray(value.size)
            if isinstance(value, Ratio)
            else np.asarray(value)
        ).tolist()
        for name, value in metrics.items()
    }
    return [{name: column[slot] for name, column in columns.items()} for slot in range(width)]


def reported(trial: Trial, metrics: dict[str, float]) -> dict[str, float]:
    """With what follows from them, such as the gap, and with losses in the user's units."""
    if trial.problem.facts.optimum is not None and "objective" in metrics:
        metrics = metrics | {"gap": metrics["objective"] - trial.problem.facts.optimum}
    scaled = {name: value * trial.loss_scale if name in _LOSSES else value for name, value in metrics.items()}
    return scaled | trial.problem.derived(scaled)


def measurement(
    trial: Trial, position: Position, metrics: dict[str, float], own: dict[str, float]
) -> Measurement:
    metrics = reported(trial, metrics)
    metrics = {name: metrics[name] for name in FIRST_COLUMNS if name in metrics} | metrics
    where = {
        "step": position.step,
        "epoch": position.step / trial.budget.steps_per_epoch,
        "grad_evals": position.grad_evals,
        "seconds": position.seconds["train"],
        "step_size": position.step_size,
    }
    where |= {"tokens": position.step * trial.step_tokens} if trial.step_tokens else {}
    return Measurement(where | metrics | own, metrics)


class Best(NamedTuple):
    """Every array has a leading trial axis."""

    state: Named
    loss: np.ndarray  # the watched metric, negated if higher is better
    step: np.ndarray
    start: np.ndarray  # the training loss before any step

    def arrays(self) -> Named:
        state = {_STATE + name: array for name, array in self.state.items()}
        return state | {f"kept/{name}": getattr(self, name) for name in self._fields[1:]}


def improved(
    best: Best | None,
    trials: Sequence[Trial],
    metrics: Sequence[dict[str, float]],
    step: int,
    state: Callable[[], Named],
) -> Best:
    """After an evaluation. Of equal losses the earlier stays, and `state` is called only if it is needed."""
    trial, rows = (
        trials[0],
        [reported(own, found) | found for own, found in zip(trials, metrics, strict=True)],
    )
    losses = -trial.watched.sign * np.array([row[trial.watched.column()] for row in rows])
    losses, fits = (
        np.where(np.isnan(losses), np.inf, losses),
        np.array([row.get("train_loss", 0) for row in rows]),
    )
    if best is None:
        return Best(state(), losses, np.full(len(losses), step), fits)
    if trial.guards_start and trial.watched == LOSS:
        losses += trial.problem.validation_margin(np.maximum(best.start - fits, 0), losses)
    if not (gains := losses < best.loss).any():
        return best
    merged = {name: np.where(gains, new.T, best.state[name].T).T for name, new in state().items()}
    return Best(merged, np.where(gains, losses, best.loss), np.where(gains, step, best.step), best.start)


def split_best(arrays: Named) -> tuple[Named, Best | None]:
    """A checkpoint's arrays, as the latest state and the best."""
    if "kept/start" not in arrays:
        return arrays, None
    state = {name.removeprefix(_STATE): array for name, array in arrays.items() if name.startswith(_STATE)}
    others = (arrays[f"kept/{name}"] for name in Best._fields[1:])
    return {name: arrays[name] for name in state}, Best(state, *others)
