"""Analyses a stored run, or each run of a sweep or a comparison."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from learnlab._system.files import absolute, write_table
from learnlab.analysis.interface import Analysis
from learnlab.analysis.results import Evaluation, examine, reserve
from learnlab.analysis.subject import Subject
from learnlab.api.runner import arguments_from, library_call
from learnlab.config.arguments import explained
from learnlab.config.composition import is_typed, plain
from learnlab.config.user_code import code_checksums
from learnlab.errors import Refusal
from learnlab.options import with_option_names
from learnlab.report.findings import draw
from learnlab.report.terminal.analyses import print_evaluation, print_evaluations
from learnlab.runs.folder import RunFolder
from learnlab.runs.run import Run, load_run
from learnlab.settings import Component, build, construct
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.load import runs_in
from learnlab.studies.statistics import means_by_method

log = logging.getLogger(__name__)


class _Settings(Component):
    run: str
    analysis: Any
    output: str | None
    trust: bool


@library_call()
def evaluate(
    run: Run | str | os.PathLike[str],
    overrides: Sequence[str] = (),
    *,
    output: str | os.PathLike[str] | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Evaluation | pd.DataFrame:
    """Analyse a trained model, as `learnlab eval` does.

    Args:
        run: A run, or the folder of a run, a sweep or a comparison.
        overrides: The analysis and its keys.
        output: The folder for the results; by default one inside the run's.
        trust: Whether classes that the folder names outside learnlab may be imported.
        quiet: Whether to print no results.

    Returns:
        An `Evaluation`, with `path`, `summary` and `examples`. For a sweep or a comparison, a DataFrame with
        a row a run.

    Examples:
        >>> run = learnlab.train(["train.steps=50"], quiet=True)
        >>> found = learnlab.evaluate(run, ["analysis=fgsm", "analysis.eps=0.1"], quiet=True)
        >>> found.summary["robust_accuracy"] < found.summary["clean_accuracy"]
        True
    """
    arguments = arguments_from(overrides)
    with explained("eval", arguments):
        config = arguments.compose_command("eval")
        if is_typed(config, "run"):
            raise Refusal("Give the run as the first argument, not as run=DIR among the overrides.")
        config.run = ""  # paths are set below, where nothing reads them as interpolations
        settings = plain(config) | {"run": os.fspath(run.path if isinstance(run, Run) else run)}
    settings |= ({"output": os.fspath(output)} if output else {}) | ({"trust": trust} if trust else {})
    return evaluate_folder(settings, quiet)


def evaluate_folder(config: dict[str, Any], quiet: bool) -> Evaluation | pd.DataFrame:
    settings = construct(_Settings, config, "")
    code_checksums(with_option_names(config))  # notes the version of a user's analysis, before it is imported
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
        return record["status"] if record["status"] in ("diverged", "collapsed") else "has not finished"
    if (schema := record["problem"].get("schema")) is None:
        return "has no model"
    return None if schema["task"] in analysis.tasks else f"has the task {schema['task']}"
