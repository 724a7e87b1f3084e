"""Turns configs into trials that are ready to compile. Everything refusable is refused here."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from learnlab.data.dataset import Data, Dataset
from learnlab.engine.trial import Parts, Trial
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Oracle, Problem
from learnlab.problems.risk import empirical_risk
from learnlab.runs.config import Config, Setup, Train, code_checksums, parse

MAX_STEPS = 2**31 - 4


class Request(NamedTuple):
    """A run that has been asked for."""

    path: Path
    config: Config
    overrides: list[str]


class Job(NamedTuple):
    request: Request
    trial: Trial
    data_checksum: str | None
    code_checksums: dict[str, str]
    load_seconds: float
    encoding: dict[str, Any] | None  # see Data

    def resolved(self) -> dict[str, Any]:
        """The number that each `auto` of the optimizer and the schedule came to."""
        parts = {"optimizer": self.trial.parts.optimizer, "schedule": self.trial.parts.schedule}
        return {
            f"{group}.{field.name}": getattr(part, field.name)
            for group, part in parts.items()
            for field in dataclasses.fields(part)
            if self.request.config[group].get(field.name) == "auto"
        }


def make_jobs(requests: Sequence[Request]) -> list[Job]:
    setups = [parse(request.config) for request in requests]  # all of them, before the slower loading
    loaded: dict[Dataset, tuple[Data, float]] = {}
    jobs = []
    for request, setup in zip(requests, setups, strict=True):
        dataset, precision = setup.dataset, setup.train.precision
        if isinstance(dataset, Oracle):
            problem, checksum, seconds, encoding = (
                dataset.problem(setup.regularizers, precision),
                None,
                0.0,
                None,
            )
        else:
            if dataset not in loaded:
                began = time.perf_counter()
                loaded[dataset] = dataset.load(), time.perf_counter() - began
            data, seconds = loaded[dataset]
            assert setup.model and setup.loss
            problem = empirical_risk(data, setup.model, setup.loss, setup.regularizers, precision)
            checksum, encoding = data.checksum, data.encoding
        jobs.append(
            Job(request, _trial(setup, problem), checksum, code_checksums(request.config), seconds, encoding)
        )
    return jobs


def _trial(setup: Setup, problem: Problem) -> Trial:
    train = setup.train
    budget = _budget(train, problem.size)
    schedule = setup.schedule.prepare(problem, budget)
    return Trial(
        parts=Parts(problem, setup.optimizer.prepare(problem, budget, schedule), schedule, setup.seed),
        budget=budget,
        eval_every=train.eval_every or budget.steps_per_epoch,
        checkpoint_every=None if train.checkpoint_every == "auto" else train.checkpoint_every,
        width=train.width,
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
