"""The shell commands that make stored results again."""

import json
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from learnlab.runs.config import leaves
from learnlab.runs.jobs import Request


def command(name: str, words: Sequence[str]) -> str:
    return shlex.join(["learnlab", name, *words])


def train_command(requests: Sequence[Request]) -> str:
    """One command for all of these trials; empty unless they are every combination of their values."""
    if len(requests) == 1:
        return command("train", requests[0].overrides)
    trials = [dict(map(_split, request.overrides)) for request in requests]
    if any(trial.keys() != trials[0].keys() for trial in trials):
        return ""
    axes = {key: list(dict.fromkeys(trial[key] for trial in trials)) for key in trials[0]}
    distinct = {frozenset(trial.items()) for trial in trials}
    if len(distinct) != math.prod(map(len, axes.values())):
        return ""
    return command("train", ["-m", *(key + ",".join(values) for key, values in axes.items())])


def eval_command(run: Path, analysis: str, settings: dict[str, Any]) -> str:
    words = [f"{key}={_spelled(value)}" for key, value in leaves(settings, "analysis.")]
    return command("eval", [f"run={_spelled(str(run))}", f"analysis={analysis}", *words])


def _split(override: str) -> tuple[str, str]:
    key, sign, value = override.partition("=")
    return key + sign, value


def _spelled(value: Any) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    is_bare = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w/.-]*", value, re.ASCII | re.IGNORECASE)
    return value if is_bare else '"' + re.sub(r'(\\*)("|$)', _escaped, value) + '"'


def _escaped(match: re.Match[str]) -> str:
    """Backslashes are doubled only before a quote, the closing one included."""
    return 2 * match[1] + ('\\"' if match[2] else "")
