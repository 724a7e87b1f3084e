"""Makes a comparison's plan for one workload: its cost, and each method's search space and candidates."""

import functools
from typing import Any

from learnlab.config.methods import MethodComposer
from learnlab.config.plain import LENGTH_KEYS, Config, foreign_targets
from learnlab.config.plans import MethodDefinition, WorkloadDefinition
from learnlab.errors import Refusal, warn_of
from learnlab.interfaces import Optimizer
from learnlab.studies.plan import Method, Settings, WorkloadPlan, label_refusals
from learnlab.studies.search import LEARNING_RATE, as_node, candidates
from learnlab.studies.tuning.bayesian import first_round
from learnlab.studies.tuning.effects import keys_declared_unused, keys_without_effect
from learnlab.studies.tuning.lr_limit import within_max_lr
from learnlab.studies.tuning.spaces import has_range, role_ranges, tuned_space
from learnlab.training.jobs import make_jobs, reload_data


class WorkloadComposer:
    def __init__(self, methods: MethodComposer, grad_evals: int | None, settings: Settings) -> None:
        self._methods, self._settings, self._load_data = methods, settings, functools.cache(reload_data)
        plain = {"optimizer": {"_target_": "sgd", "lr": 1.0}, "schedule": {"_target_": "constant"}}
        plain |= {"regularizer": {}}
        spec = methods.under_sgd.derived(plain | {"train.limit_lr": False, "train.optimum": False})
        trial = make_jobs([spec], self._load_data)[0].trial
        # The gradient evaluations that a run may spend, and the steps in which SGD spends them.
        self._allowance = grad_evals or trial.budget.steps * trial.step_examples
        self._steps = max(1, self._allowance // trial.step_examples)
        for key in sorted(set(LENGTH_KEYS).intersection(spec.changed)) if grad_evals else ():
            warn_of(key, "grad_evals sets the length")

    def workload(
        self, name: str, own: WorkloadDefinition, methods: dict[str, MethodDefinition]
    ) -> WorkloadPlan:
        """Folders are given once the comparison's own has been read."""
        composed = []
        for method, definition in methods.items():
            with label_refusals(method, name):
                fitting = self._fitting(definition) if own.optional_regularizers else definition
                composed.append(self._method(method, fitting))
        return WorkloadPlan(
            name=name,
            folder="",
            metric=own.metric,
            target=own.target,
            grad_evals=self._allowance,
            methods=composed,
        )

    def _fitting(self, definition: MethodDefinition) -> MethodDefinition:
        """Without the regularizers that this workload refuses, as a text does one for images."""
        for option in definition.regularizers:
            alone = self._methods.compose(definition.with_regularizers([option])).spec
            try:
                make_jobs([alone], self._load_data)
            except Refusal:
                definition = definition.with_regularizers(
                    [own for own in definition.regularizers if own != option]
                )
        return definition

    def _method(self, name: str, definition: MethodDefinition) -> Method:
        composed, settings = self._methods.compose(definition), self._settings
        spec, optimizer, is_adaptive = composed.spec, composed.optimizer, settings.tuner == "adaptive"
        config, space = spec.config, tuned_space(composed, is_adaptive)
        if foreign_targets(config.get("optimizer") or {}):
            for key in keys_without_effect(config, space, self._load_data):
                warn_of(key, f"{name} takes the same steps at any value, so it is not tuned")
                del space[key]
        elif optimizer:
            unused = keys_declared_unused(optimizer, config, space, self._load_data)
            space = {
                key: own for key, own in space.items() if key not in unused or has_range(composed.given, key)
            }
        if LEARNING_RATE in space:  # a candidate's learning rate is given
            config["train"]["limit_lr"] = False
        if is_adaptive:
            space |= role_ranges(composed, space, self._load_data)
        draw = first_round if is_adaptive else candidates
        seeds = [settings.search_seeds(search)[0] for search in range(settings.searches)]
        method = Method(
            name=name,
            folder="",
            overrides=list(spec.overrides),
            config=config,
            changed=list(spec.changed),
            space={key: as_node(span) for key, span in space.items()},
            candidates=[draw(space, settings.budget, seed) for seed in seeds],
            own_length=not optimizer or bool(composed.own.intersection(LENGTH_KEYS)),
            shares=self._shares(config, {*composed.own, *space}, optimizer) if optimizer else {},
        )
        if optimizer and optimizer.max_lr is not Optimizer.max_lr:
            return within_max_lr(method, is_given=has_range(composed.given, LEARNING_RATE))
        return method

    def _shares(self, config: Config, own: set[str], optimizer: Any) -> dict[str, float]:
        """The shared warm-up and length of decay, as shares of the run, under this method's keys for them."""
        schedule = self._methods.under_sgd.config["schedule"]
        warmup, decay = _number(schedule.get("warmup")), _number(schedule.get("steps"))
        for value in (warmup, _number(config["schedule"].get("warmup"))):
            if 0 < value < 1:
                raise Refusal(
                    f"schedule.warmup={value:g} counts steps, so it is no warm-up at all. For a share of the "
                    f"run, give schedule.warmup_fraction={value:g}."
                )
        if warmup >= (decay or self._steps):
            raise Refusal(f"schedule.warmup={warmup:g} must be less than the {decay or self._steps:g} steps.")
        shares = {}
        if optimizer.scheduled:
            if warmup and "warmup" in config["schedule"] and "schedule.warmup_fraction" not in own:
                shares["schedule.warmup"] = warmup / self._steps
            if decay and "steps" in config["schedule"]:
                shares["schedule.steps"] = decay / self._steps
        elif optimizer.warmup_setting:
            warmup = warmup or _number(schedule.get("warmup_fraction")) * (decay or self._steps)
            shares = {f"optimizer.{optimizer.warmup_setting}": warmup / self._steps} if warmup else {}
        return {key: share for key, share in shares.items() if key not in own}


def _number(value: Any) -> float:
    return float(value) if type(value) in (int, float) else 0.0
