"""`learnlab check`."""

import sys

from omegaconf import DictConfig

from learnlab.api.check import findings
from learnlab.config.arguments import arguments_of


def task(config: DictConfig) -> None:
    passed = True
    for finding in findings(arguments_of(config)):
        print(f"{'ok    ' if finding.passed else 'FAILED'}  {finding.clause}: {finding.detail}", flush=True)
        passed &= finding.passed
    if not passed:
        sys.exit(1)
