"""`learnlab eval`."""

from typing import Any

from omegaconf import DictConfig

from learnlab.analysis.interface import Analysis
from learnlab.analysis.results import Evaluation, examine
from learnlab.analysis.subject import Subject
from learnlab.cli.composing import plain
from learnlab.report.findings import draw, print_evaluation
from learnlab.runs.loading import absolute, load_run
from learnlab.settings import Component, build, construct


class _Settings(Component):
    run: str
    analysis: Any
    output: str | None
    trust: bool


def task(config: DictConfig) -> None:
    print_evaluation(evaluate_run(plain(config)))


def evaluate_run(config: dict[str, Any]) -> Evaluation:
    settings = construct(_Settings, config, "")
    analysis = build(Analysis, settings.analysis, "analysis")
    subject = Subject(load_run(settings.run, settings.trust), settings.trust)
    evaluation, findings = examine(subject, analysis, absolute(settings.output) if settings.output else None)
    for name, picture in findings.pictures.items():
        draw(picture, evaluation.path / f"{name}.png")
    return evaluation
