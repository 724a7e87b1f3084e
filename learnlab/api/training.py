"""Trains one run, or a sweep."""

from collections.abc import Sequence
from typing import Any

from learnlab.api.calling import arguments_from, library_call
from learnlab.api.runner import Runner
from learnlab.api.sweeping import sweep_grid
from learnlab.config.composing import choice, is_multirun, run_request, task_overrides
from learnlab.config.explain import explained
from learnlab.config.job_settings import job_environment
from learnlab.config.overrides import parsed
from learnlab.errors import Refusal
from learnlab.runs.training import prepare
from learnlab.studies.loading import load


@library_call()
def train(overrides: Sequence[str] = (), *, quiet: bool = False) -> Any:
    """Like `learnlab train`. Returns a `Run`; with "-m" among the overrides, the sweep's long DataFrame."""
    arguments = arguments_from(overrides)
    name = arguments.config_name or "train"
    with explained("train", arguments):
        config = arguments.compose(name, arguments.overrides, sweeping=True)
        if arguments.multirun or is_multirun(config):
            if choice(config, "hydra/sweeper") != "grid":
                raise Refusal("Other choices of hydra/sweeper need the command line.")
            with job_environment(config):
                return sweep_grid(config, task_overrides(config.hydra), quiet).history()
        if any(parsed(override).is_sweep_override() for override in arguments.overrides):
            config = arguments.compose(name, arguments.overrides)  # which says that they need -m
        with job_environment(config):
            folder = Runner(quiet, config, here=True).run(prepare([run_request(config)]))
    return load(folder.path, trust=True)
