"""Orbax checkpoints: `checkpoints/<step>/` in each run's folder, complete in itself.

One save takes tens of milliseconds however small it is. So small trials that ran together are saved once,
stacked, and each folder gets a copy; position.json says which row is its own.
"""

import contextlib
import errno
import functools
import hashlib
import importlib
import logging
import math
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.engine.accounts import Position
from learnlab.engine.arrays import Named
from learnlab.errors import Damage
from learnlab.files import read_json, sync, write_json

log = logging.getLogger(__name__)

KEEP = 2  # the older one serves if the newer is damaged
STACK_BYTES = 2**18  # the most that is copied into several folders
CHEAP_SECONDS = 1.0  # a first checkpoint of less training is quicker made again than checked and synced

_CHECKSUMS = "checksums.json"  # Orbax reads a flipped bit as another number
_ORIGIN = "origin.json"

_orbax = threading.Lock()

Origin = dict[str, Any]  # what run.json says of the data, the code and the trials that ran beside this one


class Checkpoint(NamedTuple):
    position: Position
    state: Named
    model: Named


class Owner(NamedTuple):
    """The trial whose row of the stacked arrays is to be saved."""

    folder: Path
    position: Position
    origin: Origin

    @property
    def needs_care(self) -> bool:
        """Whether its checkpoint is to be read back and synced before it is published."""
        return self.position.seconds["train"] >= CHEAP_SECONDS or bool(_saved(self.folder))


@functools.cache
def import_ahead() -> None:
    """Have a thread import Orbax, while the device trains."""
    threading.Thread(target=importlib.import_module, args=("orbax.checkpoint",), name="import").start()


def save(arrays: dict[str, Named], owners: Mapping[int, Owner]) -> None:
    """Save row `slot` of the stacked arrays for each `slot: owner`."""
    slots = list(owners)
    together = max(1, STACK_BYTES // sum(array[0].nbytes for array in jax.tree.leaves(arrays)))
    for start in range(0, len(slots), together):
        stack = slots[start : start + together]
        drafts = [owners[slot].folder / "checkpoints" / ".draft" for slot in stack]
        for draft in drafts:
            for leftover in draft.parent.glob(".draft*"):
                shutil.rmtree(leftover)
        rows = jax.tree.map(lambda array, rows=stack: array[rows], arrays)
        _write(drafts[0], rows)
        if any(owners[slot].needs_care for slot in stack):
            _require_saved(drafts[0], rows)
        checksums = {name: _checksum(drafts[0] / name) for name in _files(drafts[0])}
        for draft in drafts[1:]:
            shutil.copytree(drafts[0], draft, copy_function=shutil.copyfile)
        for row, (slot, draft) in enumerate(zip(stack, drafts, strict=True)):
            _publish(draft, row, owners[slot].position, checksums, owners[slot])


def is_whole(folder: Path, step: int, thorough: bool) -> bool:
    """By its checksums. Earlier releases wrote none, and such a checkpoint is read only if `thorough`."""
    path = folder / "checkpoints" / str(step)
    try:
        if thorough:
            _read(path)
        else:
            _verify(path)
    except Damage:
        return False
    return True


def exists(folder: Path, step: int) -> bool:
    return (folder / "checkpoints" / str(step)).is_dir()


def is_readable(folder: Path, step: int) -> bool:
    return is_whole(folder, step, thorough=True)


def latest(folder: Path, until: int | None = None) -> Checkpoint | None:
    """The newest checkpoint that can be read, at no later step than `until`."""
    for path in reversed(_saved(folder)):
        try:
            if until is None or int(path.name) <= until:
                return _read(path)
        except Damage as damage:
            log.warning("Passing over the damaged checkpoint %s: %s", path, damage)
    return None


def read(folder: Path, step: int | None) -> Checkpoint:
    """That of this step, or the newest for None, as arrays on the host whatever device wrote it."""
    root = folder / "checkpoints"
    return _read(max(_saved(folder), key=_step, default=root) if step is None else root / str(step))


def origin(folder: Path) -> Origin | None:
    """Empty if there is no checkpoint, and None if there are some but none tells."""
    for path in reversed(saved := _saved(folder)):
        with contextlib.suppress(Damage):
            return read_json(path / _ORIGIN)
    return None if saved else {}


def _write(draft: Path, arrays: dict[str, Named]) -> None:
    draft.parent.mkdir(exist_ok=True)
    try:
        with _orbax, _plainly_named(draft) as alias:
            _checkpointer().save(alias, arrays)
    except ValueError as error:
        # TensorStore reports a full disk so.
        if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(draft.parent)) from error
    # Orbax puts the folder's whole path in this marker, and people share run folders.
    (draft / "commit_success.txt").write_text("Complete.\n")


