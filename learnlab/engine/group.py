"""Trials that advance in lockstep through one compiled program. A single run is a cohort of one."""

import contextlib
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.engine import device, hosts
from learnlab.engine.arrays import Named, named, on_host, rebuilt
from learnlab.engine.batches import Batches
from learnlab.engine.program import program
from learnlab.engine.sharding import ONE_DEVICE, Placement, place
from learnlab.engine.streaming import Feed
from learnlab.engine.trial import Trial
from learnlab.interfaces import Metrics, Ratio, Streamed

CHUNK_SECONDS = 0.25  # how long progress, checkpoints and signals may wait
BLOW_UP = 1e3  # a run that ends this many times above its start has diverged, though finite
FIRST_COLUMNS = ("train_loss", "val_loss", "val_accuracy", "objective", "gap")

# Threads that want the same program wait for one compilation. Those that want others seldom wait.
_compiling = [threading.Lock() for _ in range(64)]


class Position(NamedTuple):
    """How far a trial has come. With the optimizer's state, it is all that resuming needs."""

    step: int
    grad_evals: int
    step_size: float
    seconds: dict[str, float]


class Measurement(NamedTuple):
    row: dict[str, float]  # of metrics.csv
    metrics: dict[str, float]  # the part of it that the problem measured


class TrialGroup:
    """On several hosts each has its own, and the leader's tells the others of every computation."""

    def __init__(
        self, trials: Sequence[Trial], arrays: Sequence[Any], placement: Placement = ONE_DEVICE
    ) -> None:
        self.trials, self._arrays, self._placement = trials, list(arrays), placement
        self._lead = lead = trials[0]
        self._period = lead.period
        self._feed = Feed(trials, lead.problem, placement) if isinstance(lead.problem, Streamed) else None
        self._batches = self._feed or Batches(trials)
        self._chunk = 1
        self.step = 0
        self.seconds = {"compile": 0.0, "train": 0.0, "eval": 0.0}
        self.loss = np.full(len(trials), np.nan)  # each trial's mean over the latest chunk
        self._grad_evals = np.zeros(len(trials), np.int64)
        self._step_size = np.zeros(len(trials))
        with self._timing("compile"), _compiling[hash(lead.signature) % len(_compiling)]:
            self._program = program(lead.signature, len(trials), self._period is not None, placement)
            traced = [np.stack(values) for values in zip(*(t.traced for t in trials), strict=True)]
            self._traced = place(traced, placement.by_trial)
        self._state: Any = None

    @property
    def finished(self) -> bool:
        return self.step == self._lead.budget.steps

    def start(self) -> None:
        self._tell("start")
        with self._timing("train"):
            self._state = jax.block_until_ready(self._call("start"))

    def restore(self, states: Sequence[Named], positions: Sequence[Position]) -> None:
        """Continue from one state and one position for each trial, all at the same step."""
        self.load(positions[0].step, **{name: np.stack([s[name] for s in states]) for name in states[0]})
        self.seconds = {name: spent + positions[0].seconds[name] for name, spent in self.seconds.items()}
        self._grad_evals[:] = [position.grad_evals for position in positions]
        self._step_size[:] = [position.step_size for position in positions]

    def load(self, step: int, /, **arrays: np.ndarray) -> None:
        """Take the trials' stacked states."""
        with device.computing_in(self._lead.problem.precision):
            self._state = rebuilt(self._program.state, arrays, self._placement.by_trial)
        self._tell("load", step, arrays=arrays)
        self.step = step

    def advance(self, until: int | None = None) -> None:
        """Run one chunk. It ends no later than `until`, an evaluation, a checkpoint or the end of a round."""
        lead = self._lead
        periods = filter(None, (lead.eval_every, lead.checkpoint_every, self._period))
        self.take_steps(
            min(self._chunk, (until or lead.budget.steps) - self.step, *(p - self.step % p for p in periods))
        )

    def take_steps(self, count: int) -> None:
        signature, began = self._lead.signature, time.perf_counter()
        rows = signature.batch_size and self._batches.rows(self.step, count, signature.capacity)
        self.seconds["train"] += time.perf_counter() - began
        self._tell("take_steps", count)
        with self._timing("train"):
            self._between_rounds("refresh")
            self._state, tally = self._program.train(
                self._arrays, self._traced, self._state, rows, self.step, count
            )
            self.step += count
            self.loss = on_host(tally.loss) / count
            self._step_size[:] = on_host(tally.step_size)
            self._charge(tally.gradients, signature.batch_size)
            affordable = int(CHUNK_SECONDS * count / (time.perf_counter() - began))
            self._between_rounds("review")
        self._chunk = max(1, min(affordable, signature.capacity))

    def evaluate(self) -> list[Measurement]:
        self._tell("evaluate")
        with self._timing("eval"):
            measured, own = map(self._by_trial, self._call("measure", self._state))
            for metrics, streamed in zip(measured, self._passes("train", "val"), strict=False):
                metrics |= streamed | {"objective": metrics["objective"] + streamed["train_loss"]}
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
            evaluations.append(Measurement(where | metrics | own[slot], metrics))
        return evaluations

    def test(self) -> list[dict[str, float]]:
        self._tell("test")
        with self._timing("eval"):
            return self._passes("test") or self._by_trial(self._call("test", self._state))

    def snapshot(self) -> dict[str, Named]:
        """The optimizers' states and the trained models, with a leading trial axis."""
        self._tell("snapshot")
        with device.computing_in(self._lead.problem.precision):
            return {"state": named(self._state), "model": named(self._call("export", self._state))}

    def position(self, slot: int) -> Position:
        return Position(
            self.step, int(self._grad_evals[slot]), float(self._step_size[slot]), dict(self.seconds)
        )

    def _tell(self, order: str, *details: Any, arrays: Named | None = None) -> None:
        if self._placement != ONE_DEVICE:
            hosts.tell(order, *details, arrays=arrays)

    def _call(self, function: str, *arguments: Any) -> Any:
        return self._program.compiled[function](self._arrays, self._traced, *arguments)

    def _passes(self, *splits: str) -> list[dict[str, float]]:
        """Each trial's means over streamed splits. Resident ones are measured in compiled code."""
        if self._feed is None:
            return []
        model = self._call("export", self._state)
        means: Metrics = {}
        for split, size in self._feed.sizes(splits).items():
            totals: dict[str, Any] = defaultdict(float)
            for block in self._feed.blocks(split):
                sums = self._call("sums", model, place(block, self._placement.by_example))
                for name, total in sums.items():
                    totals[name] += np.asarray(total, np.float64)
            means |= {f"{split}_{name}": total / size for name, total in totals.items()}
        return self._by_trial(means)

    def _between_rounds(self, hook: str) -> None:
        if self._period and self.step % self._period == 0:
            self._state, passes = self._call(hook, self._state, self.step)
            self._charge(passes, None)

    def _charge(self, gradients: jax.Array, batch_size: int | None) -> None:
        problem = self._lead.problem
        each = (batch_size or problem.size or 1) * problem.gradient_cost
        self._grad_evals += np.rint(on_host(gradients).astype(np.float64) * each).astype(np.int64)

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
