"""Checks the runs that were asked for, and trains those that are not done, group by group."""

import contextlib
import functools
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from learnlab.config.plain import Config, difference
from learnlab.config.spec import RunSpec
from learnlab.config.user_code import other_code
from learnlab.engine import device, multihost
from learnlab.engine.device import compilation_cache, is_cpu
from learnlab.engine.group import TrialGroup
from learnlab.engine.scheduler import GroupPlan, lanes, plan
from learnlab.engine.sharding import ONE_DEVICE, Placement, place
from learnlab.errors import Interrupted, Refusal
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder, locked, require_free, require_unused
from learnlab.runs.history import DONE
from learnlab.training.jobs import INIT_FROM, Job, code_versions, make_jobs
from learnlab.training.live_logs import Logging
from learnlab.training.loop import Loop, Progress, deferred_signals
from learnlab.training.recorder import Recorder

log = logging.getLogger(__name__)

# Encloses the training of some runs, whose folders exist by then.
Around = Callable[[Sequence[RunSpec]], contextlib.AbstractContextManager[Any]]


class GroupFactory:
    def __init__(self, at_once: int = 1) -> None:
        self.at_once = at_once
        self._resident: dict[Hashable, tuple[Any, list[Any]]] = {}
        self._sending = threading.Lock()

    def make(self, jobs: Sequence[Job], width: int, placement: Placement) -> TrialGroup:
        """The first trial fills any slots that are left."""
        if placement != ONE_DEVICE and multihost.is_leader():
            configs = [job.spec.config for job in jobs]
            multihost.tell("make", configs, jobs[0].checksums, width, placement.shard)
            if failed := multihost.failing(False):
                raise Refusal(f"Host {failed[0]} lacks this run's data or code. Its own output says what.")
        trials = [job.trial for job in jobs] + [jobs[0].trial] * (width - len(jobs))
        lead = trials[0]
        key = id(lead.problem.data), lead.signature.data, placement
        with self._sending, device.computing_in(lead.problem.precision):
            if key not in self._resident:
                self._resident.clear()
                # Holding the data keeps its id from being used again.
                self._resident[key] = lead.problem.data, place(lead.arrays(), placement.shared)
            _, arrays = self._resident[key]
        return TrialGroup(trials, arrays, placement)


class Work(NamedTuple):
    """Jobs that have passed every check, with nothing yet written."""

    jobs: list[Job]
    plans: list[GroupPlan]
    replaces: Sequence[RunSpec]  # what each job's folder may already hold


def prepare(specs: Sequence[RunSpec], replaces: Sequence[RunSpec] | None = None, warn: bool = True) -> Work:
    """Check the configs, the data, the memory and the folders."""
    return prepare_jobs(make_jobs(specs, warn=warn), replaces)


@compilation_cache()
def prepare_jobs(jobs: list[Job], replaces: Sequence[RunSpec] | None = None) -> Work:
    """Check the memory and the folders."""
    device.require_matching_plugin()
    work = Work(jobs, plan([job.trial for job in jobs]), replaces or [job.spec for job in jobs])
    # Planning traced the steps, and so ran any import inside a function. This refuses an edit made till now.
    code_versions([job.spec for job in jobs])
    for job, held in zip(jobs, work.replaces, strict=True):
        _require_same_run(job, held.config)
        require_free(job.spec.path)
    return work


@compilation_cache()
def execute(work: Work, progress: Progress, logs: Logging, around: Around = contextlib.nullcontext) -> None:
    """Train what is not done yet. After a crash in one group the others still run, and then it is raised."""
    left = set(waiting(work))
    progress.begin(len(left), sum(work.jobs[number].trial.budget.steps for number in left))
    plans = [group_plan for group_plan in work.plans if left.intersection(group_plan.members)]
    at_once = lanes([job.trial for job in work.jobs], plans)
    factory, crashes = GroupFactory(at_once), list[Exception]()

    def run(group_plan: GroupPlan) -> None:
        try:
            if not signals:
                _train_group(work, group_plan, factory, progress, logs, signals, around)
        except BaseException as error:
            if isinstance(error, Refusal | OSError) or not isinstance(error, Exception):
                signals.append(0)  # the other lanes save and stop
                raise
            paths = (str(work.jobs[number].spec.path) for number in group_plan.members[:3])
            log.error("%s failed: %r", ", ".join(paths), error)
            crashes.append(error)

    with deferred_signals() as signals, ThreadPoolExecutor(at_once) as pool:
        list((map if at_once == 1 else pool.map)(run, plans))
    if signals:
        raise Interrupted(signals[0])
    if crashes:
        raise crashes[0]


def waiting(work: Work) -> list[int]:
    """The numbers of the jobs that are not done."""
    return [number for number, job in enumerate(work.jobs) if not _is_done(job, len(work.jobs) == 1)]


def mend(work: Work) -> None:
    """Make again, in every job's folder, the damaged files that need no training."""
    for job in work.jobs:
        RunFolder(job.spec.path).mend(job.trial.problem.describe(), job.encoding)


