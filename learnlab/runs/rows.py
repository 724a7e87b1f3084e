"""rows.jsonl: a line for each of a sweep's finished trials that keeps no model, in place of its folder."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from learnlab._system.files import sync, write_text
from learnlab.config.plain import Config
from learnlab.runs.checkpoints import Origin
from learnlab.runs.folder import Record, RunFolder, origin_of, require_known_format
from learnlab.runs.migrations.configs import migrate_config

if TYPE_CHECKING:  # a single run does without it
    import pandas as pd

log = logging.getLogger(__name__)

ROWS = "rows.jsonl"
_OF_A_FOLDER = ("copies", "problem", "has_encoding")  # in run.json


class Row:
    """It is read as a finished `RunFolder` is."""

    def __init__(self, sweep: Path, content: dict[str, Any]) -> None:
        self.path, self.content = sweep / str(int(content["trial"])), content
        self._config, self._record = migrate_config(content["config"]), content["record"]
        self._history: dict[str, list[float | None]] = content["history"]
        require_known_format(self._record["format"], sweep / ROWS)

    @staticmethod
    def of(source: "RunFolder | Row", path: Path, config: Config, is_tested: bool) -> "Row":
        """A finished run as the trial at `path`, which is to have test metrics only if it `is_tested`."""
        record = {key: value for key, value in source.record().items() if key not in _OF_A_FOLDER}
        metrics = {n: own for n, own in record["metrics"].items() if is_tested or not n.startswith("test_")}
        history = source.content["history"] if isinstance(source, Row) else source.read_history().columns()
        content = {"trial": int(path.name), "config": config, "history": history}
        return Row(path.parent, content | {"record": record | {"metrics": metrics, "has_model": False}})

    def exists(self) -> bool:
        return True

    def config(self) -> Config:
        return self._config

    def record(self) -> Record:
        return self._record

    def status(self, record: Record) -> str:
        return record["status"]

    def origin(self) -> Origin:
        return origin_of(self._record)

    def history(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._history, dtype=float).astype({"step": int, "grad_evals": int})


def read_rows(sweep: Path) -> Iterator[Row]:
    """A line that cannot be read is passed over, so that its trial is trained again."""
    path = sweep / ROWS
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n") if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            yield from [Row(sweep, json.loads(line))] if line.strip() else []
        except (json.JSONDecodeError, LookupError, TypeError):
            log.warning("%s is damaged: line %d is not a whole trial, and is passed over.", path, number)


def write_rows(sweep: Path, rows: Iterable[Row]) -> None:
    """They are on the disk when it returns, so that their folders can go."""
    sweep.mkdir(parents=True, exist_ok=True)
    write_text(sweep / ROWS, "".join(json.dumps(row.content, separators=(",", ":")) + "\n" for row in rows))
    sync([sweep / ROWS, sweep])
