"""What `learnlab eval` left in a run's folder."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from learnlab.report.commands import eval_command
from learnlab.report.reading import DAMAGE, explain
from learnlab.report.tables import Table, cell, file_name, is_share
from learnlab.runs.folder import read_versioned

_REQUEST = ("format", "analysis", "settings", "run")


class Analysed(NamedTuple):
    title: str
    command: str
    values: dict[str, str]
    notes: list[str]
    pictures: list[Path]


def analysis_folders(run: Path) -> list[Path]:
    return sorted(path.parent for path in run.glob("eval/*/summary.json"))


def analysis_tables(folder: Path) -> list[Table]:
    """Of the analyses of a whole sweep or comparison: its means if it has them, or else a row a run."""
    tables = []
    for place in analysis_folders(folder):
        path = next((place / name for name in ("means.csv", "runs.csv") if (place / name).is_file()), None)
        if path and not path.is_symlink():
            tables.append(
                Table(f"eval-{file_name(place.name)}", f"Analysis: {place.name}", pd.read_csv(path))
            )
    return tables


def read_analysis(folder: Path, title: str) -> Analysed:
    try:
        summary = read_versioned(folder / "summary.json")
        command = eval_command(folder.parents[1], summary["analysis"], summary["settings"])
        notes = [f"Assumed: {text}" for text in summary.get("assumptions", ())]
        notes += [f"Warning: {text}" for text in summary["warnings"]]
        values = {name: _text(name, value) for name, value in summary.items() if _is_shown(name, value)}
    except DAMAGE as error:
        return Analysed(title, "", {}, [explain(error, folder / "summary.json")], [])
    # A link in someone else's folder could put any file of the reader's into a page that they then share.
    pictures = [path for path in sorted(folder.glob("[!.]*.png")) if path.is_file() and not path.is_symlink()]
    return Analysed(title, command, values, notes, pictures)


def _is_shown(name: str, value: Any) -> bool:
    return name not in _REQUEST and not isinstance(value, dict | list | None)


def _text(name: str, value: Any) -> str:
    return cell(value, isinstance(value, float) and is_share(name)).text
