"""`learnlab scale`."""

import sys

import pandas as pd
from omegaconf import DictConfig

from learnlab.api.scale import run_scaling


def task(config: DictConfig) -> None:
    conclude(run_scaling(config))


def conclude(scaling: pd.DataFrame) -> None:
    """A study that measured no speed-up exits with 1."""
    is_reference = scaling["speedup_low"] == scaling["speedup_high"]
    if scaling["speedup"][~is_reference].isna().all():
        print("learnlab: runs diverged or collapsed on every rung, so there is no speed-up.", file=sys.stderr)
        sys.exit(1)
