"""Finds the result of a spec: in a suite's stored results, in the study's folder, or in another folder.

Any run that a study wants is taken from wherever it is, so a larger protocol trains only what it adds.
"""

import contextlib
import functools
import math
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from learnlab._system.files import CONF
from learnlab.config.components import Load
from learnlab.config.plain import identity, with_values
from learnlab.config.spec import RunSpec, Wanted
from learnlab.errors import Damage, Refusal
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder
from learnlab.runs.history import DONE
from learnlab.runs.rows import ROWS, Row, read_rows
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.plan import Method, Plan, WorkloadPlan
from learnlab.studies.store.files import Baseline, StoredResults, StoredSearch, searches_in
from learnlab.studies.store.probes import Probes
from learnlab.studies.store.results import RunResult, result_in
from learnlab.studies.store.validity import why_incomplete, why_stale
from learnlab.training.jobs import Job
from learnlab.training.recorder import environment, machine, versions

_OF_A_SEARCH = ("tuner", "tuning", "tuning_seeds", "first_seed")


class Held(NamedTuple):
    """What a suite's stored results have of one method on one workload."""

    paths: dict[str, Path]  # by the identity of each run's config. They name rows, and no folders.
    steps: set[int]  # the lengths of those runs
    is_complete: bool = False  # whether it has nothing left to train
    searches: Sequence[StoredSearch] = ()  # the adaptive ones that this comparison's would repeat


