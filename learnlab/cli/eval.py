"""`learnlab eval`."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
from omegaconf import DictConfig

from learnlab.analysis.interface import Analysis
from learnlab.analysis.results import Evaluation, examine, reserve
from learnlab.analysis.subject import Subject
from learnlab.config.composing import plain
from learnlab.errors import Refusal
from learnlab.files import write_table
from learnlab.report.findings import draw, print_evaluation, print_evaluations
from learnlab.runs.folder import RunFolder
from learnlab.runs.loading import absolute, load_run
from learnlab.settings import Component, build, construct
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.loading import runs_in
from learnlab.studies.statistics import means_by_method

log = logging.getLogger(__name__)


class _Settings(Component):
    run: str
    analysis: Any
    output: str | None
    trust: bool


def task(config: DictConfig) -> None:
    evaluate_folder(plain(config), quiet=False)


def evaluate_folder(config: dict[str, Any], quiet: bool) -> Evaluation | pd.DataFrame:
    settings = construct(_Settings, config, "")
    analysis = build(Analysis, settings.analysis, "analysis")
    folder, output = absolute(settings.run), absolute(settings.output) if settings.output else None
    if (runs := runs_in(folder)) is None:
        evaluation = _evaluate(folder, analysis, output, settings.trust)
        if not quiet:
            print_evaluation(evaluation)
        return evaluation
    table, means = _evaluate_each(folder, runs, analysis, output, settings.trust), None
    path = reserve(analysis, folder, output)
    write_table(path / "runs.csv", table)
    if (comparison := ComparisonFolder(folder)).exists():
        means = means_by_method(table.drop(columns=["seed", "step"]), comparison.plan().settings.level)
        write_table(path / "means.csv", means)
    if not quiet:
        print_evaluations(table, means, path)
    return table


def _evaluate(run: Path, analysis: Analysis, output: Path | None, trust: bool) -> Evaluation:
    evaluation, findings = examine(Subject(load_run(str(run), trust), trust), analysis, output)
    for name, picture in findings.pictures.items():
        draw(picture, evaluation.path / f"{name}.png")
    return evaluation


def _evaluate_each(
    folder: Path, runs: dict[Path, dict[str, Any]], analysis: Analysis, output: Path | None, trust: bool
) -> pd.DataFrame:
    """A row a run. One that did not finish, or whose task is not the analysis's, has no results."""
    rows, warnings = [], dict[str, list[str]]()
    for run, labels in runs.items():
        name, row = run.relative_to(folder).as_posix(), {}
        if obstacle := _obstacle(RunFolder(run), analysis):
            warnings.setdefault(f"Left out, since it {obstacle}.", []).append(name)
        else:
            evaluation = _evaluate(run, analysis, output and output / name, trust)
            row = evaluation.values
            for warning in evaluation.summary["warnings"]:
                warnings.setdefault(warning, []).append(name)
        rows.append({"run": name} | labels | row)
    table = pd.DataFrame(rows)
    lines = [
        f"{first}{f' and {len(others)} more' if others else ''}: {warning}"
        for warning, (first, *others) in warnings.items()
    ]
    if "step" not in table:
        raise Refusal(f"{folder} has no run for analysis={analysis.name}. {' '.join(lines)}")
    for line in lines:
        log.warning("learnlab: warning: run %s", line)
    return table


def _obstacle(run: RunFolder, analysis: Analysis) -> str | None:
    if not run.exists():
        return "has not finished"
    record = run.record()
    if record["status"] != "finished":
        return "diverged" if record["status"] == "diverged" else "has not finished"
    if (schema := record["problem"].get("schema")) is None:
        return "has no model"
    return None if schema["task"] in analysis.tasks else f"has the task {schema['task']}"
