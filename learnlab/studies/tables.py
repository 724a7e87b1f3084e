"""From a comparison's finished runs to its tables."""

import math
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from learnlab._system.files import is_file_target
from learnlab.config.plain import is_setting, leaves
from learnlab.config.spec import RunSpec
from learnlab.engine.group import TrialGroup
from learnlab.options import import_path
from learnlab.studies.folder import Tables
from learnlab.studies.measure import Measure
from learnlab.studies.plan import Method, Plan, Settings, WorkloadPlan
from learnlab.studies.profiles import overall_table
from learnlab.studies.search import listed
from learnlab.studies.statistics import paired_table
from learnlab.studies.store.results import MEMORY, RunResult, step_seconds
from learnlab.studies.tuning.tuner import Tuner
from learnlab.training.jobs import reload_data, trial_of
from learnlab.workloads.trivial import Trivial

# Another machine's rounding can move all of a method's scores one way. So beside stored results, a ratio is
# taken to vary by this share at least.
OTHER_MACHINE = 0.002
NOTHING = 0.1  # a run that gains less than this share of what the best run does may have learnt nothing
_FIRST_COLUMNS = [
    *("method", "mean", "ci_low", "ci_high", "difference", "difference_low", "difference_high", "verdict"),
    *("metric", "settings", "grad_evals", "target", "grad_evals_to_target", "diverged", "tuning_diverged"),
    *("at_edge", "workload"),
]

StoredSeconds = Callable[[WorkloadPlan, Method, str | None], float]  # see `Store.step_seconds`


class Confirmed:
    """A confirming run. One that diverged scores what its untrained model does, on the same split."""

    def __init__(self, spec: RunSpec, result: RunResult, measure: Measure, trivial: Trivial | None) -> None:
        self.trivial, self.on_host = trivial, result.on_host
        self.spec, self.history, self._measure = spec, result.history(), measure
        self.ran_alone_on, self.stored_run, final = result.ran_alone_on, result.stored_run, result.metrics
        self.diverged = final.get(measure.selecting) is None or final.get(measure.reporting) is None
        self.collapsed = result.collapsed and not self.diverged
        if self.diverged:
            final = self.history.iloc[0].to_dict()
        self.metrics = self.history.iloc[-1].to_dict() | final  # stored results have the others as curves
        if measure.reporting not in final:
            final |= TrialGroup.started(trial_of(spec.config, reload_data)).test()[0]
        self.score, self.validation = float(final[measure.reporting]), float(final[measure.selecting])

    @property
    def failed(self) -> bool:
        return self.diverged or self.collapsed

    def cost(self, target: float, column: str) -> float:
        """A column of metrics.csv at the first evaluation that reaches the target. NaN if none does."""
        reached = self._measure.sign * (self.history[self._measure.selecting] - target) >= 0
        return self.history[column][reached].iloc[0] if reached.any() and not self.failed else math.nan


class Repeat(NamedTuple):
    """The confirming runs of one search's choice, each on its own seed. It has failed if any of them has."""

    runs: list[Confirmed]  # only the first has a learning curve

    @property
    def score(self) -> float:
        return fmean(run.score for run in self.runs)

    @property
    def validation(self) -> float:
        return fmean(run.validation for run in self.runs)

    @property
    def diverged(self) -> bool:
        return any(run.diverged for run in self.runs)

    @property
    def failed(self) -> bool:
        return any(run.failed for run in self.runs)


class Outcome(NamedTuple):
    workload: WorkloadPlan
    method: Method
    tuned: Tuner
    repeats: list[Repeat]

    @property
    def runs(self) -> list[Confirmed]:
        """The first of each repeat."""
        return [repeat.runs[0] for repeat in self.repeats]

    @property
    def diverged(self) -> int:
        return sum(repeat.diverged for repeat in self.repeats)

    @property
    def failed(self) -> int:
        return sum(repeat.failed for repeat in self.repeats)


def mark_collapsed(runs: list[Confirmed], measure: Measure) -> None:
    """Mark those of a workload's runs that learnt nothing, where another shows that there was more to learn.

    A run alone cannot tell a failure from a task that is too hard, and stored results may lack a status.
    """
    sound = [(run, run.trivial) for run in runs if run.trivial and not run.failed]
    if not sound:
        return
    best, trivial = max(sound, key=lambda pair: measure.sign * pair[0].validation)
    if not all(trivial.is_beaten(best.metrics, [split]) for split in trivial.targets.keys() - {"test"}):
        return
    for run, own in sound:
        is_behind = own.metrics != trivial.metrics or own.gain(run.metrics) < NOTHING * trivial.gain(
            best.metrics
        )
        run.collapsed = is_behind and not own.is_beaten(run.metrics)


