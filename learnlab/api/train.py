"""Trains one run, or a sweep."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from learnlab.api.runner import Runner, arguments_from, library_call
from learnlab.config.arguments import explained
from learnlab.config.composition import choice, is_multirun, run_spec, task_overrides
from learnlab.config.job_settings import job_environment, run_as_job
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.run import Run
from learnlab.training.execution import prepare

if TYPE_CHECKING:  # a single run does without it
    import pandas as pd


@library_call()
def train(overrides: Sequence[str] = (), *, quiet: bool = False) -> "Run | pd.DataFrame":
    """Train a model, as `learnlab train` does.

    Args:
        overrides: The words of the command line. With "-m" among them, it is a sweep.
        quiet: Whether to print no progress and no results.

    Returns:
        A `Run`. For a sweep, the metrics of all its trials as one long DataFrame.

    Raises:
        Refusal: If the config or the data is not accepted. No folder is then made.

    Examples:
        >>> run = learnlab.train(["optimizer=adam", "optimizer.lr=0.003"], quiet=True)
        >>> run.results["test_accuracy"] > 0.9
        True
    """
    from learnlab.api.sweep import sweep_grid

    arguments = arguments_from(overrides)
    with explained("train", arguments):
        config = arguments.compose_command("train")
        with job_environment(config):
            if not is_multirun(config):
                return Run(train_run(config, quiet), trust=True)
            if choice(config, "hydra/sweeper") != "grid":
                raise Refusal("Other choices of hydra/sweeper need the command line.")
            return sweep_grid(config, task_overrides(config.hydra), quiet).history()


def train_run(config: DictConfig, quiet: bool = False) -> RunFolder:
    """Check a composed config, and then train it."""
    work = prepare([run_spec(config)])
    run_as_job(config, lambda: Runner(quiet, config, here=True).run(work))
    return RunFolder(work.jobs[0].spec.path)
