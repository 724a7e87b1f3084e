"""Sends trials through one of Hydra's launchers, such as submitit_slurm: a group of them in each job."""

import copy
import functools
import signal
import sys
import uuid
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from learnlab.cli.arguments import arguments_of, quoted
from learnlab.engine.planner import groups
from learnlab.errors import Interrupted
from learnlab.files import read_json, write_json
from learnlab.report.progress import ProgressDisplay
from learnlab.runs.config import parse
from learnlab.runs.jobs import Request
from learnlab.runs.loading import literal
from learnlab.runs.training import Work, execute, prepare, waiting


def launch(config: DictConfig, work: Work, path: Path, quiet: bool) -> None:
    """Train what is not done yet, and wait for it. The jobs' orders and logs go in `path`."""
    arguments, folder = arguments_of(config), path / ".jobs" / uuid.uuid4().hex[:8]
    batches = _batches(work)
    if not batches:
        return
    folder.mkdir(parents=True)
    for number, batch in enumerate(batches):
        trials = [(work.jobs[n].request, work.replaces[n].config) for n in batch]
        write_json(
            folder / f"{number}.json", [[str(r.path), r.config, r.overrides, held] for r, held in trials]
        )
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
        functools.partial(_job, folder, arguments.user_conf),
        config,
    )
    try:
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


def _job(folder: Path, user_conf: Path | None, config: DictConfig) -> None:
    """Run again after a requeue, it continues from its trials' checkpoints."""
    if user_conf:
        sys.path.append(str(user_conf))
    trials = read_json(folder / f"{config.job}.json")
    requests = [Request(Path(path), config, overrides) for path, config, overrides, _ in trials]
    held = [request._replace(config=trial[-1]) for request, trial in zip(requests, trials, strict=True)]
    work = prepare(requests, held, warn=False)
    while True:
        try:
            with ProgressDisplay() as progress:
                return execute(work, progress)
        except Interrupted as stop:
            # All is saved, so let the launcher act. submitit requeues on SIGUSR2, and carries on at SIGTERM.
            signal.raise_signal(stop.signal)