class Store:
    def __init__(self, plan: Plan, folder: ComparisonFolder, load: Load) -> None:
        self._plan, self._folder, self._probes = plan, folder, Probes(load)
        self.published = None if plan.retrain or plan.settings.seconds else _published(plan, folder)
        self._results: dict[Path, RunResult] = {}
        self._held: dict[tuple[str, str], Baseline] = {}
        # For each line to be said, the workloads on which it is true of each method.
        self._lines: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def result(self, spec: RunSpec) -> RunResult:
        return self._results.get(spec.path) or result_in(self.row(spec) or RunFolder(spec.path))

    def row(self, spec: RunSpec) -> Row | None:
        return self._folder.sweep(spec.path.parent).rows.get(spec.path)

    def is_stored(self, spec: RunSpec) -> bool:
        """Whether it is one of a suite's runs, which has no folder."""
        return spec.path in self._results

    def held(self, workload: WorkloadPlan, method: Method) -> Held:
        """Check the stored results of a baseline, and take them in if they hold."""
        if not self.published or all(name != method.name for _, name in self.published.baselines):
            return Held({}, set())
        baseline = self.published.baselines.get((workload.name, method.name))
        change = (
            why_stale(baseline, workload, method, self._probes) if baseline else "they lack that workload"
        )
        if change or not baseline:
            line = f"are trained here, since the stored results do not hold: {change}."
            self._lines[line][method.name].append(workload.name)
            return Held({}, set())
        runs, self._held[workload.name, method.name] = self.published.runs_of(baseline), baseline
        there, here = self.published.protocol, self._plan.settings
        if lack := why_incomplete(baseline, runs, there, here, workload):
            line = f"are trained here where the stored results lack them: {lack}."
            self._lines[line][method.name].append(workload.name)
        is_repeated = all(getattr(there, key) == getattr(here, key) for key in _OF_A_SEARCH)
        is_repeated &= (baseline.space, baseline.grad_evals) == (method.space, workload.grad_evals)
        searches = searches_in(runs, method, there) if is_repeated and here.tuner == "adaptive" else []
        if there.lr_backoff != here.lr_backoff:
            searches = [search._replace(chosen=None) for search in searches]
        rows = {
            self._folder.stored / str(run.result.stored_run): run for run in runs if run.stage != "choice"
        }
        self._results |= {path: run.result for path, run in rows.items()}
        paths = {identity(with_values(method.config, run.values)): path for path, run in rows.items()}
        return Held(paths, {run.values["train.steps"] for run in rows.values()}, not lack, searches)

    def copy_equal_runs(self, jobs: Sequence[Job], as_rows: bool) -> int:
        """From the folders in `reuse`, copy those of the jobs that have not begun. Returns their number."""
        copied, rows = 0, defaultdict(list)
        for job in jobs if self._plan.reuse else ():
            if (path := job.spec.path).exists() or not (source := self._equal_to(job, as_rows)):
                continue
            copied += 1
            if as_rows:
                rows[path.parent].append(Row.of(source, path, job.spec.config, job.spec.wants == "test"))
                continue
            draft = path.with_name(f".{path.name}.copy")
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(source.path, draft, ignore=shutil.ignore_patterns(".lock", ".draft*"))
            if (record := RunFolder(draft).record())["environment"].get("machine") != machine():
                RunFolder(draft).write_record(record | {"timed_elsewhere": True})
            draft.rename(path)
        for sweep, own in rows.items():
            self._folder.sweep(sweep).add_rows(own)
        return copied

    def step_seconds(self, workload: WorkloadPlan, method: Method, device_here: str | None) -> float:
        """A stored baseline's time for a step. NaN where it says nothing of the device that others ran on.

        Beside such runs it is scaled to this machine, by the time that the workload's probe takes.
        """
        baseline = self._held.get((workload.name, method.name))
        if not baseline or not baseline.step_seconds or not baseline.probe_seconds:
            return math.nan
        if device_here is None:
            return baseline.step_seconds
        if not baseline.device == device_here == environment()["device"]:
            return math.nan
        return baseline.step_seconds * self._probes.step_seconds(method) / baseline.probe_seconds

    def explanations(self) -> list[str]:
        """A line for each reason why baselines are trained."""
        plan, lines = self._plan, []
        if plan.suite and not self.published:
            why = (
                "retrain=true" if plan.retrain else f"{self._folder.group}={plan.suite} has no stored results"
            )
            why = "seconds are compared" if plan.settings.seconds else why
            lines.append(f"The baselines are trained here, since {why}.")
        for line, found in self._lines.items():
            methods = defaultdict(list)
            for method, workloads in found.items():
                is_all = workloads == plan.extent.workloads
                methods["" if is_all else f" on {', '.join(workloads)}"].append(method)
            lines += [f"The runs of {', '.join(names)}{where} {line}" for where, names in methods.items()]
        return lines

    def _equal_to(self, job: Job, as_row: bool) -> RunFolder | Row | None:
        """Two runs are equal if their configs, data, user's code and libraries' versions are."""
        for run in self._elsewhere.get(identity(job.spec.config), ()):
            is_as_here = versions().items() <= run.record()["environment"]["versions"].items()
            has_all = _has(run, job.spec.wants) and (as_row or isinstance(run, RunFolder))
            if is_as_here and has_all and job.has_inputs(run.origin()["checksums"]):
                return run
        return None

    @functools.cached_property
    def _elsewhere(self) -> dict[str, list[RunFolder | Row]]:
        """The finished runs in `reuse`, by identity. A folder that cannot be read is passed over."""
        found, roots = defaultdict[str, list[RunFolder | Row]](list), list(map(Path, self._plan.reuse))
        for path in sorted(
            path for root in roots for name in ("run.json", ROWS) for path in root.rglob(name)
        ):
            with contextlib.suppress(Refusal):
                for run in read_rows(path.parent) if path.name == ROWS else [RunFolder(path.parent)]:
                    if run.record()["status"] in DONE and (config := run.config()):
                        found[identity(config)].append(run)
        return found


def _has(run: RunFolder | Row, wanted: Wanted) -> bool:
    record = run.record()
    if isinstance(run, RunFolder) and run.read_history().fault():
        return False
    if wanted == "validation" or record["status"] == "diverged":
        return True
    if wanted == "test":
        return record["has_model"] or any(name.startswith("test_") for name in record["metrics"])
    return checkpoints.is_whole(run.path, record["step"], False)


def find_stored(suite: str | None, config_dir: str | None, folder: ComparisonFolder) -> Path | None:
    """The folder's own copy; or else those beside the suite's YAML file, the user's before learnlab's."""
    if suite is None:
        return None
    places = [folder.stored, *(Path(root) / folder.group / suite for root in (config_dir, CONF) if root)]
    return next((place for place in places if StoredResults.exist_in(place)), None)


def _published(plan: Plan, folder: ComparisonFolder) -> StoredResults | None:
    place = find_stored(plan.suite, plan.config_dir, folder)
    try:
        return StoredResults(place) if place else None
    except Damage as damage:
        if place != folder.stored:
            raise
        raise Damage(f"{damage} Delete {folder.stored}, and it is copied again.") from damage
