"""Makes `optimizer=FILE.py` an option that Hydra can compose, as if the file had come with a YAML file."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from hydra.core.config_store import ConfigStore

from learnlab._system.files import absolute
from learnlab.config.overrides import parsed, parses, split

_FILE = re.compile(r"(.+\.py)(?::(\w+))?", re.DOTALL)


def method_name(option: str) -> str:
    """The name of an optimizer in a comparison: a file's own name, and any that follows its colon."""
    if not (found := _FILE.fullmatch(option)):
        return option
    stem = PurePosixPath(found[1]).stem
    return stem if found[2] in (None, stem) else f"{stem}:{found[2]}"


def register_files(overrides: Iterable[str]) -> None:
    """Read each optimizer's file that these overrides choose. That runs the file."""
    for override in overrides:
        if split(override)[0] != "optimizer=" or ".py" not in override or not parses(override):
            continue
        read = parsed(override)
        for value in read.sweep_iterator() if read.is_choice_sweep() else [read.value()]:
            if found := _FILE.fullmatch(getattr(value, "text", str(value))):
                _register(found)


def _register(found: re.Match[str]) -> None:
    from learnlab.config.user_code import code_checksums
    from learnlab.optimizers.from_file.loader import option

    path = absolute(found[1])
    if path.is_file():
        code_checksums({"_target_": f"{path}:{found[2] or 'any'}"})  # notes its version, before it is run
    *folders, name = filter(None, found[0].split("/"))
    group = "/".join(["optimizer", *folders])
    ConfigStore.instance().store(name, option(path, found[2]), group, package="optimizer")
