"""Decides which of a suite's stored runs a comparison may use, and says why it may not use the others.

They hold for a method on a workload while its config, data, code and probes are as they were. Then any run
that the comparison wants is taken from them if it is there. So a larger protocol trains only what it adds.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from learnlab.config.plain import Config, difference, is_setting, leaves
from learnlab.config.setup import Load
from learnlab.config.user_code import changed_code, code_checksums, with_opened_files
from learnlab.errors import Damage
from learnlab.files import CONF
from learnlab.runs.migrate import BEHAVIOUR_KEYS
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.plan import Method, Plan, Workload
from learnlab.studies.probes import Probes, agree, probe_settings
from learnlab.studies.results import RunResult
from learnlab.studies.stored import Baseline, StoredResults, StoredRun, StoredSearch, lookup_key, searches_in
from learnlab.training.jobs import Job
from learnlab.training.recorder import environment

_OF_A_SEARCH = ("tuner", "tuning", "tuning_seeds", "first_seed")
_PROTOCOL = ("tuner", "tuning", "tuning_seeds", "budget", "halving")


class Reusable(NamedTuple):
    """Of one method on one workload."""

    runs: dict[str, RunResult]  # by `lookup_key`
    is_complete: bool  # whether it has nothing left to train
    searches: Sequence[StoredSearch] = ()  # the adaptive ones that this comparison's would repeat


class Reuse:
    def __init__(self, plan: Plan, folder: ComparisonFolder, load: Load) -> None:
        self._plan, self._probes, self._group = plan, Probes(load), folder.group
        self.results = None if plan.retrain or plan.settings.seconds else _stored_results(plan, folder)
        self._held: dict[tuple[str, str], Baseline] = {}
        # For each line to be said, the workloads on which it is true of each method.
        self._lines: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def of(self, workload: Workload, method: Method) -> Reusable:
        if not self.results or all(name != method.name for _, name in self.results.baselines):
            return Reusable({}, False)
        baseline = self.results.baselines.get((workload.name, method.name))
        change = (
            why_stale(baseline, workload, method, self._probes) if baseline else "they lack that workload"
        )
        if change or not baseline:
            line = f"are trained here, since the stored results do not hold: {change}."
            self._lines[line][method.name].append(workload.name)
            return Reusable({}, False)
        runs = self.results.runs_of(workload.name, method.name)
        if lack := self._why_incomplete(baseline, workload, method, runs):
            line = f"are trained here where the stored results lack them: {lack}."
            self._lines[line][method.name].append(workload.name)
        there, here = self.results.protocol, self._plan.settings
        is_repeated = all(getattr(there, key) == getattr(here, key) for key in _OF_A_SEARCH)
        is_repeated &= (baseline.space, baseline.grad_evals) == (method.space, workload.grad_evals)
        self._held[workload.name, method.name] = baseline
        searches = searches_in(runs, method, there) if is_repeated and here.tuner == "adaptive" else []
        return Reusable({lookup_key(run.values): run.result for run in runs}, not lack, searches)

    def step_seconds(self, workload: Workload, method: Method, device_here: str | None) -> float:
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
        if plan.suite and not self.results:
            why = "retrain=true" if plan.retrain else f"{self._group}={plan.suite} has no stored results"
            why = "seconds are compared" if plan.settings.seconds else why
            lines.append(f"The baselines are trained here, since {why}.")
        for line, found in self._lines.items():
            methods = defaultdict(list)
            for method, workloads in found.items():
                is_all = workloads == plan.extent.workloads
                methods["" if is_all else f" on {', '.join(workloads)}"].append(method)
            lines += [f"The runs of {', '.join(names)}{where} {line}" for where, names in methods.items()]
        return lines

    def _why_incomplete(
        self, baseline: Baseline, workload: Workload, method: Method, runs: list[StoredRun]
    ) -> str | None:
        assert self.results
        there, here = self.results.protocol, self._plan.settings
        pairs = {key: (getattr(there, key), getattr(here, key)) for key in _PROTOCOL}
        pairs["seed"] = there.first_seed, here.first_seed
        pairs["grad_evals"] = baseline.grad_evals, workload.grad_evals
        if here.seeds > there.seeds:
            pairs["seeds"] = there.seeds, here.seeds
        for key, (old, new) in pairs.items():
            if old != new:
                return f"{key} is {old} there and {new} here"
        for key in sorted(baseline.space.keys() | method.space.keys()):
            if baseline.space.get(key) != method.space.get(key):
                return f"the range of {key} differs"
        usual = baseline.config
        tried = [{key: run.values.get(key, usual.get(key)) for key in method.space} for run in runs]
        if here.tuner == "random" and any(c not in tried for search in method.candidates for c in search):
            return "this version of SciPy draws other candidates"
        return None


def described(workload: Workload, method: Method, probes: Probes) -> Baseline:
    """All that this method's runs on this workload depend on, as it is now."""
    (job, workload_probe), settings = probes.of_workload(method), probe_settings(method)
    return Baseline(
        workload=workload.name,
        method=method.name,
        metric=workload.metric,
        grad_evals=workload.grad_evals,
        config={key: value for key, value in leaves(method.config) if is_setting(key) and value is not None},
        space=method.space,
        data_checksum=_portable_checksum(job),
        code_checksums=with_opened_files(code_checksums(method.config)),
        probe_settings=settings,
        method_probe=probes.of_method(method, settings),
        workload_probe=workload_probe,
        mup_factors=probes.mup_factors(method, settings) or None,
    )


