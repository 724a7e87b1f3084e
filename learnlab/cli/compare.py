"""`learnlab compare`."""

import sys

import pandas as pd
from omegaconf import DictConfig

from learnlab.api.comparing import complete, planned
from learnlab.api.runner import Runner
from learnlab.cli.hooks import Preflight
from learnlab.config.composing import hydra_config
from learnlab.studies.comparison import Comparison


def preflight(config: DictConfig) -> Comparison:
    return planned(config)


def task(config: DictConfig) -> None:
    conclude(complete(Preflight.result(), Runner(config=hydra_config())))


def conclude(verdicts: pd.DataFrame) -> None:
    """A comparison with nothing to rank exits with 1."""
    if verdicts["failed"].all():
        print("learnlab: every method diverged or collapsed, so there is no leader.", file=sys.stderr)
        sys.exit(1)
