"""Composes each of a comparison's methods on a workload.

A workload's overrides and the command line's are shared by all methods. A method takes those that apply to
the parts which it chooses, and its own overrides win.
"""

from typing import Any, NamedTuple

from learnlab.config.composition import Specs
from learnlab.config.file_options import key_name
from learnlab.config.overrides import choosing, chosen_options, group_of, key_of, typed_keys, with_monitor_of
from learnlab.config.plain import LENGTH_KEYS, Config, leaves
from learnlab.config.plans import MethodDefinition, WorkloadDefinition
from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal, warn_of
from learnlab.interfaces import Model, Optimizer
from learnlab.settings import Component, keys_of, locate
from learnlab.workloads.solver import Solver

_PARTS = ("optimizer", "schedule", "regularizer", "model", "loss")  # the groups that a method may choose from
_STEPPING = ("optimizer", "schedule", "loss", *LENGTH_KEYS, "train.batch_size", "train.eval_every")


class ComposedMethod(NamedTuple):
    spec: RunSpec
    optimizer: Any  # its class. None for a model that brings a solver.
    parts: set[str]  # the components that make it this method, by their keys
    own: set[str]  # the keys that its definition sets
    given: set[str]  # those, and the ones that all methods share


class MethodComposer:
    def __init__(self, specs: Specs, schedule: str, workload: WorkloadDefinition) -> None:
        """`schedule` is the option for the optimizers that follow one, unless an override chooses another."""
        self._specs, self._workload = specs, workload
        self._shared = with_monitor_of(
            workload.metric, _last_of_each([f"schedule={schedule}", *workload.overrides])
        )
        self._unused = set(self._shared)
        words = [word for word in self._shared if group_of(word) not in ("optimizer", "regularizer")]
        if _brings_a_solver(self._options(words)):
            words = [word for word in words if group_of(word) != "model"]
        self.under_sgd = specs.composed(["optimizer=sgd", *words])

    def compose(self, definition: MethodDefinition) -> ComposedMethod:
        own = _beside_regularizers(self._shared, [*definition.overrides, *definition.amendments])
        if "monitor" in typed_keys(own):
            own = with_monitor_of(self._workload.metric, own)
        chosen, optimizer = self._options([*self._shared, *own]), None
        parts = {"optimizer", "schedule", *typed_keys(definition.overrides)} - {"regularizer"}
        parts |= {
            f"regularizer.{key_name(name)}" for name in chosen_options(definition.overrides, "regularizer")
        }
        if _brings_a_solver(chosen):
            parts |= {"model", "regularizer"}
            shared = [word for word in self._shared if not {group_of(word), key_of(word)} & set(_STEPPING)]
        else:
            optimizer = locate(Optimizer, chosen.get("optimizer"), "optimizer")
            shared = [word for word in self._shared if optimizer.scheduled or group_of(word) != "schedule"]
        replaced = typed_keys(own).intersection(_PARTS)
        shared = [word for word in shared if group_of(word) not in replaced or _applies(word, chosen)]
        self._unused -= set(shared)
        words = _last_of_each([*shared, *own])
        if optimizer and "loss" in map(group_of, own):
            words += _reporting_loss(self._shared)
        is_unscheduled = (
            optimizer is not None and not optimizer.scheduled and "schedule" not in typed_keys(own)
        )
        spec = self._without_leftovers(words, is_unscheduled)
        if "seed" in spec.changed:
            warn_of("seed", "a method or a workload has no seed of its own. Set it on the command line")
        return ComposedMethod(spec, optimizer, parts, typed_keys(own), typed_keys(spec.overrides))

    def refuse_unknown_keys(self, workload: str, common: list[str]) -> None:
        """Once every method is composed. `common` has the overrides that are the command line's."""
        known = dict(leaves(self.under_sgd.config))
        for word in sorted(self._unused):
            if (key := key_of(word)).startswith(("optimizer.", "regularizer.")) and key not in known:
                if word in common:
                    raise Refusal(f"{key} is not a setting of any of the methods.")
                warn_of(key, f"{workload} sets it, and none of the methods has it")

    def _without_leftovers(self, words: list[str], is_unscheduled: bool) -> RunSpec:
        """A preset sets keys for its own choice of parts, which another choice may not have."""
        spec = self._specs.composed(words)
        if is_unscheduled and spec.value("schedule._target_") != "constant":
            spec = self._specs.composed(words := [*words, "schedule=constant"])
        leftovers = [
            f"~{group}.{name}"
            for group in ("optimizer", "schedule", "model")
            if "_target_" in (node := spec.value(group) or {})
            for name in sorted(node.keys() & (self.under_sgd.value(group) or {}).keys() - _names(node, group))
            if f"{group}.{name}" not in typed_keys(words)
        ]
        return self._specs.composed([*words, *leftovers]) if leftovers else spec

    def _options(self, words: list[str]) -> Config:
        return self._specs.defaults(_last_of_each(words))


def _beside_regularizers(shared: list[str], own: list[str]) -> list[str]:
    """A method's overrides, with the workload's regularizers added to any that it chooses."""
    if not (kept := chosen_options(shared, "regularizer")):
        return own
    chosen = choosing("regularizer", [*kept, *chosen_options(own, "regularizer")])
    return [chosen if key_of(word) == "regularizer" else word for word in own]


def _reporting_loss(shared: list[str]) -> list[str]:
    """Overrides by which a method that trains on a loss of its own still reports the workload's."""
    option = next(iter(chosen_options(shared, "loss")), "auto")
    keys = [word for word in shared if key_of(word).startswith("loss.")]
    return [f"+loss@reported_loss={option}", *(word.replace("loss.", "reported_loss.", 1) for word in keys)]


def _brings_a_solver(options: Config) -> bool:
    return bool(options.get("model")) and issubclass(
        locate((Model, Solver), options["model"], "model"), Solver
    )


def _applies(word: str, options: Config) -> bool:
    """Whether the option that a method chose has the setting that a shared override is for."""
    group, *path = (part for part in key_of(word).split(".") if part != "search")
    node = options.get(group) or {}
    return not path or path[0] in node or ("_target_" in node and path[0] in _names(node, group))


def _names(node: Config, group: str) -> set[str]:
    """The keys that an option's class takes."""
    return keys_of(locate(Component, node, group))


def _last_of_each(words: list[str]) -> list[str]:
    """Of several choices from one group, the last. Hydra sets values in order by itself."""
    last = {key_of(word): place for place, word in enumerate(words)}
    return [word for place, word in enumerate(words) if "." in key_of(word) or last[key_of(word)] == place]
