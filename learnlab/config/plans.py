"""A comparison's methods and workloads, from keys, a plan file or a suite: each a name and overrides."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from learnlab._system.files import CONF, absolute
from learnlab.config.arguments import Arguments
from learnlab.config.file_options import is_file, key_name, short_name
from learnlab.config.overrides import choosing, chosen_options, key_of, mended
from learnlab.config.plain import leaves, spelled
from learnlab.errors import Refusal, suggest, unknown_key
from learnlab.settings import Auto, Component, Count, Positive, Seed, construct

UNNAMED = "default"  # the one workload of a comparison that names none

Requirement = Literal["better", "not_worse"]
Backoff = Annotated[float, pydantic.Field(gt=0, le=1)]


class Keys(Component):
    """The keys of `compare` that are not also keys of `train`, and `seed`."""

    optimizers: tuple[str, ...] | None
    regularizers: tuple[str | tuple[str, ...], ...] | None
    methods: dict[Any, Any]
    workloads: list[str] | dict[Any, Any] | None
    plan: str | None
    suite: dict[Any, Any] | None  # the option's content, which is a plan
    retrain: bool
    reuse: tuple[str, ...] | str | None
    reference: str | None
    require: Requirement | None
    tuning: Literal["auto", "each", "once"]
    tuner: Literal["auto", "adaptive", "random"]
    budget: Count | Auto
    halving: bool
    tuning_seeds: Count | Auto
    confirming_seeds: Count | Auto
    lr_backoff: Backoff | Auto
    seeds: Any  # these two are checked with the plan's settings
    level: Any
    seed: Seed
    metric: str
    target: float | dict[str, float] | None
    grad_evals: Count | None
    seconds: Positive | None
    trust: bool


KEYS = [field.name for field in dataclasses.fields(Keys)]
RESULTS_KEYS = ("results", "reading", "maximize")  # for runs that were made elsewhere


class MethodDefinition(NamedTuple):
    overrides: list[str]  # that make it this method
    amendments: list[str]  # from +methods.NAME.KEY=VALUE

    @property
    def regularizers(self) -> list[str]:
        return chosen_options(self.overrides, "regularizer")

    def with_regularizers(self, kept: Sequence[str]) -> "MethodDefinition":
        """With only these of its regularizers, and none of the others' keys."""
        gone = tuple(f"regularizer.{key_name(own)}." for own in self.regularizers if own not in kept)
        chosen = choosing("regularizer", kept or ["none"])
        overrides, amendments = ([word for word in own if not key_of(word).startswith(gone)] for own in self)
        return MethodDefinition(
            [chosen if key_of(word) == "regularizer" else word for word in overrides], amendments
        )


class WorkloadDefinition(Component):
    overrides: Any
    metric: str = "auto"
    target: float | None = None
    optional_regularizers: bool = False  # whether a method trains without those that cannot act here


def read_keys(given: dict[str, Any], typed: set[str]) -> tuple[Keys, dict[Any, Any]]:
    """The keys, and the methods that the plan file defines.

    What was `typed` wins over the plan file, and that over the suite. A config of the user's own may be
    older than some keys, which then have their usual values.
    """
    usual = yaml.safe_load((CONF / "compare.yaml").read_text(encoding="utf-8"))
    given = {key: value for key, value in usual.items() if key in KEYS} | given
    keys = construct(Keys, given, "")
    if keys.suite is not None:
        content = _checked_plan(keys.suite, "the suite")
        given = given | {key: value for key, value in content.items() if key not in {*typed, "methods"}}
    if keys.plan is None:
        return construct(Keys, given, ""), {}
    content = _checked_plan(_read_plan_file(keys.plan), keys.plan)
    methods = content.pop("methods", None) or {}
    merged = given | {key: value for key, value in content.items() if key not in typed}
    if "workloads" in typed:
        merged["workloads"] = _named(content.get("workloads")) | _named(keys.workloads)
    return construct(Keys, merged, ""), dict(methods)


def baselines_of(keys: Keys) -> dict[str, list[str]]:
    """The suite's methods, each with its overrides."""
    nodes = (keys.suite or {}).get("methods") or {}
    return {
        _name(name, "methods"): checked_overrides(node, f"methods.{name}") for name, node in nodes.items()
    }


def methods_of(keys: Keys, from_file: dict[Any, Any]) -> dict[str, MethodDefinition]:
    """The suite's come first. A method that is defined under a baseline's name takes its place."""
    listed = {name: node for name, node in keys.methods.items() if not isinstance(node, Mapping)}
    baselines = baselines_of(keys)
    defined = [
        *(
            (_name(name, "methods"), checked_overrides(node, f"methods.{name}"))
            for name, node in (*from_file.items(), *listed.items())
        ),
        # A file that has a baseline's name is the user's own method.
        *(
            (f"{name}.py" if name in baselines else name, overrides)
            for name, overrides in _selections(keys)
            if name not in baselines or ".py" in "".join(overrides)
        ),
    ]
    methods = {name: MethodDefinition(overrides, []) for name, overrides in (*baselines.items(), *defined)}
    if not methods or len(dict(defined)) < len(defined):
        raise Refusal(
            "Name the methods, each once: as in 'optimizers=[acc_sgd,adam]' or "
            "'regularizers=[none,l2]', or in a file given as plan=FILE."
        )
    for name, node in keys.methods.items():
        if name in listed:
            continue
        if name not in methods:
            raise Refusal(f"methods.{name} is not one of the methods compared. {suggest(name, methods)}")
        # A value may be new to the config, which a group's choice never is.
        for key, value in leaves(node):
            prefix = "++" if "." in key else ""
            methods[name].amendments.append(f"{prefix}{key}={spelled(value)}")
    if keys.reference not in (None, "auto", *methods):
        raise Refusal(
            f"reference={keys.reference} is not one of the methods. {suggest(str(keys.reference), methods)}"
        )
    return methods


