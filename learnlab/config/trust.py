"""The code that a config names outside learnlab: whether it may be imported, and from where."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from learnlab._system.files import is_file_target, split_file_target
from learnlab.config.plain import Config, foreign_targets
from learnlab.config.user_code import added_paths, allow_imports_from, forget_edited_modules
from learnlab.errors import Refusal


def require_trust(config: Config, folder: Path, trust: bool, config_dir: str | None = None) -> None:
    """Importing a module runs it, so a stored config may name only learnlab's own unless the user agrees.

    If they do, the code is also looked for in `config_dir`, the --config-dir that the folder remembers, and
    an optimizer's or a workload's file may import the files beside it.
    """
    if not (targets := foreign_targets(config)):
        return
    if not trust:
        where = f" It is looked for in {config_dir}." if config_dir else " Add --config-dir if it lies there."
        raise Refusal(
            f"{folder} names code outside learnlab: {', '.join(targets)}. If you trust it, pass trust=true."
            + ("" if all(map(is_file_target, targets)) else where)
        )
    allow_imports_from(config_dir)
    for target in filter(is_file_target, targets):
        allow_imports_from(str(split_file_target(target)[0].parent))


@contextlib.contextmanager
def importing_user_code() -> Iterator[None]:
    """Enclose a command, which gets the user's modules as they are now. The import path is then put back."""
    forget_edited_modules()
    before = set(sys.path)
    try:
        yield
    finally:
        sys.path[:] = [place for place in sys.path if place in before or place not in added_paths]
