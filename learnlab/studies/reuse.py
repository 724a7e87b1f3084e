"""Decides which of a suite's stored runs a comparison may use, and says why it may not use the others.

They hold for a method on a workload while its config, data, code and probes are as they were. Then any run
that the comparison wants is taken from them if it is there. So a larger protocol trains only what it adds.
"""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from learnlab.config.plain import Config, difference, is_setting, leaves
from learnlab.config.setup import Load
from learnlab.config.user_code import changed_code, code_checksums
from learnlab.errors import Damage
from learnlab.files import CONF
from learnlab.runs.migrate import BEHAVIOUR_KEYS
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.plan import Method, Plan, Workload
from learnlab.studies.probes import Probes, agree, probe_settings
from learnlab.studies.results import RunResult
from learnlab.studies.stored import Baseline, StoredResults, StoredRun, lookup_key
from learnlab.training.jobs import Job

_PROTOCOL = ("tuning", "tuning_seeds", "budget", "halving")


class Reusable(NamedTuple):
    """Of one method on one workload."""

    runs: dict[str, RunResult]  # by `lookup_key`
    is_complete: bool  # whether it has nothing left to train


class Reuse:
    def __init__(self, plan: Plan, folder: ComparisonFolder, load: Load) -> None:
        self._plan, self._probes = plan, Probes(load)
        self.results = None if plan.retrain else _stored_results(plan, folder)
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
        return Reusable({lookup_key(run.values): run.result for run in runs}, not lack)

    def explanations(self) -> list[str]:
        """A line for each reason why baselines are trained."""
        plan, lines = self._plan, []
        if plan.suite and not self.results:
            why = "retrain=true" if plan.retrain else f"suite={plan.suite} has no stored results"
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
        if any(candidate not in tried for search in method.candidates for candidate in search):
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
        code_checksums=code_checksums(method.config),
        probe_settings=settings,
        method_probe=probes.of_method(method, settings),
        workload_probe=workload_probe,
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
    return None


def _comparable(config: Config) -> Config:
    """The data's checksum and the probes say whether an earlier release's behaviour made a difference."""
    return {key: value for key, value in leaves(config) if key not in BEHAVIOUR_KEYS}


def _portable_checksum(job: Job) -> str | None:
    """None for generated data, whose last bits depend on the processor. Its keys and its probe define it."""
    is_generated = job.request.config["dataset"]["_target_"].startswith("learnlab.data.synthetic.")
    return None if is_generated else job.data_checksum


def _stored_results(plan: Plan, folder: ComparisonFolder) -> StoredResults | None:
    """The folder's own copy; or else those beside the suite's YAML file, the user's before learnlab's."""
    if plan.suite is None:
        return None
    if StoredResults.exist_in(folder.stored):
        try:
            return StoredResults(folder.stored)
        except Damage as damage:
            raise Damage(f"{damage} Delete {folder.stored}, and it is copied again.") from damage
    places = [Path(root) / "suite" / plan.suite for root in (plan.config_dir, CONF) if root]
    return next((StoredResults(place) for place in places if StoredResults.exist_in(place)), None)
