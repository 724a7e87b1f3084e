"""A run's metrics.csv, and the check that it has the rows which its run.json implies."""

import csv
import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from learnlab._system.files import write_text
from learnlab.errors import Damage

if TYPE_CHECKING:  # a single run does without it
    import pandas as pd

COMPLETED = ("finished", "collapsed")  # with these statuses, a run has final metrics
DONE = (*COMPLETED, "diverged")  # with these, there is nothing left to train
_ENDED = (*DONE, "interrupted")  # with these, every row up to the record's step is written


class History:
    """The file, read once. Blank lines, and a last line that a kill cut short, are not rows."""

    def __init__(self, path: Path, record: dict[str, Any] | None) -> None:
        self._path, self._record = path, record or {"status": "running"}
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
        lines = [line for line in text[: text.rfind("\n") + 1].split("\n") if line.strip()]
        self.has_cut_line = bool(text[text.rfind("\n") + 1 :].strip())
        self._header, *self._lines = lines or [""]
        is_header = (
            self._header.startswith("step,") and self._header.isprintable() and "�" not in self._header
        )
        self._names = next(csv.reader([self._header])) if is_header else []
        self._rows: list[dict[str, float]] = []  # those before the first line that is not a row
        for line in self._lines:
            try:
                self._rows.append(dict(zip(self._names, map(float, line.split(",")), strict=True)))
            except ValueError:
                break

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        if fault := self.fault():
            raise Damage(f"{fault} `learnlab resume` makes it again.")
        return (
            pd.read_csv(io.StringIO("\n".join([self._header, *self._lines])))
            if self._lines
            else pd.DataFrame()
        )

    def columns(self) -> dict[str, list[float | None]]:
        """For JSON, with None for a value that is not finite."""
        return {n: [row[n] if math.isfinite(row[n]) else None for row in self._rows] for n in self._names}

    def fault(self) -> str | None:
        """What is wrong with the file, if anything is."""
        steps, due = [row["step"] for row in self._rows], self._due_steps()
        if len(self._rows) < len(self._lines) or (self._header and not self._names):
            reason = (
                f"row {len(self._rows) + 1} cannot be read" if self._names else "its header cannot be read"
            )
        elif steps[: len(due)] != due[: len(steps)] or len(steps) > len(due):
            reason = "its steps are not those that the run evaluated"
        elif len(steps) < len(due):
            reason = f"it has no row for step {due[len(steps)]:.0f}"
        elif self._is_another_runs():
            reason = "its last row is not the result in run.json"
        else:
            return None
        return f"{self._path} is damaged: {reason}." if self._path.exists() else f"{self._path} is missing."

    def sound_until(self, period: int) -> int:
        """The first multiple of `period` that has no sound row. A run can go on from no later step."""
        rows = [] if self._is_another_runs() else self._rows
        return period * next((i for i, row in enumerate(rows) if row["step"] != i * period), len(rows))

    def rewind(self, step: int, period: int) -> list[dict[str, float]]:
        """Keep the rows that a run evaluated every `period` steps has before `step`, and return them."""
        if kept := self._lines[: -(-step // period)]:
            write_text(self._path, "\n".join([self._header, *kept, ""]))
            return self._rows[: len(kept)]
        self._path.unlink(missing_ok=True)
        return []

    def drop_cut_line(self) -> None:
        write_text(self._path, "\n".join([self._header, *self._lines, ""]))

    def _due_steps(self) -> list[float]:
        steps, status = [row["step"] for row in self._rows], self._record["status"]
        last = self._record["step"] if status in _ENDED else max(steps, default=-1)
        seen = max(1, steps[1] if len(steps) > 1 else last + 1)
        period = self._record.get("eval_every", seen)  # a folder may have lost its record
        # Of a last step that damage has made huge, a few multiples are enough to show the fault.
        due = [number * period for number in range(min(int(last // period), len(steps)) + 1)]
        is_evaluated = status != "interrupted" and due and due[-1] != last
        return [*due, last] if is_evaluated else due

    def _is_another_runs(self) -> bool:
        if self._record["status"] not in COMPLETED or not self._rows:
            return False
        final = self._record["metrics"]
        step = final.get("kept_step", self._record["step"])
        row = next((row for row in self._rows if row["step"] == step), {})
        shared = [name for name in row if final.get(name) is not None]
        return not all(math.isclose(row[name], final[name], rel_tol=1e-6) for name in shared)


def append_rows(path: Path, rows: list[dict[str, float]]) -> None:
    """A file that has begun keeps its columns, whatever these rows have."""
    with path.open("a+", encoding="utf-8", newline="") as file:
        file.seek(0)
        header = next(csv.reader([file.readline().removeprefix("\ufeff")]), None)
        file.seek(0, io.SEEK_END)
        # It writes floats by repr, which round-trips.
        writer = csv.DictWriter(file, header or list(rows[0]), "nan", "ignore", lineterminator="\n")
        if not header:
            writer.writeheader()
        writer.writerows(rows)
