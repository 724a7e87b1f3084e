"""Orbax checkpoints: `checkpoints/<step>/` in each run's folder, complete in itself.

One save takes tens of milliseconds however small it is. So small trials that ran together are saved once,
stacked, and each folder gets a copy; position.json says which row is its own.
"""

import functools
import hashlib
import logging
import os
import re
import shutil
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.engine.arrays import Named
from learnlab.engine.cohort import Position
from learnlab.files import read_json, write_json

log = logging.getLogger(__name__)

KEEP = 2  # the older one serves if the newer is damaged
STACK_BYTES = 2**18  # the most that is copied into several folders

_CHECKSUMS = "checksums.json"  # Orbax reads a flipped bit as another number

_orbax = threading.Lock()


class Checkpoint(NamedTuple):
    position: Position
    state: Named
    model: Named


def save(arrays: dict[str, Named], owners: Mapping[int, tuple[Path, Position]]) -> None:
    """Save row `slot` of the stacked arrays for each `slot: (run folder, position)`."""
    slots = list(owners)
    together = max(1, STACK_BYTES // sum(array[0].nbytes for array in jax.tree.leaves(arrays)))
    for start in range(0, len(slots), together):
        stack = slots[start : start + together]
        drafts = [owners[slot][0] / "checkpoints" / ".draft" for slot in stack]
        for draft in drafts:
            for leftover in draft.parent.glob(".draft*"):
                shutil.rmtree(leftover)
        _write(drafts[0], jax.tree.map(lambda array, rows=stack: array[rows], arrays))
        checksums = {name: _checksum(drafts[0] / name) for name in _files(drafts[0])}
        for draft in drafts[1:]:
            shutil.copytree(drafts[0], draft, copy_function=shutil.copyfile)
        for row, (slot, draft) in enumerate(zip(stack, drafts, strict=True)):
            _publish(draft, row, owners[slot][1], checksums)


def exists(folder: Path, step: int) -> bool:
    return (folder / "checkpoints" / str(step)).is_dir()


def is_readable(folder: Path, step: int) -> bool:
    try:
        return bool(_read(folder / "checkpoints" / str(step)))
    except Exception:  # see `latest`
        return False


def latest(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that can be read, as arrays on the host whatever device wrote it."""
    for path in reversed(_saved(folder / "checkpoints")):
        try:
            return _read(path)
        except Exception as error:  # Orbax and TensorStore report damage with errors of many kinds
            log.warning("Passing over the damaged checkpoint %s (%s).", path, type(error).__name__)
    return None


def _write(draft: Path, arrays: dict[str, Named]) -> None:
    try:
        with _orbax:
            _checkpointer().save(draft, arrays)
    except ValueError as error:
        # TensorStore reports a full disk so.
        if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(draft.parent)) from error
    # Orbax puts the folder's whole path in this marker, and people share run folders.
    (draft / "commit_success.txt").write_text("Complete.\n")


def _publish(draft: Path, row: int, position: Position, checksums: dict[str, str]) -> None:
    write_json(draft / "position.json", {"row": row} | position._asdict())
    write_json(draft / _CHECKSUMS, checksums | {"position.json": _checksum(draft / "position.json")})
    saved = _saved(draft.parent)
    earlier = [path for path in saved if int(path.name) < position.step]
    for path in saved[len(earlier) :]:  # damaged ones that a resumed run passed over, or this step again
        _discard(path)
    draft.rename(draft.with_name(str(position.step)))
    for path in earlier[: 1 - KEEP]:
        _discard(path)


def _discard(path: Path) -> None:
    # Renamed first, so that a kill cannot leave half a checkpoint under a step's name.
    shutil.rmtree(path.rename(path.with_name(".draft-discarded")))


def _saved(root: Path) -> list[Path]:
    return sorted((path for path in root.glob("*") if path.name.isdigit()), key=lambda path: int(path.name))


def _files(path: Path) -> list[str]:
    return [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read(path: Path) -> Checkpoint:
    if (path / _CHECKSUMS).exists():  # earlier releases wrote none
        held = set(_files(path))
        for name, checksum in read_json(path / _CHECKSUMS).items():
            if name not in held or _checksum(path / name) != checksum:
                raise ValueError(f"{name} has changed since it was written.")
    position = read_json(path / "position.json")
    row = position.pop("row")
    with _orbax:
        arrays = jax.tree.map(lambda array: np.asarray(array)[row, ...], _checkpointer().restore(path))
    return Checkpoint(Position(**position), arrays["state"], arrays["model"])


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    _report_failures_once()
    # Whatever other hosts there are, this one saves alone.
    this = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=this, active_processes={this})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _report_failures_once() -> None:
    """Besides raising a failure, Orbax logs it, and each transfer under way then prints a traceback."""
    report = sys.unraisablehook

    def unless_abandoned(failure: Any) -> None:
        if str(failure.exc_value) != "Event loop is closed":
            report(failure)

    sys.unraisablehook = unless_abandoned
    logging.getLogger("absl").addFilter(lambda record: "_SignalingThread" not in str(record.msg))
