"""The code that a config names outside learnlab: whether it may be imported, and from where."""

import contextlib
import hashlib
import importlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

from learnlab.config.plain import Config, leaves
from learnlab.errors import Refusal

_COMPONENT_PACKAGES = (
    "data",
    "losses",
    "models",
    "monitors",
    "optimizers",
    "problems",
    "regularizers",
    "schedules",
    "solvers",
)
_added_paths: set[str] = set()  # to sys.path


def foreign_targets(config: Config) -> list[str]:
    """The classes that a config names outside learnlab's component packages."""
    own = tuple(f"learnlab.{package}." for package in _COMPONENT_PACKAGES)
    return [str(v) for key, v in leaves(config) if key.endswith("_target_") and not str(v).startswith(own)]


def require_trust(config: Config, folder: Path, trust: bool, config_dir: str | None = None) -> None:
    """Importing a module runs it, so a stored config may name only learnlab's own unless the user agrees.

    If they do, the code is also looked for in `config_dir`, the --config-dir that the folder remembers.
    """
    if not (targets := foreign_targets(config)):
        return
    if not trust:
        where = f"It is looked for in {config_dir}." if config_dir else "Add --config-dir if it lies there."
        raise Refusal(
            f"{folder} names code outside learnlab: {', '.join(targets)}. If you trust it, pass trust=true. "
            + where
        )
    allow_imports_from(config_dir)


def allow_imports_from(config_dir: str | None) -> None:
    if config_dir and config_dir not in sys.path:
        sys.path.append(config_dir)
        _added_paths.add(config_dir)


@contextlib.contextmanager
def restoring_import_path() -> Iterator[None]:
    """Undo what `allow_imports_from` does in the enclosed code. The modules imported meanwhile stay."""
    before = set(sys.path)
    try:
        yield
    finally:
        sys.path[:] = [place for place in sys.path if place in before or place not in _added_paths]


def code_checksums(config: Config) -> dict[str, str]:
    """The SHA-256 of each user-supplied module. Call it after `parse`, which imports them."""
    checksums = {}
    for target in foreign_targets(config):
        module = importlib.import_module(target.rpartition(".")[0])
        try:
            checksums[target] = hashlib.sha256(inspect.getsource(module).encode()).hexdigest()
        except (OSError, TypeError):
            checksums[target] = "no source file"  # as in a notebook
    return checksums
