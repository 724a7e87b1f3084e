"""`learnlab check`."""

import sys
from collections.abc import Iterator

from omegaconf import DictConfig

from learnlab.api.checking import findings
from learnlab.cli.hooks import Preflight
from learnlab.config.arguments import arguments_of
from learnlab.config.composing import task_overrides
from learnlab.studies.contract import Finding


def preflight(config: DictConfig) -> Iterator[Finding]:
    return findings(arguments_of(config).loader(), task_overrides(config.hydra))


def task(config: DictConfig) -> None:
    passed = True
    for finding in Preflight.result():
        print(f"{'ok    ' if finding.passed else 'FAILED'}  {finding.clause}: {finding.detail}", flush=True)
        passed &= finding.passed
    if not passed:
        sys.exit(1)
