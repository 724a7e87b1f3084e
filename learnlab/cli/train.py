"""`learnlab train`."""

import sys
from typing import NoReturn

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from learnlab.api.runner import Runner
from learnlab.api.sweeping import close_other_sweep, score
from learnlab.cli.hooks import Preflight
from learnlab.config.arguments import arguments_of
from learnlab.config.composing import hydra_config, plain, run_request, task_overrides
from learnlab.config.file_defaults import settled
from learnlab.config.plain import Request
from learnlab.files import absolute
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder
from learnlab.runs.training import Work, prepare

_FAILURES = ("diverged", "collapsed")


def preflight(config: DictConfig) -> Work:
    return prepare([run_request(config)])


def after_sweep(config: DictConfig) -> None:
    close_other_sweep(config)
    conclude(SweepFolder(absolute(config.hydra.sweep.dir)))


def task(config: DictConfig) -> float:
    """Train one run: the only one, or a trial that another sweeper and launcher have started."""
    hydra = HydraConfig.get()
    if (work := Preflight.result()) is None:
        path, config_dir = absolute(hydra.runtime.output_dir), arguments_of(hydra_config()).config_dir
        overrides = task_overrides(hydra)
        work = prepare([Request(path, settled(plain(config), overrides), overrides, config_dir)])
    runner, request = Runner(config=hydra_config(), here=True), work.jobs[0].request
    if hydra.mode == RunMode.MULTIRUN:
        SweepFolder(absolute(hydra.sweep.dir)).require_one_version(work.jobs[0])
        with runner.resumable(request.path, [request.config]):
            runner.train(work, request.path)
        return score(RunFolder(request.path), hydra.sweeper)
    conclude(folder := runner.run(work))
    return score(folder, hydra.sweeper)


def conclude(folder: RunFolder | SweepFolder) -> None:
    """Exit with 1 after a run that diverged or collapsed, or a sweep in which every trial did."""
    if isinstance(folder, SweepFolder):
        if folder.summary().table["status"].isin(_FAILURES).all():
            _fail("every trial diverged or collapsed, so there is no best one.")
    elif (record := folder.record())["status"] in _FAILURES:
        cause = record.get("cause", "")  # earlier releases recorded none
        _fail(f"the run {record['status']} by step {record['step']}. {cause}".rstrip())


def _fail(reason: str) -> NoReturn:
    print(f"learnlab: {reason}", file=sys.stderr)
    sys.exit(1)