def workloads_of(keys: Keys, arguments: Arguments) -> dict[str, WorkloadDefinition]:
    """With the `common_overrides`, and with `metric` and `target` as the keys of those names leave them."""
    if isinstance(keys.workloads, list) and len(set(keys.workloads)) < len(keys.workloads):
        raise Refusal("workloads names one workload twice.")
    nodes = {_name(name, "workloads"): node for name, node in _named(keys.workloads).items()} or {UNNAMED: []}
    targets = keys.target if isinstance(keys.target, dict) else dict.fromkeys(nodes, keys.target)
    if unknown := sorted(targets.keys() - nodes.keys()):
        raise Refusal(
            f"target names {unknown[0]}, which is not a workload here. {suggest(unknown[0], nodes)}"
        )
    workloads, common = {}, common_overrides(arguments)
    for name, node in nodes.items():
        node = arguments.workload_option(name) if node is None else node
        own = construct(
            WorkloadDefinition,
            node if isinstance(node, Mapping) else {"overrides": node},
            f"workloads.{name}",
        )
        workloads[name] = WorkloadDefinition(
            overrides=[*checked_overrides(own.overrides, f"workloads.{name}"), *common],
            metric=own.metric if keys.metric == "auto" else keys.metric,
            target=_target(own, keys.metric) if targets.get(name) is None else targets[name],
            optional_regularizers=own.optional_regularizers,
        )
    return workloads


def common_overrides(arguments: Arguments) -> list[str]:
    """Those of a command that are for all its runs."""
    return arguments.without(*KEYS, *RESULTS_KEYS, "ladder")


def _target(workload: WorkloadDefinition, metric: str) -> float | None:
    """A workload's own target is in its own metric, and says nothing of another."""
    return workload.target if "auto" in (metric, workload.metric) or metric == workload.metric else None


def _read_plan_file(name: str) -> dict[Any, Any]:
    try:
        content = OmegaConf.to_container(OmegaConf.load(absolute(name)))
    except OSError as error:
        raise Refusal(f"plan={name} cannot be read: {error.strerror or error}.") from error
    except (UnicodeDecodeError, OmegaConfBaseException) as error:
        raise Refusal(f"plan={name} must be YAML, saved as UTF-8: {error}") from error
    except yaml.YAMLError as error:
        raise Refusal(
            f"plan={name} is not valid YAML: {' '.join(str(error).split())}. Within [...], put an override "
            "that has a bracket, a brace or a comma in quotes."
        ) from error
    if not isinstance(content, dict):
        raise Refusal(f"plan={name} must have keys, such as methods and workloads.")
    return content


def _checked_plan(content: dict[Any, Any], name: str) -> dict[Any, Any]:
    allowed = [key for key in KEYS if key not in ("plan", "suite", "trust")]
    if unknown := [str(key) for key in content if key not in allowed]:
        raise Refusal(f"In {name}, {unknown_key(unknown[0], allowed)}")
    if not isinstance(content.get("methods") or {}, Mapping):
        raise Refusal(f"methods in {name} must give each name its overrides, as in A: [optimizer=adam].")
    return content


def _selections(keys: Keys) -> list[tuple[str, list[str]]]:
    """The methods that `optimizers` and `regularizers` name. Given both, every pair is one."""
    if not keys.optimizers and not keys.regularizers:
        return []
    names = _short_names(keys.optimizers or ())
    optimizers = [([names[name]], [mended(f"optimizer={name}")]) for name in keys.optimizers or ()]
    combinations = [[own] if isinstance(own, str) else list(own) for own in keys.regularizers or ()]
    names = _short_names(list(dict.fromkeys(name for own in combinations for name in own)))
    regularizers = [([names[name] for name in own], [choosing("regularizer", own)]) for own in combinations]
    return [
        ("+".join(a + c), b + d) for a, b in optimizers or [([], [])] for c, d in regularizers or [([], [])]
    ]


def _short_names(options: Sequence[str]) -> dict[str, str]:
    """Options that would share one keep their own."""
    names = list(map(short_name, options))
    return {
        option: option if names.count(name) > 1 else name for option, name in zip(options, names, strict=True)
    }


def _named(workloads: Any) -> dict[Any, Any]:
    """None stands for the option of that name."""
    if isinstance(workloads, list) and all(isinstance(name, str) for name in workloads):
        names = _short_names(workloads).items()
        return {name: [f"workload={option}"] if is_file(option) else None for option, name in names}
    if workloads is not None and not isinstance(workloads, dict):
        raise Refusal("workloads must list options, or give each name its overrides.")
    return workloads or {}


def _name(name: Any, key: str) -> str:
    if type(name) not in (str, int) or not str(name).strip() or not str(name).isprintable():
        raise Refusal(f"{key} has a name that YAML reads as {name!r}. Give it one line of text, in quotes.")
    return str(name)


def checked_overrides(node: Any, key: str) -> list[str]:
    example = "as in [optimizer=adam, 'model.hidden=[64,64]']"
    if not isinstance(node, list):
        raise Refusal(f"{key} must be a list of overrides, {example}.")
    for word in node:
        if not isinstance(word, str) or not ("=" in word or word.startswith("~")):
            raise Refusal(f"{key} has {word!r}, which is not KEY=VALUE. Write each {example}.")
        if not re.match(r"[^\s=-][^\s=]*(=|$)", word) or word != word.strip():
            raise Refusal(f"{key} has {word!r}. Write one KEY=VALUE to an item, without spaces, {example}.")
    return [mended(word) for word in node]
