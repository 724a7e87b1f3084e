"""Write docs/reference/config.md from conf/ and the annotations of the classes that it names."""

import dataclasses
import pydoc
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from learnlab._system.files import CONF, write_text
from learnlab.cli.list import description
from learnlab.config.components import Train
from learnlab.config.plain import leaves
from learnlab.data.dataset import Dataset
from learnlab.settings import schemas

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/config.md"
COMMANDS = ("train", "compare", "scale", "compile", "resume", "eval", "predict", "report")
GROUPS = (
    "dataset",
    "model",
    "optimizer",
    "schedule",
    "regularizer",
    "loss",
    "monitor",
    "logger",
    "posterior",
    "analysis",
    "experiment",
    "workload",
    "suite",
    "ladder",
)
SHARED = {f"dataset.{field.name}": field.default for field in dataclasses.fields(Dataset)}
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
KINDS = {"boolean": "true, false", "string": "text", "array": "list", "object": "keys", "null": "null"}

INTRODUCTION = f"""\
# Config reference

`python scripts/config_reference.py` writes this page from `conf/`. `???` marks a key that you must give.
Every dataset of examples also has [the common keys](datasets.md#splits-and-normalization), listed here
only where its default differs.

{" · ".join(f"[{name}](#{name})" for name in ("commands", *GROUPS))}
"""


def page() -> str:
    parts = [INTRODUCTION, "## commands\n"]
    parts += [f"### `learnlab {name}`\n\n{table(CONF / f'{name}.yaml', '')}" for name in COMMANDS]
    for group in GROUPS:
        parts.append(f"## {group}\n")
        for path in sorted((CONF / group).glob("*.yaml")):
            prefix = "" if "@package _global_" in path.read_text(encoding="utf-8") else f"{group}."
            keys = "" if group in ("experiment", "workload", "suite", "ladder") else table(path, prefix)
            parts.append(f"### `{group}={path.stem}`\n\n{cell(description(path))}\n{keys and chr(10)}{keys}")
    return "\n".join(parts)


def table(path: Path, prefix: str) -> str:
    text = path.read_text(encoding="utf-8")
    values, notes = dict(leaves(yaml.safe_load(text) or {}, prefix)), dict(comments(text, prefix))
    classes = {key.removesuffix("_target_"): v for key, v in values.items() if key.endswith("._target_")}
    allowed = {
        f"{node}{name}": schema
        for node, cls in ({"train.": Train} | {n: pydoc.locate(t) for n, t in classes.items()}).items()
        if dataclasses.is_dataclass(cls)
        for name, schema in schemas(cls).items()
    }
    rows = [
        f"| `{key}` | `{spelled(value)}` | {kinds(allowed.get(key, {}))} | {cell(note(key, values, notes))} "
        "|\n"
        for key, value in values.items()
        if not {"_target_", "search", "check", "hydra", "defaults"} & set(key.split("."))
        and (key not in SHARED or value != SHARED[key])
    ]
    return "| Key | Default | Allowed | Notes |\n|---|---|---|---|\n" + "".join(rows) if rows else ""


def comments(text: str, prefix: str) -> Iterator[tuple[str, str]]:
    """The comment at the end of each key's line. The files indent by two spaces."""
    names: list[str] = []
    for indent, name, comment in re.findall(r"^( *)(\w+):.*?(?:  # (.*))?$", text, re.MULTILINE):
        names[len(indent) // 2 :] = [name]
        yield prefix + ".".join(names), comment


def note(key: str, values: dict[str, Any], notes: dict[str, str]) -> str:
    node, _, name = key.rpartition(".")
    low, high = (values.get(f"{node}.search.{name}.{end}") for end in ("low", "high"))
    return "; ".join(filter(None, [notes.get(key), high and f"`compare` starts from {low:g} to {high:g}"]))


def kinds(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return "; ".join(dict.fromkeys(map(kinds, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return ", ".join(map(spelled, schema.get("enum") or [schema["const"]]))
    bounds = [f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if schema.get(key, 2**31) < 2**31]
    return " ".join([KINDS.get(kind := schema.get("type", ""), kind), *bounds])


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else yaml.safe_dump([value], default_flow_style=True)[1:-2]


def cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;").replace("][", "]\\[")


if __name__ == "__main__":
    write_text(PAGE, page())
