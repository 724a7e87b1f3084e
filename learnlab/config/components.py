"""The typed form of a spec's config: its components, and the workload that they make."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from learnlab._system.files import read_json
from learnlab.config.plain import CONFIG_FORMAT, Config
from learnlab.data.dataset import Data, Dataset, Use
from learnlab.data.records import refuse_whole_split
from learnlab.data.sparse import is_sparse
from learnlab.engine.sharding import Shard
from learnlab.engine.trial import MovingAverage, UniformAverage
from learnlab.errors import Refusal
from learnlab.interfaces import (
    Budget,
    Loss,
    Model,
    Monitor,
    Optimizer,
    Precision,
    Regularizer,
    Schedule,
    Workload,
)
from learnlab.loggers.interface import Logger
from learnlab.losses import KNOWN_LOSSES
from learnlab.models.linear import Linear
from learnlab.models.mup import under_mup
from learnlab.regularizers.l2 import L2
from learnlab.regularizers.training_loss import TrainingLoss
from learnlab.schedules import Constant
from learnlab.settings import (
    Auto,
    Component,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Seed,
    build,
    construct,
    locate,
    schemas,
)
from learnlab.workloads.convex import convex_facts
from learnlab.workloads.risk import EmpiricalRisk, empirical_risk
from learnlab.workloads.solver import Fit, Solver
from learnlab.workloads.streamed import StreamedRisk

MAX_STEPS = 2**31 - 4
AUTO_EXAMPLES = 128 * 1_000, 128 * 20_000  # the fewest and the most that train.epochs=auto aims to show

Tokens = Annotated[int, pydantic.Field(gt=0, lt=2**53)]
Load = Callable[[Dataset, bool], Data]  # reads a dataset, for streaming or not


class Train(Component):
    epochs: Count | Auto | None
    steps: Count | None
    tokens: Tokens | None = None
    batch_size: Count | Literal["full"]
    eval_every: Count | None
    precision: Precision
    checkpoint_every: Count | Auto
    width: Count | Auto
    optimum: bool | Auto
    shard: Shard | Auto = "auto"
    stream: bool = False
    per_job: Count = 16
    running_statistics: bool = False
    keep: Literal["last", "best"] | Auto = "last"
    metric: str = "auto"
    limit_lr: bool | Auto = False
    clip: Positive | None = None
    accumulate: Count | None = None
    micro_batch_size: Count | None = None
    average: Annotated[float, pydantic.Field(gt=0, lt=1)] | Literal["uniform"] | None = None
    average_start: Fraction = 0.75
    patience: Count | None = None
    init_from: str | None = None
    eval_examples: Count | None = None
    deterministic: bool = False
    debug: bool = False
    parameterization: Literal["standard", "mup"] = "standard"
    base_width: Count | None = None
    base_depth: Count | None = None
    base_heads: Count | None = None
    roles: Literal["layers", "shapes"] = "layers"  # what gives the parameters' roles; see runs.migrations

    def budget(self, problem: Workload) -> Budget:
        """`steps` wins over `tokens`, and that over `epochs`."""
        size, batch_size, steps_per_epoch = problem.size, None, 1
        if self.batch_size != "full":
            if size is None:
                raise Refusal("This dataset has no examples to batch. Leave train.batch_size unset.")
            if self.batch_size < size:
                batch_size, steps_per_epoch = self.batch_size, size // self.batch_size
        steps = self.steps or self._steps_for_tokens(problem, batch_size or size or 1)
        steps = steps or self._epochs(size or 1) * steps_per_epoch
        if steps > MAX_STEPS:
            raise Refusal(
                f"The run would take {steps:,} steps, and the limit is {MAX_STEPS:,}. "
                "Lower train.epochs, train.steps or train.tokens."
            )
        return Budget(steps, batch_size, steps_per_epoch)

    def weight_average(self, budget: Budget) -> MovingAverage | UniformAverage | None:
        if self.average == "uniform":
            return UniformAverage(float(int(self.average_start * budget.steps)))
        return MovingAverage(math.log(self.average)) if self.average else None

    def parameterized(self, model: Model) -> Model:
        if self.parameterization == "standard":
            return model
        return under_mup(model, self.base_width, self.base_depth, self.base_heads)

    def _steps_for_tokens(self, problem: Workload, examples: int) -> int | None:
        """The fewest that take in `tokens`, with so many `examples` in each."""
        if self.tokens is None:
            return None
        if not problem.example_tokens:
            raise Refusal("train.tokens needs a language model's dataset. Set train.epochs or train.steps.")
        return -(-self.tokens // (examples * problem.example_tokens))

    def _epochs(self, size: int) -> int:
        """`auto` is 30; but up to 1,000 for a small split, and down to 3 for a large one."""
        if self.epochs != "auto":
            return self.epochs or 0
        fewest, most = AUTO_EXAMPLES
        return max(3, min(max(30, fewest // size), most // size, 1000))


class Posterior(Component, ABC):
    """An option of `posterior`: a distribution over a network's weights, which is trained in their place."""

    @abstractmethod
    def workload(self, risk: EmpiricalRisk, encoding: dict[str, Any] | None) -> Workload: ...

    @abstractmethod
    def optimizer(self, inner: Optimizer, problem: Any, budget: Budget, monitors: Sequence[Monitor]) -> Any:
        """Wrap a prepared optimizer, or refuse."""


