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
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab._system.files import read_json, sync, write_json
from learnlab.engine import multihost
from learnlab.engine.evaluate import Position
from learnlab.engine.group import TrialGroup
from learnlab.engine.sharding import Named
from learnlab.errors import Damage
from learnlab.runs.migrations.checkpoints import migrate_state, stored_checksums

log = logging.getLogger(__name__)

KEEP = 2  # the older one serves if the newer is damaged
STACK_BYTES = 2**18  # the most that is copied into several folders
CHEAP_SECONDS = 1.0  # a first checkpoint of less training is quicker made again than checked and synced

_CHECKSUMS = "checksums.json"  # Orbax reads a flipped bit as another number
_ORIGIN = "origin.json"
_SHARDS = "shards.json"  # the shapes of the arrays, where several hosts wrote them

_PLAIN_PATH = re.compile(r"[\w/\\:. -]*", re.ASCII)

_orbax = threading.Lock()

Origin = dict[str, Any]  # what run.json says of the data, the code and the trials that ran beside this one


class Checkpoint:
    """One whose files have their checksums. Its arrays come to the host when they are first asked for."""

    def __init__(self, path: Path) -> None:
        _verify(path)
        self.path, position = path, read_json(path / "position.json")
        self.shard_shapes = read_json(path / _SHARDS) if (path / _SHARDS).exists() else None
        try:
            self._row = position.pop("row")
            position["step_size"] = math.nan if position["step_size"] is None else position["step_size"]
            self.position = Position(**position)
        except (LookupError, TypeError, AttributeError) as error:
            raise Damage(f"{path} does not fit its position.json.") from error
        if self.shard_shapes is None:  # one host held it whole before, and reading is the last check
            _ = self._arrays

    @property
    def state(self) -> Named:
        return migrate_state(self._arrays["state"])

    @property
    def model(self) -> Named:
        return self._arrays["model"]

    @functools.cached_property
    def _arrays(self) -> dict[str, Named]:
        stacked = _restore(self.path, self.shard_shapes)
        try:
            parts = {part: stacked[part] for part in ("state", "model")}
            return jax.tree.map(lambda array: np.asarray(array)[self._row, ...], parts)
        except (LookupError, TypeError) as error:
            raise Damage(f"{self.path} does not fit its position.json.") from error


class Owner(NamedTuple):
    """The trial whose row of the stacked arrays is to be saved."""

    folder: Path
    position: Position
    origin: Origin
    stable_step: int | None = None  # that of a checkpoint which is kept beside the latest ones

    @property
    def needs_care(self) -> bool:
        """Whether its checkpoint is to be read back and synced before it is published."""
        return self.position.seconds["train"] >= CHEAP_SECONDS or bool(_saved(self.folder))


@functools.cache
def import_ahead() -> None:
    """Have a thread import Orbax, while the device trains."""
    threading.Thread(target=importlib.import_module, args=("orbax.checkpoint",), name="import").start()


def begin_save(group: TrialGroup, owners: Mapping[int, Owner]) -> Callable[[], None]:
    """Copy the group's state. The function returned writes it, and may run while training goes on."""
    owner = next(iter(owners.values()))
    if not _can_use_shards(group, owner.folder):
        return functools.partial(_save, group.snapshot(), owners)
    draft = _fresh_draft(owner.folder)
    shapes = group.write_shards(str(draft))

    def publish() -> None:
        multihost.shard_checkpointer().wait_until_finished()
        _hide_path(draft)
        write_json(draft / _SHARDS, shapes)
        _publish(draft, 0, owner.position, _checksums(draft), owner)

    return publish


def restore(group: TrialGroup, saved: Sequence[Checkpoint]) -> None:
    """Continue a group from one checkpoint for each of its trials."""
    first = saved[0]
    if first.shard_shapes and _can_use_shards(group, first.path.parents[1]):
        group.read_shards(str(first.path), first.shard_shapes, first.position)
    else:
        group.restore([own.state for own in saved], [own.position for own in saved])


def _can_use_shards(group: TrialGroup, folder: Path) -> bool:
    if not multihost.is_leader() or not _PLAIN_PATH.fullmatch(str(folder)):
        return False
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".witness") as witness:
        return group.can_use_shards(witness.name)


def _fresh_draft(folder: Path) -> Path:
    (folder / "checkpoints").mkdir(exist_ok=True)
    for leftover in folder.glob("checkpoints/.draft*"):
        shutil.rmtree(leftover)
    return folder / "checkpoints" / ".draft"


