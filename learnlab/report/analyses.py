"""What `learnlab eval` left in a run's folder."""

from pathlib import Path
from typing import NamedTuple

from PIL import Image

from learnlab._system.files import read_table
from learnlab.analysis.results import single_values
from learnlab.config.commands import eval_command
from learnlab.errors import Damage
from learnlab.report.tables import Table, cell, file_name
from learnlab.runs.folder import read_versioned


class Analysed(NamedTuple):
    title: str
    command: str
    values: dict[str, str]
    notes: list[str]
    pictures: list[Path]


def analysis_folders(run: Path) -> list[Path]:
    names = ("summary.json", "examples.csv", "runs.csv")
    return sorted({path.parent for name in names for path in run.glob(f"eval/*/{name}")})


def analysis_tables(folder: Path) -> list[Table]:
    """Of the analyses of a whole sweep or comparison: its means if it has them, or else a row a run."""
    tables = []
    for place in analysis_folders(folder):
        path = next((place / name for name in ("means.csv", "runs.csv") if (place / name).is_file()), None)
        if path and not path.is_symlink():
            tables.append(Table(f"eval-{file_name(place.name)}", f"Analysis: {place.name}", read_table(path)))
    return tables


def read_analysis(folder: Path, title: str) -> Analysed:
    summary = read_versioned(folder / "summary.json")
    command = eval_command(folder.parents[1], summary["analysis"], summary["settings"])
    notes = [f"Assumed: {text}" for text in summary.get("assumptions", ())]
    notes += [f"Sample: {text}" for text in summary.get("texts", ())[:3]]
    notes += [f"Warning: {text}" for text in summary["warnings"]]
    values = {
        name: cell(value, isinstance(value, float) and is_rate(name)).text
        for name, value in single_values(summary).items()
    }
    # A link in someone else's folder could put any file of the reader's into a page that they then share.
    pictures = [path for path in sorted(folder.glob("[!.]*.png")) if path.is_file() and not path.is_symlink()]
    for path in pictures:
        try:
            with Image.open(path, formats=["PNG"]) as picture:
                picture.verify()
        except (OSError, SyntaxError, ValueError) as error:
            raise Damage(f"{path} is damaged. `learnlab eval` makes it again.") from error
    return Analysed(title, command, values, notes, pictures)


def is_rate(name: str) -> bool:
    """Whether a value of an analysis's summary is shown as a percentage."""
    return "accuracy" in name or (name.endswith("_error") and name != "standard_error")
