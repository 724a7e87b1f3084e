"""A fair comparison: equal cost, equal tuning, selection on validation data, confirmation on fresh seeds.

Each stage lists the runs that it wants, and those are trained that neither the folder nor a suite's stored
results have. So starting, resuming, growing and reusing are one thing.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from learnlab.config.plain import Request
from learnlab.config.setup import parse
from learnlab.engine import scheduler
from learnlab.errors import Refusal
from learnlab.runs.sweep import SweepFolder, Sweeps
from learnlab.studies.entry import Entry
from learnlab.studies.folder import ComparisonFolder, Tables
from learnlab.studies.growth import changes_since
from learnlab.studies.halving import rungs
from learnlab.studies.measure import Measure, shared_measure
from learnlab.studies.other_folders import OtherFolders
from learnlab.studies.plan import UNNAMED, Plan, naming
from learnlab.studies.reuse import Reuse
from learnlab.studies.scoring import Confirmed, Outcome, tables
from learnlab.studies.tuning import Tuned
from learnlab.training.execution import Work, prepare_jobs
from learnlab.training.jobs import Job, load_data, make_jobs, reload_data
from learnlab.training.unused import warn_of_unused_settings

# Trains prepared work, under a title, as part of any sweeps given.
Runner = Callable[[str, Work, Sweeps], None]


class Comparison:
    """Making one checks every method's config, data and candidates, and writes nothing."""

    def __init__(self, plan: Plan, folder: ComparisonFolder) -> None:
        self.plan, self.folder, self._others = plan, folder, OtherFolders(plan.reuse)
        self.changes = changes_since(folder, plan)
        load, self.entries, self.measures = functools.cache(load_data), list[Entry](), dict[str, Measure]()
        self.reuse, self._to_train = Reuse(plan, folder, load), list[Entry]()
        for workload in plan.workloads:
            entries = []
            for method in workload.methods:
                with naming(method.name, workload.name):
                    stored = self.reuse.of(workload, method)
                    entries.append(entry := Entry(plan, folder, workload, method, load, stored.runs))
                    if not stored.is_complete:
                        entry.require_room_for(rungs(plan.settings)[0].divisor)
                        scheduler.plan([job.trial for job in entry.jobs])  # refuses what will not fit
                        self._to_train.append(entry)
            with naming(None, workload.name):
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
        tuned = sum(
            min(len(set(map(repr, search))), rung.candidates if entry.can_be_shortened else settings.budget)
            for entry in self._to_train
            for search in entry.method.candidates
            for rung in rungs(settings)
            if entry.can_be_shortened or rung.divisor == 1
        )
        others = sum(len(entry.pilot_requests()) + settings.seeds for entry in self._to_train)
        return tuned * settings.tuning_seeds + others

    def run(self, runner: Runner) -> Tables:
        """Each stage runs for all entries together, so that a cluster's queue is seldom waited for."""
        entries, settings = self.entries, self.plan.settings
        measures = [self.measures[entry.workload.name] for entry in entries]
        self._stage(runner, "Pilots", [entry.pilot_requests() for entry in entries], [])

        tuned = [Tuned(entry.method, settings, own) for entry, own in zip(entries, measures, strict=True)]
        self._tune(runner, tuned)

        final = [entry.confirming_requests(own.chosen) for entry, own in zip(entries, tuned, strict=True)]
        self._stage(runner, "Confirming", final, [entry.final for entry in entries])
        outcomes = [
            Outcome(
                entry.workload,
                entry.method,
                own,
                [Confirmed(r, entry.result(r), measure, entry.jobs[0].trivial()) for r in requests],
            )
            for entry, measure, own, requests in zip(entries, measures, tuned, final, strict=True)
        ]
        return tables(self.plan, self.measures, outcomes, self.folder.path)

    def _tune(self, runner: Runner, tuned: list[Tuned]) -> None:
        for count, divisor in rungs(self.plan.settings):
            searches = [
                own.leading(count) if entry.can_be_shortened else entry.method.candidates * (divisor == 1)
                for entry, own in zip(self.entries, tuned, strict=True)
            ]
            wanted = [e.tuning_requests(own, divisor) for e, own in zip(self.entries, searches, strict=True)]
            title = "Tuning" if divisor == 1 else f"Tuning at 1/{divisor} of the length"
            self._stage(runner, title, wanted, [entry.sweep_of(divisor) for entry in self.entries])
            for entry, own, tried, requests in zip(self.entries, tuned, searches, wanted, strict=True):
                own.add(tried, [entry.result(request) for request in requests], divisor)

    def _stage(
        self, runner: Runner, title: str, wanted: list[list[Request]], folders: Sequence[SweepFolder]
    ) -> None:
        """`wanted` has each entry's runs, among which equal candidates share one."""
        distinct = [
            list({request.path: request for request in own if not entry.is_stored(request)}.values())
            for entry, own in zip(self.entries, wanted, strict=True)
        ]
        jobs = make_jobs([request for own in distinct for request in own], functools.cache(reload_data))
        owners = [entry for entry, own in zip(self.entries, distinct, strict=True) for _ in own]
        for entry, job in zip(owners, jobs, strict=True):
            _require_same(entry, job.checksums, "while the comparison ran", "Put it back, and resume.")
        if copied := self._others.copy_equal_runs(jobs):
            title = f"{title}, with {copied} runs taken from other folders"
        runner(title, prepare_jobs(jobs), [pair for pair in zip(folders, distinct, strict=False) if pair[1]])

    def _require_the_earlier_inputs(self, entry: Entry) -> None:
        """Each run is checked in its turn. The first is checked here, before anything is written."""
        if origin := self.folder.first_origin(entry.workload, entry.method):
            remedy = "Put it back, or choose another folder."
            _require_same(entry, origin[1], f"since {origin[0]} was trained", remedy)

    def _jobs(self) -> list[tuple[Entry, Job]]:
        return [(entry, job) for entry in self.entries for job in entry.jobs]


def _require_same(entry: Entry, checksums: list[Any], when: str, remedy: str) -> None:
    (data, code), first = checksums, entry.jobs[0]
    if changed := first.changed_code(code):
        raise Refusal(f"The code of {entry.method.name} has changed {when}: {changed}. {remedy}")
    if data != first.data_checksum:
        name = "" if entry.workload.name == UNNAMED else f" of {entry.workload.name}"
        raise Refusal(f"The data{name} has changed {when}, and runs on other data cannot be ranked. {remedy}")
