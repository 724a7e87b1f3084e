"""The commands as Python functions. Refused input raises `learnlab.Refusal`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.types import RunMode

from learnlab.api.runner import Runner
from learnlab.api.sweeping import sweep_grid
from learnlab.cli import compare as comparing
from learnlab.cli.eval import evaluate_folder
from learnlab.cli.resume import Length, continue_folder
from learnlab.config.arguments import Arguments, parse_arguments
from learnlab.config.composing import plain, run_request, task_overrides
from learnlab.config.explain import explained
from learnlab.config.job_settings import shared_environment
from learnlab.errors import Refusal
from learnlab.runs.loading import Run, absolute
from learnlab.runs.training import prepare
from learnlab.settings import construct
from learnlab.studies.loading import load


def train(overrides: Sequence[str] = (), *, quiet: bool = False) -> Any:
    """Like `learnlab train`. Returns a `Run`; with "-m" among the overrides, the sweep's long DataFrame."""
    arguments = _parsed(overrides)
    loader = arguments.loader()
    with explained("train", arguments), _own_hydra_config(), contextlib.ExitStack() as stack:
        config = loader.load_configuration(
            arguments.config_name or "train", arguments.overrides, RunMode.MULTIRUN
        )
        stack.enter_context(env_override(shared_environment(config)))
        if not arguments.multirun and config.hydra.mode != RunMode.MULTIRUN:
            config = loader.load_configuration(config.hydra.job.config_name, arguments.overrides, RunMode.RUN)
            return load(Runner(quiet, config, here=True).run(prepare([run_request(config)])).path, trust=True)
        if config.hydra.runtime.choices["hydra/sweeper"] != "grid":
            raise Refusal("Other choices of hydra/sweeper need the command line.")
        return sweep_grid(loader, config, task_overrides(config.hydra), quiet).history()


def compare(overrides: Sequence[str], *, quiet: bool = False) -> Any:
    """Like `learnlab compare`. Returns comparison.csv as a DataFrame."""
    arguments = _parsed(overrides)
    if arguments.multirun:
        raise Refusal("-m applies to `train`, not to `compare`.")
    with explained("compare", arguments), _own_hydra_config():
        config = arguments.loader().load_configuration(
            arguments.config_name or "compare", arguments.overrides, RunMode.RUN
        )
        with env_override(shared_environment(config)):
            comparison = comparing.preflight(config)
            comparing.conduct(comparison, Runner(quiet, config))
    return load(comparison.folder.path)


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
    continue_folder(absolute(path), length, trust, Runner(quiet))
    return load(path, trust=trust)


def evaluate(
    run: Run | str | os.PathLike[str],
    overrides: Sequence[str] = (),
    *,
    output: str | os.PathLike[str] | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Any:
    """Like `learnlab eval`. A run's result has `path`, `summary` (a dict) and `examples` (a DataFrame).

    For a sweep or a comparison, the result is a DataFrame with a row a run.
    """
    arguments = _parsed(overrides)
    if arguments.multirun:
        raise Refusal("-m applies to `train`, not to `evaluate`. Call it once for each setting.")
    if any(override.lstrip("+").startswith("run=") for override in arguments.overrides):
        raise Refusal("Give the run as the first argument, not as run=DIR among the overrides.")
    with explained("eval", arguments), _own_hydra_config():
        name = arguments.config_name or "eval"
        config = arguments.loader().load_configuration(name, arguments.overrides, RunMode.RUN)
        config.run = ""  # paths are set below, where nothing reads them as interpolations
        settings = plain(config) | {"run": os.fspath(run.path if isinstance(run, Run) else run)}
    settings |= ({"output": os.fspath(output)} if output else {}) | ({"trust": trust} if trust else {})
    return evaluate_folder(settings, quiet)


def _parsed(overrides: Sequence[str]) -> Arguments:
    if isinstance(overrides, str):
        raise Refusal(f"Give the overrides as a list, such as {overrides.split()}.")
    return parse_arguments(overrides)


@contextlib.contextmanager
def _own_hydra_config() -> Iterator[None]:
    """The caller may be a Hydra application itself, and must get its own config back."""
    callers = HydraConfig.instance().cfg
    try:
        yield
    finally:
        HydraConfig.instance().cfg = callers
