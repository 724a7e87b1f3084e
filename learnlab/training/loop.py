"""The training loop: advances one group chunk by chunk, and between chunks evaluates, saves or stops."""

import contextlib
import functools
import logging
import math
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import jax
import numpy as np

from learnlab._system.stopping import SIGNALS
from learnlab.engine.group import TrialGroup
from learnlab.engine.sharding import Named
from learnlab.runs import checkpoints
from learnlab.training.failure import Failure, Replay
from learnlab.training.recorder import Recorder

log = logging.getLogger(__name__)

FLUSH_SECONDS = 1.0
# With train.checkpoint_every=auto: the least time between saves, and the greatest shares of the time that
# training waits for them and that they are written in the background.
CHECKPOINT_SECONDS, WAITING_SHARE, WRITING_SHARE = 2.0, 0.02, 0.05
TRIAL_SECONDS = 60.0  # before the first save of a run that keeps no model


class Progress(Protocol):
    def begin(self, trials: int, steps: int) -> None: ...

    def advance(self, steps: int, loss: float, tokens: int = 0) -> None:
        """`steps` and `tokens` were taken, summed over a group's trials; `loss` is the least of theirs."""

    def skip(self, steps: int) -> None:
        """`steps` need not be taken, because they are in a checkpoint."""

    def trial_ended(self, untaken: int) -> None:
        """A trial has ended, `untaken` steps short of its length if it diverged or stopped early."""


