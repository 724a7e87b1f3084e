"""Warns of settings that the user chose and that the rest of the config leaves with nothing to do."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

from learnlab._system.files import CONF
from learnlab.config.components import Setup
from learnlab.config.defaults import RESOLVED_KEYS
from learnlab.config.plain import Config, foreign_targets, leaves
from learnlab.config.spec import RunSpec
from learnlab.engine import device, multihost
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal, warn_of
from learnlab.interfaces import Unused
from learnlab.options import YamlLoader
from learnlab.workloads.risk import is_validated_network, risk_of

# The settings that belong to no one component. Each condition is of the setup, the problem, and whether the
# trial is alone.
OF_THE_RUN = (
    Unused(
        ("train.epochs",),
        "train.steps wins over it",
        lambda setup, *_: setup.train.steps and setup.train.epochs,
    ),
    Unused(
        ("train.epochs",),
        "train.tokens wins over it",
        lambda setup, *_: setup.train.tokens and setup.train.epochs,
    ),
    Unused(
        ("train.tokens",),
        "train.steps wins over it",
        lambda setup, *_: setup.train.steps and setup.train.tokens,
    ),
    Unused(
        ("train.base_width", "train.base_depth", "train.base_heads"),
        "it is for train.parameterization=mup",
        lambda setup, problem, alone: alone and setup.train.parameterization == "standard",
    ),
    Unused(
        ("train.average_start",),
        "it is for train.average=uniform",
        lambda setup, *_: setup.train.average != "uniform",
    ),
    Unused(("train.width",), "there is only one trial", lambda setup, problem, alone: alone),
    Unused(("train.deterministic",), "a CPU always is", lambda *_: device.is_cpu()),
    Unused(
        ("train.precision",),
        "a CPU computes tensorfloat32 as float32",
        lambda setup, *_: setup.train.precision == "tensorfloat32" and device.is_cpu(),
    ),
    Unused(("train.shard",), "there is only one device", lambda *_: len(multihost.devices()) == 1),
    Unused(
        (
            *("train.epochs", "train.eval_every", "train.checkpoint_every", "train.keep"),
            *("train.clip", "train.accumulate", "train.micro_batch_size", "train.average", "train.patience"),
        ),
        "this model's solver fits in one step",
        lambda setup, problem, _: problem.is_solved,
    ),
    Unused(
        ("train.optimum",),
        "no reference optimum is solved for beside this model's own fit",
        lambda setup, problem, _: problem.is_solved and setup.train.optimum is True,
    ),
    Unused(
        ("train.optimum",),
        "this dataset gives its own optimum, if it has one",
        lambda setup, problem, _: not problem.schema and setup.train.optimum != "auto",
    ),
    Unused(
        ("train.keep",),
        "auto keeps the last model, except of a network that has validation examples",
        lambda setup, problem, _: setup.train.keep == "auto" and not is_validated_network(problem),
    ),
    Unused(
        ("train.limit_lr",),
        "it applies to SGD, momentum and the accelerated methods, on examples that are not streamed",
        lambda setup, problem, _: (
            setup.train.stream
            or not risk_of(problem)
            or not getattr(setup.optimizer, "follows_gradient", False)
        ),
    ),
    Unused(
        ("train.eval_examples",),
        "there are no more training examples than that",
        lambda setup, problem, _: (
            not problem.draws_examples and (problem.size or 0) <= (setup.train.eval_examples or 0)
        ),
    ),
    Unused(("train.micro_batch_size",), "there are no examples", lambda setup, problem, _: not problem.size),
    Unused(("train.accumulate",), "1 is the whole batch", lambda setup, *_: setup.train.accumulate == 1),
    Unused(
        ("train.running_statistics",),
        "the model has no batch norm",
        lambda setup, problem, _: not ((risk := risk_of(problem)) and risk.network.has_statistics),
    ),
    Unused(
        ("dataset.positive", "dataset.scale_target", "dataset.random_labels"),
        "this model ignores the labels",
        lambda setup, problem, _: problem.schema and problem.schema.task in ("clustering", "projection"),
    ),
    Unused(
        ("dataset.normalize",),
        "this model reads raw inputs, or they are token ids",
        lambda setup, problem, _: (
            problem.schema and setup.objective.dataset.normalize not in (problem.data.normalizer.kind, "auto")
        ),
    ),
)


def warn_of_unused_settings(trials: Sequence[tuple[RunSpec, Setup, Trial]]) -> None:
    """A sweep gets each warning once."""
    found: dict[tuple[str, str], None] = {}
    for spec, setup, trial in trials:
        _require_hidden_layers(trial, spec.config)
        unused = _unused(setup, trial, alone=len(trials) == 1)
        chosen = {*spec.changed, *_set_in_own_yaml(spec.config, unused), "regularizer"}
        chosen |= set() if spec.value("schedule._target_") == "constant" else {"schedule"}
        found |= {(key, unused[key]): None for key in unused if key in chosen}
    for key, why in found:
        warn_of(key, why)


def _require_hidden_layers(trial: Trial, config: Config) -> None:
    """Refuse a regularizer of activations where the model passes none to `hidden`."""
    if not (problem := risk_of(trial.problem)) or problem.network.has_hidden_layer:
        return
    is_users = foreign_targets({group: config.get(group) for group in ("model", "regularizer")})
    for one in problem.regularizers if is_users else ():
        if one.fills("hidden") and getattr(one, "rate", True):
            raise Refusal(
                f"regularizer={one.option_name()} acts on hidden activations, and the model shows it none. "
                "Give its __call__ a second argument, `hidden`, and pass each hidden layer's output to it."
            )


def _set_in_own_yaml(config: Config, keys: Collection[str]) -> set[str]:
    """Hydra keeps no value's source, but one that conf/ never gives its key must be the user's."""
    values = {key: value for key, value in leaves(config) if key in keys and key not in RESOLVED_KEYS}
    if config.get("workload"):  # its option is made from its file, and sets keys of `train`
        values = {key: value for key, value in values.items() if not key.startswith("train.")}
    return {key for key in values if (shipped := _shipped_values(key)) and values[key] not in shipped}


@functools.cache
def _shipped_values(key: str) -> list[Any]:
    """Every value that a file in conf/ gives this key."""
    values = []
    for path, text in _shipped_files().items():
        is_global = path.parent == CONF or text.startswith("# @package _global_")
        prefix = "" if is_global else f"{path.parent.name}."
        if key.startswith(prefix) and f"{key.rpartition('.')[2]}:" in text:  # parsing all would delay a start
            values += [own for name, own in leaves(yaml.load(text, YamlLoader), prefix) if name == key]
    return values


@functools.cache
def _shipped_files() -> dict[Path, str]:
    return {path: path.read_text(encoding="utf-8") for path in CONF.rglob("*.yaml")}


def _unused(setup: Setup, trial: Trial, alone: bool) -> dict[str, str]:
    found = {
        key: one.reason for one in OF_THE_RUN if one.when(setup, trial.problem, alone) for key in one.keys
    }
    monitors = trial.parts.watch.monitors if trial.parts.watch else ()
    for part in (
        setup.objective.dataset,
        trial.parts.optimizer,
        trial.parts.schedule,
        *trial.problem.parts,
        *monitors,
    ):
        found |= part.unused_keys(trial.problem, trial.budget)
    return found
