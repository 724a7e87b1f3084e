"""Makes an optimizer's, a regularizer's or a workload's file an option that Hydra composes like YAML."""

import importlib
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from hydra.core.config_store import ConfigStore

from learnlab._system.files import CONF, absolute
from learnlab.config.overrides import parsed, parses
from learnlab.errors import Refusal

_FILE = re.compile(r"(.+\.py)(?::(\w+))?", re.DOTALL)


def is_file(option: str) -> bool:
    return bool(_FILE.fullmatch(option))


def short_name(option: str) -> str:
    """An option's name in a comparison: a file's own name, and any that follows its colon."""
    if not (found := _FILE.fullmatch(option)):
        return option
    stem = PurePosixPath(found[1]).stem
    return stem if found[2] in (None, stem) else f"{stem}:{found[2]}"


def key_name(option: str) -> str:
    """The NAME in a regularizer's keys, regularizer.NAME.ARG."""
    return re.sub(r"\W", "_", short_name(option))


def register_files(overrides: Iterable[str]) -> None:
    """Read each file that these overrides choose. That runs the file."""
    for override in overrides:
        if ".py" not in override or not parses(override):
            continue
        if (read := parsed(override)).get_key_element() not in ("optimizer", "regularizer", "workload"):
            continue
        for value in read.sweep_iterator() if read.is_choice_sweep() else [read.value()]:
            names = [
                getattr(own, "text", str(own)) for own in (value if isinstance(value, list) else [value])
            ]
            if len(set(map(key_name, names))) < len(set(names)):
                raise Refusal(
                    f"Two of {', '.join(names)} have one name, and would share keys. Rename a file."
                )
            for found in filter(None, map(_FILE.fullmatch, names)):
                _register(read.key_or_group, found)


def _register(group: str, found: re.Match[str]) -> None:
    from learnlab.config.user_code import code_checksums
    from learnlab.settings import FILE_LOADERS

    path = absolute(found[1])
    if path.is_file() and not path.is_relative_to(CONF):
        code_checksums({"_target_": f"{path}:{found[2] or 'any'}"})  # notes its version, before it is run
    option = importlib.import_module(FILE_LOADERS[group]).option(path, found[2])
    option = {key_name(found[0]): option} if group == "regularizer" else option  # a run may have several
    *folders, name = filter(None, found[0].split("/"))
    package = "_global_" if group == "workload" else group  # a workload also sets keys of `train`
    ConfigStore.instance().store(name, option, "/".join([group, *folders]), package)