class Loop:
    def __init__(
        self,
        group: TrialGroup,
        recorders: dict[int, Recorder],
        progress: Progress,
        remake: Callable[[], TrialGroup],
    ) -> None:
        """`remake` gives another group of the same trials, in which to replay one that fails."""
        self.group, self.live, self.progress, self._remake = group, recorders, progress, remake
        self.trial, self._first_step = group.trials[0], group.step
        self.flush_at = time.monotonic() + FLUSH_SECONDS
        wanted = {recorder.job.spec.wants for recorder in recorders.values()}
        self._keeps_models, self._tests = "model" in wanted, wanted != {"validation"}
        self.save_at = time.monotonic() + (CHECKPOINT_SECONDS if self._keeps_models else TRIAL_SECONDS)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None

    def run(self, signals: list[int]) -> None:
        """Train to the end, or save and stop as soon as `signals` is not empty."""
        checkpoints.import_ahead()
        try:
            with self._writer:
                self._train(signals)
                self._await_checkpoint()
        except Exception:
            self._writing = None
            with contextlib.suppress(OSError):  # the error may be a full disk
                self._end_all("failed", error=traceback.format_exc())
            raise

    def _train(self, signals: list[int]) -> None:
        group, first = self.group, self._first_step
        while True:
            if self.trial.evaluates_at(group.step):
                self._evaluate()
            if not group.finished and (spent := [s for s, r in self.live.items() if r.is_out_of_patience]):
                self._finish(spent)
            if not self.live:
                return
            stopping = bool(signals)  # read once: a signal between the next two tests would skip the save
            if group.finished:
                return self._finish(list(self.live))
            if group.step > first and stopping:
                self._save(list(self.live))
            # A failed state must not displace the checkpoints from which its failure will be replayed.
            elif group.step > first and self._save_is_due() and (sound := self._sound_slots()):
                self._save(sound)
            if stopping:
                return self._end_all("interrupted")
            if time.monotonic() > self.flush_at and not self._writing:
                self._flush()
            before = group.step
            group.advance()
            steps, loss = (group.step - before) * len(self.live), np.fmin.reduce(group.loss[list(self.live)])
            self.progress.advance(steps, loss, steps * self.trial.step_tokens)
            for slot in self.live.keys() - self._sound_slots() if self.trial.debugs else ():
                self._first_failure(slot)

    def _sound_slots(self) -> list[int]:
        """Those whose latest loss is finite. It waits for the chunk that an accelerator is running."""
        self.group.position(0)
        return [slot for slot in self.live if np.isfinite(self.group.loss[slot])]

    def _first_failure(self, slot: int) -> Failure | None:
        """Under train.debug it raises FloatingPointError. Several hosts cannot be made to replay."""
        if not self.group.step or jax.process_count() > 1:
            return None
        self._await_checkpoint()
        replay = Replay(self._remake(), slot, self.live[slot].folder.path)
        if (failure := replay.first_failure(self.group.step)) and self.trial.debugs:
            log.error("%s", failure.describe())
            replay.raise_at(failure)
        return failure

    def _evaluate(self) -> None:
        for slot, evaluation in enumerate(self.group.evaluate()):
            if slot in self.live and not self.live[slot].add(evaluation, self.group.finished):
                position, objective = self.group.position(slot), evaluation.metrics["objective"]
                if len(self.live) == 1:
                    self.group.release()
                is_explained = not math.isfinite(objective) and (self._keeps_models or self.trial.debugs)
                failure = self._first_failure(slot) if is_explained else None
                self.live.pop(slot).set_diverged(position, failure)
                self.progress.trial_ended(self.trial.budget.steps - self.group.step)

    def _finish(self, slots: list[int]) -> None:
        if self._keeps_models and (self.group.step > self._first_step or not self.group.finished):
            self._save(slots)
        tested, snapshot = self.group.test(self._tests), functools.cache(self.group.snapshot)
        memory = self.group.memory()
        self._await_checkpoint()  # a run is finished only once its model is on the disk

        def model(slot: int) -> Named:
            return {name: array[slot, ...] for name, array in snapshot()["model"].items()}

        for slot in slots:
            self.live[slot].metrics |= tested[slot]
            self.live[slot].set_completed(self.group.position(slot), memory, functools.partial(model, slot))
            del self.live[slot]
            self.progress.trial_ended(self.trial.budget.steps - self.group.step)

    def _save_is_due(self) -> bool:
        if self._writing and self._writing.done():
            self._await_checkpoint()
        if self.group.step == self.trial.stable_until and self._keeps_models:
            return True
        if every := self.trial.checkpoint_every:
            return self.group.step % every == 0
        return not self._writing and time.monotonic() > self.save_at

    def _save(self, slots: list[int]) -> None:
        """Begin a checkpoint. Training waits only for the one before it, and for a copy of the state."""
        self._await_checkpoint()
        began = time.monotonic()
        self._flush()  # first, so that a checkpoint is never ahead of metrics.csv
        owners = {slot: self.live[slot].owner(self.group.position(slot)) for slot in slots}
        folders = [self.live[slot].folder for slot, owner in owners.items() if owner.needs_care]
        write, waited = checkpoints.begin_save(self.group, owners), time.monotonic() - began

        def sync_and_write() -> None:
            for folder in folders:
                folder.sync()
            write()
            pause = max(waited / WAITING_SHARE, (time.monotonic() - began) / WRITING_SHARE)
            self.save_at = began + max(CHECKPOINT_SECONDS, pause)

        self._writing = self._writer.submit(sync_and_write)

    def _await_checkpoint(self) -> None:
        """Raises what writing it raised."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _flush(self) -> None:
        for recorder in self.live.values():
            recorder.flush()
        self.flush_at = time.monotonic() + FLUSH_SECONDS

    def _end_all(self, status: str, **extra: str) -> None:
        self._await_checkpoint()
        for slot in list(self.live):
            self.live.pop(slot).set_status(status, self.group.position(slot), **extra)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that receives the first signal. A second one acts at once, as it would have."""
    received: list[int] = []
    previous: dict[int, Any] = {}

    def put_back() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        received.append(number)
        put_back()

    if threading.current_thread() is threading.main_thread():
        # SIGUSR2 is how Slurm warns a job of its end, where a launcher has set a handler for that.
        warning = (
            [signal.SIGUSR2] if os.name == "posix" and callable(signal.getsignal(signal.SIGUSR2)) else []
        )
        deferred = [n for n in (*SIGNALS, *warning) if signal.getsignal(n) is not None]
        previous.update({n: signal.signal(n, note) for n in deferred})
    try:
        yield received
    finally:
        put_back()
