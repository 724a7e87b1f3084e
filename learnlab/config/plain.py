"""A resolved config as plain dictionaries, and whether two of them describe the same run."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Quote, QuotedString

from learnlab._system.files import is_file_target, without_interpolation

Config = dict[str, Any]
YamlDumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

LENGTH_KEYS = ("train.epochs", "train.steps", "train.tokens")
MAX_TRIALS = 20_000
CONFIG_FORMAT = 4  # a resolved config has it as its key `format`

# These decide where and when the work is done, and change a result by rounding at most.
_LOGISTICS = {"train.checkpoint_every", "train.width", "train.shard", "train.per_job", "train.deterministic"}
_LOGISTICS |= {"train.debug", "dataset.source", "dataset.max_gb", "dataset.max_index"}


def leaves(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a config under its dotted key."""
    for name, value in node.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def foreign_targets(config: Config) -> list[str]:
    """The files and classes that a config names, which are not learnlab's options."""
    return [str(value) for key, value in leaves(config) if key.endswith("_target_") and "." in str(value)]


def length_of(config: Config) -> str:
    """The override that sets a run's length."""
    train = config.get("train") or {}
    key = next((key for key in ("steps", "tokens") if train.get(key)), "epochs")
    return f"train.{key}={train.get(key)}"


def is_setting(key: str) -> bool:
    """Whether a dotted key is not part of an option's `search` or `check`."""
    return not {"search", "check"} & set(key.split("."))


def difference(stored: Config, given: Config) -> str | None:
    """Describe the first setting in which two configs differ, of those that can change a result.

    A key that `stored` lacks equals null or false.
    """
    old, new = _settings(stored), _settings(given)
    for key in sorted(old.keys() | new.keys()):
        if key not in old and new[key] is False:
            continue
        if old.get(key) != new.get(key):
            return f"{key} is {old.get(key)} there and {new.get(key)} here"
    return None


def identity(config: Config) -> str:
    """Text that is equal for two configs when `difference` finds none, by which to look a trial up."""
    settings = {
        key: float(value) if type(value) is int else value
        for key, value in _settings(config).items()
        if value is not None and value is not False
    }
    return json.dumps(settings, sort_keys=True)


def _settings(config: Config) -> dict[str, Any]:
    """Those that can change a result. A component's file is known by its name, and by its checksum."""
    return {
        key: Path(value).name if key.endswith("_target_") and is_file_target(str(value)) else value
        for key, value in leaves(config)
        if key not in _LOGISTICS
        and not key.startswith("logger.")
        and is_setting(key)
        and (key, value) not in (("train.parameterization", "standard"), ("train.metric", "auto"))
    }


def literal(node: Any) -> Any:
    """With no interpolation in any of its texts."""
    if isinstance(node, dict):
        return {key: literal(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(literal, node))
    return without_interpolation(node) if isinstance(node, str) else node


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    """With values for some dotted keys. It shares the groups that these leave as they are."""
    config = dict(config)
    for key, value in values.items():
        name, _, rest = key.partition(".")
        config[name] = with_values(config.get(name) or {}, {rest: value}) if rest else value
    return config


def spelled(value: Any) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{spelled(own)}' for key, own in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    is_bare = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w/.-]*", value, re.ASCII | re.IGNORECASE)
    return value if is_bare else QuotedString(value, Quote.double).with_quotes()