def tables(
    plan: Plan,
    measures: dict[str, Measure],
    outcomes: list[Outcome],
    root: Path,
    stored_seconds: StoredSeconds,
) -> Tables:
    settings, several = plan.settings, len(plan.workloads) > 1
    verdicts, repeats, budgets = [], [], []
    for workload in plan.workloads:
        own, measure = [o for o in outcomes if o.workload is workload], measures[workload.name]
        mark_collapsed([run for outcome in own for repeat in outcome.repeats for run in repeat.runs], measure)
        target = _default_target(own, measure, several) if workload.target is None else workload.target
        verdicts.append(_verdicts(own, measure, settings, target))
        repeats += _repeats(own, settings, target, root)
        budgets += [row for outcome in own for row in _budgets(outcome)]
    by_repeat = pd.DataFrame(repeats).astype({"stored_run": "Int64"})
    if plan.suite is None:
        by_repeat = by_repeat.drop(columns="stored_run")
    overall = overall_table(by_repeat, settings) if several else None
    steps = timings(outcomes, stored_seconds)
    return Tables(pd.concat(verdicts, ignore_index=True), by_repeat, pd.DataFrame(budgets), overall, steps)


def timings(outcomes: list[Outcome], stored_seconds: StoredSeconds) -> pd.DataFrame:
    """The time of a step in each method's quickest confirming run, of those that had a device alone."""
    devices = {run.ran_alone_on for outcome in outcomes for run in outcome.runs} - {None}
    rows = []
    for outcome in outcomes:
        workload, method, runs = outcome.workload, outcome.method, outcome.runs
        timed = [step_seconds(run.history) for run in runs if run.ran_alone_on and not run.diverged]
        if len(devices) > 1 or not method.config.get("optimizer"):
            seconds = math.nan
        else:
            seconds = min(timed) if timed else stored_seconds(workload, method, next(iter(devices), None))
        is_stored = not timed and math.isfinite(seconds)
        rows.append((workload.name, method.name, float(f"{seconds:.3g}"), is_stored, runs[0].on_host))
    return pd.DataFrame(rows, columns=["workload", "method", "step_seconds", "stored", "on_host"])


