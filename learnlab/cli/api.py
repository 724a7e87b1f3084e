"""The commands as Python functions. Refused input raises `learnlab.Refusal`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from learnlab.cli.arguments import parse_arguments
from learnlab.cli.composing import run_request, task_overrides
from learnlab.cli.conduct import Conductor
from learnlab.cli.explain import explained
from learnlab.cli.resume import Length, continue_folder
from learnlab.cli.sweeping import sweep_grid
from learnlab.errors import Refusal
from learnlab.runs.loading import absolute, load
from learnlab.runs.training import prepare
from learnlab.settings import construct


def train(overrides: Sequence[str] = (), *, quiet: bool = False) -> Any:
    """Like `learnlab train`. Returns a `Run`; with "-m" among the overrides, the sweep's long DataFrame."""
    if isinstance(overrides, str):
        raise Refusal(f"Give the overrides as a list, such as {overrides.split()}.")
    arguments = parse_arguments(overrides)
    loader = arguments.loader()
    with explained("train", arguments), _own_hydra_config():
        config = loader.load_configuration(
            arguments.config_name or "train", arguments.overrides, RunMode.MULTIRUN
        )
        if not arguments.multirun and config.hydra.mode != RunMode.MULTIRUN:
            config = loader.load_configuration(config.hydra.job.config_name, arguments.overrides, RunMode.RUN)
            return load(Conductor(quiet).run(prepare([run_request(config)])).path, trust=True)
        choices = config.hydra.runtime.choices
        if (choices["hydra/sweeper"], choices["hydra/launcher"]) != ("grid", "batch"):
            raise Refusal("Other choices of hydra/sweeper and hydra/launcher need the command line.")
        return sweep_grid(loader, config, task_overrides(config.hydra), None, Conductor(quiet)).history()


def resume(
    path: str | os.PathLike[str],
    *,
    epochs: int | None = None,
    steps: int | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Any:
    """Like `learnlab resume`. Returns what `load` does."""
    length = construct(Length, {"epochs": epochs, "steps": steps}, "")
    return load(continue_folder(absolute(path), length, trust, Conductor(quiet)).path, trust=trust)


@contextlib.contextmanager
def _own_hydra_config() -> Iterator[None]:
    """The caller may be a Hydra application itself, and must get its own config back."""
    callers = HydraConfig.instance().cfg
    try:
        yield
    finally:
        HydraConfig.instance().cfg = callers
