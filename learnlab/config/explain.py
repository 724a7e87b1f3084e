"""Turns Hydra's and OmegaConf's errors into refusals that name the key and the remedy."""

import contextlib
import re
from collections.abc import Iterator

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from learnlab.config.arguments import Arguments
from learnlab.config.overrides import key_of, unreadable
from learnlab.errors import Refusal, suggest, unknown_key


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
    if prefix.count(".") > 1 and not node:
        return f"{key} is not set yet. Add it as +{key}=VALUE."
    return unknown_key(
        key, [f"{prefix}{name!s}" for name in node if name not in ("_target_", "search", "check", "hydra")]
    )
