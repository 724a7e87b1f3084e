"""Hydra callbacks, for what must happen outside a task."""

import importlib
import os
from typing import Any, ClassVar

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from learnlab.cli.process import exit_on_refusal, set_environment
from learnlab.config.arguments import arguments_of
from learnlab.config.explain import explained
from learnlab.config.job_settings import LOCAL_LAUNCHERS, shared_environment


class Preflight(Callback):
    """Runs a command's `preflight` before Hydra makes the run's folder, so a refusal leaves nothing."""

    _results: ClassVar[list[Any]] = []

    def __init__(self, command: str) -> None:
        self._command = command

    @classmethod
    def result(cls) -> Any:
        """What `preflight` returned; None in a sweep's job, where it is not called."""
        result = cls._results.pop() if cls._results else None
        if isinstance(result, Exception):
            raise result
        return result

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        # Hydra turns a callback's exceptions into warnings, but lets an exit through.
        try:
            with exit_on_refusal(), explained("train", arguments_of(config)):
                set_environment(shared_environment(config))
                _share_gpus_with_jobs(config)
                self._results.append(
                    importlib.import_module(f"learnlab.cli.{self._command}").preflight(config)
                )
        except Exception as crash:
            self._results.append(crash)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        _share_gpus_with_jobs(config)
        if config.hydra.runtime.choices["hydra/launcher"] in LOCAL_LAUNCHERS:
            with exit_on_refusal():
                set_environment(shared_environment(config))

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        importlib.import_module("learnlab.cli.train").after_sweep(config)


def _share_gpus_with_jobs(config: DictConfig) -> None:
    """Each JAX process would otherwise claim three quarters of a GPU, this one before any job."""
    if config.hydra.runtime.choices["hydra/launcher"] == "submitit_local":
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