def _default_target(outcomes: list[Outcome], measure: Measure, decides_the_overall_score: bool) -> float:
    """The best validation score that every method typically reaches, of the methods that never failed.

    One poor method would make that so easy that the others tie. So where the target decides the overall
    score, it is the best that more than half of the methods reach in every repeat.
    """
    sound = [outcome for outcome in outcomes if not outcome.failed]
    finals = [[measure.sign * run.validation for run in outcome.runs] for outcome in sound]
    if not finals:
        return math.nan
    if decides_the_overall_score:
        return measure.sign * sorted(map(min, finals), reverse=True)[len(finals) // 2]
    return measure.sign * float(min(map(np.median, finals)))


def _verdicts(outcomes: list[Outcome], measure: Measure, settings: Settings, target: float) -> pd.DataFrame:
    scores = pd.DataFrame({o.method.name: [repeat.score for repeat in o.repeats] for o in outcomes})
    diverged = [outcome.method.name for outcome in outcomes if outcome.diverged]
    failures = pd.DataFrame({o.method.name: [repeat.failed for repeat in o.repeats] for o in outcomes})
    is_share = measure.is_share
    by_ratio = not is_share and bool((scores > 0).all(axis=None))
    has_stored = any(run.stored_run is not None for outcome in outcomes for run in outcome.runs)
    rounding = OTHER_MACHINE if has_stored else 0.0
    table = paired_table(
        scores,
        measure.sign > 0,
        settings.level,
        settings.reference,
        diverged,
        measure.resolution,
        by_ratio,
        rounding,
        failures,
    )
    if is_share or by_ratio:
        table[["ci_low", "ci_high"]] = table[["ci_low", "ci_high"]].clip(0, 1 if is_share else None)
    if is_share:
        table[["difference_low", "difference_high"]] = table[["difference_low", "difference_high"]].clip(
            -1, 1
        )
    table = table.merge(pd.DataFrame([_details(o, measure, settings, target) for o in outcomes]), on="method")
    return table[_FIRST_COLUMNS + [column for column in table if column not in _FIRST_COLUMNS]]


def _details(outcome: Outcome, measure: Measure, settings: Settings, target: float) -> dict[str, Any]:
    runs, tuned, middle = outcome.runs, outcome.tuned, (len(outcome.runs) - 1) // 2
    order = [(repeat.failed, -measure.sign * repeat.validation) for repeat in outcome.repeats]
    typical = sorted(range(len(runs)), key=order.__getitem__)
    widen, median = tuned.ends_to_widen(), runs[typical[middle]].metrics
    return {
        "method": outcome.method.name,
        "metric": measure.reporting,
        "maximize": measure.sign > 0,
        "settings": listed(tuned.chosen[settings.search_of(typical[middle])]),
        "grad_evals": max(run.history["grad_evals"].iloc[-1] for run in runs),
        "target": target,
        "grad_evals_to_target": np.sort([run.cost(target, "grad_evals") for run in runs])[middle],
        "diverged": outcome.diverged,
        "collapsed": outcome.failed - outcome.diverged,
        "failed": outcome.failed,
        "tuning_diverged": tuned.diverged,
        "at_edge": " ".join(widen),
        "workload": outcome.workload.name,
        "tuned": " ".join(outcome.method.space),
        "fixed": listed(_fixed(outcome, runs[typical[middle]])),
        "widen": " ".join(widen.values()),
        "undersampled": " ".join(key for key in tuned.undersampled() if key not in widen),
        "tuning_gain": float(f"{np.mean(tuned.gains()):.3g}"),
        **{name: _mean(outcome, name) for name in measure.others},
        **{name: int(median[name]) if name in median else math.nan for name in MEMORY},
    } | (
        {"seconds": np.median([run.history["seconds"].iloc[-1] for run in runs])} if settings.seconds else {}
    )


def _mean(outcome: Outcome, column: str) -> float:
    """Over all the confirming runs. NaN if one diverged."""
    values = [run.metrics.get(column) for repeat in outcome.repeats for run in repeat.runs]
    return float(np.array(values, float).mean())


def _fixed(outcome: Outcome, run: Confirmed) -> dict[str, Any]:
    """What was not tuned: the settings of the method's own parts, and any in which the methods differ.

    A part itself is given by its class.
    """
    steps = bool(outcome.method.config.get("optimizer"))
    parts = ("optimizer.", "schedule.", "regularizer.") if steps else ("model.", "regularizer.")
    own = dict(leaves(outcome.method.config))
    alike = [
        dict(leaves(m.config)) for m in outcome.workload.methods if bool(m.config.get("optimizer")) == steps
    ]
    space, fixed = outcome.method.space, {}
    replaced = {f"{key.rpartition('.')[0]}.{span.get('replaces')}" for key, span in space.items()}
    for key, value in leaves(run.spec.config):
        is_listed = key.startswith(parts) or any(other.get(key) != own.get(key) for other in alike)
        if not is_listed or value is None or key in {*space, *replaced} or not is_setting(key):
            continue
        name = key.removesuffix("._target_")
        fixed[name] = value if name == key else _class_name(import_path(key, value))
    return fixed


def _class_name(target: str) -> str:
    return Path(target).name if is_file_target(target) else target.rpartition(".")[2]


def _repeats(outcomes: list[Outcome], settings: Settings, target: float, root: Path) -> list[dict[str, Any]]:
    devices = {None if run.on_host else run.ran_alone_on for own in outcomes for run in own.runs}
    is_timed = bool(settings.seconds) or (len(devices) == 1 and None not in devices)
    return [
        {
            "workload": outcome.workload.name,
            "method": outcome.method.name,
            "repeat": repeat,
            "seed": settings.confirming_seed(repeat),
            "score": own.score,
            "validation": own.validation,
            "diverged": own.diverged,
            "collapsed": own.failed and not own.diverged,
            "grad_evals_to_target": run.cost(target, "grad_evals"),
            "seconds_to_target": run.cost(target, "seconds") if is_timed else math.nan,
            "timed": is_timed,
            "settings": listed(outcome.tuned.chosen[settings.search_of(repeat)]),
            "run": run.spec.path.relative_to(root).as_posix() if run.stored_run is None else "",
            "stored_run": run.stored_run,
        }
        for outcome in outcomes
        for repeat, (own, run) in enumerate(zip(outcome.repeats, outcome.runs, strict=True))
    ]


def _budgets(outcome: Outcome) -> list[dict[str, Any]]:
    names = {"workload": outcome.workload.name, "method": outcome.method.name}
    return [
        names | {"budget": budget, "expected": scores.mean(), "low": scores.min(), "high": scores.max()}
        for budget, scores in enumerate(outcome.tuned.expected_scores().T, 1)
    ]
