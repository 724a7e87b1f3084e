"""A resolved config, checked and turned into components. No data is read here."""

import hashlib
import importlib
import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from learnlab.data.dataset import Dataset
from learnlab.engine.sharding import Shard
from learnlab.errors import Refusal
from learnlab.interfaces import Loss, Model, Optimizer, Oracle, Precision, Regularizer, Schedule
from learnlab.schedules import Constant
from learnlab.settings import Auto, Component, Count, Seed, build, construct
from learnlab.solvers.solver import Fit, Solver

Config = dict[str, Any]
YamlLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
YamlDumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

# These decide where and when the work is done, and change a result by rounding at most.
_LOGISTICS = {"train.checkpoint_every", "train.width", "train.shard", "train.per_job"}


class Train(Component):
    epochs: Count | None
    steps: Count | None
    batch_size: Count | Literal["full"]
    eval_every: Count | None
    precision: Precision
    checkpoint_every: Count | Auto
    width: Count | Auto
    optimum: bool | Auto
    shard: Shard | Auto = "auto"
    stream: bool = False
    per_job: Count = 16


class _Top(Component):
    seed: Seed
    train: Any
    dataset: Any = None
    model: Any = None
    loss: Any = None
    optimizer: Any = None
    schedule: Any = None
    regularizer: dict[str, Any] | None = None


class Setup(NamedTuple):
    seed: int
    train: Train
    dataset: Dataset | Oracle
    model: Model | Solver | None
    loss: Loss | None
    regularizers: tuple[Regularizer, ...]
    optimizer: Optimizer
    schedule: Schedule


def parse(config: Config) -> Setup:
    top = construct(_Top, config, "")
    train = construct(Train, _without_search(top.train), "train")
    if train.epochs is None and train.steps is None:
        raise Refusal("Set train.epochs or train.steps.")
    dataset = build((Dataset, Oracle), top.dataset, "dataset")
    model = (
        None if isinstance(dataset, Oracle) and not top.model else build((Model, Solver), top.model, "model")
    )
    loss = top.loss and build(Loss, top.loss, "loss")
    schedule = build(Schedule, top.schedule, "schedule")
    if isinstance(dataset, Oracle) and (model or loss):
        raise Refusal("This dataset is a whole objective. Leave model and loss unset.")
    if isinstance(model, Solver):
        if top.optimizer or loss or (train.steps, train.batch_size) != (1, "full"):
            raise Refusal(
                "This model brings its own loss and solver, and fits in one step. Leave optimizer, loss, "
                "train.steps and train.batch_size unset."
            )
        optimizer = Fit()
    else:
        optimizer = build(Optimizer, top.optimizer, "optimizer")
        model = model and optimizer.wrap(model)
        loss = model and build(Loss, top.loss, "loss")
    regularizers = _regularizers(top.regularizer or {})
    _check_pairing(optimizer, schedule, regularizers)
    return Setup(top.seed, train, dataset, model, loss, regularizers, optimizer, schedule)


def _without_search(node: Any) -> Any:
    return (
        {key: value for key, value in node.items() if key != "search"} if isinstance(node, Mapping) else node
    )


def _regularizers(nodes: dict[str, Any]) -> tuple[Regularizer, ...]:
    for name, node in nodes.items():
        if isinstance(node, Mapping) and "_target_" not in node:
            raise Refusal(f"regularizer.{name} is not a setting unless regularizer= includes {name}.")
    built = [build(Regularizer, nodes[name], f"regularizer.{name}") for name in sorted(nodes)]
    return tuple(sorted(built, key=lambda regularizer: regularizer.stage))


