"""A fair comparison: equal cost, equal tuning, selection on validation data, confirmation on fresh seeds.

Each stage lists the runs that it wants, and those are trained that neither the folder nor a suite's stored
results have. So starting, resuming, growing and reusing are one thing.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from learnlab.config.components import parse
from learnlab.config.spec import RunSpec
from learnlab.engine import scheduler
from learnlab.engine.compile import KEPT_PROGRAMS
from learnlab.errors import Refusal
from learnlab.runs.sweep import SweepFolder, Sweeps
from learnlab.studies.entry import Entry
from learnlab.studies.folder import ComparisonFolder, Tables
from learnlab.studies.growth import changes_since
from learnlab.studies.measure import Measure, shared_measure, warn_of_unmeasured_aims
from learnlab.studies.plan import UNNAMED, Plan, label_refusals
from learnlab.studies.search import Candidate, size
from learnlab.studies.store.searches import record_searches, recorded_searches
from learnlab.studies.store.store import Store
from learnlab.studies.tables import Confirmed, Outcome, Repeat, tables
from learnlab.studies.tuning.tuner import Stage, Tuner, stages
from learnlab.training.execution import Work, prepare_jobs
from learnlab.training.jobs import Job, load_data, make_jobs, reload_data
from learnlab.training.unused import warn_of_unused_settings

ENTRIES_AT_ONCE = 3 * KEPT_PROGRAMS // 4
_ELSEWHERE = "Put it back, or choose another folder."

# Trains prepared work, under a title, as part of any sweeps given.
Runner = Callable[[str, Work, Sweeps], None]


class Comparison:
    """Making one checks every method's config, data and candidates, and writes nothing."""

    def __init__(self, plan: Plan, folder: ComparisonFolder) -> None:
        self.plan, self.folder = plan, folder
        self.changes = changes_since(folder, plan)
        load, self.entries, self.measures = functools.cache(load_data), list[Entry](), dict[str, Measure]()
        self.store, self._to_train = Store(plan, folder, load), list[Entry]()
        self._listed = defaultdict[Path, list[RunSpec]](list)  # each sweep's runs, over the stages so far
        self.log = defaultdict[Entry, dict[Path, tuple[str, RunSpec]]](dict)  # each run, and its stage
        self.tuners: dict[Entry, Tuner] = {}
        for workload in plan.workloads:
            entries = []
            for method in workload.methods:
                with label_refusals(method.name, workload.name):
                    entries.append(entry := Entry(plan, folder, workload, method, load, self.store))
                    if not entry.held.is_complete:
                        entry.require_room_for(stages(plan.settings)[0].divisor)
                        scheduler.plan([job.trial for job in entry.jobs])  # refuses what will not fit
                        self._to_train.append(entry)
            with label_refusals(None, workload.name):
                jobs = [job for entry in entries for job in entry.jobs]
                self.measures[workload.name] = shared_measure(workload.metric, jobs)
            self.entries += entries
        for entry in self.entries:
            self._require_the_earlier_inputs(entry)
        warn_of_unmeasured_aims([entry.jobs[0] for entry in self.entries])
        warn_of_unused_settings(
            [(j.spec, parse(j.spec.config), j.trial) for entry in self.entries for j in entry.jobs]
        )

    @property
    def stored_entries(self) -> list[Entry]:
        """Those whose runs are all stored."""
        return [entry for entry in self.entries if entry not in self._to_train]

    @property
    def trials(self) -> int:
        """Of the methods whose runs are not all stored."""
        settings = self.plan.settings

        def tried(entry: Entry, search: list[Candidate]) -> float:
            if settings.tuner == "adaptive":
                return min(size(entry.method.dimensions), settings.budget)
            counts = [stage.candidates for stage in stages(settings)][: None if entry.can_be_shortened else 1]
            return sum(min(len(set(map(repr, search))), count) for count in counts)

        tuned = int(sum(tried(entry, own) for entry in self._to_train for own in entry.method.candidates))
        others = sum(
            len(entry.pilot_specs()) + settings.seeds * settings.confirming_seeds for entry in self._to_train
        )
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
        ordered = [outcomes[entry] for entry in self.entries]
        return tables(self.plan, self.measures, ordered, self.folder.path, self.store.step_seconds)

    def write_sweeps(self) -> None:
        """After `run`: list and summarize each sweep's trials, and record the searches."""
        for path, specs in self._listed.items():
            self.folder.sweep(path).write(specs)
            self.folder.sweep(path).write_summary()
        for entry, tuner in self.tuners.items():
            if entry.tuning.path in self._listed and self.plan.settings.tuner == "adaptive":
                record_searches(entry.tuning, entry.method, tuner.ended)

    def _tuned(self, runner: Runner, entries: list[Entry]) -> dict[Entry, Tuner]:
        self._pilot(runner, {entry: entry.pilot_specs() for entry in entries})
        tuned = {entry: self._tuner_of(entry) for entry in entries}
        self.tuners |= tuned
        for number, stage in enumerate(planned := stages(self.plan.settings), 1):
            title = "Tuning" if stage.divisor == 1 else f"Tuning at 1/{stage.divisor} of the length"
            if self.plan.settings.tuner == "adaptive" and len(planned) > 1:
                title = f"Tuning, round {number} of {len(planned)}"
            self._tune(runner, title, tuned, stage)
        return tuned

    def _outcomes(self, runner: Runner, entries: list[Entry]) -> list[Outcome]:
        tuned = self._tuned(runner, entries)
        final = {entry: entry.confirming_specs(own.chosen) for entry, own in tuned.items()}
        self._stage(runner, "Confirming", "final", final, lambda entry: entry.final)
        more = {entry: entry.replicate_specs(own.chosen) for entry, own in tuned.items()}
        self._stage(runner, "Confirming on more seeds", "replicate", more, lambda entry: entry.replicates)
        outcomes, each = [], self.plan.settings.confirming_seeds - 1
        for entry, specs in final.items():
            runs, others = self._confirmed(entry, specs), iter(self._confirmed(entry, more[entry]))
            repeats = [Repeat([run, *itertools.islice(others, each)]) for run in runs]
            outcomes.append(Outcome(entry.workload, entry.method, tuned[entry], repeats))
        return outcomes

    def _confirmed(self, entry: Entry, specs: list[RunSpec]) -> list[Confirmed]:
        measure, trivial = self.measures[entry.workload.name], entry.jobs[0].trivial()
        return [Confirmed(spec, entry.result(spec), measure, trivial) for spec in specs]

    def _tuner_of(self, entry: Entry) -> Tuner:
        searches = recorded_searches(entry.tuning, entry.method) or entry.held.searches
        settings, facts = self.plan.settings, entry.jobs[0].trial.problem.facts
        if facts.smoothness or facts.optimum is not None:  # convex: no seed moves its edge much
            settings = replace(settings, lr_backoff=1.0)
        return Tuner(entry.method, settings, self.measures[entry.workload.name], entry.accepts, searches)

    def _pilot(self, runner: Runner, wanted: dict[Entry, list[RunSpec]]) -> None:
        self._stage(runner, "Pilots", "pilot", wanted, None)

    def _tune(self, runner: Runner, title: str, tuned: dict[Entry, Tuner], stage: Stage) -> None:
        searches = {
            entry: own.propose(stage.candidates)
            for entry, own in tuned.items()
            if entry.can_be_shortened or stage.divisor == 1
        }
        pilots = {entry: entry.admit(list(itertools.chain(*own))) for entry, own in searches.items()}
        if any(pilots.values()):
            self._pilot(runner, pilots)
        wanted = {entry: entry.tuning_specs(own, stage.divisor) for entry, own in searches.items()}
        self._stage(runner, title, "tuning", wanted, lambda entry: entry.sweep_of(stage.divisor))
        for entry, own in searches.items():
            results = [entry.result(spec) for spec in wanted[entry]]
            if stage == stages(self.plan.settings)[0]:  # later candidates differ too little to tell
                self.measures[entry.workload.name].require_direction([run.metrics for run in results])
            tuned[entry].add(own, results, stage.divisor)

    def _stage(
        self,
        runner: Runner,
        title: str,
        stage: str,
        wanted: dict[Entry, list[RunSpec]],
        sweep_of: Callable[[Entry], SweepFolder] | None,
    ) -> None:
        """Train each entry's `wanted` runs, among which equal candidates share one."""
        for entry, own in wanted.items():
            for spec in own:
                self.log[entry].setdefault(spec.path, (stage, spec))
        distinct = {
            entry: list({spec.path: spec for spec in own if not self.store.is_stored(spec)}.values())
            for entry, own in wanted.items()
        }
        jobs, as_rows = self._jobs(distinct), stage not in ("pilot", "final")
        # Another folder's seconds may be another machine's.
        is_timed = stage == "pilot" and self.plan.settings.seconds
        if not is_timed and (copied := self.store.copy_equal_runs(jobs, as_rows)):
            title = f"{title}, with {copied} runs taken from other folders"
        sweeps = []
        for entry, own in distinct.items():
            if own and sweep_of:
                listed = self._listed[(folder := sweep_of(entry)).path]
                known = {spec.path for spec in listed}
                listed += [spec for spec in own if spec.path not in known]
                sweeps.append((folder, listed))
        runner(title, prepare_jobs([job for job in jobs if not self.store.row(job.spec)]), sweeps)
        for folder, listed in sweeps if as_rows else ():
            folder.fold(listed)

    def _jobs(self, wanted: dict[Entry, list[RunSpec]]) -> list[Job]:
        """Of the runs that are not rows. Refuses any run of other data or code."""
        owners, specs = [], []
        for entry, spec in ((entry, spec) for entry, own in wanted.items() for spec in own):
            if row := self.store.row(spec):
                since = f"since {row.path} was trained"
                _require_same(entry, row.origin()["checksums"], since, _ELSEWHERE, spec)
            else:
                owners.append(entry)
                specs.append(spec)
        jobs = make_jobs(specs, functools.cache(reload_data))
        for entry, job in zip(owners, jobs, strict=True):
            _require_same(
                entry, job.checksums, "while the comparison ran", "Put it back, and resume.", job.spec
            )
        return jobs

    def _require_the_earlier_inputs(self, entry: Entry) -> None:
        """Each run is checked in its turn. The first is checked here, before anything is written."""
        if origin := self.folder.first_origin(entry.workload, entry.method):
            _require_same(entry, origin[1], f"since {origin[0]} was trained", _ELSEWHERE)


def _with_prefix(runner: Runner, prefix: str, title: str, work: Work, sweeps: Sweeps) -> None:
    runner(prefix + title, work, sweeps)


def _require_same(
    entry: Entry, checksums: list[Any], when: str, remedy: str, spec: RunSpec | None = None
) -> None:
    (data, code), first = checksums, entry.job_like(spec) if spec else entry.jobs[0]
    if changed := first.changed_code(code):
        raise Refusal(f"The code of {entry.method.name} has changed {when}: {changed}. {remedy}")
    if data != first.data_checksum:
        name = "" if entry.workload.name == UNNAMED else f" of {entry.workload.name}"
        raise Refusal(f"The data{name} has changed {when}, and runs on other data cannot be ranked. {remedy}")
