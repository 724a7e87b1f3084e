"""Turns configs into trials that are ready to compile. Everything refusable is refused here."""

import dataclasses
import functools
import importlib.util
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from learnlab.config.plain import Config, Setup, Train, code_checksums, parse
from learnlab.data.dataset import Data, Dataset
from learnlab.data.records import refuse_whole_split
from learnlab.engine import device
from learnlab.engine.trial import Parts, Trial
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Oracle, Problem
from learnlab.problems.convex import convex_facts
from learnlab.problems.risk import empirical_risk
from learnlab.problems.streamed import StreamedRisk
from learnlab.runs.unused import warn_of_idle_settings
from learnlab.solvers.solver import Solver

MAX_STEPS = 2**31 - 4


class Request(NamedTuple):
    """A run that has been asked for."""

    path: Path
    config: Config
    overrides: list[str]
    config_dir: str | None = None  # the user's folder of options and code


class Job(NamedTuple):
    request: Request
    trial: Trial
    data_checksum: str | None
    code_checksums: dict[str, str]
    load_seconds: float
    encoding: dict[str, Any] | None  # see Data

    @property
    def checksums(self) -> list[Any]:
        """Of the data and of the user's code: what a config names without holding it."""
        return [self.data_checksum, self.code_checksums]

    def resolved(self) -> dict[str, Any]:
        """The number that each `auto` of the optimizer and the schedule came to."""
        parts = {"optimizer": self.trial.parts.optimizer, "schedule": self.trial.parts.schedule}
        return {
            f"{group}.{field.name}": getattr(part, field.name)
            for group, part in parts.items()
            for field in dataclasses.fields(part)
            if (self.request.config.get(group) or {}).get(field.name) == "auto"
        }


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


def make_jobs(
    requests: Sequence[Request], load: Callable[[Dataset, bool], Data] | None = None, warn: bool = False
) -> list[Job]:
    """`warn` names the settings that have no effect. It is for requests that the user has just made."""
    device.fuse_small_loops()
    device.use_compilation_cache()
    setups = [parse(request.config) for request in requests]  # all of them, before the slower loading
    for setup in setups:
        _check_streaming(setup)
    load = load or functools.cache(load_data)
    jobs = []
    for request, setup in zip(requests, setups, strict=True):
        began = time.perf_counter()
        data = None if isinstance(setup.dataset, Oracle) else load(setup.dataset, setup.train.stream)
        trial = _trial(setup, _problem(setup, data))
        checksum, encoding = (data.checksum, data.encoding) if data else (None, None)
        seconds = time.perf_counter() - began
        jobs.append(Job(request, trial, checksum, code_checksums(request.config), seconds, encoding))
    if warn:
        warn_of_idle_settings(
            [(j.request.config, j.request.overrides, s, j.trial) for j, s in zip(jobs, setups, strict=True)]
        )
    return jobs


def _check_streaming(setup: Setup) -> None:
    if not setup.train.stream:
        return
    if isinstance(setup.dataset, Oracle):
        raise Refusal("This dataset has no examples to stream. Leave train.stream=false.")
    if setup.train.batch_size == "full" or setup.train.optimum is True:
        refuse_whole_split()
    if not importlib.util.find_spec("grain"):
        raise Refusal("train.stream=true needs Grain. Install learnlab with the extra `stream`.")


def _problem(setup: Setup, data: Data | None) -> Problem:
    regularizers, precision = setup.regularizers, setup.train.precision
    if isinstance(setup.dataset, Oracle):
        return setup.dataset.problem(regularizers, precision)
    assert data and setup.model
    if isinstance(setup.model, Solver):
        return setup.model.problem(data, regularizers, precision)
    assert setup.loss
    risk = empirical_risk(data, setup.model, setup.loss, regularizers, precision)
    if setup.train.stream:
        return StreamedRisk.of(risk)
    facts = convex_facts(risk, data.checksum, setup.train.optimum)
    is_exact = facts.smoothness is not None and _budget(setup.train, risk.size).batch_size is None
    return dataclasses.replace(risk, facts=facts._replace(noise=0.0 if is_exact else None))


def _trial(setup: Setup, problem: Problem) -> Trial:
    train = setup.train
    budget = _budget(train, problem.size)
    schedule = setup.schedule.prepare(problem, budget)
    optimizer = setup.optimizer.prepare(problem, budget, schedule)
    if train.stream and (budget.batch_size is None or optimizer.period(budget)):
        refuse_whole_split()
    return Trial(
        parts=Parts(problem, optimizer, schedule, setup.seed),
        budget=budget,
        eval_every=train.eval_every or optimizer.period(budget) or budget.steps_per_epoch,
        checkpoint_every=None if train.checkpoint_every == "auto" else train.checkpoint_every,
        width=train.width,
        shard=train.shard,
    )


def _budget(train: Train, size: int | None) -> Budget:
    batch_size, steps_per_epoch = None, 1
    if train.batch_size != "full":
        if size is None:
            raise Refusal("This dataset has no examples to batch. Leave train.batch_size unset.")
        if train.batch_size < size:
            batch_size, steps_per_epoch = train.batch_size, size // train.batch_size
    steps = train.steps or (train.epochs or 0) * steps_per_epoch
    if steps > MAX_STEPS:
        raise Refusal(
            f"The run would take {steps:,} steps, and the limit is {MAX_STEPS:,}. "
            "Lower train.epochs or train.steps."
        )
    return Budget(steps, batch_size, steps_per_epoch)
