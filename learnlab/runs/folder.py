"""A run's folder: its config, its record (run.json) and its history (metrics.csv)."""

import contextlib
import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
import yaml

from learnlab.errors import Refusal
from learnlab.files import read_json, require_writable, write_json, write_text
from learnlab.runs.config import Config, YamlDumper, YamlLoader, difference
from learnlab.runs.jobs import Job, Request

FORMAT = 1
Record = dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._config = path / ".hydra" / "config.yaml"
        self._overrides = path / ".hydra" / "overrides.yaml"
        self._encoding = path / "inputs.json"
        self._record = path / "run.json"
        self._history = path / "metrics.csv"

    def exists(self) -> bool:
        return self._record.is_file()

    def request(self) -> Request:
        """The stored config, as plain YAML: an interpolation in someone else's folder stays text."""
        config_dir = self.record().get("config_dir") if self.exists() else None
        return Request(self.path, read_yaml(self._config, dict), read_yaml(self._overrides, list), config_dir)

    def config(self) -> Config | None:
        """None if the run has not begun."""
        return read_yaml(self._config, dict) if self._config.is_file() else None

    def record(self) -> Record:
        return read_versioned(self._record)

    def history(self) -> pd.DataFrame:
        text = self._whole_rows()
        return pd.read_csv(io.StringIO(text)) if text else pd.DataFrame()

    def check(self, job: Job, config: Config) -> None:
        """Refuse unless the folder is new, or holds `config` with this job's data and code."""
        if (stored := self.config()) is not None and (changed := difference(stored, config)):
            raise Refusal(
                f"{self.path} holds another run: {changed}. Choose another folder, or continue that run "
                "with `learnlab resume`."
            )
        if not self.exists():
            require_unused(self.path)
            return
        environment = self.record()["environment"]
        for what, found in (("data", job.data_checksum), ("code", job.code_checksums)):
            if environment[f"{what}_checksum"] != found:
                raise Refusal(f"{self.path} was made with other {what} than this. Choose another folder.")

    def write_request(self, request: Request) -> None:
        self._config.parent.mkdir(exist_ok=True)
        for path, content in ((self._overrides, request.overrides), (self._config, request.config)):
            write_text(path, yaml.dump(content, Dumper=YamlDumper, sort_keys=False, allow_unicode=True))

    def write_record(self, record: Record) -> None:
        write_json(self._record, {"format": FORMAT} | record)

    def encoding(self) -> dict[str, Any] | None:
        """How the user's raw inputs become the model's, where they are not plain arrays."""
        return read_json(self._encoding) if self._encoding.exists() else None

    def write_encoding(self, encoding: dict[str, Any]) -> None:
        write_json(self._encoding, encoding)

    def rewind(self, step: int, period: int) -> dict[str, str] | None:
        """Keep the rows that a run evaluated every `period` steps has before `step`; return the first."""
        header, *lines = self._whole_rows().splitlines(keepends=True) or [""]
        kept = [line for line in lines if (at := int(line.partition(",")[0])) < step and at % period == 0]
        if kept:
            write_text(self._history, header + "".join(kept))
            return next(csv.DictReader([header, kept[0]]))
        self._history.unlink(missing_ok=True)
        return None

    def append(self, rows: list[dict[str, float]]) -> None:
        with self._history.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")  # writes floats by repr, which round-trips
            if file.tell() == 0:
                writer.writerow(rows[0])
            writer.writerows(row.values() for row in rows)

    def _whole_rows(self) -> str:
        """metrics.csv without a last line that a kill cut short."""
        text = self._history.read_text(encoding="utf-8") if self._history.exists() else ""
        return text[: text.rfind("\n") + 1]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Create a folder and hold it against other processes. The system frees it if this one is killed."""
    lock = filelock.FileLock(path / ".lock", blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise Refusal(
            f"{path} is in use by another process. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise Refusal(f"Cannot write to {path}: {error.strerror}. Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()


def require_free(path: Path) -> None:
    """Refuse a folder that another process holds, creating nothing."""
    if (path / ".lock").exists():
        with locked(path):
            pass


def require_unused(path: Path) -> None:
    """Refuse a path that holds anything but hidden files and what Hydra or a shell writes before a task."""
    require_writable(path, "hydra.run.dir")
    for entry in path.iterdir() if path.exists() else ():
        if not entry.name.startswith(".") and entry.suffix != ".log" and entry.name != "multirun.yaml":
            raise Refusal(
                f"{path} already holds other files, such as {entry.name}. Choose an empty or new folder."
            )


def read_versioned(path: Path, newest: int = FORMAT) -> Record:
    content = read_json(path)
    found = content.get("format") if isinstance(content, dict) else None
    if found not in range(1, newest + 1):
        raise Refusal(
            f"{path} has format {found}, and this learnlab reads format {newest}. A newer one may read it."
        )
    return content


def read_yaml(path: Path, kind: type) -> Any:
    try:
        content = yaml.load(path.read_text(encoding="utf-8"), YamlLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise Refusal(f"{path} cannot be read: {error}") from error
    if not isinstance(content, kind):
        raise Refusal(f"{path} is damaged: it should hold a {kind.__name__}.")
    return content
