"""Turns a config into a job: a trial that is ready to compile, with its data and checksums."""

import dataclasses
import functools
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from learnlab._system.memory import require_memory
from learnlab.config.components import Load, Setup, parse
from learnlab.config.plain import Config, foreign_targets
from learnlab.config.spec import RunSpec
from learnlab.config.user_code import code_checksums, with_opened_files
from learnlab.data.dataset import Data, Dataset
from learnlab.data.records import refuse_whole_split
from learnlab.engine.device import compilation_cache, computing_in, is_cpu
from learnlab.engine.profile import profile
from learnlab.engine.trial import Parts, Trial, Watch
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Context, Monitor, Optimizer, Workload
from learnlab.interfaces.roles import role_names
from learnlab.loggers.interface import Logger
from learnlab.optimizers.mup import UnderMup
from learnlab.runs.migrations.records import changed_since
from learnlab.training.init_from import started_from
from learnlab.training.unused import warn_of_unused_settings
from learnlab.workloads.blocks import BLOCK, block_rows
from learnlab.workloads.curvature import batch_curvature
from learnlab.workloads.risk import EmpiricalRisk, is_validated_network, risk_of
from learnlab.workloads.trivial import Trivial, trivial_predictor

PROBE_COPIES = 6  # of the parameters, in a power iteration
SAMPLE_BLOCKS = 2  # in the sample of a run in batches, unless a monitor asks for another size

INIT_FROM = "train.init_from"  # the name of the starting weights among a job's code checksums


def watch_of(
    monitors: Sequence[Monitor], problem: Workload, budget: Budget, period: int | None
) -> Watch | None:
    if not monitors:
        return None
    schema = problem.schema
    for monitor in monitors:
        name = f"monitor={monitor.option_name()}"
        monitor.check_needs(name, Context(schema, problem, budget))
        is_held_out = monitor.fills("score") or monitor.fills("evaluate")
        if is_held_out and not (problem.labelled and len(problem.splits) > 1):
            raise Refusal(f"{name} scores predictions on validation or test examples, and this run has none.")
        if monitor.fills("score") and schema and schema.next_token:
            raise Refusal(f"{name} takes all of a split's logits at once, and a text has too many.")
        if monitor.fills("measure") and problem.is_solved:
            raise Refusal(f"{name} looks into training, and this model's solver fits in one step.")
    monitors = tuple(monitor.prepare(problem, budget) for monitor in monitors)
    block, size = block_rows(schema) if schema else BLOCK, problem.size or 1
    usual = SAMPLE_BLOCKS * block if budget.batch_size else size
    sizes = tuple(min(size, one.sample_size() or usual) for one in monitors if one.fills("measure"))
    sample = max([budget.batch_size or 1, *sizes]) if problem.size else None
    return Watch(monitors, sample, sizes, block, period)


class Job(NamedTuple):
    spec: RunSpec
    trial: Trial
    code_checksums: dict[str, str]  # of the user's code, and of the weights in train.init_from
    load_seconds: float
    data: Data | None
    loggers: tuple[Logger, ...] = ()

    @property
    def data_checksum(self) -> str | None:
        return self.data.checksum if self.data else self.trial.problem.checksum

    @property
    def encoding(self) -> dict[str, Any] | None:
        return self.data.encoding if self.data else None

    def trivial(self) -> Trivial | None:
        return trivial_predictor(self.trial.problem, self.data)

    @property
    def checksums(self) -> list[Any]:
        """Of the data and of the user's code: what a config names without holding it."""
        return [self.data_checksum, with_opened_files(self.code_checksums)]

    def has_inputs(self, checksums: list[Any]) -> bool:
        """Whether other `checksums` describe this job's data and code."""
        return checksums[0] == self.data_checksum and not self.changed_code(checksums[1])

    def changed_code(self, stored: dict[str, str]) -> str | None:
        """Name the files, or the starting weights, that differ from a run's `stored` code checksums."""
        if stored.get(INIT_FROM) != self.code_checksums.get(INIT_FROM):
            return "the starting weights in train.init_from"
        return None if stored == self.code_checksums else changed_since(stored, self.spec.config)

    def resolved(self) -> dict[str, Any]:
        """The value of each `auto` of the optimizer and the schedule, and any limited learning rate."""
        optimizer = self.trial.parts.optimizer.unwrapped
        config, rate = self.spec.config, getattr(optimizer, "lr", None)
        is_limited = config["train"].get("limit_lr") and rate != (config.get("optimizer") or {}).get("lr")
        parts = {"optimizer": optimizer, "schedule": self.trial.parts.schedule}
        return (
            {
                f"{group}.{field.name}": getattr(part, field.name)
                for group, part in parts.items()
                for field in dataclasses.fields(part)
                if (self.spec.config.get(group) or {}).get(field.name) == "auto" != getattr(part, field.name)
            }
            | ({"optimizer.lr": rate} if is_limited else {})
            | self.resolved_by_monitors()
        )

    def resolved_by_monitors(self) -> dict[str, Any]:
        monitors = self.trial.parts.watch.monitors if self.trial.parts.watch else ()
        return {key: value for monitor in monitors for key, value in monitor.resolved().items()}


