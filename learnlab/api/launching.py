"""Sends trials through one of Hydra's launchers, such as submitit_slurm: a group of them in each job."""

import copy
import functools
import signal
import sys
import uuid
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from learnlab.config.arguments import arguments_of, quoted
from learnlab.config.job_settings import shared_environment
from learnlab.config.plain import allow_imports_from, parse
from learnlab.engine.planner import groups
from learnlab.errors import Interrupted, Refusal
from learnlab.files import read_json, write_json
from learnlab.runs.jobs import Job, Request
from learnlab.runs.loading import literal
from learnlab.runs.training import Work, execute, prepare, waiting
from learnlab.terminal.progress import ProgressDisplay


def launch(config: DictConfig, work: Work, path: Path, quiet: bool) -> None:
    """Train what is not done yet, and wait for it. The jobs' orders and logs go in `path`."""
    arguments, folder = arguments_of(config), path / ".jobs" / uuid.uuid4().hex[:8]
    batches = _batches(work)
    if not batches:
        return
    folder.mkdir(parents=True)
    for number, batch in enumerate(batches):
        write_json(folder / f"{number}.json", [_order(work.jobs[n], work.replaces[n]) for n in batch])
    if not quiet:
        count, name = sum(map(len, batches)), config.hydra.runtime.choices["hydra/launcher"]
        print(
            f"Sending {count} trial(s) to {name} in {len(batches)} job(s). Logs: {folder}",
            file=sys.stderr,
            flush=True,
        )
    config = copy.deepcopy(config)
    OmegaConf.set_readonly(config.hydra, False)
    config.hydra.sweep.dir = literal(str(folder))
    # A launcher composes a config for each job, and makes it a folder. A job needs neither.
    own = [f"hydra.sweep.dir={quoted(literal(str(folder)))}", "hydra.sweep.subdir=."]
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(arguments.loader(), Callbacks()),
        functools.partial(_job, folder, arguments.config_dir),
        config,
    )
    try:
        with env_override(shared_environment(config)):  # inherited, they are set before a job imports JAX
            results = launcher.launch([[*own, f"+job={number}"] for number in range(len(batches))], 0)
    except RuntimeError as error:  # submitit's, for a job that was refused, cancelled or lost
        reason = str(error).partition("\n")[0]
        raise ChildProcessError(
            f"A job did not finish, and others may still be running. The logs are in {folder}. "
            f"The launcher says: {reason}"
        ) from error
    for result in results:
        _ = result.return_value  # raises what the job raised


def _batches(work: Work) -> list[list[int]]:
    """Each holds trials that share a program. They are cut up again where they run, to suit that device."""
    left, batches = waiting(work), []
    for group in groups([work.jobs[number].trial for number in left]):
        most = parse(work.jobs[left[group[0]]].request.config).train.per_job
        batches += [[left[n] for n in group[start : start + most]] for start in range(0, len(group), most)]
    return batches


def _order(job: Job, replaces: Request) -> dict[str, Any]:
    request = job.request._asdict() | {"path": str(job.request.path)}
    return {"request": request, "replaces": replaces.config, "checksums": job.checksums}


def _job(folder: Path, config_dir: str | None, config: DictConfig) -> None:
    """Run again after a requeue, it continues from its trials' checkpoints."""
    orders = read_json(folder / f"{config.job}.json")
    requests = [Request(**order["request"] | {"path": Path(order["request"]["path"])}) for order in orders]
    for place in (config_dir, *(request.config_dir for request in requests)):
        allow_imports_from(place)
    held = [r._replace(config=order["replaces"]) for r, order in zip(requests, orders, strict=True)]
    work = prepare(requests, held, warn=False)
    if any(job.checksums != order["checksums"] for job, order in zip(work.jobs, orders, strict=True)):
        raise Refusal("The data or your code has changed since this job was sent. Put it back, and resume.")
    while True:
        try:
            with ProgressDisplay() as progress:
                return execute(work, progress)
        except Interrupted as stop:
            # All is saved, so let the launcher act. submitit requeues on SIGUSR2, and carries on at SIGTERM.
            signal.raise_signal(stop.signal)
