"""Older forms of run.json, and of the checksums in it."""

import hashlib
import importlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from learnlab.config.plain import Config, foreign_targets, length_of
from learnlab.config.sources import source_path
from learnlab.config.user_code import changed_code, code_checksums
from learnlab.errors import Refusal

FORMAT = 3
_WITH_ENCODING = ("csv", "text", "libsvm", "npz")
_RANKING = ("val_accuracy", "val_loss", "gap", "objective")


def migrate_record(record: dict[str, Any], config: Callable[[], Config], history: Path) -> dict[str, Any]:
    """`config` reads the run's, and `history` is its metrics.csv."""
    if record["format"] == FORMAT:
        return record
    metrics = record["metrics"]
    names = [*(["val_loss"] if "val_perplexity" in metrics else []), *_RANKING]
    later: dict[str, Any] = {"trivial": {}, "cause": "", "copies": {}, "on_host": False, "has_model": True}
    later["ranked_by"] = next((name for name in names if name in metrics), None)
    later["maximized"] = list(filter(is_maximized, metrics))
    if "has_encoding" not in record:
        dataset, schema = config()["dataset"], record["problem"].get("schema")
        later["has_encoding"] = dataset["_target_"] in _WITH_ENCODING
        # Whether a user's dataset was of uint8, and so was divided by 255. Resuming finds out.
        is_silent = schema and not schema["pixel_max"] and "divisor" not in schema
        later["lacks_divisor"] = bool(is_silent and foreign_targets(dataset))
    if "length" not in record:
        later["length"] = length_of(config())
    if "eval_every" not in record:
        rows = history.read_text(encoding="utf-8", errors="replace").split()[2:3] if history.exists() else []
        second = next((row.partition(",")[0] for row in rows), "")
        later["eval_every"] = int(second) if second.isdecimal() and int(second) else record["step"] + 1
    return later | record


def require_divisor(record: dict[str, Any], run: Path, x: Any, training_mean: Any) -> None:
    """Refuse whole numbers above 1, if the run's training inputs may have been divided by 255 unrecorded."""
    if not record.get("lacks_divisor") or not isinstance(x, np.ndarray):
        return
    if x.max(initial=0) > 1 and not (x % 1).any() and np.max(training_mean) <= 1:
        raise Refusal(
            f"{run} does not record whether its dataset was of uint8, which training divides by 255. "
            f"`learnlab resume run={run} trust=true` records that, and trains nothing."
        )


def with_divisor(record: dict[str, Any], described: dict[str, Any]) -> dict[str, Any] | None:
    """The record with what its workload now says of that. None if it lacks nothing."""
    if not record.pop("lacks_divisor", False):
        return None
    return record | {"problem": record["problem"] | {"schema": {"divisor": None} | described["schema"]}}


def is_maximized(column: str) -> bool:
    """Earlier releases had only these metrics of which more is better."""
    return column.rpartition("_")[2] in ("accuracy", "auc", "f1", "r2")


def changed_since(stored: Mapping[str, str], config: Config) -> str | None:
    """`changed_code`, for any release's checksums. Version 0.1 hashed the text of a class's module."""
    if not (targets := [target for target in foreign_targets(config) if target in stored]):
        return changed_code(stored, config)
    code_checksums(config)  # which drops any module that is out of date
    edited = {
        own: source_path(own.rpartition(".")[0]) for own in targets if stored[own] != _text_checksum(own)
    }
    return ", ".join(dict.fromkeys(path.name if path else own for own, path in edited.items())) or None


def _text_checksum(target: str) -> str:
    try:
        text = inspect.getsource(importlib.import_module(target.rpartition(".")[0]))
    except (ImportError, OSError, TypeError):
        return "no source file"
    return hashlib.sha256(text.encode()).hexdigest()
