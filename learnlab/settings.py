"""Typed settings: the base of everything configurable, and its construction from a config node."""

import dataclasses
import functools
import importlib
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar, dataclass_transform

import jax
import pydantic

from learnlab._system.files import is_file_target
from learnlab.errors import Refusal, unknown_key
from learnlab.options import import_path

Positive = Annotated[float, pydantic.Field(gt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]
Count = Annotated[int, pydantic.Field(gt=0, lt=2**31)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]
Auto = Literal["auto"]

# Keys of an option's YAML that are not its settings. `search` holds the ranges that `compare` tunes, and
# `check` the overrides that it needs in order to run on a small problem.
ANNOTATIONS = ("_target_", "search", "check")

# For each group whose options may be files: the module that has their `option` and `component_class`.
FILE_LOADERS = {
    group: f"learnlab.{group}s.from_file.loader" for group in ("optimizer", "regularizer", "workload")
}
_EARLIER = "learnlab.runs.migrations.readers"  # has the class for a node that a migration has marked

if typing.TYPE_CHECKING:
    # `prepare` turns "auto" into a number before any arithmetic, which a type checker cannot follow.
    PositiveOrAuto = Any
    NonNegativeOrAuto = Any
else:
    PositiveOrAuto = Positive | Auto
    NonNegativeOrAuto = NonNegative | Auto


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Component:
    """Makes each subclass a frozen dataclass and a pytree. Its annotations are its config schema.

    In compiled code a field that holds a float or an array is traced, so trials that differ only there
    share a program. Every other value (int, bool, str, None) is fixed at compilation.
    A field whose name begins with an underscore is no config key: `prepare` fills it in. A class whose keys
    are not known in advance lists their types in `extra_keys`, and gets their values in its field `_extra`.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        names = [field.name for field in dataclasses.fields(cls)]
        jax.tree_util.register_dataclass(cls, data_fields=names, meta_fields=[])


def supplied(default: Any) -> Any:
    """Marks a component's field as no config key: learnlab fills it in."""
    return dataclasses.field(default=default, metadata={"is_supplied": True})


C = TypeVar("C", bound=Component)


def construct(cls: type[C], node: Any, key: str) -> C:
    """Check the config node found at `key` against the annotations of `cls`, and make an instance."""
    if not isinstance(node, Mapping):
        raise Refusal(f"{key} must be a group of keys, not {node!r}.")
    prefix = f"{key}." if key else ""
    fields = _fields(typing.cast(Any, cls))
    for name in node:
        if name not in fields:
            raise Refusal(unknown_key(f"{prefix}{name}", [prefix + known for known in fields]))
    values = {}
    for name, (adapter, required) in fields.items():
        if name in node:
            values[name] = _validate(adapter, node[name], prefix + name)
        elif required:
            raise Refusal(f"{prefix}{name} is missing. Give it a value.")
    extra = {name: values.pop(name) for name in getattr(cls, "extra_keys", ()) if name in values}
    return cls(**values, **({"_extra": extra} if extra else {}))


def build(base: Any, node: Any, key: str) -> Any:
    """Like `construct`, for a node whose `_target_` names the subclass of `base` to make."""
    cls = locate(base, node, key)
    return construct(cls, {name: value for name, value in node.items() if name not in ANNOTATIONS}, key)


def locate(base: Any, node: Any, key: str) -> Any:
    """Import the subclass of `base` that a node's `_target_` names."""
    if not isinstance(node, Mapping) or not isinstance(node.get("_target_"), str):
        raise Refusal(
            f"{key} is not a setting, or names no option. `learnlab list` shows each group's options."
        )
    target = import_path(key, node["_target_"])
    module, _, name = target.rpartition(".")
    if (group := key.partition(".")[0]) == "workload" or (group in FILE_LOADERS and is_file_target(target)):
        cls = importlib.import_module(FILE_LOADERS[group]).component_class(target)
    else:
        try:
            cls = getattr(importlib.import_module(_EARLIER if "earlier_rules" in node else module), name)
        except (ImportError, AttributeError, ValueError) as error:
            raise Refusal(f"{key}._target_={target} cannot be imported: {error}.") from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise Refusal(f"{key}._target_={target} is not a class that learnlab can use as {key}.")
    return cls


def keys_of(cls: Any) -> set[str]:
    """The keys that an option of this class may have."""
    return {*_fields(cls), *ANNOTATIONS}


def schemas(cls: Any) -> dict[str, dict[str, Any]]:
    """What each of a component's keys allows, as JSON Schema."""
    return {name: adapter.json_schema() for name, (adapter, _) in _fields(cls).items()}


@functools.cache
def _fields(cls: Any) -> dict[str, tuple[pydantic.TypeAdapter[Any], bool]]:
    hints = typing.get_type_hints(cls, include_extras=True)
    rules = pydantic.ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    extra = getattr(cls, "extra_keys", {}).items()
    return {name: (pydantic.TypeAdapter(hint, config=rules), False) for name, hint in extra} | {
        field.name: (
            pydantic.TypeAdapter(hints[field.name], config=rules),
            field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING,
        )
        for field in dataclasses.fields(cls)
        if not field.name.startswith("_") and not field.metadata.get("is_supplied")
    }


def _validate(adapter: pydantic.TypeAdapter[Any], value: Any, key: str) -> Any:
    try:
        result = adapter.validate_python(value)
    except pydantic.ValidationError as error:
        # A union reports once for each of its members.
        reasons = dict.fromkeys(entry["msg"].removeprefix("Input should ") for entry in error.errors())
        wanted = ", or ".join(reason.split(", ", 1)[0] if "valid" in reason else reason for reason in reasons)
        subject = "it should " if error.errors()[0]["msg"].startswith("Input should ") else ""
        raise Refusal(f"{key}={_spelled(value)} is not allowed: {subject}{wanted}.") from None
    if isinstance(value, bool) and not isinstance(result, bool):
        raise Refusal(f"{key}={_spelled(value)} is not allowed: it is not a true-or-false setting.")
    return result


def _spelled(value: Any) -> str:
    """A value as the command line spells it."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