def require_one_version(job: Job, sweep: Path) -> None:
    """For a trial in a process of its own: refuse it if an earlier trial of its sweep ran other code."""
    for path in sweep.glob("*/run.json") if job.code_checksums else ():
        stored = RunFolder(path.parent).origin().get("checksums", job.checksums)[1]
        own = job.checksums[1]
        shared = stored.keys() & own.keys() - {INIT_FROM}
        if changed := sorted(name for name in shared if stored[name] != own[name]):
            raise other_code(path.parent, ", ".join(changed))


def _require_same_run(job: Job, config: Config) -> None:
    """Refuse unless the job's folder is new, or holds `config` with this job's data and code."""
    folder = RunFolder(job.spec.path)
    if (stored := folder.config()) is not None and (changed := difference(stored, config)):
        raise Refusal(
            f"{folder.path} holds another run: {changed}. Choose another folder, or continue that run with "
            "`learnlab resume`."
        )
    if not folder.exists():
        return require_unused(folder.path)
    data, code = folder.origin().get("checksums", job.checksums)
    if changed := job.changed_code(code):
        raise other_code(folder.path, changed)
    if data != job.data_checksum:
        raise Refusal(f"{folder.path} was made with other data than this. Choose another folder.")


def _is_done(job: Job, thorough: bool) -> bool:
    """`thorough` reads the final checkpoint, which takes too long to do for each trial of a sweep."""
    folder = RunFolder(job.spec.path)
    record = folder.sound_record()
    if not record or record["status"] not in DONE or folder.read_history().fault():
        return False
    if record["status"] == "diverged":
        return not job.trial.debugs
    has_ended = record["step"] == job.trial.budget.steps or record.get("stopped_early", False)
    return has_ended and (
        job.spec.wants != "model" or checkpoints.is_whole(folder.path, record["step"], thorough)
    )


def _starting_point(job: Job) -> checkpoints.Checkpoint | None:
    """The newest checkpoint before which metrics.csv has every row. Says what is made again."""
    folder = RunFolder(job.spec.path)
    _drop_other_decay(job, folder)
    history = folder.read_history()
    found = checkpoints.latest(
        folder.path, min(job.trial.budget.steps, history.sound_until(job.trial.eval_every))
    )
    fault = history.fault()
    if folder.exists() and not folder.sound_record():
        fault = f"{folder.path / 'run.json'} is missing or damaged."
    if fault:
        log.warning("%s Making it again, from step %d.", fault, found.position.step if found else 0)
    return found


def _drop_other_decay(job: Job, folder: RunFolder) -> None:
    """If a run's length has changed, and with it the start of its decay, go back to before both decays."""
    schedule: Any = job.trial.parts.schedule
    earlier = (folder.sound_record() or {}).get("resolved", {}).get("schedule.steps")
    if job.trial.stable_until is None or earlier in (None, schedule.steps):
        return
    shared = min(job.trial.stable_until, replace(schedule, steps=earlier).stable_until())
    checkpoints.discard_after(folder.path, shared)
    if checkpoints.latest(folder.path) is None:
        log.warning("%s has no checkpoint from before its decay, and so starts again.", folder.path)


def _train_group(
    work: Work,
    group_plan: GroupPlan,
    factory: GroupFactory,
    progress: Progress,
    logs: Logging,
    signals: list[int],
    around: Around,
) -> None:
    # A trial keeps its slot and the program its width whatever is left to do, so resuming changes no bit.
    jobs = [work.jobs[number] for number in group_plan.members]
    with contextlib.ExitStack() as locks:
        by_step: dict[int, dict[int, checkpoints.Checkpoint | None]] = defaultdict(dict)
        for slot, (job, number) in enumerate(zip(jobs, group_plan.members, strict=True)):
            locks.enter_context(locked(job.spec.path))
            _require_same_run(job, work.replaces[number].config)
            if not _is_done(job, len(work.jobs) == 1):
                saved = _starting_point(job)
                by_step[saved.position.step if saved else 0][slot] = saved
        # A kill in the middle of a save leaves a group's trials at two different steps.
        for step, found in by_step.items():
            group = factory.make(jobs, group_plan.width, group_plan.placement)
            if restored := {slot: saved for slot, saved in found.items() if saved}:
                filled = [
                    restored.get(slot) or next(iter(restored.values())) for slot in range(group_plan.width)
                ]
                checkpoints.restore(group, filled)
            else:
                group.start()
            progress.skip(step * len(found))
            # A trial with an accelerator to itself has its own seconds. A CPU's devices share its cores.
            sharers = (
                group_plan.width if is_cpu() else group_plan.placement.width_on_a_device(group_plan.width)
            )
            devices = group_plan.placement.devices if group_plan.placement.is_data_parallel else 1
            recorders = {
                slot: Recorder(jobs[slot], step, sharers * factory.at_once, devices, logs) for slot in found
            }
            with around([jobs[slot].spec for slot in found]):
                remake = functools.partial(factory.make, jobs, group_plan.width, group_plan.placement)
                Loop(group, recorders, progress, remake).run(signals)
