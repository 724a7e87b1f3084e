"""Trials that advance in lockstep through one compiled program. A single run is a cohort of one."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.engine import device
from learnlab.engine.arrays import Named, named, rebuilt
from learnlab.engine.batches import Batches
from learnlab.engine.program import program
from learnlab.engine.trial import Trial
from learnlab.interfaces import Metrics, Ratio

CHUNK_SECONDS = 0.25  # how long progress, checkpoints and signals may wait
BLOW_UP = 1e3  # a run that ends this many times above its start has diverged, though finite
FIRST_COLUMNS = ("train_loss", "val_loss", "val_accuracy", "objective", "gap")


class Position(NamedTuple):
    """How far a trial has come. With the optimizer's state, it is all that resuming needs."""

    step: int
    grad_evals: int
    step_size: float
    seconds: dict[str, float]


class Evaluation(NamedTuple):
    row: dict[str, float]  # of metrics.csv
    metrics: dict[str, float]  # the part of it that the problem measured


class Cohort:
    def __init__(self, trials: Sequence[Trial], arrays: Sequence[Any]) -> None:
        self.trials, self._arrays = trials, list(arrays)
        self._lead = lead = trials[0]
        self._period = lead.period
        self._batches = {trial.parts.seed: Batches(trial) for trial in trials}
        self._chunk = 1
        self.step = 0
        self.seconds = {"compile": 0.0, "train": 0.0, "eval": 0.0}
        self.loss = np.full(len(trials), np.nan)  # each trial's mean over the latest chunk
        self._grad_evals = np.zeros(len(trials), np.int64)
        self._step_size = np.zeros(len(trials))
        with self._timing("compile"):
            self._program = program(lead.signature, len(trials), self._period is not None)
            self._traced = jax.device_put(
                [np.stack(values) for values in zip(*(t.traced for t in trials), strict=True)]
            )
        self._state: Any = None

    @property
    def finished(self) -> bool:
        return self.step == self._lead.budget.steps

    def start(self) -> None:
        with self._timing("train"):
            self._state = jax.block_until_ready(self._program.start(self._arrays, self._traced))

    def restore(self, states: Sequence[Named], positions: Sequence[Position]) -> None:
        """Continue from one state and one position for each trial, all at the same step."""
        with device.computing_in(self._lead.problem.precision):
            self._state = rebuilt(
                self._program.state, {name: np.stack([s[name] for s in states]) for name in states[0]}
            )
        self.step = positions[0].step
        self.seconds = {name: spent + positions[0].seconds[name] for name, spent in self.seconds.items()}
        self._grad_evals[:] = [position.grad_evals for position in positions]
        self._step_size[:] = [position.step_size for position in positions]

    def advance(self, until: int | None = None) -> None:
        """Run one chunk. It ends no later than `until`, an evaluation, a checkpoint or the end of a round."""
        lead, began = self._lead, time.perf_counter()
        periods = filter(None, (lead.eval_every, lead.checkpoint_every, self._period))
        count = min(
            self._chunk, (until or lead.budget.steps) - self.step, *(p - self.step % p for p in periods)
        )
        with self._timing("train"):
            self._between_rounds("refresh")
            self._state, tally = self._program.train(
                self._arrays, self._traced, self._state, self._rows(count), self.step, count
            )
            self.step += count
            self.loss = np.asarray(tally.loss) / count
            self._step_size[:] = tally.step_size
            self._charge(tally.gradients, lead.budget.batch_size)
            affordable = int(CHUNK_SECONDS * count / (time.perf_counter() - began))
            self._between_rounds("review")
        self._chunk = max(1, min(affordable, lead.signature.capacity))

    def evaluate(self) -> list[Evaluation]:
        with self._timing("eval"):
            measured, own = map(
                self._by_trial, self._program.measure(self._arrays, self._traced, self._state)
            )
        evaluations = []
        for slot, (trial, metrics) in enumerate(zip(self.trials, measured, strict=True)):
            if trial.problem.facts.optimum is not None:
                metrics["gap"] = metrics["objective"] - trial.problem.facts.optimum
            metrics = {name: metrics[name] for name in FIRST_COLUMNS if name in metrics} | metrics
            where = {
                "step": self.step,
                "epoch": self.step / trial.budget.steps_per_epoch,
                "grad_evals": int(self._grad_evals[slot]),
                "seconds": self.seconds["train"],
                "step_size": float(self._step_size[slot]),
            }
            evaluations.append(Evaluation(where | metrics | own[slot], metrics))
        return evaluations

    def test(self) -> list[dict[str, float]]:
        with self._timing("eval"):
            return self._by_trial(self._program.test(self._arrays, self._traced, self._state))

    def snapshot(self) -> dict[str, Named]:
        """The optimizers' states and the trained models, with a leading trial axis."""
        with device.computing_in(self._lead.problem.precision):
            model = self._program.export(self._arrays, self._traced, self._state)
            return {"state": named(self._state), "model": named(model)}

    def position(self, slot: int) -> Position:
        return Position(
            self.step, int(self._grad_evals[slot]), float(self._step_size[slot]), dict(self.seconds)
        )

    def _between_rounds(self, hook: str) -> None:
        if self._period and self.step % self._period == 0:
            self._state, passes = getattr(self._program, hook)(
                self._arrays, self._traced, self._state, self.step
            )
            self._charge(passes, None)

    def _charge(self, gradients: jax.Array, batch_size: int | None) -> None:
        problem = self._lead.problem
        each = (batch_size or problem.size or 1) * problem.gradient_cost
        self._grad_evals += np.rint(np.asarray(gradients, np.float64) * each).astype(np.int64)

    def _rows(self, count: int) -> np.ndarray | None:
        signature = self._lead.signature
        if signature.batch_size is None:
            return None
        rows = np.zeros((len(self.trials), signature.capacity, signature.batch_size), np.int32)
        drawn: dict[int, int] = {}
        for slot, trial in enumerate(self.trials):
            source = drawn.setdefault(trial.parts.seed, slot)
            if source == slot:
                self._batches[trial.parts.seed].fill(rows[slot, :count], self.step)
            else:
                rows[slot] = rows[source]
        return rows

    def _by_trial(self, metrics: Metrics) -> list[dict[str, float]]:
        columns = {
            name: (
                np.asarray(value.total, np.float64) / np.asarray(value.size)
                if isinstance(value, Ratio)
                else np.asarray(value)
            ).tolist()
            for name, value in metrics.items()
        }
        return [{name: column[slot] for name, column in columns.items()} for slot in range(len(self.trials))]

    @contextlib.contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        with device.computing_in(self._lead.problem.precision):
            yield
        self.seconds[name] += time.perf_counter() - began


def has_diverged(objective: float, start: float, finished: bool) -> bool:
    """Growth alone ends no run early: accelerated methods can come back from very far."""
    return not math.isfinite(objective) or (finished and objective > BLOW_UP * max(abs(start), 1))
