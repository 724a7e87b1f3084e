"""Runs a regularizer's file, and makes a class whose keys are its functions' arguments."""

import functools
import inspect
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from learnlab._system.files import split_file_target
from learnlab._system.user_files import (
    add_key,
    annotation_of,
    is_number,
    is_plain,
    module_of,
    whole_where_it_fits,
)
from learnlab.errors import Refusal, suggest
from learnlab.regularizers.from_file.regularizer import POSITIONAL, PROGRESS, FileRegularizer
from learnlab.settings import ANNOTATIONS

_WEIGHTS = ("weight", "lam", "lambda_", "strength", "coefficient")  # searched even if SEARCH omits them
WEIGHT_REACH = 30  # the factor from such a default to either end of its first range


def option(path: Path, name: str | None) -> dict[str, Any]:
    """What a regularizer's YAML file would hold under its name."""
    if name:
        raise Refusal(f"A regularizer is a whole file. Give regularizer={path.name}, without :{name}.")
    module = module_of(path, "regularizer")
    defaults, given = _defaults(module), getattr(module, "SEARCH", {})
    if not isinstance(given, Mapping):
        raise Refusal(
            f'SEARCH in {path} must be a dictionary, as in {{"weight": {{"low": 0.1, "high": 9}}}}.'
        )
    for key in given.keys() - defaults.keys():
        raise Refusal(f"SEARCH names {key}, which is not an argument. {suggest(key, defaults)}")
    usual = {
        key: {"low": own / WEIGHT_REACH, "high": own * WEIGHT_REACH, "expands": ["low", "high"]}
        for key, own in defaults.items()
        if key in _WEIGHTS and is_number(own) and own > 0
    }
    search = usual | {key: whole_where_it_fits(span, defaults[key]) for key, span in given.items()}
    return {"_target_": f"{path}:regularizer", **defaults, "search": search}


def component_class(target: str) -> type[FileRegularizer]:
    path = split_file_target(target)[0]
    return _class_for(module_of(path, "regularizer"), path.stem)


@functools.lru_cache(maxsize=64)
def _class_for(module: ModuleType, name: str) -> type[FileRegularizer]:
    keys = {key: annotation_of(value) for key, value in _defaults(module).items()}
    return type(name, (FileRegularizer,), {"module": module, "extra_keys": keys, "__module__": __name__})


def _defaults(module: ModuleType) -> dict[str, Any]:
    """Each key's default. Refuses a function that cannot be called."""
    file, found = Path(str(module.__file__)).name, dict[str, Any]()
    if not (functions := [name for name in POSITIONAL if callable(getattr(module, name, None))]):
        forms = ", ".join(f"{name}({', '.join(own)})" for name, own in POSITIONAL.items())
        raise Refusal(f"{file} must define at least one of {forms}.")
    for function in functions:
        wanted, arguments = POSITIONAL[function], inspect.signature(getattr(module, function)).parameters
        own = [one for one in arguments.values() if one.name != PROGRESS]
        required = [one for one in own if one.default is one.empty]
        if (
            len(required) > len(wanted)
            or not set(required) <= set(own[: len(wanted)])
            or len(own) < len(wanted)
        ):
            raise Refusal(
                f"{function} in {file} must take {', '.join(wanted)}. Any other argument but `{PROGRESS}` "
                "needs a default."
            )
        for one in (one for one in own[len(wanted) :] if is_plain(one.default)):
            if one.name in ANNOTATIONS:
                raise Refusal(
                    f"{function} in {file} has an argument `{one.name}`, a reserved key. Rename it."
                )
            add_key(found, one.name, one.default, file)
    return found
