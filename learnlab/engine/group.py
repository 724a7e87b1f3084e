"""Trials that advance in lockstep through one compiled program. A single run is a group of one."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from learnlab.engine import device, multihost
from learnlab.engine.compile import CHUNK_SECONDS, chunk_length, program
from learnlab.engine.evaluate import (
    Accounts,
    Best,
    Evaluator,
    Measurement,
    Position,
    improved,
    measurement,
    reported,
    split_best,
)
from learnlab.engine.host import host_steps, train_on_host
from learnlab.engine.loader import BatchSampler, StreamLoader
from learnlab.engine.monitors import MonitorRunner
from learnlab.engine.profile import optimizer_bytes
from learnlab.engine.sharding import ONE_DEVICE, Named, Placement, named, on_host, place
from learnlab.engine.step import HOST_PREFIX, StepFunctions, Tally, restored_state, state_arrays
from learnlab.engine.trial import Trial
from learnlab.interfaces.optimizer import HostOptimizer

# Threads that want the same program wait for one compilation. Those that want others seldom wait.
_compiling = [threading.Lock() for _ in range(64)]


class _Sent(NamedTuple):
    """A chunk that the device may not have finished."""

    tally: Tally
    steps: int


class TrialGroup:
    """Holds the trials' state on the devices. Process 0 broadcasts each call to the other hosts."""

    def __init__(
        self, trials: Sequence[Trial], arrays: Sequence[Any], placement: Placement = ONE_DEVICE
    ) -> None:
        self.trials, self._arrays, self._placement = trials, list(arrays), placement
        self._lead = lead = trials[0]
        self._period = lead.period
        feed = StreamLoader(trials, streamed, placement) if (streamed := lead.problem.streamed) else None
        self._batches = feed or BatchSampler(trials)
        self._accounts = Accounts(len(trials), lead.problem)
        self._affordable = 1  # the steps that fit in a chunk's time
        # An accelerator is sent its next chunk before it has finished one. Hosts meet at each chunk anyway.
        self._runs_ahead = not device.is_cpu() and jax.process_count() == 1
        self._sent: _Sent | None = None
        self._busy_since = self._returned_at = 0.0
        self.loss = np.full(len(trials), np.nan)  # each trial's mean over the latest chunk
        with self._timing("compile"), _compiling[hash(lead.signature) % len(_compiling)]:
            self._program = program(lead.signature, len(trials), self._period is not None, placement)
            self._host_steps = host_steps(trials, placement)
            traced = [np.stack(values) for values in zip(*(t.traced for t in trials), strict=True)]
            self._traced = place(traced, placement.by_trial)
        # Not a method: a cycle of references would keep the devices' memory until the next collection.
        self._call = functools.partial(self._program.call, self._arrays, self._traced)
        self._evaluator = Evaluator(self._call, len(trials), feed, placement)
        self._monitors = MonitorRunner(self._call, trials, feed, placement) if lead.parts.watch else None
        self._state: Any = None
        self._host: HostOptimizer | None = None
        # The best at a regular evaluation, from which a longer run goes on; and the best of all.
        self._best: Best | None = None
        self._kept: Best | None = None

    @classmethod
    def started(cls, *trials: Trial) -> "TrialGroup":
        """A group on one device that has no folders, as a probe or a check needs."""
        group = cls(trials, trials[0].arrays())
        group.start()
        return group

    def run(self, until: int | None = None) -> "TrialGroup":
        """Train to this step or to the end, with no evaluation."""
        while not self.finished and (until is None or self.step < until):
            self.advance(until)
        return self

    @property
    def step(self) -> int:
        return self._accounts.step

    @property
    def finished(self) -> bool:
        return self.step == self._lead.budget.steps

    def start(self) -> None:
        self._tell("start")
        with self._timing("train"):
            self._state = jax.block_until_ready(self._call("start"))
        self._start_host({})

    def release(self) -> None:
        """Free the state's memory, once every trial has ended."""
        self._state = self._host = None

    def restore(self, states: Sequence[Named], positions: Sequence[Position]) -> None:
        """Continue from one state and one position for each trial, all at the same step."""
        self.load(positions[0].step, **{name: np.stack([s[name] for s in states]) for name in states[0]})
        self._accounts.restore(positions)

    def can_use_shards(self, witness: str) -> bool:
        """Whether the state lies on several hosts that share a disk, on which `witness` is a file."""
        if self._placement.shard != "fsdp" or jax.process_count() == 1:
            return False
        self._tell("can_use_shards", witness)
        return multihost.all_see(witness) and len(self.trials) == 1 and not self._lead.keeps_best

    def write_shards(self, path: str) -> dict[str, dict[str, list[int]]]:
        """Begin to write what `snapshot` gives, each host its own shards. Returns the arrays' shapes."""
        self._tell("write_shards", path)
        with device.computing_in(self._lead.problem.precision):
            model = named(self._call("export", self._state), to_host=False)
            arrays = {"state": state_arrays(self._state, to_host=False), "model": model}
            multihost.shard_checkpointer().save(path, arrays)
        return jax.tree.map(lambda array: list(array.shape), arrays)

    def read_shards(
        self, path: str, shapes: dict[str, dict[str, list[int]]], position: Sequence[Any]
    ) -> None:
        """Continue from what `write_shards` wrote. Each host reads what its own devices are to hold."""
        from orbax.checkpoint import ArrayRestoreArgs

        self._tell("read_shards", path, shapes, position)
        wanted = {
            part: {
                name: ArrayRestoreArgs(
                    sharding=self._placement.of_state(jax.ShapeDtypeStruct(shape, "float32"))
                )
                for name, shape in own.items()
            }
            for part, own in shapes.items()
        }
        with device.computing_in(self._lead.problem.precision):
            arrays = multihost.shard_checkpointer().restore(path, restore_args=wanted)
        self._state = self._on_devices(arrays["state"])
        self._accounts.step = Position(*position).step
        self._accounts.restore([Position(*position)])

    def load(self, step: int, /, **arrays: np.ndarray) -> None:
        """Take the trials' stacked states."""
        latest, self._best = split_best(arrays)
        self._state, self._kept = self._on_devices(latest), self._best
        self._start_host(arrays)
        self._tell("load", step, arrays=arrays)
        self._accounts.step = step

    def advance(self, until: int | None = None) -> None:
        """Run one chunk. It ends no later than `until`, an evaluation, a checkpoint or the end of a round."""
        left = min(self._until_stop(), until - self.step) if until else self._until_stop()
        self.take_steps(chunk_length(self.step, self._affordable, left, self._program.block))

    def take_steps(self, count: int) -> None:
        signature, is_last = self._lead.signature, count >= self._until_stop()
        self._count_time_away()
        if not self._sent:
            self._busy_since = time.perf_counter()
        with self._accounts.timing("train"):
            rows = signature.batch_size and self._batches.rows(self.step, count, signature.capacity)
        self._tell("take_steps", count)
        with self._timing("train"):
            self._between_rounds("refresh")
            self._state, tally = self._train(rows, count)
            self._accounts.step += count
            self._receive()
            self._sent = _Sent(tally, count)
            if is_last or not self._runs_ahead:
                self._receive()
            self._between_rounds("review")
        self._returned_at = time.perf_counter()

    def evaluate(self) -> list[Measurement]:
        self._tell("evaluate")
        with self._timing("eval"):
            found = self._evaluator.measure(self._state)
        metrics = [measured for measured, _ in found]
        if self._monitors:
            with self._timing("monitor"):
                _add(metrics, self._monitors.measure(self._state, self._steps()))
        if self._lead.keeps_best:
            with self._timing("eval"):
                state = functools.partial(state_arrays, self._state)
                self._kept = improved(self._best, self.trials, metrics, self.step, state)
            if self.step % self._lead.eval_every == 0:
                self._best = self._kept
        return [
            measurement(trial, self.position(slot), *found[slot]) for slot, trial in enumerate(self.trials)
        ]

    def test(self, reads_test_data: bool = True) -> list[dict[str, float]]:
        """The test metrics. Where the best state is kept: all of its metrics, and its step."""
        self._tell("test", reads_test_data)
        with self._timing("eval"):
            state = self._reported_state()
            found = self._evaluator.test(state) if reads_test_data else [{} for _ in self.trials]
            if self._kept:
                for slot, (metrics, _) in enumerate(self._evaluator.measure(state)):
                    found[slot] |= metrics | {"kept_step": int(self._kept.step[slot])}
        if self._monitors:
            with self._timing("monitor"):
                if reads_test_data:
                    _add(found, self._monitors.score(state, "test"))
                if self._kept:
                    _add(found, self._monitors.measure(state, self._kept.step))
        return [reported(trial, metrics) for trial, metrics in zip(self.trials, found, strict=True)]

    def snapshot(self) -> dict[str, Named]:
        """The trials' states and the trained models, with a leading trial axis."""
        self._tell("snapshot")
        with device.computing_in(self._lead.problem.precision):
            return {"state": self.state(), "model": named(self._call("export", self._reported_state()))}

    def state(self) -> Named:
        """All that `restore` needs of the trials, with a leading trial axis."""
        hosted = self._host.arrays() if self._host else {}
        state = state_arrays(self._state) | (self._best.arrays() if self._best else {})
        return state | {HOST_PREFIX + name: array[None] for name, array in hosted.items()}

    def memory(self) -> dict[str, int]:
        """A trial's optimizer state, and its share of a step's planned peak on a device, less the data."""
        hosted = self._host.state_bytes() if self._host else 0
        step = self._program.step_bytes_without_data
        return {
            "state_bytes": hosted if self._host else max(0, optimizer_bytes(self._lead.signature)),
            "peak_bytes": step // self._placement.width_on_a_device(len(self.trials)) + hosted,
        }

    def step_eagerly(self, slot: int, count: int, stops_at_infinity: bool) -> None:
        """Take up to `count` of a trial's steps without jit. Raise FloatingPointError at the first NaN."""
        signature = self._lead.signature

        def own(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: jnp.asarray(leaf)[slot], tree)

        with device.computing_in(signature.precision):
            traced, carry = (
                own(self._traced),
                (own(self._state), jax.tree.map(jnp.asarray, Tally(0.0, 0, 0, 0.0))),
            )
            for step in range(self.step, min(self.step + count, self._lead.budget.steps)):
                rows = own(signature.batch_size and self._batches.rows(step, 1, 1))
                numbers = jnp.asarray(step), jnp.asarray(0)
                with jax.disable_jit(), jax.debug_nans(True), jax.debug_infs(stops_at_infinity):
                    carry = StepFunctions(signature).train_step(self._arrays, traced, carry, rows, *numbers)

    def position(self, slot: int) -> Position:
        if self._sent:
            self._count_time_away()
            with self._timing("train"):
                self._receive()
        return self._accounts.position(slot)

    def _train(self, rows: Any, count: int) -> tuple[Any, Tally]:
        if self._host_steps:
            return train_on_host(self._host_steps, self._state, rows[:, :count])
        optimizer = self._lead.parts.optimizer
        return self._program.train(
            self._arrays, self._traced, self._state, rows, self.step, count, optimizer, self._host
        )

    def _start_host(self, arrays: Named) -> None:
        """`arrays` is a checkpoint's state, or empty at the start."""
        problem, optimizer, _, seed, *_ = self._lead.parts
        if not optimizer.runs_on_host:
            return
        own = {n.removeprefix(HOST_PREFIX): a[0] for n, a in arrays.items() if n.startswith(HOST_PREFIX)}
        with device.computing_in(problem.precision):
            self._host = optimizer.on_host(problem, self._state.optimizer, seed)
            if own:
                self._host.restore(own)
            else:
                self._state = self._state._replace(optimizer=self._host.start(self._state.optimizer))

    def _until_stop(self) -> int:
        """The steps to the next evaluation, fixed checkpoint, end of a round or end of the run."""
        lead = self._lead
        periods = filter(None, (lead.eval_every, lead.checkpoint_every, self._period))
        ends = [end for end in (lead.budget.steps, lead.stable_until or 0) if end > self.step]
        return min(
            min(ends, default=self.step) - self.step, *(period - self.step % period for period in periods)
        )

    def _receive(self) -> None:
        """Wait for the chunk that was sent, if there is one, and add it to the accounts."""
        if not self._sent:
            return
        (tally, count), self._sent, signature = self._sent, None, self._lead.signature
        self.loss = on_host(tally.loss).astype(np.float64) / count * self._lead.loss_scale
        self._accounts.step_size[:] = on_host(tally.step_size)
        self._accounts.charge(tally.gradients, tally.examples, signature.batch_size)
        began, self._busy_since = self._busy_since, time.perf_counter()
        affordable = int(CHUNK_SECONDS * count / max(self._busy_since - began, 1e-6))
        self._affordable = max(1, min(affordable, signature.capacity))

    def _count_time_away(self) -> None:
        """The device went on training while the host did something else."""
        if self._sent:
            self._accounts.seconds["train"] += time.perf_counter() - self._returned_at

    def _steps(self) -> np.ndarray:
        return np.full(len(self.trials), self.step)

    def _reported_state(self) -> Any:
        return self._on_devices(self._kept.state) if self._kept else self._state

    def _on_devices(self, arrays: Named) -> Any:
        with device.computing_in(self._lead.problem.precision):
            return restored_state(self._program.state, arrays)

    def _tell(self, order: str, *details: Any, arrays: Named | None = None) -> None:
        if self._placement != ONE_DEVICE:
            multihost.tell(order, *details, arrays=arrays)

    def _between_rounds(self, hook: str) -> None:
        if self._period and self.step % self._period == 0:
            self._state, cost = self._call(hook, self._state, self.step)
            self._accounts.charge(cost[0], cost[1], None)

    @contextlib.contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        with self._accounts.timing(name), device.computing_in(self._lead.problem.precision):
            try:
                yield
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                if own := self._lead.problem.host_error():
                    raise own from own.__cause__
                raise error


def _add(metrics: Sequence[dict[str, float]], more: Sequence[dict[str, float]]) -> None:
    for own, added in zip(metrics, more, strict=True):
        own |= added
