"""`learnlab resume`."""

from typing import Any

from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.api.resume import Length, continue_folder
from learnlab.api.runner import Runner
from learnlab.cli import compare, scale, train
from learnlab.config.composition import plain
from learnlab.settings import Component, construct
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.load import finished_tables
from learnlab.studies.scaling.folder import ScalingFolder


class _Settings(Component):
    run: str
    train: Any
    trust: bool
    output: str | None = None


def task(config: DictConfig) -> None:
    settings = construct(_Settings, plain(config), "")
    length = construct(Length, settings.train, "train")
    output = absolute(settings.output) if settings.output else None
    folder = continue_folder(absolute(settings.run), length, settings.trust, Runner(config=config), output)
    if isinstance(folder, ScalingFolder):
        scale.conclude(folder.finished_tables().scaling)
    elif isinstance(folder, ComparisonFolder):
        compare.conclude(finished_tables(folder).comparison)
    else:
        train.conclude(folder)
