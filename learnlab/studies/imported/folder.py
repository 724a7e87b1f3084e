"""The folder that `results=FILE` writes: the runs as they were read, and the tables made from them."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import pandas as pd
import pydantic

from learnlab._system.files import write_json, write_table
from learnlab.config.plans import Requirement
from learnlab.errors import Damage
from learnlab.runs.folder import locked, read_versioned, require_unused
from learnlab.settings import Component, construct
from learnlab.studies import verdict_file
from learnlab.studies.folder import read_study_table

FORMAT = 1
MANIFEST = "results.json"
# The first is the one that `load` returns.
TABLES = {
    "compare": ("comparison", "runs"),
    "scale": ("scaling", "trends", "lengths", "length_trends", "runs"),
}

# What tells how much a run's result varies: seeds that all the runs share, each method's own seeds, those of
# the other runs, the scatter of losses about smooth curves, or nothing.
Spread = Literal["paired", "unpaired", "pooled", "scatter", "unknown"]


class Record(Component):
    """results.json."""

    command: Literal["compare", "scale"]
    overrides: list[str]
    level: Annotated[float, pydantic.Field(gt=0, lt=1)]
    reference: str | None
    require: Requirement | None
    spread: Spread
    names: list[str]  # of the methods, workloads and rungs
    rows: dict[str, int]  # of each table


class Judged(NamedTuple):
    tables: dict[str, pd.DataFrame]  # as in TABLES
    spread: Spread


class ImportedFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return (self.path / MANIFEST).is_file() and (self.path / "runs.csv").is_file()

    def record(self) -> Record:
        content = read_versioned(self.path / MANIFEST, FORMAT)
        return construct(Record, {key: own for key, own in content.items() if key != "format"}, MANIFEST)

    def tables(self) -> dict[str, pd.DataFrame]:
        record = self.record()
        try:
            return {
                name: read_study_table(self.path / f"{name}.csv", record.rows[name], record.names)
                for name in TABLES[record.command]
            }
        except Damage as damage:
            raise Damage(f"{damage} The command in {MANIFEST} makes it again.") from damage

    def verdicts(self) -> pd.DataFrame:
        """comparison.csv or scaling.csv."""
        return next(iter(self.tables().values()))

    def require_usable(self) -> None:
        """Refuse a folder that holds anything but an earlier version of such tables."""
        if not self.exists():
            return require_unused(self.path)
        self.record()
        return None

    def write(self, record: Record, tables: dict[str, pd.DataFrame]) -> None:
        verdicts = tables[TABLES[record.command][0]]
        others = [name for name in verdicts["method"].unique() if name != record.reference]
        question = verdict_file.Question(record.level, record.reference, record.require, others)
        with locked(self.path):
            for name in {name for names in TABLES.values() for name in names} - tables.keys():
                (self.path / f"{name}.csv").unlink(missing_ok=True)
            write_json(self.path / MANIFEST, {"format": FORMAT} | dataclasses.asdict(record))
            for name, table in reversed(tables.items()):
                write_table(self.path / f"{name}.csv", table)
            write_json(self.path / verdict_file.NAME, verdict_file.content(question, verdicts, None))
