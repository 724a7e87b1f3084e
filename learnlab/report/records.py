"""Finds stored results, and reads them as data. What cannot be read becomes a status, not an error."""

import dataclasses
import datetime
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
import pydantic

from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.rows import Row
from learnlab.runs.sweep import OTHER_LENGTH, SweepFolder, has_another_length
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.imported.folder import ImportedFolder
from learnlab.studies.scaling.folder import ScalingFolder

MAX_FOLDERS = 100_000
# What reading raises when a file is missing, or is not of the shape that learnlab writes.
DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError)
KINDS: dict[str, Any] = {
    "comparison": ComparisonFolder,
    "scaling": ScalingFolder,
    "results": ImportedFolder,
    "sweep": SweepFolder,
    "run": RunFolder,
}
_COLUMNS = ("step", "grad_evals", "seconds", "objective")


class Found(NamedTuple):
    path: Path
    kind: str
    name: str


class Outcome(pydantic.BaseModel):
    """The part of run.json that a report shows."""

    status: Literal[
        "running",
        "killed",
        "finished",
        "collapsed",
        "diverged",
        "interrupted",
        "failed",
        "damaged",
        "not started",
        "other length",
    ]
    started: datetime.datetime | None = None
    step: int = 0
    steps: int = 0
    metrics: dict[str, float | None] = {}
    ranked_by: str | None = None
    maximized: list[str] = []
    seconds: dict[str, float] = {}
    group_size: int = 0
    on_host: bool = False
    timed_elsewhere: bool = False
    environment: dict[str, Any] = {}
    problem: dict[str, Any] = {}
    error: str = ""
    cause: str = ""
    warning: str = ""


@dataclasses.dataclass
class StoredTrial:
    """A run, on its own or in a sweep."""

    name: str
    spec: RunSpec
    outcome: Outcome
    damage: str = ""  # names a file that could not be read, once that has been tried
    curve: Callable[[], pd.DataFrame] | None = None  # of a row or a suite's stored run, which has no folder

    @property
    def status(self) -> str:
        return self.outcome.status

    @property
    def timed(self) -> bool:
        """Whether its seconds are its own, and those of compiled steps."""
        return self.outcome.group_size == 1 and not (self.outcome.on_host or self.outcome.timed_elsewhere)

    @property
    def seconds(self) -> float | None:
        return self.outcome.seconds.get("train") if self.timed else None

    @property
    def fault(self) -> str:
        """The last line of what went wrong, if anything did."""
        return self.damage or self.outcome.error.strip().rpartition("\n")[2]

    def history(self) -> pd.DataFrame | None:
        """metrics.csv, indexed by step. If it is unreadable, `fault` says why from then on."""
        if self.curve:
            return (curve := self.curve()).astype(float).set_axis(curve["step"].to_numpy())
        try:
            history = RunFolder(self.spec.path).history().astype(float)
            if history.empty and self.status != "finished":
                return None
            if missing := [name for name in _COLUMNS if name not in history]:
                raise ValueError(f"it has no {missing[0]}")
            return history.set_axis(history["step"].to_numpy("int64"))
        except DAMAGE as error:
            self.damage = explain(error, self.spec.path / "metrics.csv")
            return None


def read_trial(path: Path, name: str, planned: RunSpec | None = None, row: Row | None = None) -> StoredTrial:
    """`planned` is what a sweep asked of the trial, which may not have begun, or may have become a `row`."""
    folder, spec = row or RunFolder(path), planned or RunSpec(path, {}, [])
    if planned and not folder.exists():
        return StoredTrial(name, spec, Outcome(status="not started"))
    try:
        record = folder.record()
        spec, outcome = planned or _checked(RunFolder(path).spec()), Outcome.model_validate(record)
        outcome = outcome.model_copy(update={"status": folder.status(record)})
        if planned and has_another_length(planned, record):
            outcome = outcome.model_copy(update={"status": OTHER_LENGTH, "metrics": {}})
    except DAMAGE as error:
        return StoredTrial(name, spec, Outcome(status="damaged"), explain(error, path / "run.json"))
    return StoredTrial(name, spec, outcome, curve=row.history if row else None)


def read_trials(sweep: Path) -> list[StoredTrial]:
    folder = SweepFolder(sweep)
    return [
        read_trial(spec.path, spec.path.relative_to(sweep).as_posix(), spec, folder.rows.get(spec.path))
        for spec in map(_checked, folder.specs())
    ]


def _checked(spec: RunSpec) -> RunSpec:
    is_text = isinstance(spec.overrides, list) and all(isinstance(word, str) for word in spec.overrides)
    if not (is_text and isinstance(spec.config, dict)):
        raise Refusal(f"The stored config or overrides of {spec.path} are damaged.")
    return spec


def explain(error: Exception, path: Path) -> str:
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return f"{path} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}."
    reason = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
    return reason if isinstance(error, Refusal) else f"{path} is damaged: {reason}."


def tally(trials: Sequence[StoredTrial]) -> str:
    counts = Counter(trial.status for trial in trials)
    if len(trials) == 1:
        return trials[0].status
    return ", ".join(f"{count:,} {status}" for status, count in counts.most_common())


def find(root: Path) -> list[Found]:
    """The results at or below `root`, newest first. Hidden folders and links are not entered."""
    if not root.is_dir():
        problem = "is a file" if root.exists() else "does not exist"
        raise Refusal(f"run={root} {problem}. Give a run, a sweep, a comparison or a folder of them.")
    dated = []
    for count, (place, folders, files) in enumerate(os.walk(root)):
        if count == MAX_FOLDERS:
            raise Refusal(f"run={root} has over {MAX_FOLDERS:,} folders, the limit. Give one inside it.")
        path = Path(place)
        kind = next((kind for kind, folder in KINDS.items() if files and folder(path).exists()), None)
        folders[:] = [] if kind else [name for name in folders if not name.startswith(".")]
        if kind:
            name = root.name if path == root else path.relative_to(root).as_posix()
            marker = path / f"{kind}.json" if f"{kind}.json" in files else path
            dated.append((marker.lstat().st_mtime, Found(path, kind, name)))
    if not dated:
        raise Refusal(f"run={root} holds no run, sweep or comparison. Give the folder that learnlab printed.")
    return [found for _, found in sorted(dated, reverse=True)]
