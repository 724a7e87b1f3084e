"""`learnlab check`."""

import sys
from collections.abc import Iterator

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from learnlab.cli.hooks import Preflight
from learnlab.config.arguments import arguments_of
from learnlab.config.composing import plain, task_overrides
from learnlab.config.plain import leaves
from learnlab.runs.jobs import Request
from learnlab.runs.loading import absolute
from learnlab.studies.contract import Finding, check


def preflight(config: DictConfig) -> Iterator[Finding]:
    return findings(arguments_of(config).loader(), task_overrides(config.hydra))


def task(config: DictConfig) -> None:
    passed = True
    for finding in Preflight.result():
        print(f"{'ok    ' if finding.passed else 'FAILED'}  {finding.clause}: {finding.detail}", flush=True)
        passed &= finding.passed
    if not passed:
        sys.exit(1)


def findings(loader: ConfigLoader, overrides: list[str]) -> Iterator[Finding]:
    """Run the suite on a small problem: the chosen options' `check` lists amend it, and then `overrides`."""
    chosen = loader.load_configuration("train", overrides, RunMode.RUN)
    listed = [v for key, v in leaves(OmegaConf.to_container(chosen)) if key.endswith(".check")]
    overrides = [override for needed in listed for override in needed] + overrides
    chosen = loader.load_configuration("train", overrides, RunMode.RUN)
    small = ["train.precision=float64", *(["dataset.limit=256"] if "limit" in chosen.dataset else [])]
    if chosen.get("optimizer"):
        small += ["train.steps=40", *(["train.batch_size=32"] if chosen.train.batch_size != "full" else [])]
    if chosen.hydra.runtime.choices.get("model") == "mlp":
        small += ["model.hidden=[16]"]
    config = plain(loader.load_configuration("train", small + overrides, RunMode.RUN))
    return check(Request(absolute("."), config, overrides))