def load_data(dataset: Dataset, stream: bool) -> Data:
    return dataset.load(stream=True) if stream else dataset.load()


def reload_data(dataset: Dataset, stream: bool) -> Data:
    """`load_data` without the readers' remarks, which the user has seen."""
    readers = logging.getLogger("learnlab.data")
    level = readers.level
    readers.setLevel(logging.ERROR)
    try:
        return load_data(dataset, stream)
    finally:
        readers.setLevel(level)


@compilation_cache()
def make_jobs(specs: Sequence[RunSpec], load: Load | None = None, warn: bool = False) -> list[Job]:
    """`warn` names the settings that have no effect. It is for specs that the user has just made."""
    versions = code_versions(specs)  # before `parse` imports that code
    setups = [parse(spec.config) for spec in specs]  # all of them, before the slower loading
    load = load or functools.cache(load_data)
    jobs = []
    for spec, setup, code in zip(specs, setups, versions, strict=True):
        began = time.perf_counter()
        problem, data = setup.objective.problem(setup.regularizers, setup.train, load)
        if setup.train.init_from is not None:
            problem, code[INIT_FROM] = started_from(setup.train.init_from, problem, data)
        trial = _trial(setup, problem, data)
        jobs.append(Job(spec, trial, code, time.perf_counter() - began, data, setup.loggers))
    if warn:
        warn_of_unused_settings([(j.spec, s, j.trial) for j, s in zip(jobs, setups, strict=True)])
    return jobs


def trial_of(config: Config, load: Load | None = None) -> Trial:
    """That of a config which is to have no folder."""
    return make_jobs([RunSpec(Path(), config)], load)[0].trial


def code_versions(specs: Sequence[RunSpec]) -> list[dict[str, str]]:
    """Each spec's code checksums, read once for all that name the same classes."""
    targets = [tuple(foreign_targets(spec.config)) for spec in specs]
    distinct = dict(zip(targets, specs, strict=True))
    checksums = {own: code_checksums(spec.config) for own, spec in distinct.items()}
    return [dict(checksums[own]) for own in targets]


def _trial(setup: Setup, problem: Workload, data: Data | None) -> Trial:
    train, schema = setup.train, data.schema if data else None
    budget = train.budget(problem)
    problem = _configured(problem, setup, budget)
    name = f"optimizer={type(setup.optimizer).__name__.lower()}"
    setup.optimizer.check_needs(name, Context(schema, problem, budget))
    _require_scalable(setup.optimizer, name, problem)
    schedule = setup.schedule.prepare(problem, budget)
    optimizer = setup.optimizer.prepare(problem, budget, schedule)
    risk = risk_of(problem)
    if setup.posterior:
        optimizer = setup.posterior.optimizer(optimizer, problem, budget, setup.monitors)
    if train.limit_lr is True and data and risk and not train.stream:
        optimizer = optimizer.stable_at(lambda: _curvature(risk, data, budget.batch_size))
    if risk and risk.widening:
        optimizer = UnderMup.of(optimizer, name, risk, budget)
    if train.stream and (budget.batch_size is None or optimizer.period(budget)):
        refuse_whole_split()
    if train.average and not optimizer.fixed_units:
        raise Refusal(
            f"{name} builds its model from parts, which cannot be averaged. Leave train.average unset."
        )
    if optimizer.runs_on_host and (train.average or train.shard in ("batch", "fsdp")):
        raise Refusal(f"{name} steps on the host, on one device. Leave train.average and train.shard unset.")
    if problem.runs_on_host and train.shard in ("batch", "fsdp"):
        raise Refusal("A PyTorch workload runs on one device. Leave train.shard unset.")
    average = None if problem.is_solved else train.weight_average(budget)
    watch = watch_of(setup.monitors, problem, budget, optimizer.period(budget))
    is_trained = not problem.is_solved
    # keep=auto is for a network. A convex problem is trained to its optimum, which a penalty defines.
    trial = Trial(
        parts=Parts(problem, optimizer, schedule, setup.seed, average, watch),
        budget=budget,
        eval_every=train.eval_every or optimizer.period(budget) or budget.steps_per_epoch,
        checkpoint_every=None if train.checkpoint_every == "auto" else train.checkpoint_every,
        width=train.width,
        shard=train.shard,
        metric=train.metric,
        keeps_best=is_validated_network(problem)
        if train.keep == "auto"
        else train.keep == "best" and is_trained,
        guards_start=train.keep == "auto" and bool(risk and risk.start is not None and not train.init_from),
        patience=train.patience,
        deterministic=train.deterministic,
        debugs=train.debug,
        loss_scale=data.loss_scale if data else 1.0,
    )
    if train.metric != "auto":
        trial.metric_named(train.metric, "train.metric")
    elif (train.patience or train.keep == "best") and "val" not in problem.splits:
        key = "train.patience" if train.patience else "train.keep=best"
        raise Refusal(f"{key} needs validation examples: see dataset.validation.")
    if problem.shapes_gradient and not profile(trial.signature).shapes_gradient:
        raise Refusal(
            f"train.clip, train.accumulate and regularizer=sam act where a step takes the gradient of the "
            f"objective, and {name} makes its gradients itself. Leave them out."
        )
    return trial


