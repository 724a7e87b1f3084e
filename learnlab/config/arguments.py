"""A command line as Hydra is to read it, and Hydra's errors as refusals that name the key and the remedy."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from learnlab._system.files import CONF
from learnlab.config.file_options import is_file, register_files
from learnlab.config.hydra_private import ConfigLoaderImpl, create_config_search_path, get_args_parser
from learnlab.config.overrides import (
    group_of,
    key_of,
    mended,
    parsed,
    parses,
    quoted,
    split,
    typed_keys,
    unreadable,
    with_added_keys,
    with_monitor_of,
)
from learnlab.config.plain import LENGTH_KEYS
from learnlab.config.user_code import allow_imports_from
from learnlab.errors import Refusal, suggest, unknown_key

Loader = ConfigLoader  # for the layers that do not import Hydra


class Arguments(NamedTuple):
    overrides: list[str]
    flags: list[str]
    multirun: bool
    user_conf: Path | None
    config_name: str | None
    is_query: bool = False  # whether a flag such as --help or --cfg asks Hydra to print, and run nothing

    @property
    def config_dir(self) -> str | None:
        """The user's config folder, as a run's folder remembers it."""
        return str(self.user_conf) if self.user_conf else None

    @property
    def keys(self) -> set[str]:
        """Those that its overrides set, and the groups that they choose from."""
        return typed_keys(self.overrides)

    @property
    def groups(self) -> set[str]:
        """The first parts of its `keys`."""
        return set(map(group_of, self.overrides))

    def without(self, *groups: str) -> list[str]:
        """Its overrides, but for those of these groups or keys."""
        return [word for word in self.overrides if group_of(word) not in groups]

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

    def compose(self, name: str, overrides: Sequence[str], sweeping: bool = False) -> DictConfig:
        return compose(self.loader(), name, overrides, sweeping)

    def compose_command(self, command: str) -> DictConfig:
        """The config of a command such as `train`, or the one that --config-name chose for it."""
        name = self.config_name or command
        can_sweep = command in ("train", "compile")
        if self.multirun and not can_sweep:
            raise Refusal(f"-m applies to `learnlab train`, not to `learnlab {command}`.")
        config = self.compose(name, self.overrides, sweeping=can_sweep)
        if self.multirun:
            config.hydra.mode = RunMode.MULTIRUN
        elif config.hydra.mode != RunMode.MULTIRUN and any(
            parsed(o).is_sweep_override() for o in self.overrides
        ):
            self.compose(name, self.overrides)  # which says that they need -m
        return config

    def options(self, group: str) -> list[str]:
        return self.loader().get_group_options(group)

    def workload_option(self, name: str) -> dict[str, Any]:
        """The content of workload/NAME.yaml. A workload's file that it names may lie beside it."""
        if name not in (options := [own for own in self.options("workload") if not is_file(own)]):
            raise Refusal(f"The workload {name} is not an option, nor a .py file. {suggest(name, options)}")
        node: Any = OmegaConf.to_container(self.compose(f"workload/{name}", [])).get("workload")  # type: ignore[union-attr]
        if not isinstance(node, dict) or not isinstance(node.get("overrides"), list):
            raise Refusal(f"workload/{name}.yaml must have `overrides`, a list, and no @package line.")
        is_users = self.user_conf and (self.user_conf / f"workload/{name}.yaml").is_file()
        folder = (self.user_conf if self.user_conf and is_users else CONF) / "workload"

        def located(word: Any) -> Any:
            key, value = split(str(word))
            return (
                f"{key}{quoted(str(folder / value))}"
                if key == "workload=" and (folder / value).is_file()
                else word
            )

        return node | {"overrides": list(map(located, node["overrides"]))}

    def with_workload_spelled_out(self) -> "Arguments":
        """With the overrides that a workload=NAME stands for, ahead of the others."""
        chosen = [word for word in self.overrides if split(word)[0] == "workload=" and _has_a_name(word)]
        if not chosen or split(chosen[-1])[1] == "null":
            return self
        if "," in (name := split(chosen[-1])[1]):
            raise Refusal(
                f"A sweep takes one workload by name. For several, use `compare 'workloads=[{name}]'`."
            )
        node, typed = self.workload_option(name), [word for word in self.overrides if word not in chosen]
        own = [mended(str(word)) for word in node["overrides"]]
        own = [word for word in own if not word.startswith("++optimizer.") or self._optimizer_has(word)]
        own += [f"train.metric={node['metric']}"] if node.get("metric", "auto") != "auto" else []
        if "schedule" in typed_keys(typed):
            own = [word for word in own if group_of(word) != "schedule"]
        elif "schedule" in map(group_of, own):
            own.insert(0, "schedule=cosine")  # as in a comparison
        replaced = set(typed_keys(typed))
        replaced.update(LENGTH_KEYS if replaced.intersection(LENGTH_KEYS) else ())
        return self._replace(overrides=[*(word for word in own if key_of(word) not in replaced), *typed])

    def with_monitors(self) -> "Arguments":
        """With the monitor of `train.metric`; and that of a study's `metric`, if one of its keys is set."""
        words = self.overrides
        has_keys = any(word.startswith("monitor.") for word in words)
        for start, metric in map(split, self.overrides):
            if start == "train.metric=" or (start == "metric=" and has_keys):
                words = with_monitor_of(metric, words)
        return self._replace(overrides=words)

    def _optimizer_has(self, override: str) -> bool:
        """Whether the chosen optimizer, or any of a sweep's, has the key that `override` sets."""
        chosen = [parsed(word) for word in self.overrides if split(word)[0] == "optimizer="][-1:]
        values = [value for read in chosen for value in _values(read)]
        choices = [[f"optimizer={value}"] for value in values] or [[]]
        key = key_of(override).removeprefix("optimizer.")
        return any(key in self.compose("train", choice).optimizer for choice in choices)


