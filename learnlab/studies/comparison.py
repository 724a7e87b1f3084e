"""A fair comparison: equal cost, equal tuning, selection on validation data, confirmation on fresh seeds.

Each stage lists the runs that it wants, and those are trained that neither the folder nor a suite's stored
results have. So starting, resuming, growing and reusing are one thing.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from learnlab.config.plain import Request
from learnlab.config.setup import parse
from learnlab.engine import scheduler
from learnlab.engine.compile import KEPT_PROGRAMS
from learnlab.errors import Refusal
from learnlab.runs.sweep import SweepFolder, Sweeps
from learnlab.studies.adaptive_tuning import AdaptiveTuning
from learnlab.studies.entry import Entry
from learnlab.studies.folder import ComparisonFolder, Tables
from learnlab.studies.growth import changes_since
from learnlab.studies.halving import Rung, rungs
from learnlab.studies.measure import Measure, shared_measure
from learnlab.studies.other_folders import OtherFolders
from learnlab.studies.plan import UNNAMED, Plan, label_refusals
from learnlab.studies.random_tuning import RandomTuning
from learnlab.studies.reuse import Reuse
from learnlab.studies.search import Candidate, size
from learnlab.studies.tables import Confirmed, Outcome, tables
from learnlab.studies.tuning import Tuned, stages
from learnlab.training.execution import Work, prepare_jobs
from learnlab.training.jobs import Job, load_data, make_jobs, reload_data
from learnlab.training.unused import warn_of_unused_settings

ENTRIES_AT_ONCE = 3 * KEPT_PROGRAMS // 4

# Trains prepared work, under a title, as part of any sweeps given.
Runner = Callable[[str, Work, Sweeps], None]


class Comparison:
    """Making one checks every method's config, data and candidates, and writes nothing."""

    def __init__(self, plan: Plan, folder: ComparisonFolder) -> None:
        self.plan, self.folder, self._others = plan, folder, OtherFolders(plan.reuse)
        self.changes = changes_since(folder, plan)
        load, self.entries, self.measures = functools.cache(load_data), list[Entry](), dict[str, Measure]()
        self.reuse, self._to_train = Reuse(plan, folder, load), list[Entry]()
        self._listed = defaultdict[Path, list[Request]](list)  # each sweep's runs, over the stages so far
        self.outcomes: list[Outcome] = []  # of each entry, once it has run
        for workload in plan.workloads:
            entries = []
            for method in workload.methods:
                with label_refusals(method.name, workload.name):
                    stored = self.reuse.of(workload, method)
                    entries.append(entry := Entry(plan, folder, workload, method, load, stored))
                    if not stored.is_complete:
                        entry.require_room_for(rungs(plan.settings)[0].divisor)
                        scheduler.plan([job.trial for job in entry.jobs])  # refuses what will not fit
                        self._to_train.append(entry)
            with label_refusals(None, workload.name):
                jobs = [job for entry in entries for job in entry.jobs]
                self.measures[workload.name] = shared_measure(workload.metric, jobs)
            self.entries += entries
        for entry in self.entries:
            self._require_the_earlier_inputs(entry)
        warn_of_unused_settings(
            [
                (j.request.config, e.method.overrides, parse(j.request.config), j.trial)
                for e, j in self._jobs()
            ]
        )

    @property
    def stored_entries(self) -> list[Entry]:
        """Those whose runs are all stored."""
        return [entry for entry in self.entries if entry not in self._to_train]

    @property
    def trials(self) -> int:
        """Of the methods whose runs are not all stored."""
        settings = self.plan.settings

        def distinct(entry: Entry, search: list[Candidate]) -> float:
            return (
                len(set(map(repr, search))) if settings.tuner == "random" else size(entry.method.dimensions)
            )

        tuned = sum(
            int(min(distinct(entry, search), rung.candidates if entry.can_be_shortened else settings.budget))
            for entry in self._to_train
            for search in entry.method.candidates
            for rung in rungs(settings)
            if entry.can_be_shortened or rung.divisor == 1
        )
        others = sum(len(entry.pilot_requests()) + settings.seeds for entry in self._to_train)
        return tuned * settings.tuning_seeds + others

    def run(self, runner: Runner) -> Tables:
        """Each stage runs for many entries together, so that a cluster's queue is seldom waited for.

        They are few enough that their compiled programs stay in memory from one round to the next.
        """
        stored, waiting, outcomes = self.stored_entries, self._to_train, dict[Entry, Outcome]()
        parts = max(1, math.ceil(len(waiting) / ENTRIES_AT_ONCE))
        for part in range(parts):
            entries = waiting[part * len(waiting) // parts : (part + 1) * len(waiting) // parts]
            entries += stored if part == 0 else []
            prefix = f"Part {part + 1} of {parts}. " if parts > 1 else ""
            found = self._outcomes(functools.partial(_with_prefix, runner, prefix), entries)
            outcomes |= dict(zip(entries, found, strict=True))
        self.outcomes = [outcomes[entry] for entry in self.entries]
        return tables(self.plan, self.measures, self.outcomes, self.folder.path, self.reuse.step_seconds)

    def _tuned(self, runner: Runner, entries: list[Entry]) -> dict[Entry, Tuned]:
        self._pilot(runner, {entry: entry.pilot_requests() for entry in entries})
        tuned = {entry: self._tuner_of(entry) for entry in entries}
        for number, stage in enumerate(planned := stages(self.plan.settings), 1):
            title = "Tuning" if stage.divisor == 1 else f"Tuning at 1/{stage.divisor} of the length"
            if self.plan.settings.tuner == "adaptive" and len(planned) > 1:
                title = f"Tuning, round {number} of {len(planned)}"
            self._tune(runner, title, tuned, stage)
        return tuned

    def _outcomes(self, runner: Runner, entries: list[Entry]) -> list[Outcome]:
        tuned = self._tuned(runner, entries)
        final = {entry: entry.confirming_requests(own.chosen) for entry, own in tuned.items()}
        self._stage(runner, "Confirming", final, lambda entry: entry.final)
        outcomes = []
        for entry, requests in final.items():
            measure, trivial = self.measures[entry.workload.name], entry.jobs[0].trivial()
            runs = [Confirmed(request, entry.result(request), measure, trivial) for request in requests]
            outcomes.append(Outcome(entry.workload, entry.method, tuned[entry], runs))
        return outcomes

    def _tuner_of(self, entry: Entry) -> Tuned:
        arguments = entry.method, self.plan.settings, self.measures[entry.workload.name]
        if self.plan.settings.tuner == "random":
            return RandomTuning(*arguments)
        return AdaptiveTuning(*arguments, entry.accepts, entry.stored_searches)

    def _pilot(self, runner: Runner, wanted: dict[Entry, list[Request]]) -> None:
        # Another folder's seconds may be another machine's.
        self._stage(runner, "Pilots", wanted, None, may_copy=not self.plan.settings.seconds)

    def _tune(self, runner: Runner, title: str, tuned: dict[Entry, Tuned], stage: Rung) -> None:
        searches = {
            entry: own.propose(stage.candidates)
            if entry.can_be_shortened or not self.plan.settings.halving
            else entry.method.candidates * (stage.divisor == 1)
            for entry, own in tuned.items()
        }
        pilots = {entry: entry.admit(list(itertools.chain(*own))) for entry, own in searches.items()}
        if any(pilots.values()):
            self._pilot(runner, pilots)
        wanted = {entry: entry.tuning_requests(own, stage.divisor) for entry, own in searches.items()}
        self._stage(runner, title, wanted, lambda entry: entry.sweep_of(stage.divisor))
        for entry, own in tuned.items():
            own.add(searches[entry], [entry.result(request) for request in wanted[entry]], stage.divisor)

    def _stage(
        self,
        runner: Runner,
        title: str,
        wanted: dict[Entry, list[Request]],
        sweep_of: Callable[[Entry], SweepFolder] | None,
        may_copy: bool = True,
    ) -> None:
        """Train each entry's `wanted` runs, among which equal candidates share one."""
        distinct = {
            entry: list({request.path: request for request in own if not entry.is_stored(request)}.values())
            for entry, own in wanted.items()
        }
        jobs = make_jobs(list(itertools.chain(*distinct.values())), functools.cache(reload_data))
        owners = [entry for entry, own in distinct.items() for _ in own]
        for entry, job in zip(owners, jobs, strict=True):
            _require_same(entry, job.checksums, "while the comparison ran", "Put it back, and resume.")
        if may_copy and (copied := self._others.copy_equal_runs(jobs)):
            title = f"{title}, with {copied} runs taken from other folders"
        sweeps = []
        for entry, own in distinct.items():
            if own and sweep_of:
                listed = self._listed[(folder := sweep_of(entry)).path]
                known = {request.path for request in listed}
                listed += [request for request in own if request.path not in known]
                sweeps.append((folder, listed))
        runner(title, prepare_jobs(jobs), sweeps)

    def _require_the_earlier_inputs(self, entry: Entry) -> None:
        """Each run is checked in its turn. The first is checked here, before anything is written."""
        if origin := self.folder.first_origin(entry.workload, entry.method):
            remedy = "Put it back, or choose another folder."
            _require_same(entry, origin[1], f"since {origin[0]} was trained", remedy)

    def _jobs(self) -> list[tuple[Entry, Job]]:
        return [(entry, job) for entry in self.entries for job in entry.jobs]


def _with_prefix(runner: Runner, prefix: str, title: str, work: Work, sweeps: Sweeps) -> None:
    runner(prefix + title, work, sweeps)


def _require_same(entry: Entry, checksums: list[Any], when: str, remedy: str) -> None:
    (data, code), first = checksums, entry.jobs[0]
    if changed := first.changed_code(code):
        raise Refusal(f"The code of {entry.method.name} has changed {when}: {changed}. {remedy}")
    if data != first.data_checksum:
        name = "" if entry.workload.name == UNNAMED else f" of {entry.workload.name}"
        raise Refusal(f"The data{name} has changed {when}, and runs on other data cannot be ranked. {remedy}")
