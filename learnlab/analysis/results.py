"""Runs an analysis and finds its results a folder, without ever replacing a different result."""

import dataclasses
import itertools
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

from learnlab._system.files import CONF, require_writable, write_json, write_table, write_text
from learnlab.analysis.interface import Analysis, Findings
from learnlab.analysis.subject import Subject
from learnlab.config.user_code import code_checksums
from learnlab.engine.device import compilation_cache, computing_in
from learnlab.errors import Refusal
from learnlab.interfaces import Context
from learnlab.runs.outputs import data_paths, require_outside

FORMAT = 1
TEXT_SEPARATOR = "\n\n-----\n\n"


class Evaluation(NamedTuple):
    """What `learnlab eval` wrote."""

    path: Path
    summary: dict[str, Any]
    examples: pd.DataFrame

    @property
    def values(self) -> dict[str, Any]:
        """The summary's single results, without its curves and groups."""
        return single_values(self.summary)


def single_values(summary: dict[str, Any]) -> dict[str, Any]:
    asked = ("format", "analysis", "run")
    return {k: v for k, v in summary.items() if k not in asked and not isinstance(v, dict | list | None)}


def examine(subject: Subject, analysis: Analysis, output: Path | None) -> tuple[Evaluation, Findings]:
    """Write summary.json and examples.csv. The pictures are left to the caller."""
    if subject.schema.task not in analysis.tasks:
        raise Refusal(
            f"analysis={analysis.name} is for {' or '.join(analysis.tasks)} tasks, and this run's is "
            f"{subject.schema.task}. `learnlab list` shows the other analyses."
        )
    spec = _spec(analysis, subject.run.path) | {"step": subject.step}
    if output:
        require_outside(output, data_paths(subject.run.path))
    _require_room(subject.run.path, output, spec, [])
    problem = subject.problem if analysis.reads_data else None
    analysis.check_needs(f"analysis={analysis.name}", Context(subject.schema, problem))
    with compilation_cache(), computing_in(subject.predictor.precision):
        findings = analysis(subject)
    written = ["samples.txt"] if "texts" in findings.summary else []
    path = _claim(subject.run.path, output, spec, written + [f"{name}.png" for name in findings.pictures])
    warnings = list(dict.fromkeys([*subject.warnings, *_unused(subject, analysis), *findings.warnings]))
    summary = spec | _plain(findings.summary) | {"warnings": warnings}
    write_json(path / "summary.json", summary)
    write_table(path / "examples.csv", findings.examples)
    if "texts" in summary:
        write_text(path / "samples.txt", TEXT_SEPARATOR.join(summary["texts"]) + "\n")
    return Evaluation(path, summary, findings.examples), findings


def reserve(analysis: Analysis, folder: Path, output: Path | None) -> Path:
    """Make the folder for an analysis of all the runs in `folder`. Its summary.json says what was asked."""
    spec = _spec(analysis, folder)
    path = _claim(folder, output, spec, ["runs.csv", "means.csv"])
    write_json(path / "summary.json", spec)
    return path


def _spec(analysis: Analysis, run: Path) -> dict[str, Any]:
    settings = dataclasses.asdict(analysis)
    spec = {"format": FORMAT, "analysis": analysis.name, "settings": settings, "run": str(run)}
    code = code_checksums({"_target_": f"{type(analysis).__module__}.{type(analysis).__name__}"})
    return _plain(spec | ({"code": code} if code else {}))


def _unused(subject: Subject, analysis: Analysis) -> list[str]:
    """Warnings of the settings that were moved from their defaults to no effect."""
    path = CONF / "analysis" / f"{analysis.name}.yaml"
    usual = yaml.safe_load(path.read_text(encoding="utf-8")) if path.exists() else {}
    unused = {key.removeprefix("analysis."): reason for key, reason in analysis.unused_keys(subject).items()}
    return [
        f"analysis.{name} has no effect: {reason}."
        for name, reason in unused.items()
        if _plain(getattr(analysis, name)) != usual.get(name)
    ]


def _holds(folder: Path, spec: dict[str, Any]) -> bool:
    """Whether the folder has an earlier result of this very spec."""
    try:
        stored = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return False
    return isinstance(stored, dict) and all(stored.get(key) == value for key, value in spec.items())


def _claim(run: Path, output: Path | None, spec: dict[str, Any], files: list[str]) -> Path:
    """Make `output`; or else the first of eval/NAME, eval/NAME-2, ... that is new or holds this spec.

    Creating that is what reserves it.
    """
    _require_room(run, output, spec, files)
    if output:
        output.mkdir(parents=True, exist_ok=True)
        return output
    for number in itertools.count(1):
        folder = run / "eval" / (spec["analysis"] + (f"-{number}" if number > 1 else ""))
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if not _holds(folder, spec):
                continue
        break
    return folder


def _require_room(run: Path, output: Path | None, spec: dict[str, Any], files: list[str]) -> None:
    require_writable(output or run / "eval", "output")
    for name in ("summary.json", "examples.csv", *files):
        if output and (output / name).exists() and not _holds(output, spec):
            raise Refusal(
                f"output={output} already holds a {name} that is not from this run with these settings. "
                "Choose another folder, or leave output unset."
            )


def _plain(value: Any) -> Any:
    """As JSON holds it: null stands for a number that is not finite."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "dtype"):
        return _plain(np.asarray(value).tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