def _check_pairing(optimizer: Optimizer, schedule: Schedule, regularizers: tuple[Regularizer, ...]) -> None:
    if not optimizer.scheduled and not isinstance(schedule, Constant):
        raise Refusal(
            f"The optimizer {type(optimizer).__name__} sets its own step sizes. Leave schedule=constant, "
            "or choose an optimizer that follows a schedule, such as sgd, momentum or adam."
        )
    if not optimizer.projects and any(regularizer.fills("project") for regularizer in regularizers):
        raise Refusal(
            f"The optimizer {type(optimizer).__name__} cannot keep to the regularizer's constraint. "
            "Choose one that projects: sgd, gd, momentum or nesterov."
        )


def leaves(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a config under its dotted key."""
    for name, value in node.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def spelled(value: Any) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(spelled, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    is_bare = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w/.-]*", value, re.ASCII | re.IGNORECASE)
    return value if is_bare else '"' + re.sub(r'(\\*)("|$)', _escaped, value) + '"'


def _escaped(match: re.Match[str]) -> str:
    """Backslashes are doubled only before a quote, the closing one included."""
    return 2 * match[1] + ('\\"' if match[2] else "")


def length_of(config: Config) -> str:
    """The override that sets a run's length."""
    train = config.get("train") or {}
    return f"train.steps={train['steps']}" if train.get("steps") else f"train.epochs={train.get('epochs')}"


def is_setting(key: str) -> bool:
    """Whether a dotted key is not part of an option's `search` or `check`."""
    return not {"search", "check"} & set(key.split("."))


def difference(stored: Config, given: Config) -> str | None:
    """Describe the first setting in which two configs differ, of those that can change a result.

    A key that is newer than a stored run keeps the earlier behaviour while it is null or false.
    """
    old, new = dict(leaves(stored)), dict(leaves(given))
    for key in sorted(filter(_can_change_a_result, old.keys() | new.keys())):
        if key not in old and new[key] is False:
            continue
        if old.get(key) != new.get(key):
            return f"{key} is {old.get(key)} there and {new.get(key)} here"
    return None


def identity(config: Config) -> str:
    """Text that is equal for two configs when `difference` finds none, by which to look a trial up."""
    settings = {
        key: float(value) if type(value) is int else value
        for key, value in leaves(config)
        if _can_change_a_result(key) and value is not None and value is not False
    }
    return json.dumps(settings, sort_keys=True)


def _can_change_a_result(key: str) -> bool:
    return key not in _LOGISTICS and is_setting(key)


def foreign_targets(config: Config) -> list[str]:
    """The classes that a config names outside learnlab's component packages."""
    own = tuple(
        f"learnlab.{package}."
        for package in (
            "data",
            "losses",
            "models",
            "optimizers",
            "problems",
            "regularizers",
            "schedules",
            "solvers",
        )
    )
    return [str(v) for key, v in leaves(config) if key.endswith("_target_") and not str(v).startswith(own)]


def require_trust(config: Config, folder: Path, trust: bool, config_dir: str | None = None) -> None:
    """Importing a module runs it, so a stored config may name only learnlab's own unless the user agrees.

    If they do, the code is also looked for in `config_dir`, the --config-dir that the folder remembers.
    """
    if not (targets := foreign_targets(config)):
        return
    if not trust:
        where = f"It is looked for in {config_dir}." if config_dir else "Add --config-dir if it lies there."
        raise Refusal(
            f"{folder} names code outside learnlab: {', '.join(targets)}. If you trust it, pass trust=true. "
            + where
        )
    allow_imports_from(config_dir)


def allow_imports_from(config_dir: str | None) -> None:
    if config_dir and config_dir not in sys.path:
        sys.path.append(config_dir)


def code_checksums(config: Config) -> dict[str, str]:
    """The SHA-256 of each user-supplied module. Call it after `parse`, which imports them."""
    checksums = {}
    for target in foreign_targets(config):
        module = importlib.import_module(target.rpartition(".")[0])
        try:
            checksums[target] = hashlib.sha256(inspect.getsource(module).encode()).hexdigest()
        except (OSError, TypeError):
            checksums[target] = "no source file"  # as in a notebook
    return checksums
