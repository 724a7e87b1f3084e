"""The built-in options in conf/, by whose names a stored config knows their classes."""

import functools
import pkgutil
from typing import Any

import yaml

from learnlab._system.files import CONF

YamlLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@functools.cache
def options(group: str) -> dict[str, dict[str, Any]]:
    """The node of each of a group's options that has a class."""
    nodes: dict[str, Any] = {}
    for path in sorted(CONF.glob(f"{group}/*.yaml")):
        content = yaml.load(path.read_text(encoding="utf-8"), YamlLoader) or {}
        node: Any = content.get(group, content)
        nodes[path.stem] = node if "_target_" in node else node.get(path.stem, {})
    return {name: node for name, node in nodes.items() if "_target_" in node}


def monitor_of(metric: str) -> str | None:
    """The built-in monitor that logs a metric."""
    for name, node in options("monitor").items() if metric not in ("auto", "loss", "accuracy") else ():
        if any(own.name == metric for own in pkgutil.resolve_name(node["_target_"]).metrics):
            return name
    return None


def import_path(key: str, target: str) -> str:
    """That of a `_target_` under this config key, which may be an option's name."""
    return options(_group(key)).get(target, {}).get("_target_", target)


def with_option_names(node: Any, key: str = "") -> Any:
    """A copy of a config that names each of learnlab's classes by its option, wherever the class lies."""
    if not isinstance(node, dict):
        return node
    named = {name: with_option_names(value, key or str(name)) for name, value in node.items()}
    if str(target := node.get("_target_")).startswith("learnlab."):
        cls = str(target).rpartition(".")[2]
        names = [name for name, own in options(_group(key)).items() if own["_target_"].endswith(f".{cls}")]
        named["_target_"] = cls.lower() if cls.lower() in names else next(iter(names), target)
    return named


def _group(key: str) -> str:
    return key.partition(".")[0].removeprefix("reported_")
