"""Checks what was asked for, and runs the planned pieces that are not done yet."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from learnlab.engine.planner import Piece, lanes, plan
from learnlab.errors import Interrupted, Refusal
from learnlab.runs import checkpoints
from learnlab.runs.cohorts import Cohorts
from learnlab.runs.folder import RunFolder, locked, require_free
from learnlab.runs.jobs import Job, Request, make_jobs
from learnlab.runs.loop import Loop, Progress
from learnlab.runs.recorder import Recorder
from learnlab.runs.signals import deferred_signals

log = logging.getLogger(__name__)


class Work(NamedTuple):
    """Jobs that have passed every check, with nothing yet written."""

    jobs: list[Job]
    pieces: list[Piece]
    replaces: Sequence[Request]  # what each job's folder may already hold


def prepare(
    requests: Sequence[Request], replaces: Sequence[Request] | None = None, warn: bool = True
) -> Work:
    """Check the configs, the data, the memory and the folders."""
    return prepare_jobs(make_jobs(requests, warn=warn), replaces)


def prepare_jobs(jobs: list[Job], replaces: Sequence[Request] | None = None) -> Work:
    """Check the memory and the folders."""
    work = Work(jobs, plan([job.trial for job in jobs]), replaces or [job.request for job in jobs])
    for job, held in zip(jobs, work.replaces, strict=True):
        RunFolder(job.request.path).check(job, held.config)
        require_free(job.request.path)
    return work


def execute(work: Work, progress: Progress) -> None:
    """Train what is not done yet. After a crash in one piece the others still run, and then it is raised."""
    left = set(waiting(work))
    progress.begin(len(left), sum(work.jobs[number].trial.budget.steps for number in left))
    pieces = [piece for piece in work.pieces if left.intersection(piece.members)]
    at_once = lanes([job.trial for job in work.jobs], pieces)
    cohorts, crashes = Cohorts(at_once), list[Exception]()

    def run(piece: Piece) -> None:
        try:
            if not signals:
                _run_piece(work, piece, cohorts, progress, signals)
        except BaseException as error:
            if isinstance(error, Refusal | OSError) or not isinstance(error, Exception):
                signals.append(0)  # the other lanes save and stop
                raise
            paths = (str(work.jobs[number].request.path) for number in piece.members[:3])
            log.error("%s failed: %r", ", ".join(paths), error)
            crashes.append(error)

    with deferred_signals() as signals, ThreadPoolExecutor(at_once) as pool:
        list((map if at_once == 1 else pool.map)(run, pieces))
    if signals:
        raise Interrupted(signals[0])
    if crashes:
        raise crashes[0]


def waiting(work: Work) -> list[int]:
    """The numbers of the jobs that are not done."""
    return [number for number, job in enumerate(work.jobs) if not _is_done(job, len(work.jobs) == 1)]


def _is_done(job: Job, verify: bool) -> bool:
    """`verify` reads the final checkpoint, which takes too long to do for each trial of a sweep."""
    folder = RunFolder(job.request.path)
    record = folder.record() if folder.exists() else {"status": None}
    if record["status"] == "finished":
        is_saved = checkpoints.is_readable if verify else checkpoints.exists
        return record["step"] == job.trial.budget.steps and is_saved(folder.path, record["step"])
    return record["status"] == "diverged"


def _run_piece(work: Work, piece: Piece, cohorts: Cohorts, progress: Progress, signals: list[int]) -> None:
    # A trial keeps its slot and the program its width whatever is left to do, so resuming changes no bit.
    jobs = [work.jobs[number] for number in piece.members]
    with contextlib.ExitStack() as locks:
        by_step: dict[int, dict[int, checkpoints.Checkpoint | None]] = defaultdict(dict)
        for slot, (job, number) in enumerate(zip(jobs, piece.members, strict=True)):
            locks.enter_context(locked(job.request.path))
            RunFolder(job.request.path).check(job, work.replaces[number].config)
            if not _is_done(job, len(work.jobs) == 1):
                saved = checkpoints.latest(job.request.path)
                by_step[saved.position.step if saved else 0][slot] = saved
        # A kill in the middle of a save leaves a piece's trials at two different steps.
        for step, found in by_step.items():
            cohort = cohorts.make(jobs, piece.width, piece.placement)
            if restored := {slot: saved for slot, saved in found.items() if saved}:
                filled = [restored.get(slot) or next(iter(restored.values())) for slot in range(piece.width)]
                cohort.restore([saved.state for saved in filled], [saved.position for saved in filled])
            else:
                cohort.start()
            progress.skip(step * len(found))
            recorders = {slot: Recorder(jobs[slot], step, piece.width * cohorts.at_once) for slot in found}
            Loop(cohort, recorders, progress).run(signals)
