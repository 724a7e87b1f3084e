"""What a ladder's YAML says, the runs that it stands for, and what it takes to be one."""

import itertools
from dataclasses import replace
from typing import Annotated, Any

import pydantic

from learnlab.config.overrides import typed_keys
from learnlab.config.plain import Config
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal
from learnlab.interfaces import Model
from learnlab.problems.risk import EmpiricalRisk
from learnlab.settings import Component, Count, Positive, build
from learnlab.studies.definitions import checked_overrides
from learnlab.studies.entry import Entry
from learnlab.studies.plan import Method, Workload, label_refusals
from learnlab.training.throughput import model_size

AXES = ("parameters", "batch_size", "tokens")  # a ladder's axis is the first of these that changes


class Ladder(Component):
    rungs: dict[Any, Any]
    overrides: Any = None
    lengths: Annotated[tuple[Positive, ...], pydantic.Field(max_length=12)] = (0.25, 0.5, 1.0, 2.0, 4.0)
    methods: dict[Any, Any] | None = None  # baselines, whose results may be stored
    seeds: Count | None = None
    budget: Count | None = None

    def workloads(self) -> dict[Any, list[str]]:
        """Each rung's overrides, after the ladder's."""
        if len(self.rungs) < 2 or not set(self.lengths) - {1}:
            raise Refusal("A ladder needs two or more rungs, and among its lengths one other than 1.")
        shared = checked_overrides(self.overrides or [], "ladder.overrides")
        return {
            name: shared + checked_overrides(own, f"ladder.rungs.{name}") for name, own in self.rungs.items()
        }


def mup_keys(first: Config, config: Config, overrides: list[str]) -> Config:
    """The keys of `train` that put a rung's run under muP, from the `first` rung's model. Typed ones stay."""
    size, typed = build(Model, first["model"], "model").mup_size(), typed_keys(overrides)
    if not size.width or ("train.parameterization" in typed and config["train"]["parameterization"] != "mup"):
        return {}
    keys = {"parameterization": "mup"} | {f"base_{name}": own for name, own in size._asdict().items()}
    return {name: value for name, value in keys.items() if value and f"train.{name}" not in typed}


def as_rungs(workloads: list[Workload]) -> list[Workload]:
    """Give every method the rung's own length, and muP."""

    def on_rung(workload: Workload, method: Method, first: Method) -> Method:
        with label_refusals(method.name, workload.name):
            if method.own_length or not method.config.get("model"):
                raise Refusal("A method must train a network, and leave the run's length to the rung.")
            keys = mup_keys(first.config, method.config, method.overrides)
        return replace(
            method,
            overrides=[*method.overrides, *(f"train.{name}={value}" for name, value in keys.items())],
            config=method.config | {"train": method.config["train"] | keys},
            candidates=method.candidates if method is first else [method.candidates[0][:1]],
            own_length=True,
        )

    return [
        replace(
            own, methods=[on_rung(own, *pair) for pair in zip(own.methods, workloads[0].methods, strict=True)]
        )
        for own in workloads
    ]


def sizes(trial: Trial) -> dict[str, int]:
    """Where examples are not text, each counts as one token."""
    batch_size = trial.budget.batch_size or trial.problem.size or 1
    tokens = trial.budget.steps * (trial.step_tokens or batch_size)
    return {"parameters": model_size(trial) or 0, "batch_size": batch_size, "tokens": tokens}


def width_of(trial: Trial) -> int | None:
    return trial.problem.network.model.mup_size().width if isinstance(trial.problem, EmpiricalRisk) else None


def axis_of(entries: list[Entry], axis: str | None = None) -> str:
    """What grows from rung to rung; refuses if it is not `axis`. `entries` has one method's."""
    found = [sizes(entry.jobs[0].trial) for entry in entries]
    axis = axis or next((name for name in AXES if len({own[name] for own in found}) > 1), AXES[0])
    for (lower, below), (upper, above) in itertools.pairwise(zip(entries, found, strict=True)):
        if above[axis] <= below[axis]:
            raise Refusal(
                f"A ladder's rungs must grow, and {axis} is {below[axis]:,} on {lower.workload.name} and "
                f"{above[axis]:,} on {upper.workload.name}. List them from the smallest, and let no method "
                "set what they set."
            )
        if lower.jobs[0].data_checksum != upper.jobs[0].data_checksum:
            raise Refusal(
                "The rungs must all have the same data. Set dataset keys in the ladder's overrides."
            )
    return axis


def require_whole_fresh_runs(entry: Entry, longest: int) -> None:
    """Refuse a run that would see a token twice, or be scored before its end. `longest` is in steps."""
    trial, dataset = entry.jobs[0].trial, entry.method.config["dataset"]
    is_overlapping = bool(dataset.get("stride")) and dataset["stride"] < dataset["context"]
    if trial.period or is_overlapping:
        cause = "the optimizer makes full passes" if trial.period else "dataset.stride makes windows overlap"
        raise Refusal(f"A ladder's runs see no token twice, and here {cause}.")
    if longest > trial.budget.steps_per_epoch:
        raise Refusal(
            f"A ladder's runs see no token twice. The longest has {longest:,} steps, and the data lasts for "
            f"{trial.budget.steps_per_epoch:,}. Give more data, or shorten the rung or ladder.lengths."
        )
    if trial.keeps_best or trial.patience or entry.method.config["schedule"].get("steps", "auto") != "auto":
        raise Refusal(
            "Every run is scored after its own decay. Leave out train.keep, patience and schedule.steps."
        )
    if searched := [
        key for key in entry.method.space if key == "train.batch_size" or key.startswith("model.")
    ]:
        raise Refusal(f"{searched[0]} cannot be searched: the rung sets it.")
