"""A run's folder: its config, its record (run.json) and its history (metrics.csv).

Each file is checked against the others. The record has copies of the two YAML files, and a checkpoint knows
the data that it was trained on, so that any one file can be made again.
"""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import yaml

from learnlab._system.files import read_json, require_writable, sync, write_json, write_text
from learnlab.config.plain import LENGTH_KEYS, Config, YamlDumper, difference, leaves
from learnlab.config.spec import RunSpec
from learnlab.errors import Damage, Refusal
from learnlab.options import YamlLoader
from learnlab.runs import checkpoints
from learnlab.runs.history import DONE, History, append_rows
from learnlab.runs.migrations.configs import migrate_config
from learnlab.runs.migrations.records import FORMAT, migrate_record, with_divisor

if TYPE_CHECKING:  # a single run does without it
    import pandas as pd

log = logging.getLogger(__name__)

Record = dict[str, Any]

_RECORDED = {"status": str, "step": int, "metrics": dict}  # what every reader of a record relies on
# In a stored config:
_EDITABLE: tuple[str, ...] = (*LENGTH_KEYS, "dataset.max_gb")
_EDITABLE += tuple(
    f"dataset.{key}" for key in ("path", "val_path", "test_path", "labels_path", "test_labels_path")
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / ".hydra" / "config.yaml"
        self._overrides = path / ".hydra" / "overrides.yaml"
        self._encoding = path / "inputs.json"
        self._record = path / "run.json"
        self._history = path / "metrics.csv"

    def exists(self) -> bool:
        """Whether a run has begun here, even if it has lost its record since."""
        if self._record.is_file():
            return True
        return self.config_file.is_file() and is_table_of(self._history, "step,epoch,grad_evals,")

    def spec(self) -> RunSpec:
        """The stored config, as plain YAML: an interpolation in someone else's folder stays text."""
        record = self.sound_record() or {}
        copy = record.get("copies", {}).get(self._overrides.name)
        overrides = read_yaml(self._overrides, list) if copy is None else yaml.load(copy, YamlLoader)
        return RunSpec(self.path, self._checked_config(record), overrides, record.get("config_dir"))

    def config(self) -> Config | None:
        """None if the run has not begun."""
        if not self.config_file.is_file() and not self._record.is_file():
            return None
        return self._checked_config(self.sound_record() or {})

    def record(self) -> Record:
        try:
            record = read_versioned(self._record)
            for key, kind in _RECORDED.items():
                if not isinstance(record.get(key), kind):
                    raise Damage(f"{self._record} is damaged: it has no {key}.")
        except Damage as damage:
            raise Damage(f"{damage} `learnlab resume` makes it again.") from damage
        return migrate_record(record, lambda: self._checked_config(record), self._history)

    def sound_record(self) -> Record | None:
        """None if it is missing or damaged."""
        try:
            return self.record()
        except Damage:
            return None

    def history(self) -> "pd.DataFrame":
        return self.read_history().table()

    def read_history(self) -> History:
        return History(self._history, self.sound_record())

    def origin(self) -> checkpoints.Origin:
        """How the run has been trained so far, by its record or else by a checkpoint. Empty if it has not."""
        if record := self.sound_record():
            return origin_of(record)
        if (origin := checkpoints.origin(self.path)) is None:
            raise Damage(
                f"{self._record} is missing or damaged, and no checkpoint says what data the run had. To "
                "train it again, delete its checkpoints/ and resume."
            )
        return origin

    def write_spec(self, spec: RunSpec) -> dict[str, str]:
        """Returns each file's text by its name, for the record to keep."""
        self.config_file.parent.mkdir(exist_ok=True)
        copies = {}
        for path, content in ((self._overrides, spec.overrides), (self.config_file, spec.config)):
            copies[path.name] = yaml.dump(content, Dumper=YamlDumper, sort_keys=False, allow_unicode=True)
            write_text(path, copies[path.name])
        return copies

    def status(self, record: Record) -> str:
        """The record's; but `killed` where it says `running` and no process holds the folder."""
        if record["status"] != "running":
            return record["status"]
        try:
            require_free(self.path)
        except Refusal:
            return "running"
        return "killed" if self.record()["status"] == "running" else self.record()["status"]

    def write_record(self, record: Record) -> None:
        write_json(self._record, record | {"format": FORMAT})

    def encoding(self) -> dict[str, Any] | None:
        """How the user's raw inputs become the model's, where they are not plain arrays."""
        has_one = self.record()["has_encoding"]
        try:
            return read_json(self._encoding) if has_one or self._encoding.exists() else None
        except Damage as damage:
            raise Damage(f"{damage} `learnlab resume` makes it again from the run's data.") from damage

    def write_encoding(self, encoding: dict[str, Any]) -> None:
        write_json(self._encoding, encoding)

    def mend(self, described: dict[str, Any], encoding: dict[str, Any] | None) -> None:
        """Write again any file that the record or the data can give without training, and say so.

        `described` is what the run's problem says of itself, and `encoding` is that of its data.
        """
        if not (record := self.sound_record()):
            return
        for path in (self.config_file, self._overrides):
            copy = record["copies"].get(path.name)
            if copy and _is_lost(path, copy, can_be_edited=path == self.config_file):
                log.warning("%s is missing or damaged. Writing it again from run.json.", path)
                path.parent.mkdir(exist_ok=True)
                write_text(path, copy)
        history = History(self._history, record)
        if record["status"] in DONE and history.has_cut_line and not history.fault():
            log.warning("%s ends in something that is not a row. Removing that.", self._history)
            history.drop_cut_line()
        if completed := with_divisor(record, described):
            log.warning("Recording in %s whether the model's inputs are divided by 255.", self._record)
            self.write_record(completed)
        try:
            self.encoding()
        except Damage:
            if encoding:
                log.warning("%s is missing or damaged. Making it again from the data.", self._encoding)
                self.write_encoding(encoding)

    def append(self, rows: list[dict[str, float]]) -> None:
        append_rows(self._history, rows)

    def sync(self) -> None:
        """Wait until all that a checkpoint needs beside it is on the disk."""
        files = (self.config_file, self._overrides, self._encoding, self._record, self._history)
        sync(filter(Path.exists, (*files, self.config_file.parent, self.path)))

    def _checked_config(self, record: Record) -> Config:
        if (copy := record.get("copies", {}).get(self.config_file.name)) is None:
            return migrate_config(read_yaml(self.config_file, dict))
        trained = migrate_config(yaml.load(copy, YamlLoader))
        if _is_lost(self.config_file, copy, can_be_edited=True) or _text(self.config_file) == copy:
            return trained
        config = migrate_config(read_yaml(self.config_file, dict))
        own = {
            key: value for key, value in leaves({k: config.get(k) for k in trained}) if key not in _EDITABLE
        }
        if changed := difference({k: v for k, v in leaves(trained) if k not in _EDITABLE}, own):
            raise Damage(
                f"{self.config_file} does not fit the config that run.json records: {changed}. Undo the "
                "change, or delete the file and resume."
            )
        return config


def origin_of(record: Record) -> checkpoints.Origin:
    checksums = [record["environment"][f"{what}_checksum"] for what in ("data", "code")]
    return {"checksums": checksums, "group_size": record["group_size"]}


def _is_lost(path: Path, copy: str, can_be_edited: bool) -> bool:
    """Whether a YAML file that was written as `copy` is gone, cut short or unreadable."""
    if (text := _text(path)) == copy:
        return False
    try:
        return not can_be_edited or copy.startswith(text) or not read_yaml(path, dict)
    except Damage:
        return True


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def is_table_of(path: Path, header: str) -> bool:
    """Whether a CSV file begins with these columns, which mark a folder that has lost its JSON file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(header)) == header.encode()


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
    if not isinstance(content, dict) or "format" not in content:
        raise Damage(f"{path} is damaged: it has no format.")
    require_known_format(content["format"], path, newest)
    return content


def require_known_format(found: Any, path: Path, newest: int = FORMAT) -> None:
    if found not in range(1, newest + 1):
        raise Refusal(
            f"{path} has format {found}, and this learnlab reads format {newest}. A newer one may read it."
        )


def read_yaml(path: Path, kind: type) -> Any:
    try:
        content = yaml.load(path.read_text(encoding="utf-8"), YamlLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise Damage(f"{path} cannot be read: {' '.join(str(error).split())}") from error
    if not isinstance(content, kind):
        raise Damage(f"{path} is damaged: it should hold a {kind.__name__}.")
    return content