def why_stale(baseline: Baseline, workload: Workload, method: Method, probes: Probes) -> str | None:
    """The first thing that has changed since `baseline` was described. None if its runs still hold."""
    if changed := difference(*map(_comparable, (baseline.config, method.config))):
        return changed[:200]
    if baseline.metric != workload.metric:
        return f"metric is {baseline.metric} there and {workload.metric} here"
    job, workload_probe = probes.of_workload(method)
    if baseline.data_checksum != _portable_checksum(job):
        return "the data differs"
    if changed := changed_code(baseline.code_checksums, method.config):
        return f"your code has changed, in {changed}"
    if not agree(baseline.workload_probe, workload_probe):
        return "a few steps of SGD on the workload give other scores, so its code or a library has changed"
    if not agree(baseline.method_probe, probes.of_method(method, baseline.probe_settings)):
        return "the method gives other scores on a toy problem, so its code or a library has changed"
    if baseline.mup_factors and not agree(
        baseline.mup_factors, probes.mup_factors(method, baseline.probe_settings)
    ):
        return "its rule for muP has changed"
    return None


def _comparable(config: Config) -> Config:
    """The data's checksum and the probes say whether an earlier release's behaviour made a difference."""
    return {key: value for key, value in leaves(config) if key not in BEHAVIOUR_KEYS}


def _portable_checksum(job: Job) -> str | None:
    """None for generated data, whose last bits depend on the processor. Its keys and its probe define it."""
    is_generated = job.request.config["dataset"]["_target_"].startswith("learnlab.data.synthetic.")
    return None if is_generated else job.data_checksum


def find_stored(suite: str | None, config_dir: str | None, folder: ComparisonFolder) -> Path | None:
    """The folder's own copy; or else those beside the suite's YAML file, the user's before learnlab's."""
    if suite is None:
        return None
    places = [folder.stored, *(Path(root) / folder.group / suite for root in (config_dir, CONF) if root)]
    return next((place for place in places if StoredResults.exist_in(place)), None)


def _stored_results(plan: Plan, folder: ComparisonFolder) -> StoredResults | None:
    place = find_stored(plan.suite, plan.config_dir, folder)
    try:
        return StoredResults(place) if place else None
    except Damage as damage:
        if place != folder.stored:
            raise
        raise Damage(f"{damage} Delete {folder.stored}, and it is copied again.") from damage
