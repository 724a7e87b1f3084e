"""verdict.json, which gives a program a study's verdicts, and says whether they meet `require`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from learnlab._system.files import read_json
from learnlab.config.plans import UNNAMED, Requirement
from learnlab.errors import UnmetRequirement
from learnlab.studies.statistics import REFERENCE_FAILED, TIE

NAME, FORMAT = "verdict.json", 1
_ESTIMATES = ("difference", "ratio", "score", "loss", "speedup")
_COLUMNS = [
    *("workload", "rung", "method", "verdict", "metric", "maximize", "mean", "ci_low", "ci_high"),
    *(f"{name}{end}" for name in _ESTIMATES for end in ("", "_low", "_high")),
    *("failed", "settings"),
]
_RIVAL_FAILED = "its rival failed"
_MEETING = {"better": ("better",), "not_worse": ("better", TIE, REFERENCE_FAILED, _RIVAL_FAILED)}
# What a rival's verdict against the reference says of the reference.
_MIRRORED = {"better": "worse", "worse": "better", "diverged": _RIVAL_FAILED, "collapsed": _RIVAL_FAILED}


class Question(NamedTuple):
    """What a study was asked."""

    level: float
    reference: str | None
    require: Requirement | None
    own_methods: list[str]  # the user's, which `require` is about


def require_met(folder: Path) -> None:
    """Raise unless the verdicts of a study that has just finished meet its `require`."""
    verdicts = read_json(folder / NAME)
    if unmet := verdicts["unmet"]:
        raise UnmetRequirement("\n  ".join([f"require={verdicts['require']} is not met.", *unmet]))


def content(question: Question, verdicts: pd.DataFrame, overall: pd.DataFrame | None) -> dict[str, Any]:
    """`verdicts` is comparison.csv or scaling.csv."""
    return {
        "format": FORMAT,
        "level": question.level,
        "reference": question.reference,
        "require": question.require,
        "unmet": list(_shortfalls(question, verdicts)),
        "verdicts": _records(verdicts),
        "overall": None if overall is None else _records(overall),
    }


def _shortfalls(question: Question, verdicts: pd.DataFrame) -> Iterator[str]:
    """Set each of the user's methods against the reference; or, if that is the only one, against the rest."""
    if question.require is None:
        return
    reference, meeting = question.reference, _MEETING[question.require]
    is_mirrored = question.own_methods == [reference]
    for row in verdicts.to_dict("records"):
        method, verdict, place = row["method"], row["verdict"], row.get("workload", row.get("rung"))
        where = "" if place == UNNAMED else f" on {place}"
        if method == reference:
            if is_mirrored and (row["failed"] or verdict != "reference"):
                yield f"{reference}{where}: {'a confirming run failed' if row['failed'] else verdict}"
        elif is_mirrored:
            # A remark after the semicolon is about the rival.
            if (mirrored := _MIRRORED.get(own := verdict.partition(";")[0], own)) not in meeting:
                yield f"{reference} against {method}{where}: {mirrored}"
        elif method in question.own_methods and verdict not in meeting:
            yield f"{method} against {reference}{where}: {verdict}"


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """JSON has null for a value that is missing, and for the end of an interval that is open."""
    return [
        {key: None if isinstance(own, float) and not math.isfinite(own) else own for key, own in row.items()}
        for row in table[[name for name in _COLUMNS if name in table]].to_dict("records")
    ]
