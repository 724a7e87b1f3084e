"""The protocol of `learnlab scale`: tune on the first rung, and carry the settings up.

Each repeat does all of it on seeds of its own, the reference's runs of other lengths too. So the spread of
the repeats' losses covers the variance of seeds and of tuning. Within a repeat all runs share their seed.
"""

import itertools
import math
from collections import defaultdict
from typing import Any, NamedTuple, cast

import pandas as pd

from learnlab.config.spec import RunSpec
from learnlab.studies.comparison import Comparison, Runner
from learnlab.studies.entry import Entry
from learnlab.studies.plan import UNNAMED, Method, WorkloadPlan, label_refusals
from learnlab.studies.scaling.folder import LadderPlan, ScalingFolder
from learnlab.studies.scaling.ladder import (
    EPOCHS,
    axis_of,
    require_enough_text,
    require_fresh_tokens,
    require_whole_runs,
    sizes,
    text_keys,
    width_of,
)
from learnlab.studies.scaling.tables import Climbed, scaling_tables
from learnlab.studies.scaling.transfer import Transfer, with_learning_rates
from learnlab.studies.search import Candidate
from learnlab.studies.tuning.tuner import Tuner
from learnlab.training.throughput import step_flops

# A coordinate check takes tiny steps, since large changes saturate whatever the parameterization. It takes
# enough of them to outlast a preconditioner's start.
CHECK_STEPS, CHECK_RATE = 100, 1 / 256
USUAL_TESTS = 3.5  # learning rates tried in a transfer: three, and sometimes a move
_MONITOR = {"monitor.coordinates._target_": "coordinates"}


class Cost(NamedTuple):
    """Of the runs that stored results lack."""

    runs: int
    flops: float
    programs: int  # to compile


