"""The shell commands that make stored results again."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from learnlab.config.overrides import split
from learnlab.config.plain import leaves, spelled
from learnlab.config.spec import RunSpec


def command(name: str, words: Sequence[str], config_dir: str | None = None) -> str:
    return shlex.join(["learnlab", name, *words, *(["--config-dir", config_dir] if config_dir else [])])


def train_command(specs: Sequence[RunSpec]) -> str:
    """One command for all of these trials; empty unless they are every combination of their values."""
    if len(specs) == 1:
        return command("train", specs[0].overrides, specs[0].config_dir)
    trials = [dict(map(split, spec.overrides)) for spec in specs]
    if any(trial.keys() != trials[0].keys() for trial in trials):
        return ""
    axes = {key: list(dict.fromkeys(trial[key] for trial in trials)) for key in trials[0]}
    distinct = {frozenset(trial.items()) for trial in trials}
    if len(distinct) != math.prod(map(len, axes.values())):
        return ""
    swept = [key + ",".join(values) for key, values in axes.items()]
    return command("train", ["-m", *swept], specs[0].config_dir)


def eval_command(run: Path, analysis: str, settings: dict[str, Any]) -> str:
    words = [f"{key}={spelled(value)}" for key, value in leaves(settings, "analysis.")]
    return command("eval", [f"run={spelled(str(run))}", f"analysis={analysis}", *words])
