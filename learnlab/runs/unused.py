"""Warns of settings that the user chose and that the rest of the config leaves with nothing to do."""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import yaml

from learnlab.config.plain import Config, Setup, YamlLoader, leaves
from learnlab.engine import hosts
from learnlab.engine.trial import Trial
from learnlab.files import CONF
from learnlab.interfaces import Budget, Oracle, Problem
from learnlab.problems.quadratic import Quadratic
from learnlab.problems.risk import EmpiricalRisk
from learnlab.solvers.solver import Fitting

log = logging.getLogger(__name__)


@runtime_checkable
class SometimesIdle(Protocol):
    """A model, optimizer, schedule or regularizer that does not always use all of its keys."""

    def idle(self, problem: Problem, budget: Budget) -> dict[str, str]:
        """After `prepare`: the dotted keys that have no effect here, each with the reason."""


def warn_of_idle_settings(trials: Sequence[tuple[Config, Sequence[str], Setup, Trial]]) -> None:
    """Each trial comes with its config and overrides. A sweep gets each warning once."""
    found: dict[tuple[str, str], None] = {}
    for config, overrides, setup, trial in trials:
        idle = dict(_idle(setup, trial, alone=len(trials) == 1))
        chosen = typed_keys(overrides) | _set_in_own_yaml(config)
        found |= {(key, idle[key]): None for key in idle if key in chosen}
    for key, why in found:
        warn_of(key, why)


def warn_of(key: str, why: str) -> None:
    log.warning("learnlab: warning: %s has no effect: %s.", key, why)


def typed_keys(overrides: Sequence[str]) -> set[str]:
    return {override.partition("=")[0].lstrip("+") for override in overrides}


def _set_in_own_yaml(config: Config) -> set[str]:
    """Hydra keeps no value's source, but one that conf/ never gives its key must be the user's."""
    shipped = _shipped_values()
    return {key for key, value in leaves(config) if key in shipped and value not in shipped[key]}


@functools.cache
def _shipped_values() -> dict[str, list[Any]]:
    """For each key, every value that a file in conf/ gives it."""
    values = defaultdict(list)
    for path in CONF.rglob("*.yaml"):
        text = path.read_text(encoding="utf-8")
        is_global = path.parent == CONF or text.startswith("# @package _global_")
        prefix = "" if is_global else f"{path.parent.name}."
        for key, value in leaves(yaml.load(text, YamlLoader) or {}, prefix):
            values[key].append(value)
    return dict(values)


def _idle(setup: Setup, trial: Trial, alone: bool) -> Iterator[tuple[str, str]]:
    problem, train = trial.problem, setup.train
    if train.steps and train.epochs:
        yield "train.epochs", "train.steps wins over it"
    if alone:
        yield "train.width", "there is only one trial"
    if len(hosts.devices()) == 1:
        yield "train.shard", "there is only one device"
    parts: list[object] = [trial.parts.optimizer, trial.parts.schedule, *problem.regularizers]
    if isinstance(problem, EmpiricalRisk):
        parts.append(problem.network.model)
    if isinstance(problem, Fitting):
        parts.append(problem.solver)
        for name in ("epochs", "eval_every", "checkpoint_every"):
            yield f"train.{name}", "this model's solver fits in one step"
        if train.optimum is True:
            yield "train.optimum", "no reference optimum is solved for beside this model's own fit"
        if problem.schema.task in ("clustering", "projection"):
            for name in ("positive", "scale_target", "random_labels"):
                yield f"dataset.{name}", "this model ignores the labels"
        if problem.data.normalizer.kind != getattr(setup.dataset, "normalize", None):
            yield "dataset.normalize", "this model reads raw inputs"
    if isinstance(setup.dataset, Oracle) and train.optimum != "auto":
        yield "train.optimum", "this dataset gives its own optimum, if it has one"
    if isinstance(setup.dataset, Quadratic) and setup.dataset.eigenvalues:
        for name in ("dim", "condition"):
            yield f"dataset.{name}", "dataset.eigenvalues replaces it"
    for part in parts:
        if isinstance(part, SometimesIdle):
            yield from part.idle(problem, trial.budget).items()