def _require_scalable(optimizer: Optimizer, name: str, problem: Workload) -> None:
    """Refuse `optimizer.lr_scale` where the updates cannot be multiplied, or a role has no parameter."""
    if not optimizer.role_factors:
        return
    has_own_rows = optimizer.scaled_by == "engine" and getattr(problem, "sparse_batches", False)
    is_exact = getattr(optimizer, "lyapunov", False) or (optimizer.proximal and problem.has_l1)
    if optimizer.scaled_by == "nobody" or not hasattr(optimizer, "lr") or has_own_rows or is_exact:
        raise Refusal(f"Multiplying its updates would break {name} here. Leave optimizer.lr_scale unset.")
    present = set(jax.tree.leaves(role_names(problem.roles())))
    for role in sorted(optimizer.role_factors.keys() - present):
        raise Refusal(
            f"optimizer.lr_scale.{role} has no parameter to act on: this model's roles are "
            f"{', '.join(sorted(present))}. A tied head is an embedding."
        )


def _configured(problem: Workload, setup: Setup, budget: Budget) -> Workload:
    """With the keys of `train` that say how gradients and metrics are taken."""
    train, examples = setup.train, budget.batch_size or problem.size or 1
    regularizers = tuple(one.for_run(problem, budget) for one in problem.regularizers)
    problem = dataclasses.replace(problem, eval_examples=train.eval_examples, regularizers=regularizers)
    if labelled := problem.labelled:
        # A micro-batch fits in memory with its gradient, so an accelerator evaluates no fewer at a time.
        micro_batch = 1 if is_cpu() else (budget.batch_size or 1) // (train.accumulate or 1)
        problem = dataclasses.replace(labelled, eval_batch_size=micro_batch)
        if problem.facts.optimum is not None and len(problem.measured_rows("train")) < problem.sizes["train"]:
            raise Refusal(
                "`gap` needs all examples. Leave train.eval_examples unset, or set train.optimum=false."
            )
    if problem.is_solved:
        return problem
    if (train.accumulate or 1) > examples:
        raise Refusal(
            f"train.accumulate={train.accumulate} divides a batch, which here has only {examples} "
            "example(s). train.batch_size counts all the examples of a step."
        )
    most = train.micro_batch_size if (train.micro_batch_size or examples) < examples else None
    return dataclasses.replace(
        problem, gradient_clip=train.clip, micro_batches=train.accumulate or 1, micro_batch_size=most
    )


def _curvature(problem: EmpiricalRisk, data: Data, batch_size: int | None) -> float:
    if problem.facts.smoothness:
        return batch_curvature(problem, batch_size)
    require_memory(
        PROBE_COPIES * 4 * problem.network.parameters,
        f"The model has {problem.network.parameters:,} parameters, and finding its curvature needs",
        "Lower the model's size, or use model=linear.",
    )
    key = "curvature", problem.network.model, problem.criterion, batch_size, problem.precision
    with computing_in(problem.precision):
        return data.remembered(key, lambda: batch_curvature(problem, batch_size)) + float(problem.l2)
