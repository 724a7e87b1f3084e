"""Write the tables of docs/reference/pairings.md from the declarations of the classes that conf/ names."""

import pkgutil
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from learnlab._system.files import CONF, write_text
from learnlab.config.plain import leaves
from learnlab.interfaces import Optimizer
from learnlab.training.unused import OF_THE_RUN

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/pairings.md"
GROUPS = ("dataset", "model", "loss", "optimizer", "schedule", "regularizer", "monitor", "analysis")


def options() -> dict[str, Any]:
    """Each option's class, by GROUP=NAME."""
    found = {}
    for group in GROUPS:
        for path in sorted((CONF / group).glob("*.yaml")):
            text = path.read_text(encoding="utf-8")
            prefix = "" if "@package _global_" in text else f"{group}."
            for key, value in leaves(yaml.safe_load(text) or {}, prefix):
                if key.startswith(f"{group}.") and key.endswith("._target_"):
                    found[f"{group}={path.stem}"] = pkgutil.resolve_name(value)
    return found


def listed(names: list[str]) -> str:
    by_group = defaultdict(list)
    for name in names:
        group, _, option = name.partition("=")
        by_group[group].append(f"`{option}`")
    return "; ".join(f"{group} {', '.join(own)}" for group, own in by_group.items())


def tables() -> dict[str, list[tuple[str, ...]]]:
    """The rows of each, by its header."""
    needing, ignoring, classes = defaultdict(list), defaultdict(list), options()
    for name, cls in classes.items():
        for need in cls.declared("requires"):
            needing[need.what].append(name)
        if getattr(cls, "tasks", None) == ("binary", "multiclass"):
            needing["classes"].append(name)
        for unused in cls.declared("unused_settings"):
            ignoring[unused.keys, unused.reason].append(name)
    optimizers = {name: cls for name, cls in classes.items() if issubclass(cls, Optimizer)}
    unused_rows = [((one.keys, one.reason), []) for one in OF_THE_RUN] + list(ignoring.items())
    return {
        "| Need | Options that have it |": [(what, listed(names)) for what, names in needing.items()],
        "| For | Choose |": [
            (
                "a schedule other than `constant`",
                listed([n for n, cls in optimizers.items() if cls.scheduled]),
            ),
            ("a constraint, such as `l1_ball`", listed([n for n, cls in optimizers.items() if cls.projects])),
        ],
        "| Keys | Of | No effect, since |": [
            (", ".join(f"`{key}`" for key in keys), listed(names), reason)
            for (keys, reason), names in unused_rows
        ],
    }


def page() -> str:
    """The page as it is, with the rows under each header made again."""
    text = PAGE.read_text(encoding="utf-8")
    for header, rows in tables().items():
        lines = [header, "|---" * len(rows[0]) + "|", *(f"| {' | '.join(row)} |" for row in rows), ""]
        found = re.search(re.escape(header) + r"\n(\|.*\n)*", text)
        assert found, header
        text = text.replace(found[0], "\n".join(lines))
    return text


if __name__ == "__main__":
    write_text(PAGE, page())
