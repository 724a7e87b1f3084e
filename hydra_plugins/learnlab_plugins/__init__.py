"""Hydra loads sweepers and launchers only from this namespace; the work is in learnlab.api.sweep.

Every Hydra program imports this module as it starts, so it imports learnlab only when it is used.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class BatchLauncher(Launcher):
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._config = config
        self._caller = hydra_context, task_function

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from learnlab.api.sweep import launch_batch

        return launch_batch(self._config, job_overrides, initial_job_idx, self._caller)


class GridSweeper(Sweeper):
    def __init__(self, params: Any) -> None:
        del params  # read from the config, as the Python interface does

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._config = config
        self._caller = hydra_context, task_function

    def sweep(self, arguments: list[str]) -> None:
        from learnlab.api.sweep import sweep_grid

        sweep_grid(self._config, arguments, hydra=self._caller)