def _save(arrays: dict[str, Named], owners: Mapping[int, Owner]) -> None:
    """Save row `slot` of the stacked arrays for each `slot: owner`."""
    slots = list(owners)
    together = max(1, STACK_BYTES // sum(array[0].nbytes for array in jax.tree.leaves(arrays)))
    for start in range(0, len(slots), together):
        stack = slots[start : start + together]
        drafts = [_fresh_draft(owners[slot].folder) for slot in stack]
        rows = jax.tree.map(lambda array, rows=stack: array[rows], arrays)
        _write(drafts[0], rows)
        if any(owners[slot].needs_care for slot in stack):
            _require_saved(drafts[0], rows)
        checksums = _checksums(drafts[0])
        for draft in drafts[1:]:
            shutil.copytree(drafts[0], draft, copy_function=shutil.copyfile)
        for row, (slot, draft) in enumerate(zip(stack, drafts, strict=True)):
            _publish(draft, row, owners[slot].position, checksums, owners[slot])


def is_whole(folder: Path, step: int, thorough: bool) -> bool:
    """By its checksums; and if `thorough`, by reading it."""
    path = folder / "checkpoints" / str(step)
    try:
        if thorough:
            Checkpoint(path)
        else:
            _verify(path)
    except Damage:
        return False
    return True


def latest(folder: Path, until: int | None = None) -> Checkpoint | None:
    """The newest checkpoint that can be read, at no later step than `until`."""
    for path in reversed(_saved(folder)):
        try:
            if until is None or int(path.name) <= until:
                return Checkpoint(path)
        except Damage as damage:
            log.warning("Passing over the damaged checkpoint %s: %s", path, damage)
    return None


def read(folder: Path, step: int | None) -> Checkpoint:
    """That of this step, or the newest for None, as arrays on the host whatever device wrote it."""
    root = folder / "checkpoints"
    return Checkpoint(max(_saved(folder), key=_step, default=root) if step is None else root / str(step))


def origin(folder: Path) -> Origin | None:
    """Empty if there is no checkpoint, and None if there are some but none tells."""
    for path in reversed(saved := _saved(folder)):
        with contextlib.suppress(Damage):
            return read_json(path / _ORIGIN)
    return None if saved else {}


def _write(draft: Path, arrays: dict[str, Named]) -> None:
    try:
        with _orbax, _plainly_named(draft) as alias:
            _checkpointer().save(alias, arrays)
    except ValueError as error:
        # TensorStore reports a full disk so.
        if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(draft.parent)) from error
    _hide_path(draft)


def _hide_path(draft: Path) -> None:
    """Orbax puts the folder's whole path in this marker, and people share run folders."""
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
    earlier = [path for path in saved if _step(path) < position.step and _step(path) != owner.stable_step]
    # A later one is left from before lost rows of metrics.csv were trained again, or was passed over.
    damaged = [p for p in saved if _step(p) > position.step and not is_whole(owner.folder, _step(p), False)]
    for path in (*earlier[: 1 - KEEP], *damaged):
        _discard(path)


def discard_after(folder: Path, step: int) -> None:
    for path in reversed(_saved(folder)):
        if _step(path) > step:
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


def _checksums(path: Path) -> dict[str, str]:
    return {name: _checksum(path / name) for name in _files(path)}


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verify(path: Path) -> None:
    if not (path / "position.json").is_file():
        raise Damage(f"{path / 'position.json' if path.exists() else path} is missing.")
    if not isinstance(checksums := stored_checksums(path / _CHECKSUMS), dict):
        raise Damage(f"{path / _CHECKSUMS} is damaged: it lists no files.")
    held = set(_files(path))
    for name, checksum in checksums.items():
        if name not in held:
            raise Damage(f"{path / name} is missing.")
        if _checksum(path / name) != checksum:
            raise Damage(f"{path / name} has changed since it was written.")


def _restore(path: Path, shard_shapes: dict[str, dict[str, Any]] | None = None) -> Any:
    from orbax.checkpoint import RestoreArgs

    whole = RestoreArgs(restore_type=np.ndarray)  # or shards would go to the devices that wrote them
    wanted = shard_shapes and {part: dict.fromkeys(names, whole) for part, names in shard_shapes.items()}
    with _orbax, _plainly_named(path) as alias:
        try:
            return _checkpointer().restore(alias, restore_args=wanted)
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
    elif _PLAIN_PATH.fullmatch(str(path)):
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