class Scaling(Comparison):
    plan: LadderPlan

    def __init__(self, plan: LadderPlan, folder: ScalingFolder) -> None:
        super().__init__(plan, folder)
        self.rungs = [[e for e in self.entries if e.workload is workload] for workload in plan.workloads]
        references = [entry for entry in self.entries if entry.method.name == plan.settings.reference]
        self.axis = axis_of(references, EPOCHS if plan.repeats_text else None)
        self.sizes = pd.DataFrame([sizes(entry.jobs[0].trial) for entry in references])
        for name in plan.extent.methods:
            with label_refusals(name, UNNAMED):
                axis_of([entry for entry in self.entries if entry.method.name == name], self.axis)
        widths = [width_of(entry.jobs[0].trial) or 1 for entry in references]
        self._checks_coordinates = max(widths) >= 2 * min(widths)
        self.climbed: list[Climbed] = []  # of each entry, once it has run
        for entry in self.entries:
            with label_refusals(entry.method.name, entry.workload.name):
                if not plan.repeats_text:
                    require_fresh_tokens(entry, max(self._steps(entry).values()))
                elif entry is references[0]:
                    require_enough_text(entry, max(plan.lengths))
                require_whole_runs(entry)

    def cost(self) -> Cost:
        settings, runs, flops, trained = self.plan.settings, 0.0, 0.0, set()
        searched = settings.searches * settings.tuning_seeds
        for entry in self.entries:
            for length, steps in self._steps(entry).items():
                if entry in self._to_train or steps not in entry.held.steps:
                    is_tuned = length == 1 and (entry in self.rungs[0] or self.plan.repeats_text)
                    count = searched * (USUAL_TESTS + (settings.budget if is_tuned else 0)) + settings.seeds
                    runs, flops = runs + count, flops + count * steps * (step_flops(entry.jobs[0].trial) or 0)
                    trained.add(entry)
        return Cost(round(runs), flops, len(trained) * (2 if self._checks_coordinates else 1))

    def run(self, runner: Runner) -> Any:
        self.climbed = []
        for entries in self.rungs:
            if entries is self.rungs[0] or self.plan.repeats_text:
                first = {
                    entry.method.name: (entry, own) for entry, own in self._tuned(runner, entries).items()
                }
                powers = defaultdict[tuple[str, float, int], int](int)
            transfers: dict[Entry, dict[float, list[Transfer]]] = defaultdict(dict)
            for entry in entries:
                name = entry.method.name
                tuned_steps, chosen = self._steps(first[name][0])[1], first[name][1].chosen
                for length, steps in self._steps(entry).items():
                    text = text_keys(entry, length) if self.plan.repeats_text else {}
                    transfers[entry][length] = [
                        Transfer(entry, own, tuned_steps, steps, powers[name, length, search], text)
                        for search, own in enumerate(chosen)
                    ]
            self._climb(runner, transfers, {entry: first[entry.method.name][1] for entry in entries})
            for entry, lengths in transfers.items():
                for length, own in lengths.items():
                    powers.update({(entry.method.name, length, n): one.best for n, one in enumerate(own)})
        return scaling_tables(self.plan, self.axis, self.climbed, self.folder.path, self._stored_seconds)

    def _stored_seconds(self, workload: WorkloadPlan, method: Method, device: str | None) -> float:
        """Scale every rung's stored step time to this machine by one factor: the least that a probe gives.

        The rungs are alike, and noise can only delay a probe.
        """
        seconds = self.store.step_seconds
        rungs = [(own, own.method(method.name)) for own in self.plan.workloads]
        factors = [seconds(*rung, device) / seconds(*rung, None) for rung in rungs]
        return seconds(workload, method, None) * min(filter(math.isfinite, factors), default=math.nan)

    def _steps(self, entry: Entry) -> dict[float, int]:
        """Of each length at which this method runs, the rung's own first. A critical batch size needs all."""
        has_all = entry.method.name == self.plan.settings.reference or self.axis == "batch_size"
        steps = entry.jobs[0].trial.budget.steps
        lengths = [1.0, *(self.plan.lengths if has_all else ())]
        return {own: steps if self.plan.repeats_text else max(1, round(own * steps)) for own in lengths}

    def _climb(
        self, runner: Runner, transfers: dict[Entry, dict[float, list[Transfer]]], tuned: dict[Entry, Tuner]
    ) -> None:
        """Train one rung."""
        rung = f"Rung {next(iter(transfers)).workload.name}"
        checks = {entry: self._check_specs(entry, own.chosen) for entry, own in tuned.items()}
        self._stage(runner, f"{rung}, coordinate check", "check", checks, lambda entry: entry.check)
        for number in itertools.count(1):
            if not self._test_learning_rates(runner, f"{rung}, learning rates, round {number}", transfers):
                break
        final = {
            entry: entry.confirming_specs(*([one.chosen() for one in own] for own in lengths.values()))
            for entry, lengths in transfers.items()
        }
        self._stage(runner, f"{rung}, confirming", "final", final, lambda entry: entry.final)
        for entry, specs in final.items():
            measure, runs = self.measures[entry.workload.name], iter(self._confirmed(entry, specs))
            by_length = {n: list(itertools.islice(runs, self.plan.settings.seeds)) for n in transfers[entry]}
            self.climbed.append(
                Climbed(
                    entry,
                    measure,
                    tuned[entry],
                    transfers[entry],
                    by_length,
                    checks[entry],
                    self.plan.repeats_text,
                )
            )

    def _test_learning_rates(
        self, runner: Runner, title: str, transfers: dict[Entry, dict[float, list[Transfer]]]
    ) -> bool:
        """Train a round, and return whether there was one."""
        tests = {
            entry: [
                [(one, power) for one in search for power in one.wanted()]
                for search in zip(*lengths.values(), strict=True)
            ]
            for entry, lengths in transfers.items()
        }
        wanted = {
            entry: entry.tuning_specs([[one.candidate(power) for one, power in own] for own in searches])
            for entry, searches in tests.items()
        }
        self._stage(runner, title, "transfer", wanted, lambda entry: entry.tuning)
        for entry, searches in tests.items():
            results, metric = map(entry.result, wanted[entry]), self.measures[entry.workload.name].selecting
            for one, power in itertools.chain(*searches):
                one.add(power, list(itertools.islice(results, self.plan.settings.tuning_seeds)), metric)
        return any(wanted.values())

    def _check_specs(self, entry: Entry, chosen: list[Candidate]) -> list[RunSpec]:
        if not self._checks_coordinates:
            return []
        keys = cast(Candidate, _MONITOR) | {"monitor.coordinates.examples": 16, "train.steps": CHECK_STEPS}
        own = [{key: value for key, value in one.items() if key in entry.method.space} for one in chosen]
        return entry.check_specs([with_learning_rates(one, CHECK_RATE) | keys for one in own])
