"""Checks a plain config and turns it into components. No data is read here."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from learnlab.config.objectives import Given, Objective, Solved, Trained
from learnlab.config.plain import CONFIG_FORMAT, Config
from learnlab.config.train import Train
from learnlab.data.dataset import Dataset
from learnlab.errors import Refusal
from learnlab.interfaces import Loss, Model, Monitor, Optimizer, Oracle, Regularizer, Schedule
from learnlab.problems.posterior import Gaussian
from learnlab.schedules import Constant
from learnlab.settings import Component, Seed, build, construct
from learnlab.solvers.solver import Fit, Solver


class _Top(Component):
    seed: Seed
    train: Any
    format: int = CONFIG_FORMAT
    dataset: Any = None
    model: Any = None
    loss: Any = None
    optimizer: Any = None
    schedule: Any = None
    regularizer: dict[str, Any] | None = None
    monitor: dict[str, Any] | None = None
    posterior: Any = None


class Setup(NamedTuple):
    seed: int
    train: Train
    objective: Objective
    regularizers: tuple[Regularizer, ...]
    optimizer: Optimizer[Any]
    schedule: Schedule
    monitors: tuple[Monitor, ...] = ()

    @property
    def dataset(self) -> Dataset | Oracle:
        return self.objective.dataset


def parse(config: Config) -> Setup:
    top = construct(_Top, config, "")
    train = construct(Train, _without_search(top.train), "train")
    if train.epochs is None and train.steps is None:
        raise Refusal("Set train.epochs or train.steps.")
    objective, optimizer = _objective_and_optimizer(top, train)
    if top.posterior:
        if not isinstance(objective, Trained):
            raise Refusal("posterior=gaussian needs a model that an optimizer trains.")
        objective = objective._replace(posterior=build(Gaussian, top.posterior, "posterior"))
    schedule = build(Schedule, top.schedule, "schedule")
    regularizers = tuple(
        sorted(_several(Regularizer, top.regularizer, "regularizer"), key=lambda one: one.stage)
    )
    monitors = tuple(_several(Monitor, top.monitor, "monitor"))
    _check_pairing(optimizer, schedule, regularizers)
    return Setup(top.seed, train, objective, regularizers, optimizer, schedule, monitors)


def _objective_and_optimizer(top: _Top, train: Train) -> tuple[Objective, Optimizer[Any]]:
    dataset = build((Dataset, Oracle), top.dataset, "dataset")
    if isinstance(dataset, Oracle):
        if top.model or top.loss:
            raise Refusal("This dataset is a whole objective. Leave model and loss unset.")
        return Given(dataset), build(Optimizer, top.optimizer, "optimizer")
    model = build((Model, Solver), top.model, "model")
    if isinstance(model, Solver):
        if top.optimizer or top.loss or (train.steps, train.batch_size) != (1, "full"):
            raise Refusal(
                "This model brings its own loss and solver, and fits in one step. Leave optimizer, loss, "
                "train.steps and train.batch_size unset."
            )
        return Solved(dataset, model), Fit()
    optimizer = build(Optimizer, top.optimizer, "optimizer")
    return Trained(dataset, optimizer.wrap(model), build(Loss, top.loss, "loss"), optimizer), optimizer


def _without_search(node: Any) -> Any:
    return (
        {key: value for key, value in node.items() if key != "search"} if isinstance(node, Mapping) else node
    )


def _several(base: type, nodes: dict[str, Any] | None, group: str) -> list[Any]:
    """The options of a group of which a run may have more than one, in the order of their names."""
    for name, node in (nodes or {}).items():
        if isinstance(node, Mapping) and "_target_" not in node:
            raise Refusal(f"{group}.{name} is not a setting unless {group}= includes {name}.")
    return [build(base, node, f"{group}.{name}") for name, node in sorted((nodes or {}).items())]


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
