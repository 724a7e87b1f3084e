"""`learnlab train`."""

import sys

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from learnlab.api.runner import Runner
from learnlab.api.sweeping import score
from learnlab.cli.hooks import Preflight
from learnlab.config.arguments import arguments_of
from learnlab.config.composing import hydra_config, plain, run_request, task_overrides
from learnlab.config.file_defaults import settled
from learnlab.config.plain import Request
from learnlab.files import absolute
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder
from learnlab.runs.training import Work, prepare


def preflight(config: DictConfig) -> Work:
    return prepare([run_request(config)])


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
        return score(RunFolder(request.path))
    return conclude(runner.run(work))


def conclude(folder: RunFolder) -> float:
    """A single run that diverged exits with 1."""
    record = folder.record()
    if record["status"] == "diverged":
        cause = record.get("cause", "")  # earlier releases recorded none
        print(f"learnlab: the run diverged by step {record['step']}. {cause}".rstrip(), file=sys.stderr)
        sys.exit(1)
    return score(folder)
