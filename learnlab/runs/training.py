"""The host loop: runs planned pieces chunk by chunk, and keeps their folders current between chunks."""

import contextlib
import logging
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import numpy as np

from learnlab.engine import device
from learnlab.engine.cohort import Cohort
from learnlab.engine.planner import Piece, plan
from learnlab.errors import Interrupted, Refusal
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder, locked, require_free
from learnlab.runs.jobs import Job, Request, make_jobs
from learnlab.runs.recorder import Recorder
from learnlab.runs.signals import deferred_signals

log = logging.getLogger(__name__)

FLUSH_SECONDS = 1.0
# With train.checkpoint_every=auto: at least this long between saves, and at most this share of the time.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 2.0, 0.02


class Progress(Protocol):
    def begin(self, trials: int, steps: int) -> None: ...

    def advance(self, steps: int, loss: float) -> None:
        """`steps` were taken, summed over the trials that ran together; `loss` is the least of theirs."""

    def skip(self, steps: int) -> None:
        """`steps` need not be taken, because they are in a checkpoint or their trial diverged."""

    def trial_ended(self) -> None: ...


class Work(NamedTuple):
    """Jobs that have passed every check, with nothing yet written."""

    jobs: list[Job]
    pieces: list[Piece]
    replaces: Sequence[Request]  # what each job's folder may already hold


def prepare(requests: Sequence[Request], replaces: Sequence[Request] | None = None) -> Work:
    """Check the configs, the data, the memory and the folders."""
    jobs = make_jobs(requests)
    work = Work(jobs, plan([job.trial for job in jobs]), replaces or requests)
    for job, held in zip(jobs, work.replaces, strict=True):
        RunFolder(job.request.path).check(job, held.config)
        require_free(job.request.path)
    return work


def execute(work: Work, progress: Progress) -> None:
    """Train what is not done yet. After a crash in one piece the others still run, and then it is raised."""
    waiting = [job for job in work.jobs if not _is_done(job)]
    progress.begin(len(waiting), sum(job.trial.budget.steps for job in waiting))
    crashes: list[Exception] = []
    resident: dict[object, list[jax.Array]] = {}
    for piece in work.pieces:
        members = [work.jobs[number] for number in piece.members]
        if all(map(_is_done, members)):
            continue
        lead = members[0].trial
        if (data := (id(lead.problem.data), lead.signature.data)) not in resident:
            resident.clear()
            with device.computing_in(lead.problem.precision):
                resident[data] = jax.device_put(lead.arrays())
        try:
            _run_piece(work, piece, resident[data], progress)
        except (Refusal, OSError):
            raise
        except Exception as error:
            log.error("%s failed: %r", ", ".join(str(job.request.path) for job in members[:3]), error)
            crashes.append(error)
    if crashes:
        raise crashes[0]


def _is_done(job: Job) -> bool:
    folder = RunFolder(job.request.path)
    record = folder.record() if folder.exists() else {"status": None}
    if record["status"] == "finished":
        return record["step"] == job.trial.budget.steps and checkpoints.exists(folder.path, record["step"])
    return record["status"] == "diverged"


def _run_piece(work: Work, piece: Piece, arrays: list[jax.Array], progress: Progress) -> None:
    # A trial keeps its slot and the program its width whatever is left to do, so resuming changes no bit.
    jobs = [work.jobs[number] for number in piece.members]
    trials = [job.trial for job in jobs] + [jobs[0].trial] * (piece.width - len(jobs))
    with contextlib.ExitStack() as locks:
        by_step: dict[int, dict[int, checkpoints.Checkpoint | None]] = defaultdict(dict)
        for slot, (job, number) in enumerate(zip(jobs, piece.members, strict=True)):
            locks.enter_context(locked(job.request.path))
            RunFolder(job.request.path).check(job, work.replaces[number].config)
            if not _is_done(job):
                saved = checkpoints.latest(job.request.path)
                by_step[saved.position.step if saved else 0][slot] = saved
        # A kill in the middle of a save leaves a piece's trials at two different steps.
        for step, found in by_step.items():
            cohort = Cohort(trials, arrays)
            if restored := {slot: saved for slot, saved in found.items() if saved}:
                filled = [restored.get(slot) or next(iter(restored.values())) for slot in range(piece.width)]
                cohort.restore([saved.state for saved in filled], [saved.position for saved in filled])
            else:
                cohort.start()
            progress.skip(step * len(found))
            _Loop(cohort, {slot: Recorder(jobs[slot], step, piece.width) for slot in found}, progress).run()


class _Loop:
    def __init__(self, cohort: Cohort, recorders: dict[int, Recorder], progress: Progress) -> None:
        self.cohort, self.live, self.progress = cohort, recorders, progress
        self.trial = cohort.trials[0]
        self.flush_at = time.monotonic() + FLUSH_SECONDS
        self.save_at = time.monotonic() + CHECKPOINT_SECONDS

    def run(self) -> None:
        with deferred_signals() as signals:
            try:
                self._train(signals)
            except Exception:
                with contextlib.suppress(OSError):  # the error may be a full disk
                    self._end_all("failed", error=traceback.format_exc())
                raise
        if signals:
            raise Interrupted(signals[0])

    def _train(self, signals: list[int]) -> None:
        cohort, first = self.cohort, self.cohort.step
        while True:
            if self.trial.evaluates_at(cohort.step):
                self._evaluate()
            if not self.live:
                return
            if cohort.step > first and (cohort.finished or signals or self._save_is_due()):
                self._save()
            if cohort.finished:
                for slot, metrics in enumerate(cohort.test()):
                    if slot in self.live:
                        self.live[slot].metrics |= metrics
                return self._end_all("finished")
            if signals:
                return self._end_all("interrupted")
            if time.monotonic() > self.flush_at:
                self._flush()
            before = cohort.step
            cohort.advance()
            self.progress.advance(
                (cohort.step - before) * len(self.live), np.fmin.reduce(cohort.loss[list(self.live)])
            )

    def _evaluate(self) -> None:
        for slot, evaluation in enumerate(self.cohort.evaluate()):
            if slot in self.live and not self.live[slot].add(evaluation, self.cohort.finished):
                self.live.pop(slot).set_status("diverged", self.cohort.position(slot))
                self.progress.skip(self.trial.budget.steps - self.cohort.step)
                self.progress.trial_ended()

    def _save_is_due(self) -> bool:
        every = self.trial.checkpoint_every
        return self.cohort.step % every == 0 if every else time.monotonic() > self.save_at

    def _save(self) -> None:
        began = time.monotonic()
        self._flush()  # first, so that a checkpoint is never ahead of metrics.csv
        owners = {
            slot: (recorder.folder.path, self.cohort.position(slot)) for slot, recorder in self.live.items()
        }
        checkpoints.save(self.cohort.snapshot(), owners)
        now = time.monotonic()
        self.save_at = now + max(CHECKPOINT_SECONDS, (now - began) / CHECKPOINT_SHARE)

    def _flush(self) -> None:
        for recorder in self.live.values():
            recorder.flush()
        self.flush_at = time.monotonic() + FLUSH_SECONDS

    def _end_all(self, status: str, **extra: str) -> None:
        for slot in list(self.live):
            self.live.pop(slot).set_status(status, self.cohort.position(slot), **extra)
            if status == "finished":
                self.progress.trial_ended()