class Given(NamedTuple):
    """An option of `dataset` that is a whole workload."""

    dataset: Workload

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load
    ) -> tuple[Workload, Data | None]:
        if train.stream:
            raise Refusal("This dataset has no examples to stream. Leave train.stream=false.")
        batch_size = None if train.batch_size == "full" else train.batch_size
        return self.dataset.prepare(regularizers, train.precision, batch_size), None


class FromFile(NamedTuple):
    """The option `workload`."""

    dataset: Any  # a WorkloadFile

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load | None = None
    ) -> tuple[Workload, Data | None]:
        if train.stream:
            raise Refusal("A workload's file reads its own examples. Leave train.stream=false.")
        batch_size = None if train.batch_size == "full" else train.batch_size
        return self.dataset.workload(regularizers, train.precision, batch_size), None


class Solved(NamedTuple):
    """A model with its own loss and solver."""

    dataset: Dataset
    solver: Solver

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load
    ) -> tuple[Workload, Data | None]:
        data = _loaded(self.dataset.for_use(self.solver.use), train, load)
        return self.solver.problem(data, regularizers, train.precision), data


class Trained(NamedTuple):
    """A model and a loss, for an optimizer to train."""

    dataset: Dataset
    model: Model
    loss: Loss
    optimizer: Optimizer
    posterior: Posterior | None = None

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load
    ) -> tuple[Workload, Data | None]:
        dataset = self.dataset.for_use(self._use(regularizers)).for_tokenizer(self.model.own_tokenizer())
        if train.init_from and (saved := Path(train.init_from, "inputs.json")).is_file():
            dataset = dataset.for_encoding(read_json(saved))
        data = _loaded(dataset, train, load)
        risk = empirical_risk(
            data,
            self.model,
            self.loss,
            regularizers,
            train.precision,
            train.running_statistics,
            train.roles == "shapes",
        )
        if self.posterior:
            if train.stream or train.init_from or train.average or train.optimum is True:
                raise Refusal(
                    "posterior=gaussian goes with none of train.stream, init_from, average and optimum."
                )
            return self.posterior.workload(risk, data.encoding), data
        if train.stream:
            return StreamedRisk.of(risk), data
        takers = (
            self.model.takes_sparse,
            self.optimizer.takes_sparse,
            not any(r.acts_on_examples for r in regularizers),
        )
        risk = replace(risk, sparse_batches=is_sparse(data.splits.train.x) and all(takers))
        budget = train.budget(risk)
        spectrum = self.optimizer.uses_spectrum(budget)
        if self.optimizer.proximal and risk.has_l1 and train.optimum is not True:
            return replace(risk, facts=convex_facts(risk.without_l1(), data.identity, False, spectrum)), data
        facts = convex_facts(risk, data.identity, train.optimum, spectrum)
        is_exact = facts.smoothness is not None and budget.batch_size is None
        return replace(risk, facts=facts._replace(noise=0.0 if is_exact else None)), data

    def _use(self, regularizers: tuple[Regularizer, ...]) -> Use:
        if type(self.loss) not in KNOWN_LOSSES:
            return "other"
        if type(self.model) is not Linear:
            return "network"
        # Scaling the target changes no minimizer under an l2 penalty. Under any other it would.
        is_equivalent = all(type(one) is L2 for one in regularizers) and not self.posterior
        has_own_scale = getattr(self.optimizer, "follows_gradient", False) or self.optimizer.declared(
            "requires"
        )
        return "linear_unit" if is_equivalent and not has_own_scale else "linear"


Objective = Given | FromFile | Solved | Trained


def _loaded(dataset: Dataset, train: Train, load: Load) -> Data:
    if train.stream and (train.batch_size == "full" or train.optimum is True):
        refuse_whole_split()
    return load(dataset, train.stream)


class _Top(Component):
    seed: Seed
    train: Any
    format: int = CONFIG_FORMAT
    workload: Any = None
    dataset: Any = None
    model: Any = None
    loss: Any = None
    reported_loss: Any = None
    optimizer: Any = None
    schedule: Any = None
    regularizer: dict[str, Any] | None = None
    monitor: dict[str, Any] | None = None
    logger: dict[str, Any] | None = None
    posterior: Any = None


class Setup(NamedTuple):
    seed: int
    train: Train
    objective: Objective
    regularizers: tuple[Regularizer, ...]
    optimizer: Optimizer[Any]
    schedule: Schedule
    monitors: tuple[Monitor, ...] = ()
    loggers: tuple[Logger, ...] = ()
    posterior: Posterior | None = None


