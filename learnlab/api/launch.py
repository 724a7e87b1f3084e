"""Sends trials through one of Hydra's launchers, such as submitit_slurm: a group of them in each job."""

import functools
import logging
import os
import signal
import sys
import uuid
from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from learnlab._system.files import read_json, write_json
from learnlab.config.arguments import arguments_of
from learnlab.config.components import parse
from learnlab.config.composition import requests_gpu
from learnlab.config.launchers import launch_jobs
from learnlab.config.spec import RunSpec
from learnlab.config.user_code import allow_imports_from
from learnlab.engine import device
from learnlab.engine.multihost import unused_gpu
from learnlab.engine.scheduler import groups
from learnlab.errors import Interrupted, Refusal
from learnlab.report.terminal.progress import ProgressDisplay
from learnlab.training.execution import Work, execute, prepare, waiting
from learnlab.training.jobs import Job
from learnlab.training.live_logs import Logging

log = logging.getLogger(__name__)


def launch(config: DictConfig, work: Work, path: Path, quiet: bool) -> None:
    """Train what is not done yet, and wait for it. The jobs' orders and logs go in `path`."""
    arguments, folder = arguments_of(config), path / ".jobs" / uuid.uuid4().hex[:8]
    batches = _batches(work)
    if not batches:
        return
    name, needs_gpu, gpus = config.hydra.runtime.choices["hydra/launcher"], requests_gpu(config), None
    if name == "submitit_local" and device.is_gpu():
        # submitit starts all jobs at once, and gives each the first GPUs or none.
        needs_gpu, gpus = True, _shares(device.visible_gpus(), config.hydra.launcher.gpus_per_node or 1)
        batches = [list(chain(*batches[first :: len(gpus)])) for first in range(min(len(gpus), len(batches)))]
    folder.mkdir(parents=True)
    for number, batch in enumerate(batches):
        write_json(folder / f"{number}.json", [_order(work.jobs[n], work.replaces[n]) for n in batch])
    if name == "submitit_slurm" and not needs_gpu and not quiet:
        log.warning("These jobs ask for no GPU. For one each, add hydra.launcher.gpus_per_node=1.")
    if not quiet:
        print(
            f"Sending {sum(map(len, batches))} trial(s) to {name} in {len(batches)} job(s). Logs: {folder}",
            file=sys.stderr,
            flush=True,
        )
    job = functools.partial(_job, folder, arguments.config_dir, needs_gpu, gpus)
    launch_jobs(config, folder, len(batches), job)


def _shares(gpus: list[str], each: int) -> list[str]:
    """A value of CUDA_VISIBLE_DEVICES for each job that the machine can run at once."""
    if each > len(gpus):
        raise Refusal(f"hydra.launcher.gpus_per_node={each} is more than this machine's {len(gpus)}.")
    return [",".join(gpus[first : first + each]) for first in range(0, len(gpus) - each + 1, each)]


def _batches(work: Work) -> list[list[int]]:
    """Each holds trials that share a program. They are cut up again where they run, to suit that device."""
    left, batches = waiting(work), []
    for group in groups([work.jobs[number].trial for number in left]):
        most = parse(work.jobs[left[group[0]]].spec.config).train.per_job
        batches += [[left[n] for n in group[start : start + most]] for start in range(0, len(group), most)]
    return batches


def _order(job: Job, replaces: RunSpec) -> dict[str, Any]:
    spec = job.spec._asdict() | {"path": str(job.spec.path)}
    return {"spec": spec, "replaces": replaces.config, "checksums": job.checksums}


def _job(
    folder: Path, config_dir: str | None, needs_gpu: bool, gpus: list[str] | None, config: DictConfig
) -> None:
    """Run again after a requeue, it continues from its trials' checkpoints. `gpus` has each job's share."""
    if gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[config.job]
    if fault := unused_gpu(needs_gpu):
        raise Refusal(fault)
    orders = read_json(folder / f"{config.job}.json")
    specs = [RunSpec(**order["spec"] | {"path": Path(order["spec"]["path"])}) for order in orders]
    for place in (config_dir, *(spec.config_dir for spec in specs)):
        allow_imports_from(place)
    held = [r._replace(config=order["replaces"]) for r, order in zip(specs, orders, strict=True)]
    work = prepare(specs, held, warn=False)
    if any(not job.has_inputs(order["checksums"]) for job, order in zip(work.jobs, orders, strict=True)):
        raise Refusal("The data or your code has changed since this job was sent. Put it back, and resume.")
    while True:
        try:
            with ProgressDisplay() as progress:
                return execute(work, progress, Logging(folder.parent.parent))
        except Interrupted as stop:
            # All is saved, so let the launcher act. submitit requeues on SIGUSR2, and carries on at SIGTERM.
            signal.raise_signal(stop.signal)