def compose(loader: Loader, name: str, overrides: Sequence[str], sweeping: bool = False) -> DictConfig:
    """The config `name` under these overrides, of which some may be swept if `sweeping`."""
    register_files(overrides)
    return loader.load_configuration(
        name, with_added_keys(overrides), RunMode.MULTIRUN if sweeping else RunMode.RUN
    )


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
        allow_imports_from(str(user_conf))
    overrides = [mended(override) for override in parsed.overrides]
    if parsed.multirun:
        overrides = [word for override in overrides for word in (*_first_choice(override), override)]
    if parsed.experimental_rerun:
        raise Refusal("--experimental-rerun loads a pickle. Use `learnlab resume run=DIR`.")
    is_query = any((parsed.help, parsed.hydra_help, parsed.cfg, parsed.info, parsed.shell_completion))
    arguments = Arguments(overrides, flags, parsed.multirun, user_conf, parsed.config_name, is_query)
    register_files((arguments := arguments.with_workload_spelled_out().with_monitors()).overrides)
    return arguments


def arguments_of(config: DictConfig) -> Arguments:
    """Those that a composed config came from, as far as composing another needs them."""
    folders = (Path(source.path) for source in config.hydra.runtime.config_sources if source.schema == "file")
    overrides = cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))
    return Arguments(overrides, [], False, next((folder for folder in folders if folder != CONF), None), None)


def _first_choice(override: str) -> list[str]:
    """Hydra first composes a sweep without its swept groups, where the keys of their options are unknown.

    Naming a group's first option ahead of the sweep gives it those keys; the sweep then replaces it.
    """
    if not parses(override) or "glob(" in override or not (read := parsed(override)).is_choice_sweep():
        return []
    key = read.get_key_element()
    return (
        [f"{key}={next(read.sweep_string_iterator())}"]
        if key.isidentifier() and (CONF / key).is_dir()
        else []
    )


@contextlib.contextmanager
def explained(command: str, arguments: Arguments) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise Refusal(_message(error, arguments.config_name or command, arguments)) from error


def _message(error: Exception, command: str, arguments: Arguments) -> str:
    text = str(error).strip()
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is missing. Give it as {error.full_key}=VALUE."
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"{group}={name} is not an option. {suggest(name, error.options)}"
    if isinstance(error, OverrideParseException):
        return unreadable(error.override)
    if found := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{found[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
    if found := re.match(r"Could not override '([^']*)'", text):
        return _unknown(found[1], command, arguments)
    if found := re.match(r"Multiple values for (\w+)", text):
        return f"{found[1]} already has a value. Write {found[1]}=NAME, without the +."
    return " ".join(text.split("\nConfig search path")[0].split())


def _unknown(key: str, command: str, arguments: Arguments) -> str:
    """Offer the keys beside the mistyped one, under the options that the command line chose."""
    loader = arguments.loader()
    groups = set(loader.list_groups(""))
    choices = [override for override in arguments.overrides if key_of(override) in groups]
    try:
        node = OmegaConf.to_container(loader.load_configuration(command, choices, RunMode.MULTIRUN))
    except HydraException:
        return f"{key} is not a setting of `learnlab {command}`."
    prefix, parts = "", key.split(".")
    assert isinstance(node, dict)
    while len(parts) > 1 and isinstance(node.get(parts[0]), dict):
        prefix, node = f"{prefix}{parts[0]}.", node[parts.pop(0)]
    if (
        prefix
        and prefix[:-1] in groups
        and parts[0] in loader.get_group_options(prefix[:-1])
        and len(parts) > 1
    ):
        return f"{key} is not a setting until you choose {prefix[:-1]}={parts[0]}."
    if command == "compare" and prefix in ("optimizer.", "regularizer."):
        return f"{key} is not a setting here. To set it for the methods that have it, write ++{key}=VALUE."
    if command == "scale" and prefix in ("dataset.", "model.", "optimizer.", "schedule."):
        return f"{key} is not a setting here. To set it on every rung, write ++{key}=VALUE."
    if prefix.count(".") > 1 and not node:
        return f"{key} is not set yet. Add it as +{key}=VALUE."
    return unknown_key(
        key, [f"{prefix}{name!s}" for name in node if name not in ("_target_", "search", "check", "hydra")]
    )


def _values(read: Override) -> list[str]:
    return list(read.sweep_string_iterator()) if read.is_sweep_override() else [read.get_value_string()]


def _has_a_name(override: str) -> bool:
    """Whether any of its values is an option's name, where the others are files."""
    return ".py" not in override or (
        parses(override) and any(".py" not in v for v in _values(parsed(override)))
    )
