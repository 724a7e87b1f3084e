"""`learnlab train`."""

import sys
from typing import Any, ClassVar

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from learnlab.cli.arguments import parse_arguments
from learnlab.cli.composing import plain, run_request, task_overrides
from learnlab.cli.conduct import Conductor
from learnlab.cli.explain import explained
from learnlab.cli.main import exit_on_refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.jobs import Request
from learnlab.runs.loading import absolute
from learnlab.runs.sweep import SweepFolder
from learnlab.runs.training import Work, prepare


class Bookends(Callback):
    """Does what must come before Hydra makes a run's folder, and after any sweeper has finished."""

    prepared: ClassVar[list[Work]] = []

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        # Hydra turns a callback's exceptions into warnings, but lets an exit through.
        with exit_on_refusal(), explained("train", parse_arguments([])):
            self.prepared.append(prepare([run_request(config)]))

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        if config.hydra.runtime.choices["hydra/sweeper"] == "grid":
            return  # it closes its own sweeps, where an error is not muffled
        folder = SweepFolder(absolute(config.hydra.sweep.dir))
        if not folder.exists():
            folder.write([RunFolder(path.parent).request() for path in sorted(folder.path.rglob("run.json"))])
        Conductor().close_sweep(folder)


def task(config: DictConfig) -> float:
    """Train one run: the only one, or a trial that another launcher than `batch` has started."""
    hydra = HydraConfig.get()
    if Bookends.prepared:
        work = Bookends.prepared.pop()
    else:
        work = prepare([Request(absolute(hydra.runtime.output_dir), plain(config), task_overrides(hydra))])
    if hydra.mode == RunMode.MULTIRUN:
        path = work.jobs[0].request.path
        Conductor().train(work, path)
        return score(RunFolder(path))
    return conclude(Conductor().run(work))


def conclude(folder: RunFolder) -> float:
    """A single run that diverged exits with 1."""
    record = folder.record()
    if record["status"] == "diverged":
        print(
            f"learnlab: the run diverged by step {record['step']}. Try a smaller optimizer.lr.",
            file=sys.stderr,
        )
        sys.exit(1)
    return score(folder)


def score(folder: RunFolder) -> float:
    """What a searching sweeper minimizes: the validation loss, or the objective where there is none."""
    metrics = folder.record()["metrics"]
    value = metrics.get("val_loss", metrics.get("objective"))
    return float("inf") if value is None else value
