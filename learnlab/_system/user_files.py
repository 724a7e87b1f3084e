"""Runs a user's file, and says which of its functions' arguments can be config keys."""

import hashlib
import importlib.util
import sys
from collections.abc import Hashable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from learnlab.errors import Refusal, described

REQUIRED = "???"  # as Hydra spells it

returned: dict[Hashable, Any] = {}  # by the user's slow functions in this command, which calls each once


def module_name(path: Path) -> str:
    """Unlike the file's own name, it can shadow no library, and no other file."""
    return f"_learnlab_file_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"


def module_of(path: Path, kind: str) -> ModuleType:
    """Run the file of this `kind` of component, once. It is run from its text: bytecode can miss an edit."""
    if (name := module_name(path)) in sys.modules:
        return sys.modules[name]
    if not path.is_file():
        raise Refusal(f"The {kind}'s file {path} does not exist.")
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException as error:
        del sys.modules[name]
        if isinstance(error, SyntaxError):
            raise Refusal(f"{error.filename}, line {error.lineno}, is not Python: {error.msg}.") from error
        if isinstance(error, ModuleNotFoundError):
            remedy = "Install learnlab with the extra `torch`." if error.name == "torch" else "Install it."
            raise Refusal(f"{path} imports {error.name}, which is not installed. {remedy}") from error
        if isinstance(error, Exception):
            raise Refusal(f"{path} fails as it is imported: {described(error)}") from error
        raise
    return module


def annotation_of(default: Any) -> Any:
    """What a key accepts. Many a real number has a default such as 0."""
    return {bool: bool, float: float | None, int: int | float | None}.get(type(default), Any)


def add_key(keys: dict[str, Any], name: str, default: Any, file: str) -> None:
    """Note the default of an argument, which several of a file's functions may have."""
    default = list(default) if isinstance(default, tuple) else default
    if keys.setdefault(name, default) != default:
        raise Refusal(
            f"In {file}, `{name}` has the defaults {keys[name]} and {default}, and they would be one key. "
            "Make them equal, or rename one."
        )


def whole_where_it_fits(span: Any, default: Any) -> Any:
    """An entry of a file's SEARCH. A range is of whole numbers if its ends and its default are."""
    is_range = isinstance(span, Mapping) and "low" in span
    is_whole = is_range and all(type(own) is int for own in (default, span["low"], span.get("high")))
    return {"whole": True, **span} if is_whole else span


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_plain(value: Any) -> bool:
    """Whether a config can hold it."""
    if isinstance(value, tuple | list):
        return all(map(is_number, value))
    return value is None or isinstance(value, bool | str) or (is_number(value) and abs(value) < float("inf"))
