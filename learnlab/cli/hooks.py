"""The Hydra callback that ends a sweep, whichever sweeper and launcher ran it."""

import importlib
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig


class CloseSweep(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        importlib.import_module("learnlab.cli.train").after_sweep(config)
