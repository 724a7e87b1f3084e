"""One method on one workload: the runs that each stage wants of it, all at the workload's cost.

A pilot run measures what a step costs, in gradient evaluations or seconds, which sets how many
steps the method gets.
"""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from learnlab.config.overrides import typed_keys
from learnlab.config.plain import Request, identity
from learnlab.config.setup import Load
from learnlab.engine.profile import gradient_cost
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.halving import rungs
from learnlab.studies.plan import Method, Plan, Workload
from learnlab.studies.results import RunResult, result_in, step_seconds
from learnlab.studies.reuse import Reusable
from learnlab.studies.search import Candidate, Range
from learnlab.studies.stored import lookup_key, own_values
from learnlab.training.jobs import Job, make_jobs

CURVE_POINTS = 10  # the fewest evaluations in a confirming run, unless train.eval_every is set
SHORT_EVAL_EXAMPLES = 256
_ALONE = {"train.width": 1}


class Entry:
    """Making one reads the data and checks the plan's candidates. `stored` runs need no training."""

    def __init__(
        self,
        plan: Plan,
        folder: ComparisonFolder,
        workload: Workload,
        method: Method,
        load: Load,
        stored: Reusable,
    ) -> None:
        self.workload, self.method, self._stored = workload, method, stored.runs
        self.stored_searches = stored.searches
        self.tuning, self.final = folder.tuning(workload, method), folder.final(workload, method)
        self.check = folder.check(workload, method)
        self._plan, self._folder, self._load = plan, folder, load
        first = list({repr(c): c for search in method.candidates for c in search}.values())
        self.jobs = self._checked(first[:1] if stored.is_complete else first)
        if plan.settings.seconds and self.jobs[0].trial.parts.optimizer.runs_on_host:
            raise Refusal("It steps on the host, so its seconds are no measure of it. Leave seconds out.")
        self._discrete = [
            key for key, span in method.dimensions.items() if not isinstance(span, Range) or span.whole
        ]
        self._trials: dict[str, Trial] = {}  # by the discrete settings, on which alone a step's cost depends
        self._pilots: dict[str, tuple[Request, Trial]] = {}
        self._paces: dict[Path, float] = {}  # the steps that the allowance pays for, by pilot
        self.admit(first)

    def accepts(self, candidate: Candidate) -> bool:
        """Whether the method takes these settings. Beyond its ranges it may not."""
        try:
            self._checked([candidate])
        except Refusal:
            return False
        return True

    def admit(self, candidates: list[Candidate]) -> list[Request]:
        """Prepare to make runs of these candidates. Returns the pilots that they add."""
        known = len(self._pilots)
        for candidate in candidates:
            if (key := self._discrete_part(candidate)) not in self._trials:
                self._trials[key] = self._checked([candidate])[0].trial
                if (
                    not self.method.own_length
                    and repr(piloted := self._piloted_as(candidate)) not in self._pilots
                ):
                    self._pilots[repr(piloted)] = self._planned_pilot(piloted)
        return self.pilot_requests()[known:]

    def is_stored(self, request: Request) -> bool:
        return self._stored_result(request) is not None

    @property
    def stored_steps(self) -> set[int]:
        """The lengths of its stored runs."""
        return {json.loads(key)["train.steps"] for key in self._stored}

    def result(self, request: Request) -> RunResult:
        if stored := self._stored_result(request):
            return stored
        result, trivial = result_in(request.path), self.jobs[0].trivial()
        return result._replace(useless=trivial is not None and not trivial.is_beaten(result.metrics))

    def pilot_requests(self) -> list[Request]:
        return [request for request, _ in self._pilots.values()]

    def sweep_of(self, divisor: int) -> SweepFolder:
        """Where the tuning runs go whose length is divided by this."""
        return self.tuning if divisor == 1 else self._folder.short_runs(self.workload, self.method, divisor)

    def tuning_sweeps(self) -> list[SweepFolder]:
        return [self.sweep_of(rung.divisor) for rung in rungs(self._plan.settings)]

    def tuning_requests(self, searches: list[list[Candidate]], divisor: int = 1) -> list[Request]:
        """After the pilots: a run for each search, candidate and tuning seed, in that order."""
        wanted = [
            self._request(candidate, seed, self._tuning_keys(candidate, divisor))
            for search, candidates in enumerate(searches)
            for candidate in candidates
            for seed in self._plan.settings.search_seeds(search)
        ]
        return self._placed(wanted, self.sweep_of(divisor))

    @property
    def can_be_shortened(self) -> bool:
        """A model with its own solver has no steps to leave out."""
        return bool(self.method.config.get("optimizer"))

    def require_room_for(self, divisor: int) -> None:
        """Refuse, before any training, if so short a run would not have one round."""
        for trial in self._trials.values() if self.can_be_shortened else ():
            most = (
                trial.budget.steps
                if self.method.own_length
                else self.workload.grad_evals // _batch_cost(trial)
            )
            _shortened(most, trial, divisor, self.method.name)

    def confirming_requests(self, chosen: list[Candidate], *untimed: list[Candidate]) -> list[Request]:
        """A run for each repeat, of the candidate that its search chose; and then the same for `untimed`."""
        settings, train, wanted = self._plan.settings, self.method.config["train"], []
        # Alone on its device, a run has seconds of its own, and bits that no other trial's presence changes.
        alone = _ALONE if settings.seconds or (settings.tuning == "each" and train["width"] == "auto") else {}
        for choices, repeat in itertools.product((chosen, *untimed), range(settings.seeds)):
            candidate = choices[settings.search_of(repeat)]
            keys = {"train.eval_every": self._period(candidate, is_tuning=choices is not chosen)}
            seed = settings.confirming_seed(repeat)
            wanted.append(self._request(candidate, seed, keys | (alone if choices is chosen else {})))
        return self._placed(wanted, self.final)

    def check_requests(self, candidates: list[Candidate]) -> list[Request]:
        """A run for each search, in the sweep of the coordinate check."""
        wanted = [
            self._request(
                candidate, self._plan.settings.search_seeds(search)[0], self._tuning_keys(candidate, 1)
            )
            for search, candidate in enumerate(candidates)
        ]
        return self._placed(wanted, self.check)

    def _stored_result(self, request: Request) -> RunResult | None:
        return self._stored.get(lookup_key(own_values(self.method, request.config))) if self._stored else None

    def _placed(self, wanted: list[Request], sweep: SweepFolder) -> list[Request]:
        """A stored run gets no folder."""
        placed = iter(sweep.place([request for request in wanted if not self.is_stored(request)]))
        return [request if self.is_stored(request) else next(placed) for request in wanted]

    def _tuning_keys(self, candidate: Candidate, divisor: int) -> dict[str, Any]:
        every = self._period(candidate, is_tuning=True)
        if divisor == 1:
            return {"train.eval_every": every}
        trial = self._trials[self._discrete_part(candidate)]
        steps = _shortened(self._affordable_steps(candidate), trial, divisor, self.method.name)
        is_last_only = every == self._affordable_steps(candidate)
        keys = {"train.steps": steps, "train.eval_every": steps if is_last_only else min(every, steps)}
        is_held_out = self.workload.metric != "objective" and trial.problem.facts.optimum is None
        if is_held_out and (trial.problem.size or 0) > SHORT_EVAL_EXAMPLES:
            # Measuring the whole training split would cost more than the run, and decides nothing.
            keys["train.eval_examples"] = SHORT_EVAL_EXAMPLES
        return keys

    def _period(self, candidate: Candidate, is_tuning: bool) -> int:
        """The steps between evaluations. Tuning needs only the last, unless they decide something."""
        train, steps = self.method.config["train"], self._affordable_steps(candidate)
        if is_tuning and train.get("keep", "last") == "last" and not train.get("patience"):
            return steps
        own = -(-steps // CURVE_POINTS)
        # A dataset's default is for a run of any length. Patience is counted in the evaluations of `train`.
        is_given = train.get("patience") or "train.eval_every" in typed_keys(self.method.overrides)
        return (train["eval_every"] or own) if is_given else min(train["eval_every"] or own, own)

    def _checked(self, candidates: list[Candidate]) -> list[Job]:
        """A shared warm-up is left out, since it will be scaled to a length that is not known yet."""
        unscaled = {key: 0 for key in self.method.shares if key.endswith("warmup")}
        return make_jobs([self._as_request(Path(), c | unscaled) for c in candidates], self._load)

    def _request(self, candidate: Candidate, seed: int, more: dict[str, Any]) -> Request:
        values = {"train.steps": self._affordable_steps(candidate)} | more | candidate | {"seed": seed}
        return self._as_request(Path(), values)

    def _as_request(self, path: Path, values: dict[str, Any]) -> Request:
        return self.method.request(path, values, self._plan.config_dir)

    def _discrete_part(self, candidate: Candidate) -> str:
        return repr([candidate[key] for key in self._discrete])

    def _piloted_as(self, candidate: Candidate) -> Candidate:
        """The candidate whose pilot stands for this one: the first, with this one's discrete settings."""
        # Outside the optimizer, a setting only scales a step's gradient evaluations, unless there are rounds.
        trial = self.jobs[0].trial
        are_all_measured = trial.period or self._plan.settings.seconds or not gradient_cost(trial.signature)
        keys = [key for key in self._discrete if are_all_measured or key.startswith("optimizer.")]
        return self.method.candidates[0][0] | {key: candidate[key] for key in keys}

    def _planned_pilot(self, candidate: Candidate) -> tuple[Request, Trial]:
        trial, settings = self._checked([candidate])[0].trial, self._plan.settings
        period = trial.period or 1
        # No method spends less than one gradient of its batch on a step.
        most = self.workload.grad_evals // _batch_cost(trial)
        steps = max(period, most - most % period)
        every = period * -(-steps // (period * CURVE_POINTS))
        values = {"train.steps": steps, "train.eval_every": every, "seed": settings.first_seed}
        request = self._as_request(Path(), candidate | values | (_ALONE if settings.seconds else {}))
        return request._replace(path=self._pilot_folder(request, self.pilot_requests())), trial

    def _pilot_folder(self, request: Request, others: list[Request]) -> Path:
        """The folder that has this pilot already, or the first that is free."""
        folders = (self._folder.pilot(self.workload, self.method, number) for number in itertools.count(1))
        return next(
            folder.path
            for folder in folders
            if all(folder.path != other.path for other in others)
            and identity(folder.config() or request.config) == identity(request.config)
        )

    def _affordable_steps(self, candidate: Candidate) -> int:
        if "train.steps" in candidate:  # a ladder's
            return candidate["train.steps"]
        trial, seconds = self._trials[self._discrete_part(candidate)], self._plan.settings.seconds
        if self.method.own_length:
            return trial.budget.steps
        request, pilot = self._pilots[repr(self._piloted_as(candidate))]
        if request.path not in self._paces:
            history = self.result(request).history()
            self._paces[request.path] = (
                seconds / step_seconds(history)
                if seconds
                else _steps_within(self.workload.grad_evals, history)
            )
        steps = int(self._paces[request.path] * _batch_cost(pilot) / _batch_cost(trial) + 1e-6)
        period = trial.period or 1
        if steps < period and seconds:
            raise Refusal(
                f"seconds={seconds:g} is too short for {self.method.name} to train at all. Raise it."
            )
        if steps < period:
            raise Refusal(
                f"{self.workload.grad_evals:,} gradient evaluations do not pay for one round of "
                f"{self.method.name}. Raise train.epochs."
            )
        return steps - steps % period


def _steps_within(grad_evals: int, pilot: pd.DataFrame) -> float:
    taken, spent = pilot[["step", "grad_evals"]].to_numpy().T
    beyond = grad_evals * taken[-1] / max(1, spent[-1])  # for a pilot that diverged before spending them
    return float(np.interp(grad_evals, spent, taken, right=beyond))


def _shortened(steps: int, trial: Trial, divisor: int, method: str) -> int:
    """In whole rounds."""
    period = trial.period or 1
    if divisor > 1 and steps // divisor < period:
        raise Refusal(
            f"With halving=true the first runs have 1/{divisor} of the length, which is less than one "
            f"{'round' if trial.period else 'step'} of {method}. Raise train.epochs, lower budget, or leave "
            "halving out."
        )
    return steps // divisor // period * period


def _batch_cost(trial: Trial) -> int:
    """The gradient evaluations in one gradient of a batch; at least, where that is decided at run time."""
    return round((trial.budget.batch_size or trial.problem.size or 1) * (gradient_cost(trial.signature) or 1))