def _require_saved(draft: Path, arrays: dict[str, Named]) -> None:
    try:
        is_same = jax.tree.map(lambda a, b: a.tobytes() == np.asarray(b).tobytes(), arrays, _restore(draft))
    except ValueError:  # damage, or other arrays than those written
        is_same = False
    if not jax.tree.all(is_same):
        raise OSError(errno.EIO, "A checkpoint does not read back as it was written", str(draft.parent))


def _publish(draft: Path, row: int, position: Position, checksums: dict[str, str], owner: Owner) -> None:
    """No other checkpoint goes until this one is whole and on the disk."""
    step_size = position.step_size if math.isfinite(position.step_size) else None
    where = {"row": row} | position._asdict() | {"step_size": step_size}
    own = {"position.json": where, _ORIGIN: owner.origin}
    for name, content in own.items():
        write_json(draft / name, content)
    write_json(draft / _CHECKSUMS, checksums | {name: _checksum(draft / name) for name in own})
    saved, final = _saved(owner.folder), draft.with_name(str(position.step))
    if needs_care := owner.needs_care:
        if row:  # a copy of the one that was read back
            _verify(draft)
        sync([*draft.rglob("*"), draft])
    if final in saved:
        _discard(final)
    draft.rename(final)
    if needs_care:
        sync([final.parent])
    earlier = [path for path in saved if _step(path) < position.step]
    # A later one is left from before lost rows of metrics.csv were trained again, or was passed over.
    damaged = [p for p in saved if _step(p) > position.step and not is_whole(owner.folder, _step(p), False)]
    for path in (*earlier[: 1 - KEEP], *damaged):
        _discard(path)


def _discard(path: Path) -> None:
    # Renamed first, so that a kill cannot leave half a checkpoint under a step's name.
    shutil.rmtree(path.rename(path.with_name(".draft-discarded")))


def _saved(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("checkpoints/*") if path.name.isdecimal()), key=_step)


def _step(path: Path) -> int:
    return int(path.name)


def _files(path: Path) -> list[str]:
    return [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verify(path: Path) -> None:
    if not (path / "position.json").is_file():
        raise Damage(f"{path / 'position.json' if path.exists() else path} is missing.")
    if (path / _CHECKSUMS).exists():  # earlier releases wrote none
        held, checksums = set(_files(path)), read_json(path / _CHECKSUMS)
        if not isinstance(checksums, dict):
            raise Damage(f"{path / _CHECKSUMS} is damaged: it lists no files.")
        for name, checksum in checksums.items():
            if name not in held:
                raise Damage(f"{path / name} is missing.")
            if _checksum(path / name) != checksum:
                raise Damage(f"{path / name} has changed since it was written.")


def _read(path: Path) -> Checkpoint:
    _verify(path)
    position, stacked = read_json(path / "position.json"), _restore(path)
    try:
        row = position.pop("row")
        position["step_size"] = math.nan if position["step_size"] is None else position["step_size"]
        arrays = jax.tree.map(lambda array: np.asarray(array)[row, ...], stacked)
        return Checkpoint(Position(**position), arrays["state"], arrays["model"])
    except (LookupError, TypeError, AttributeError) as error:
        raise Damage(f"{path} does not fit its position.json.") from error


def _restore(path: Path) -> Any:
    with _orbax, _plainly_named(path) as alias:
        try:
            return _checkpointer().restore(alias)
        except Exception as error:  # Orbax and TensorStore report damage with errors of many kinds
            raise Damage(f"{path} cannot be read ({type(error).__name__}).") from error


@contextlib.contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """Another path to the same place. Orbax gives a meaning to brackets, `?`, `#` and `%`."""
    if Path("/proc/self/fd").is_dir():
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            yield Path("/proc/self/fd", str(descriptor), path.name)
        finally:
            os.close(descriptor)
    elif re.fullmatch(r"[\w/\\:. -]*", str(path), re.ASCII):
        yield path
    else:
        with tempfile.TemporaryDirectory() as place:
            Path(place, "link").symlink_to(path.parent, target_is_directory=True)
            yield Path(place, "link", path.name)


@functools.cache
def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    # Whatever other hosts there are, this one saves alone.
    this = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=this, active_processes={this})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
