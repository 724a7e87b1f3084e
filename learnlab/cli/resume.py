"""`learnlab resume`."""

import dataclasses
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from learnlab.api.runner import Runner
from learnlab.cli import compare, train
from learnlab.config.composing import hydra_config, plain
from learnlab.config.plain import require_trust
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.loading import absolute, open_folder
from learnlab.runs.resuming import remaining_work
from learnlab.runs.sweep import SweepFolder
from learnlab.settings import Component, Count, construct
from learnlab.studies.comparison import Comparison
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.loading import load


class Length(Component):
    epochs: Count | None
    steps: Count | None


class _Settings(Component):
    run: str
    train: Any
    trust: bool


def task(config: DictConfig) -> None:
    settings = construct(_Settings, plain(config), "")
    length = construct(Length, settings.train, "train")
    folder = continue_folder(absolute(settings.run), length, settings.trust, Runner(config=hydra_config()))
    if isinstance(folder, RunFolder):
        train.conclude(folder)
    if isinstance(folder, ComparisonFolder):
        compare.conclude(load(folder.path))


def continue_folder(
    path: Path, length: Length, trust: bool, runner: Runner
) -> RunFolder | SweepFolder | ComparisonFolder:
    if (comparison := ComparisonFolder(path)).exists():
        if length.epochs or length.steps:
            raise Refusal("A comparison cannot be extended: its methods were tuned for its length.")
        plan = comparison.plan()
        for method in plan.methods:
            require_trust(method.config, path, trust, plan.config_dir)
        compare.conduct(Comparison(plan, comparison), runner)
        return comparison
    folder = open_folder(path)
    work, listed = remaining_work(folder, length.epochs, length.steps, trust)
    typed = [f"train.{key}={value}" for key, value in dataclasses.asdict(length).items() if value]
    if isinstance(folder, RunFolder):
        runner.run(work, typed)
    else:
        runner.sweep(work, folder, listed, typed)
    return folder
