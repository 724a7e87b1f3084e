"""`learnlab train`."""

import sys
from typing import NoReturn

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.api.runner import Runner
from learnlab.api.sweep import close_other_sweep, score
from learnlab.api.train import train_run
from learnlab.config.arguments import arguments_of
from learnlab.config.composition import Specs, hydra_config, swept_keys, task_overrides
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder
from learnlab.training.execution import prepare, require_one_version

_FAILURES = ("diverged", "collapsed")


def task(config: DictConfig) -> None:
    conclude(train_run(config))


def trial_task(config: DictConfig) -> float:
    """Train a trial that another sweeper and launcher have started, and return its score."""
    hydra, command = HydraConfig.get(), hydra_config()
    path = absolute(hydra.runtime.output_dir)
    spec = Specs(arguments_of(command)).of(
        DictConfig({**config, "hydra": hydra}), task_overrides(hydra), path, swept_keys(command)
    )
    work, runner = prepare([spec]), Runner(config=command, here=True)
    require_one_version(work.jobs[0], absolute(hydra.sweep.dir))
    with runner.resumable(path, [spec.config]):
        runner.train(work, path)
    return score(RunFolder(path), command)


def after_sweep(config: DictConfig) -> None:
    close_other_sweep(config)
    conclude(SweepFolder(absolute(config.hydra.sweep.dir)))


def conclude(folder: RunFolder | SweepFolder) -> None:
    """Exit with 1 after a run that diverged or collapsed, or a sweep in which every trial did."""
    if isinstance(folder, SweepFolder):
        if folder.summary().table["status"].isin(_FAILURES).all():
            _fail("every trial diverged or collapsed, so there is no best one.")
    elif (record := folder.record())["status"] in _FAILURES:
        cause = record["cause"]
        when = "" if "failure" in record else f" by step {record['step']}"
        _fail(f"the run {record['status']}{when}. {cause}".rstrip())


def _fail(reason: str) -> NoReturn:
    print(f"learnlab: {reason}", file=sys.stderr)
    sys.exit(1)
