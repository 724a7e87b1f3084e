"""A command line, put in the form in which Hydra does what its user means."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from learnlab.errors import Refusal
from learnlab.files import CONF, without_interpolation

# Their values are the user's own columns and classes, in any script.
_NAMING_KEYS = {
    f"dataset.{key}" for key in ("target", "input", "columns", "ignore", "categorical", "positive")
}


class Arguments(NamedTuple):
    overrides: list[str]
    flags: list[str]
    multirun: bool
    user_conf: Path | None
    config_name: str | None

    @property
    def config_dir(self) -> str | None:
        """The user's config folder, as a run's folder remembers it."""
        return str(self.user_conf) if self.user_conf else None

    def for_hydra(self) -> list[str]:
        # Hydra lets --config-dir lose to a built-in option of the same name, so the two change places.
        paths = ["--config-path", str(self.user_conf), "--config-dir", str(CONF)] if self.user_conf else []
        return [*self.overrides, *self.flags, *paths]

    def loader(self) -> ConfigLoader:
        """A loader of our own, which leaves alone any Hydra application that calls learnlab."""
        setup_globals()
        search_path = create_config_search_path(str(self.user_conf or CONF))
        if self.user_conf:
            search_path.prepend("learnlab", f"file://{CONF}", SearchPathQuery(provider="schema"))
        return ConfigLoaderImpl(search_path)


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Flags may stand anywhere. A user's config folder also joins the module search path."""

    def refuse(message: str) -> NoReturn:
        raise Refusal(f"{message}. Settings have the form KEY=VALUE; see --help.")

    parser: Any = get_args_parser()
    parser.error = refuse
    parsed = parser.parse_intermixed_args(words)
    flags = list(words)
    for override in parsed.overrides:
        flags.remove(override)
    if parsed.config_dir and parsed.config_path:
        raise Refusal("Give your config folder once, with --config-dir.")
    user_conf = None
    if name := parsed.config_dir or parsed.config_path:
        user_conf = Path(name).expanduser().resolve()
        if not user_conf.is_dir():
            raise Refusal(f"--config-dir {name} is not a folder.")
        if str(user_conf) not in sys.path:
            sys.path.append(str(user_conf))
    overrides = [mended(override) for override in parsed.overrides]
    if parsed.multirun:
        overrides = [word for override in overrides for word in (*_first_choice(override), override)]
    return Arguments(overrides, flags, parsed.multirun, user_conf, parsed.config_name)


def arguments_of(config: DictConfig) -> Arguments:
    """Those that a composed config came from, as far as composing another needs them."""
    folders = (Path(source.path) for source in config.hydra.runtime.config_sources if source.schema == "file")
    overrides = cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))
    return Arguments(overrides, [], False, next((folder for folder in folders if folder != CONF), None), None)


def mended(override: str) -> str:
    """The override with the quotes that Hydra needs around a path or a column's name."""
    key, _, value = override.partition("=")
    if key == "+experiment":  # the habit of other Hydra projects
        return override[1:]
    # A shell strips the quotes from a path, and Hydra's grammar has no accents, brackets or commas.
    names_a_place = key in ("run", "input", "output", "plan") or key.endswith(".dir")
    if value and (names_a_place or key.endswith("path")) and (path := _path_meant(override, names_a_place)):
        return f"{key}={_in_quotes(path)}"
    if key in _NAMING_KEYS and not _parses(override):
        if value.startswith("[") and value.endswith("]"):
            names = (name.strip() for name in value[1:-1].split(","))
            return f"{key}=[{','.join(quoted(name) for name in names)}]"
        return f"{key}={quoted(value)}"
    return override


def _path_meant(override: str, is_one_path: bool) -> str | None:
    """The value as Hydra must be given it in quotes. None if Hydra reads it as its user means it."""
    value = override.partition("=")[2]
    exists, path = os.path.lexists(value), os.path.expanduser(value)  # noqa: PTH111 - it never raises
    if "${" in value and exists:
        return without_interpolation(value)
    if not _parses(override):
        return None if _is_quoted(value) else path
    parsed = OverridesParser.create().parse_override(override)
    if parsed.is_sweep_override() or isinstance(parsed.value(), list | dict):
        return path if exists or is_one_path else None
    # Quotes, escapes and null mean what they do in Hydra. But 007 is not 7, and spaces at the ends count.
    is_hydras = _is_quoted(value) or parsed.value() is None or ("\\" in value and not exists)
    return None if is_hydras or parsed.value() == (path if is_one_path else value) else path


def quoted(text: str) -> str:
    return text if _is_quoted(text) else _in_quotes(text)


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _in_quotes(text: str) -> str:
    """Backslashes are doubled only before a quote, the closing one included."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: 2 * found[1] + ("\\'" if found[2] else ""), text) + "'"


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_override(override)
    except HydraException:
        return False
    return True


def _first_choice(override: str) -> list[str]:
    """Hydra first composes a sweep without its swept groups, where the keys of their options are unknown.

    Naming a group's first option ahead of the sweep gives it those keys; the sweep then replaces it.
    """
    key = override.partition("=")[0]
    if not (key.isidentifier() and (CONF / key).is_dir() and _parses(override)):
        return []
    parsed = OverridesParser.create().parse_override(override)
    return (
        [f"{key}={next(parsed.sweep_string_iterator())}"]
        if parsed.is_choice_sweep() and "glob(" not in override
        else []
    )
