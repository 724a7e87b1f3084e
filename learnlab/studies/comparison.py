"""A fair comparison: equal cost, equal tuning, selection on validation data, confirmation on fresh seeds.

For each method, a pilot run measures what a step costs in gradient evaluations, which sets how many steps
the method gets. Every candidate then runs on the tuning seeds, and the chosen one on seeds that no tuning
has seen. A run that diverges scores what its untrained model did.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from learnlab.engine import planner
from learnlab.errors import Refusal
from learnlab.problems.examples import OnExamples
from learnlab.runs.folder import RunFolder
from learnlab.runs.jobs import Request, make_jobs
from learnlab.runs.sweep import SweepFolder, Sweeps
from learnlab.runs.training import Work, prepare
from learnlab.studies.folder import ComparisonFolder, Method, Plan
from learnlab.studies.search import Candidate, Range, at_edge
from learnlab.studies.statistics import paired_table

CURVE_POINTS = 10  # evaluations in a confirming run, unless train.eval_every is set

# Trains prepared work, under a title, as part of any sweeps given.
Runner = Callable[[str, Work, Sweeps], None]


class Measure(NamedTuple):
    selecting: str  # the metric that tuning may see
    reporting: str

    @property
    def sign(self) -> int:
        return 1 if self.selecting.endswith("accuracy") else -1


class Outcome(NamedTuple):
    chosen: Candidate
    tuning_diverged: int
    runs: list[RunFolder]


class Comparison:
    """Making one checks every method's config, data and candidates, and writes nothing."""

    def __init__(self, plan: Plan, folder: ComparisonFolder) -> None:
        self.plan, self.folder = plan, folder
        requests = [_request(folder.pilot(m).path, m, c) for m in plan.methods for c in m.candidates]
        jobs = make_jobs(requests, warn=True)
        if len({job.data_checksum for job in jobs}) > 1:
            raise Refusal("The methods must all have the same data. Set dataset keys outside `methods`.")
        planner.plan([job.trial for job in jobs])  # refuses what will not fit
        trials = {job.request.path: job.trial for job in jobs}
        self._trials = {method.name: trials[folder.pilot(method).path] for method in plan.methods}
        self.measure = _measure(plan.settings.metric, [job.trial.problem for job in jobs])

    def run(self, runner: Runner) -> pd.DataFrame:
        outcomes = self._outcomes(runner)
        selecting, reporting = self.measure
        settings = self.plan.settings
        scores = pd.DataFrame(
            {name: [self._score(run, reporting) for run in o.runs] for name, o in outcomes.items()}
        )
        table = paired_table(scores, self.measure.sign > 0, settings.level).set_index("method")
        if reporting.endswith("accuracy"):
            table[["ci_low", "ci_high"]] = table[["ci_low", "ci_high"]].clip(0, 1)
        target = settings.target
        if target is None:  # the best level that every method typically reaches
            finals = [np.median([self._score(run, selecting) for run in o.runs]) for o in outcomes.values()]
            target = float(min(finals, key=lambda value: self.measure.sign * value))
        details = pd.DataFrame(
            {m.name: self._details(m, outcomes[m.name], target) for m in self.plan.methods}
        )
        return table.join(details.T.infer_objects()).reset_index()

    def _outcomes(self, runner: Runner) -> dict[str, Outcome]:
        """Each stage runs for all methods together, so that a cluster's queue is waited for three times."""
        settings, methods = self.plan.settings, self.plan.methods
        first, fresh = settings.first_seed, settings.first_seed + settings.tuning_seeds
        runner("Pilots", prepare([self._pilot(method) for method in methods], warn=False), ())
        steps = {method.name: self._affordable_steps(method) for method in methods}

        def stage(
            title: str,
            folder: Callable[[Method], SweepFolder],
            trials: Callable[[Method], list[dict[str, Any]]],
        ) -> dict[str, list[RunFolder]]:
            sweeps = {}
            for method in methods:
                length, sweep = {"train.steps": steps[method.name]}, folder(method)
                requests = [
                    _request(sweep.path / str(i), method, length | t) for i, t in enumerate(trials(method))
                ]
                sweep.check(requests)
                sweeps[method.name] = sweep, requests
            runner(
                title,
                prepare([r for _, requests in sweeps.values() for r in requests], warn=False),
                list(sweeps.values()),
            )
            return {name: [RunFolder(r.path) for r in requests] for name, (_, requests) in sweeps.items()}

        def tuning(method: Method) -> list[dict[str, Any]]:
            every = {"train.eval_every": steps[method.name]}
            return [every | c | {"seed": seed} for c in method.candidates for seed in range(first, fresh)]

        def confirming(method: Method) -> list[dict[str, Any]]:
            every = method.config["train"]["eval_every"] or -(-steps[method.name] // CURVE_POINTS)
            seeds = range(fresh, fresh + settings.seeds)
            return [{"train.eval_every": every} | chosen[method.name] | {"seed": seed} for seed in seeds]

        tuned = stage("Tuning", self.folder.tuning, tuning)
        chosen = {method.name: self._best(method, tuned[method.name]) for method in methods}
        final = stage("Confirming", self.folder.final, confirming)
        return {name: Outcome(chosen[name], _diverged(tuned[name]), runs) for name, runs in final.items()}

    def _best(self, method: Method, tuned: list[RunFolder]) -> Candidate:
        scores = [self._score(run, self.measure.selecting) for run in tuned]
        means = np.reshape(scores, (len(method.candidates), -1)).mean(axis=1)
        return method.candidates[int(np.argmax(self.measure.sign * means))]

    def _pilot(self, method: Method) -> Request:
        trial = self._trials[method.name]
        problem, period = trial.problem, trial.period or 1
        # No method spends less than one gradient of its batch on a step.
        most = self.plan.grad_evals // (
            (trial.budget.batch_size or problem.size or 1) * problem.gradient_cost
        )
        steps = max(period, most - most % period)
        every = period * -(-steps // (period * CURVE_POINTS))
        length = {"train.steps": steps, "train.eval_every": every, "seed": self.plan.settings.first_seed}
        return _request(self.folder.pilot(method).path, method, method.candidates[0] | length)

    def _affordable_steps(self, method: Method) -> int:
        allowed, period = self.plan.grad_evals, self._trials[method.name].period or 1
        pilot = self.folder.pilot(method)
        taken, spent = pilot.history()[["step", "grad_evals"]].to_numpy().T
        beyond = allowed * taken[-1] / max(1, spent[-1])  # for a pilot that diverged before spending it all
        steps = int(np.interp(allowed, spent, taken, right=beyond) + 1e-6)
        if steps < period:
            raise Refusal(
                f"{allowed:,} gradient evaluations do not pay for one round of {method.name}. Raise "
                "train.epochs."
            )
        return steps - steps % period

    def _score(self, run: RunFolder, name: str) -> float:
        value = run.record()["metrics"].get(name)
        return run.history()[self.measure.selecting].iloc[0] if value is None else value

    def _details(self, method: Method, outcome: Outcome, target: float) -> dict[str, Any]:
        histories = [run.history() for run in outcome.runs]
        reached = [
            h["grad_evals"][self.measure.sign * (h[self.measure.selecting] - target) >= 0] for h in histories
        ]
        cost = np.sort([found.iloc[0] if len(found) else np.inf for found in reached])[
            (len(reached) - 1) // 2
        ]
        space = {key: Range(**span) for key, span in method.space.items()}
        return {
            "metric": self.measure.reporting,
            "settings": " ".join(f"{key}={value}" for key, value in outcome.chosen.items()),
            "grad_evals": max(history["grad_evals"].iloc[-1] for history in histories),
            "target": target,
            "grad_evals_to_target": cost if np.isfinite(cost) else np.nan,
            "diverged": _diverged(outcome.runs),
            "tuning_diverged": outcome.tuning_diverged,
            "at_edge": " ".join(at_edge(space, method.candidates, outcome.chosen)),
        }


def default_allowance(request: Request) -> int:
    """The gradient evaluations of a plain run of this config: one for each example that it visits."""
    trial = make_jobs([request])[0].trial
    return trial.budget.steps * (trial.budget.batch_size or trial.problem.size or 1)


def _measure(metric: str, problems: list[Any]) -> Measure:
    problem = problems[0]
    if metric == "auto":
        on_examples = isinstance(problem, OnExamples)
        metric = ("accuracy" if problem.schema.classifies else "loss") if on_examples else "objective"
    if metric in ("objective", "gap"):
        if metric == "gap" and any(other.facts.optimum is None for other in problems):
            raise Refusal("metric=gap needs a problem whose optimum is known. Use metric=objective.")
        if any(other.regularizers != problem.regularizers for other in problems):
            raise Refusal(
                f"metric={metric} needs one objective, and the regularizers differ between trials. Use "
                "metric=loss."
            )
        return Measure(metric, metric)
    if not isinstance(problem, OnExamples) or (metric == "accuracy" and not problem.schema.classifies):
        raise Refusal(f"This problem has no {metric}. Leave metric unset.")
    if problem.data.val is None:
        raise Refusal(
            "Tuning needs validation data. Set dataset.validation above 0, or use metric=objective."
        )
    return Measure(f"val_{metric}", f"{'val' if problem.data.test is None else 'test'}_{metric}")


def _diverged(runs: list[RunFolder]) -> int:
    return sum(run.record()["status"] == "diverged" for run in runs)


def _request(path: Path, method: Method, values: dict[str, Any]) -> Request:
    config = copy.deepcopy(method.config)
    for key, value in values.items():
        *groups, name = key.split(".")
        node = config
        for group in groups:
            node = node[group]
        node[name] = value
    kept = [override for override in method.overrides if override.partition("=")[0] not in values]
    return Request(path, config, kept + [f"{key}={value}" for key, value in values.items()])
