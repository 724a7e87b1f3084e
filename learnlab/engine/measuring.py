"""Brings a group's metrics to the host, and makes each trial's row of metrics.csv."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from learnlab.engine.accounts import Position
from learnlab.engine.sharding import Placement, place
from learnlab.engine.state import TrainState
from learnlab.engine.streaming import Feed
from learnlab.engine.trial import Trial
from learnlab.interfaces import Metrics, Ratio

FIRST_COLUMNS = ("train_loss", "val_loss", "val_accuracy", "objective", "gap")
_LOSSES = ("train_loss", "val_loss", "test_loss", "objective", "gap")


class Measurement(NamedTuple):
    row: dict[str, float]  # of metrics.csv
    metrics: dict[str, float]  # the part of it that the problem measured


class Measurer:
    """`call` runs a compiled function by name. `feed` is None unless the examples are streamed."""

    def __init__(self, call: Callable[..., Any], width: int, feed: Feed | None, placement: Placement) -> None:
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
            for block in self._feed.blocks(split):
                sums = self._call("sums", model, place(block, self._placement.by_example))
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
    return Measurement(where | metrics | own, metrics)
