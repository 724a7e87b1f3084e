"""What `learnlab eval` prints."""

import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from learnlab.analysis.results import TEXT_SEPARATOR, Evaluation
from learnlab.report.analyses import is_rate
from learnlab.report.terminal.results import SHOWN_TRIALS, print_table


def print_evaluation(evaluation: Evaluation) -> None:
    """The summary's single values. Its curves and groups are left to summary.json."""
    shown = {"analysis": evaluation.summary["analysis"]} | evaluation.values
    width = max(map(len, shown)) + 2
    for name, value in shown.items():
        print(f"{name:<{width}}{_text(name, value)}")
    if texts := evaluation.summary.get("texts"):  # a model could write a terminal's control codes
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", TEXT_SEPARATOR.join(texts))
        print(f"\n{text}\n")
    for assumption in evaluation.summary.get("assumptions", ()):
        print(f"Assumed: {assumption}")
    for warning in evaluation.summary["warnings"]:
        print(f"learnlab: warning: {warning}", file=sys.stderr)
    print(f"Results folder: {evaluation.path}")


def print_evaluations(runs: pd.DataFrame, means: pd.DataFrame | None, path: Path) -> None:
    """A comparison's means over its repeats, or else the first of a sweep's runs."""
    if means is None:
        shown = runs.head(SHOWN_TRIALS).to_dict("records")
        print_table(list(runs), [[_text(name, value) for name, value in row.items()] for row in shown])
        if len(runs) > len(shown):
            print(f"The other {len(runs) - len(shown)} are in runs.csv.")
    else:
        rows = [
            [
                *(row[name] for name in ("workload", "result", "method")),
                "{} ({}, {})".format(*(_text(row["result"], row[end]) for end in ("mean", "low", "high"))),
                str(row["runs"]),
            ]
            for row in means.to_dict("records")
        ]
        print_table(["workload", "result", "method", "mean and interval", "runs"], rows)
    print(f"Results folder: {path}")


def _text(name: str, value: Any) -> str:
    return format(value, ".2%" if is_rate(name) else ".5g") if isinstance(value, float) else str(value)
