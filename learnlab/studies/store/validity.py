"""A suite's stored runs hold while their method's config, data, code and probes are as they were."""

from learnlab.config.components import parse
from learnlab.config.plain import Config, difference, is_setting, leaves
from learnlab.config.user_code import code_checksums, with_opened_files
from learnlab.data.synthetic.base import Generated
from learnlab.runs.migrations.configs import BEHAVIOUR_KEYS
from learnlab.runs.migrations.records import changed_since
from learnlab.studies.plan import Method, Settings, WorkloadPlan
from learnlab.studies.store.files import Baseline, StoredRun
from learnlab.studies.store.probes import Probes, agree, probe_settings
from learnlab.training.jobs import Job

_PROTOCOL = ("tuner", "tuning", "tuning_seeds", "budget", "halving", "lr_backoff")


def described(workload: WorkloadPlan, method: Method, probes: Probes) -> Baseline:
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


def why_stale(baseline: Baseline, workload: WorkloadPlan, method: Method, probes: Probes) -> str | None:
    """The first thing that has changed since `baseline` was described. None if its runs still hold."""
    if changed := difference(*map(_comparable, (baseline.config, method.config))):
        return changed[:200]
    if baseline.metric != workload.metric:
        return f"metric is {baseline.metric} there and {workload.metric} here"
    job, workload_probe = probes.of_workload(method)
    if baseline.data_checksum != _portable_checksum(job):
        return "the data differs"
    if changed := changed_since(baseline.code_checksums, method.config):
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


def why_incomplete(
    baseline: Baseline, runs: list[StoredRun], there: Settings, here: Settings, workload: WorkloadPlan
) -> str | None:
    """Why a comparison under the settings `here` wants other runs than those that were stored."""
    method = workload.method(baseline.method)
    pairs = {key: (getattr(there, key), getattr(here, key)) for key in _PROTOCOL}
    pairs["seed"] = there.first_seed, here.first_seed
    pairs["grad_evals"] = baseline.grad_evals, workload.grad_evals
    for key in ("seeds", "confirming_seeds"):
        if getattr(here, key) > getattr(there, key):
            pairs[key] = getattr(there, key), getattr(here, key)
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


def _comparable(config: Config) -> Config:
    """The data's checksum and the probes say whether an earlier release's behaviour made a difference."""
    return {key: value for key, value in leaves(config) if key not in BEHAVIOUR_KEYS}


def _portable_checksum(job: Job) -> str | None:
    """None for computed data, whose last bits depend on the processor. Its keys and its probe define it."""
    is_generated = job.data is None or isinstance(parse(job.spec.config).objective.dataset, Generated)
    return None if is_generated else job.data_checksum
