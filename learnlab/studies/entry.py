"""One method on one workload: the runs that each stage wants of it, all at the workload's cost.

A pilot run measures what a step costs, in gradient evaluations or seconds, which sets how many
steps the method gets.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from learnlab.config.components import Load
from learnlab.config.plain import identity
from learnlab.config.spec import RunSpec, Wanted
from learnlab.engine.profile import gradient_cost
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.plan import Method, Plan, WorkloadPlan
from learnlab.studies.search import Candidate, Range
from learnlab.studies.store.results import RunResult, step_seconds
from learnlab.studies.store.store import Store
from learnlab.training.jobs import Job, make_jobs

CURVE_POINTS = 10  # the fewest evaluations in a confirming run, unless train.eval_every is set
SHORT_EVAL_EXAMPLES = 256
_LIMIT = "dataset.limit"
_ALONE = {"train.width": 1}


class Entry:
    """Making one reads the data and checks the plan's candidates."""

    def __init__(
        self,
        plan: Plan,
        folder: ComparisonFolder,
        workload: WorkloadPlan,
        method: Method,
        load: Load,
        store: Store,
    ) -> None:
        self.workload, self.method, self._store = workload, method, store
        self.held = store.held(workload, method)
        self.tuning, self.final = folder.tuning(workload, method), folder.final(workload, method)
        self.check, self.replicates = folder.check(workload, method), folder.replicates(workload, method)
        self._plan, self._folder, self._load = plan, folder, load
        first = list({repr(c): c for search in method.candidates for c in search}.values())
        self.jobs = self._checked(first[:1] if self.held.is_complete else first)
        if plan.settings.seconds and self.jobs[0].trial.parts.optimizer.runs_on_host:
            raise Refusal("It steps on the host, so its seconds are no measure of it. Leave seconds out.")
        self._discrete = [
            key for key, span in method.dimensions.items() if not isinstance(span, Range) or span.whole
        ]
        self._by_limit = {self.jobs[0].spec.value(_LIMIT): self.jobs[0]}
        self._trials: dict[str, Trial] = {}  # by the discrete settings, on which alone a step's cost depends
        self._pilots: dict[str, tuple[RunSpec, Trial]] = {}
        self._paces: dict[Path, float] = {}  # the steps that the allowance pays for, by pilot
        self.admit(first)

    def accepts(self, candidate: Candidate) -> bool:
        """Whether the method takes these settings. Beyond its ranges it may not."""
        try:
            self._checked([candidate])
        except Refusal:
            return False
        return True

    def admit(self, candidates: list[Candidate]) -> list[RunSpec]:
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
        return self.pilot_specs()[known:]

    def job_like(self, spec: RunSpec) -> Job:
        """The first job that was checked on this run's data. A ladder's reference may get more of a text."""
        if (limit := spec.value(_LIMIT)) not in self._by_limit:
            self._by_limit[limit] = self._checked([self.method.candidates[0][0] | {_LIMIT: limit}])[0]
        return self._by_limit[limit]

    def result(self, spec: RunSpec) -> RunResult:
        result, trivial = self._store.result(spec), self.jobs[0].trivial()
        if self._store.is_stored(spec) or trivial is None:
            return result
        return result._replace(useless=not trivial.is_beaten(result.metrics))

    def pilot_specs(self) -> list[RunSpec]:
        return [spec for spec, _ in self._pilots.values()]

    def sweep_of(self, divisor: int) -> SweepFolder:
        """Where the tuning runs go whose length is divided by this."""
        return self.tuning if divisor == 1 else self._folder.short_runs(self.workload, self.method, divisor)

    def tuning_specs(self, searches: list[list[Candidate]], divisor: int = 1) -> list[RunSpec]:
        """After the pilots: a run for each search, candidate and tuning seed, in that order."""
        wanted = [
            self._spec(candidate, seed, self._tuning_keys(candidate, divisor))
            for search, candidates in enumerate(searches)
            for candidate in candidates
            for seed in self._plan.settings.search_seeds(search)
        ]
        return self._placed(wanted, self.sweep_of(divisor), "validation")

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

    def confirming_specs(self, chosen: list[Candidate], *untimed: list[Candidate]) -> list[RunSpec]:
        """A run for each repeat, of the candidate that its search chose; and then the same for `untimed`."""
        settings, train, wanted = self._plan.settings, self.method.config["train"], []
        # Alone on its device, a run has seconds of its own, and bits that no other trial's presence changes.
        alone = _ALONE if settings.seconds or (settings.tuning == "each" and train["width"] == "auto") else {}
        for choices, repeat in itertools.product((chosen, *untimed), range(settings.seeds)):
            candidate = choices[settings.search_of(repeat)]
            keys = {"train.eval_every": self._period(candidate, is_tuning=choices is not chosen)}
            seed = settings.confirming_seed(repeat)
            wanted.append(self._spec(candidate, seed, keys | (alone if choices is chosen else {})))
        return self._placed(wanted, self.final, "model")

    def replicate_specs(self, chosen: list[Candidate]) -> list[RunSpec]:
        """For each repeat, its confirming runs after the first. They give a score and no learning curve."""
        settings, wanted = self._plan.settings, []
        for repeat, number in itertools.product(range(settings.seeds), range(1, settings.confirming_seeds)):
            candidate, seed = chosen[settings.search_of(repeat)], settings.confirming_seed(repeat, number)
            wanted.append(self._spec(candidate, seed, self._tuning_keys(candidate, 1)))
        return self._placed(wanted, self.replicates, "test")

    def check_specs(self, candidates: list[Candidate]) -> list[RunSpec]:
        """A run for each search, in the sweep of the coordinate check."""
        wanted = [
            self._spec(
                candidate, self._plan.settings.search_seeds(search)[0], self._tuning_keys(candidate, 1)
            )
            for search, candidate in enumerate(candidates)
        ]
        return self._placed(wanted, self.check, "validation")

    def _stored_path(self, spec: RunSpec) -> Path | None:
        return self.held.paths.get(identity(spec.config)) if self.held.paths else None

    def _placed(self, wanted: list[RunSpec], sweep: SweepFolder, wants: Wanted) -> list[RunSpec]:
        """A stored run gets no folder."""
        wanted = [spec._replace(wants=wants) for spec in wanted]
        paths = list(zip(wanted, map(self._stored_path, wanted), strict=True))
        placed = iter(sweep.place([spec for spec, path in paths if not path]))
        return [spec._replace(path=path) if path else next(placed) for spec, path in paths]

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
        if is_tuning and train["keep"] == "last" and not train.get("patience"):
            return steps
        own = -(-steps // CURVE_POINTS)
        # A dataset's default is for a run of any length. Patience is counted in the evaluations of `train`.
        is_given = train.get("patience") or "train.eval_every" in self.method.changed
        return (train["eval_every"] or own) if is_given else min(train["eval_every"] or own, own)

    def _checked(self, candidates: list[Candidate]) -> list[Job]:
        """A shared warm-up is left out, since it will be scaled to a length that is not known yet."""
        unscaled = {key: 0 for key in self.method.shares if key.endswith("warmup")}
        return make_jobs([self._as_spec(c | unscaled) for c in candidates], self._load)

    def _spec(self, candidate: Candidate, seed: int, more: dict[str, Any]) -> RunSpec:
        values = {"train.steps": self._affordable_steps(candidate)} | more | candidate | {"seed": seed}
        return self._as_spec(values)

    def _as_spec(self, values: dict[str, Any]) -> RunSpec:
        return self.method.spec(values)._replace(config_dir=self._plan.config_dir)

    def _discrete_part(self, candidate: Candidate) -> str:
        return repr([candidate[key] for key in self._discrete])

    def _piloted_as(self, candidate: Candidate) -> Candidate:
        """The candidate whose pilot stands for this one: the first, with this one's discrete settings."""
        # Outside the optimizer, a setting only scales a step's gradient evaluations, unless there are rounds.
        trial = self.jobs[0].trial
        are_all_measured = trial.period or self._plan.settings.seconds or not gradient_cost(trial.signature)
        keys = [key for key in self._discrete if are_all_measured or key.startswith("optimizer.")]
        return self.method.candidates[0][0] | {key: candidate[key] for key in keys}

    def _planned_pilot(self, candidate: Candidate) -> tuple[RunSpec, Trial]:
        trial, settings = self._checked([candidate])[0].trial, self._plan.settings
        period = trial.period or 1
        # No method spends less than one gradient of its batch on a step.
        most = self.workload.grad_evals // _batch_cost(trial)
        steps = max(period, most - most % period)
        every = period * -(-steps // (period * CURVE_POINTS))
        values = {"train.steps": steps, "train.eval_every": every, "seed": settings.first_seed}
        spec = self._as_spec(candidate | values | (_ALONE if settings.seconds else {}))
        path = self._stored_path(spec) or self._pilot_folder(spec, self.pilot_specs())
        return spec._replace(path=path, wants="validation"), trial

    def _pilot_folder(self, spec: RunSpec, others: list[RunSpec]) -> Path:
        """The folder that has this pilot already, or the first that is free."""
        folders = (self._folder.pilot(self.workload, self.method, number) for number in itertools.count(1))
        return next(
            folder.path
            for folder in folders
            if all(folder.path != other.path for other in others)
            and identity(folder.config() or spec.config) == identity(spec.config)
        )

    def _affordable_steps(self, candidate: Candidate) -> int:
        if "train.steps" in candidate:  # a ladder's
            return candidate["train.steps"]
        trial, seconds = self._trials[self._discrete_part(candidate)], self._plan.settings.seconds
        if self.method.own_length:
            return trial.budget.steps
        spec, pilot = self._pilots[repr(self._piloted_as(candidate))]
        if spec.path not in self._paces:
            history = self.result(spec).history()
            self._paces[spec.path] = (
                seconds / step_seconds(history)
                if seconds
                else _steps_within(self.workload.grad_evals, history)
            )
        steps = int(self._paces[spec.path] * _batch_cost(pilot) / _batch_cost(trial) + 1e-6)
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
    return round(trial.step_examples * (gradient_cost(trial.signature) or 1))
