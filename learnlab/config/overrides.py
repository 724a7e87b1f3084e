"""Reads and writes overrides, such as `optimizer.lr=0.1`, in Hydra's grammar."""

import functools
import os
from collections.abc import Iterable, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from learnlab._system.files import without_interpolation
from learnlab.errors import Refusal
from learnlab.options import monitor_of

# Their values are the user's own columns and classes, in any script.
_NAMING_KEYS = {
    f"dataset.{key}" for key in ("target", "input", "columns", "ignore", "categorical", "positive", "field")
}
# Keys that no YAML lists, with their defaults. A config has one only at another value.
UNLISTED = {"dataset.label_noise": 0, "train.average_start": 0.75}
# Any optimizer has the first two, though its YAML does not list them. A study's own config lacks the third.
_ADDED = ("optimizer.lr_scale.", "optimizer.search.lr_scale", "workload.", *UNLISTED)


@functools.lru_cache(maxsize=2**16)
def parsed(override: str) -> Override:
    """Raises Hydra's own error if it cannot be read."""
    return OverridesParser.create().parse_override(override)


def key_of(override: str) -> str:
    """The dotted key or the group, without a leading + or ~. The value need not be readable."""
    try:
        return parsed(split(override)[0].removesuffix("=") + "=0").key_or_group
    except HydraException:
        raise Refusal(unreadable(override)) from None


def group_of(override: str) -> str:
    """The first part of its key."""
    return key_of(override).partition(".")[0]


def split(override: str) -> tuple[str, str]:
    """All that stands before the value, and the value, both as they were typed."""
    key, sign, value = override.partition("=")
    return key + sign, value


def typed_keys(overrides: Iterable[str]) -> set[str]:
    return set(map(key_of, overrides))


def chosen_options(overrides: Sequence[str], group: str) -> list[str]:
    """The options of a group that the last of these overrides to name it chooses."""
    chosen = next((parsed(word).value() for word in reversed(overrides) if key_of(word) == group), None)
    return [
        str(name) for name in (chosen if isinstance(chosen, list) else [chosen]) if name not in (None, "none")
    ]


def choosing(group: str, names: Iterable[str]) -> str:
    """The override that chooses several options of a group."""
    return mended(f"{group}=[{','.join(dict.fromkeys(names))}]")


def with_monitor_of(metric: str, overrides: Sequence[str]) -> list[str]:
    """With the built-in monitor that logs a metric, beside any that these overrides choose."""
    if not (name := monitor_of(metric)) or any(_sweeps(word, "monitor") for word in overrides):
        return list(overrides)
    chosen = choosing("monitor", [*chosen_options(overrides, "monitor"), name])
    return [chosen, *(word for word in overrides if key_of(word) != "monitor")]


def _sweeps(override: str, key: str) -> bool:
    return key_of(override) == key and parsed(override).is_sweep_override()


def unreadable(override: str) -> str:
    return (
        f"Cannot read the setting {override}. Write KEY=VALUE, with inner quotes around a value "
        """that has special characters: 'KEY="a (b)"'."""
    )


def parses(override: str) -> bool:
    try:
        parsed(override)
    except HydraException:
        return False
    return True


def mended(override: str) -> str:
    """The override with the quotes that Hydra needs around a path or a column's name."""
    start, value = split(override)
    key = start.removesuffix("=")
    if key == "+experiment":  # the habit of other Hydra projects
        return override[1:]
    if key.startswith(_ADDED):
        return f"++{override}"
    # A shell strips the quotes from a path, and Hydra's grammar has no accents, brackets or commas.
    names_a_place = key in ("run", "input", "output", "plan") or key.endswith(".dir")
    may_be_swept = key.endswith("path") or key in ("train.init_from", "model.pretrained", "dataset.tokenizer")
    if value and (names_a_place or may_be_swept) and (path := _path_meant(override, value, names_a_place)):
        return f"{key}={_in_quotes(path)}"
    is_one_file = key in ("optimizer", "workload") or (key == "regularizer" and value.endswith(".py"))
    if is_one_file and ".py" in value and not parses(override):
        return f"{key}={quoted(value)}"
    if key == "analysis.prompt" and not _is_quoted(value):  # any text, commas and colons too
        return f"{key}={_in_quotes(without_interpolation(value))}"
    if key in (
        *_NAMING_KEYS,
        "optimizers",
        "regularizer",
        "regularizers",
        "workloads",
        "reuse",
    ) and not parses(override):
        if value.startswith("[") and value.endswith("]"):
            names = (name.strip() for name in value[1:-1].split(","))
            return f"{key}=[{','.join(quoted(name) for name in names)}]"
        return f"{key}={quoted(value)}"
    return override


def with_added_keys(overrides: Iterable[str]) -> list[str]:
    """For overrides from a file, which were not mended."""
    return [f"++{override}" if override.startswith(_ADDED) else override for override in overrides]


def _path_meant(override: str, value: str, is_one_path: bool) -> str | None:
    """The value as Hydra must be given it in quotes. None if Hydra reads it as its user means it."""
    exists, path = os.path.lexists(value), os.path.expanduser(value)  # noqa: PTH111 - it never raises
    if "${" in value and exists:
        return without_interpolation(value)
    if not parses(override):
        return None if _is_quoted(value) else path
    read = parsed(override)
    if read.is_sweep_override() or isinstance(read.value(), list | dict):
        return path if exists or is_one_path else None
    # Quotes, escapes and null mean what they do in Hydra. But 007 is not 7, and spaces at the ends count.
    is_hydras = _is_quoted(value) or read.value() is None or ("\\" in value and not exists)
    return None if is_hydras or read.value() == (path if is_one_path else value) else path


def quoted(text: str) -> str:
    return text if _is_quoted(text) else _in_quotes(text)


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
