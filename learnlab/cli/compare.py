"""`learnlab compare`."""

import sys

import pandas as pd
from omegaconf import DictConfig

from learnlab.api.compare import run_comparison


def task(config: DictConfig) -> None:
    conclude(run_comparison(config))


def conclude(verdicts: pd.DataFrame) -> None:
    """A comparison with nothing to rank exits with 1."""
    if verdicts["failed"].all():
        print("learnlab: every method diverged or collapsed, so there is no leader.", file=sys.stderr)
        sys.exit(1)