def parse(config: Config) -> Setup:
    top = construct(_Top, config, "")
    train = build_train(top.train)
    if train.epochs is None and train.steps is None and train.tokens is None:
        raise Refusal("Set train.epochs or train.steps.")
    objective, optimizer = _objective_and_optimizer(top, train)
    if train.parameterization == "mup" and (top.posterior or not isinstance(objective, Trained)):
        raise Refusal(
            "train.parameterization=mup needs a network that an optimizer trains, and no posterior."
        )
    posterior = build(Posterior, top.posterior, "posterior") if top.posterior else None
    if posterior:
        if not isinstance(objective, Trained):
            raise Refusal("posterior=gaussian needs a model that an optimizer trains.")
        objective = objective._replace(posterior=posterior)
    schedule = build(Schedule, top.schedule, "schedule")
    regularizers = tuple(
        sorted(_several(Regularizer, top.regularizer, "regularizer"), key=lambda one: one.stage)
    )
    if isinstance(objective, Trained):
        loss = objective.loss
        reported = (build(Loss, top.reported_loss, "reported_loss") if top.reported_loss else loss).reported()
        # An optimizer with needs of its own differentiates the reported loss.
        if reported != loss and not optimizer.declared("requires"):
            objective = objective._replace(loss=reported)
            regularizers = (*regularizers, TrainingLoss(criterion=loss))
    monitors = tuple(_several(Monitor, top.monitor, "monitor"))
    loggers = tuple(_several(Logger, top.logger, "logger"))
    _check_pairing(optimizer, schedule, regularizers)
    return Setup(top.seed, train, objective, regularizers, optimizer, schedule, monitors, loggers, posterior)


def _objective_and_optimizer(top: _Top, train: Train) -> tuple[Objective, Optimizer[Any]]:
    if top.workload:
        if "_target_" not in top.workload or top.dataset or top.model or top.loss:
            raise Refusal(
                "The keys under `workload` are those of a workload=FILE.py, which takes the place of "
                "dataset, model and loss. Give either one or the others."
            )
        return FromFile(build(Component, top.workload, "workload")), build_optimizer(top.optimizer)
    dataset = build((Dataset, Workload), top.dataset, "dataset")
    if not isinstance(dataset, Dataset):
        if top.model or top.loss:
            raise Refusal("This dataset is a whole objective. Leave model and loss unset.")
        return Given(dataset), build_optimizer(top.optimizer)
    model = build((Model, Solver), top.model, "model")
    if isinstance(model, Solver):
        if top.optimizer or top.loss or (train.steps, train.batch_size) != (1, "full"):
            raise Refusal(
                "This model brings its own loss and solver, and fits in one step. Leave optimizer, loss, "
                "train.steps and train.batch_size unset."
            )
        return Solved(dataset, model), Fit()
    optimizer = build_optimizer(top.optimizer)
    model = train.parameterized(optimizer.wrap(model))
    return Trained(dataset, model, build(Loss, top.loss, "loss"), optimizer), optimizer


class _RoleFactors(Component):
    embedding: NonNegative | None = None
    hidden: NonNegative | None = None
    head: NonNegative | None = None
    vector: NonNegative | None = None


def build_optimizer(node: Any) -> Optimizer[Any]:
    """Any optimizer takes `lr_scale`, unless its class has a key of that name."""
    if "lr_scale" in schemas(locate(Optimizer, node, "optimizer")) or "lr_scale" not in node:
        return build(Optimizer, node, "optimizer")
    given = vars(construct(_RoleFactors, node["lr_scale"] or {}, "optimizer.lr_scale"))
    optimizer = build(Optimizer, {key: own for key, own in node.items() if key != "lr_scale"}, "optimizer")
    return replace(optimizer, _lr_scale={role: own for role, own in given.items() if own is not None} or None)


def build_train(node: Any) -> Train:
    if isinstance(node, Mapping):
        node = {key: value for key, value in node.items() if key != "search"}
    return construct(Train, node, "train")


def _several(base: type, nodes: dict[str, Any] | None, group: str) -> list[Any]:
    """The options of a group of which a run may have more than one, in the order of their names."""
    for name, node in (nodes or {}).items():
        if isinstance(node, Mapping) and "_target_" not in node:
            raise Refusal(f"{group}.{name} is not a setting unless {group}= includes {name}.")
    return [build(base, node, f"{group}.{name}") for name, node in sorted((nodes or {}).items())]


def _check_pairing(optimizer: Optimizer, schedule: Schedule, regularizers: tuple[Regularizer, ...]) -> None:
    if not optimizer.scheduled and not isinstance(schedule, Constant):
        raise Refusal(
            f"The optimizer {type(optimizer).__name__} sets its own learning rate schedule. Leave "
            "schedule=constant, or choose an optimizer that follows one, such as sgd, momentum or adam."
        )
    if not optimizer.projects and any(regularizer.fills("project") for regularizer in regularizers):
        raise Refusal(
            f"The optimizer {type(optimizer).__name__} cannot keep to the regularizer's constraint. "
            "Choose one that projects: sgd, gd, momentum or nesterov."
        )
