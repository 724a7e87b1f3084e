"""A comparison's plan: all that it depends on, so that it resumes without composing again."""

import contextlib
import dataclasses
import functools
import operator
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from learnlab.config.plans import UNNAMED, Backoff, Requirement
from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal
from learnlab.runs.migrations.studies import migrate_plan
from learnlab.settings import Component, Count, Positive, Seed, construct
from learnlab.studies.search import Candidate, Space, dimension

FORMAT = 5
REPLICATES_APART = 1_000_003  # in their seeds

Tuning = Literal["each", "once"]


class Settings(Component):
    """With `tuning` each, every repeat has a search of its own. With once, they all share one."""

    tuning: Tuning
    budget: Count  # candidates in a search
    tuning_seeds: Count  # for each candidate
    seeds: Annotated[int, pydantic.Field(ge=2)]  # repeats
    first_seed: Seed
    level: Annotated[float, pydantic.Field(gt=0, lt=1)]
    reference: str | None
    tuner: Literal["adaptive", "random"] = "adaptive"
    confirming_seeds: Count = 1  # in each repeat, whose score is their mean
    lr_backoff: Backoff = 1.0  # see `Search.choice`
    halving: bool = False
    seconds: Positive | None = None  # of training in each run, if runs are equal in that and not in gradients

    @property
    def searches(self) -> int:
        return self.seeds if self.tuning == "each" else 1

    def search_of(self, repeat: int) -> int:
        return repeat if self.tuning == "each" else 0

    def search_seeds(self, search: int) -> range:
        """No seed depends on how many repeats there are, so that more can be added."""
        first = self.first_seed + search * (self.tuning_seeds + 1)
        return range(first, first + self.tuning_seeds)

    def confirming_seed(self, repeat: int, replicate: int = 0) -> int:
        search = self.search_of(repeat)
        seed = self.search_seeds(search).stop + repeat - search
        return (seed + replicate * REPLICATES_APART) % 2**31 if replicate else seed


class Method(Component):
    """One method on one workload."""

    name: str
    folder: Annotated[str, pydantic.Field(pattern=r"^\w[\w+-]*$")]
    overrides: list[str]  # for `learnlab train`
    config: dict[str, Any]
    changed: list[str]  # see RunSpec
    space: dict[str, dict[str, Any]]
    candidates: list[list[Candidate]]  # of each search. The adaptive tuner's are its first round.
    own_length: bool = False  # whether its config says how long it runs, and not the workload's allowance
    shares: dict[str, float] = dataclasses.field(default_factory=dict)  # settings as shares of a run's steps

    @property
    def dimensions(self) -> Space:
        return {key: dimension(node, key) for key, node in self.space.items()}

    def spec(self, values: dict[str, Any]) -> RunSpec:
        """A run of this method, with `values` for some dotted keys."""
        if steps := values.get("train.steps"):
            values = values | {key: float(f"{share * steps:.6g}") for key, share in self.shares.items()}
        return RunSpec(Path(), self.config, self.overrides, changed=self.changed).derived(values)


class WorkloadPlan(Component):
    name: str
    folder: Annotated[str, pydantic.Field(pattern=r"^(\w[\w+-]*)?$")]  # empty for the comparison's own
    metric: str
    target: float | None
    grad_evals: Count  # that each run may spend
    methods: list[Method]
    # Earlier versions, and methods that were dropped. Their runs are on the disk, and in no table.
    retired: list[Method] = dataclasses.field(default_factory=list)

    def method(self, name: str) -> Method:
        return next(method for method in self.methods if method.name == name)


class Extent(Component):
    """How large a comparison is."""

    methods: list[str]
    workloads: list[str]
    seeds: int
    budget: int


class Plan(Component):
    overrides: list[str]  # the words after `learnlab compare`
    config_dir: str | None
    settings: Settings
    workloads: list[WorkloadPlan]
    first_format: int = FORMAT  # in which its folder was begun
    finished: Extent | None = None  # of the last plan that was finished in its folder, before this one
    suite: str | None = None
    retrain: bool = False  # whether the suite's stored results are left unused
    reuse: list[str] = dataclasses.field(default_factory=list)  # other folders that may have equal runs
    definition: dict[str, Any] | None = None  # the YAML of a suite or a ladder that gives it; see `export`
    require: Requirement | None = None
    own_methods: list[str] = dataclasses.field(default_factory=list)  # the user's, which `require` is about

    def entries(self) -> Iterator[tuple[WorkloadPlan, Method]]:
        return ((workload, method) for workload in self.workloads for method in workload.methods)

    @property
    def methods(self) -> list[Method]:
        """Every method on every workload."""
        return [method for _, method in self.entries()]

    @property
    def versions(self) -> dict[str, int]:
        """For each name that a method has had: how many versions of it were tried."""
        counts = [Counter(m.name for m in (*own.methods, *own.retired)) for own in self.workloads]
        return dict(functools.reduce(operator.or_, counts))

    @property
    def extent(self) -> Extent:
        return Extent(
            methods=[method.name for method in self.workloads[0].methods],
            workloads=[workload.name for workload in self.workloads],
            seeds=self.settings.seeds,
            budget=self.settings.budget,
        )


@contextlib.contextmanager
def label_refusals(method: str | None, workload: str) -> Iterator[None]:
    """Say in a refusal which method and workload it is about."""
    try:
        yield
    except Refusal as refusal:
        names = [] if method is None else [f"for {method}"]
        if workload != UNNAMED:
            names.append(f"on {workload}")
        if not names:
            raise
        where = " ".join(names)
        raise Refusal(f"{where[0].upper()}{where[1:]}: {refusal}") from refusal


def read_plan(stored: dict[str, Any], where: str, kind: type[Plan] = Plan) -> Plan:
    """From the content of comparison.json, of any format."""
    node = migrate_plan(stored, UNNAMED)

    def workload(own: dict[str, Any]) -> WorkloadPlan:
        methods, retired = (
            [construct(Method, method, f"{where}: methods") for method in nodes]
            for nodes in (own["methods"], own.get("retired", ()))
        )
        workload = construct(WorkloadPlan, own, f"{where}: workloads")
        return dataclasses.replace(workload, methods=methods, retired=retired)

    node["settings"] = construct(Settings, node["settings"], f"{where}: settings")
    node["workloads"] = [workload(own) for own in node["workloads"]]
    node["finished"] = node["finished"] and construct(Extent, node["finished"], f"{where}: finished")
    return kind(**node)
