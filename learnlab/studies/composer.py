"""Composes each method on each workload, and so makes a comparison's plan.

A workload's overrides and the command line's are shared by all methods. A method takes those that apply to
the parts which it chooses, and its own overrides win.
"""

import functools
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf

from learnlab.config.arguments import Arguments, explained
from learnlab.config.composition import plain
from learnlab.config.defaults import resolve_defaults
from learnlab.config.overrides import chosen_options, group_of, key_of
from learnlab.config.plain import LENGTH_KEYS, Config, Request, foreign_targets, leaves
from learnlab.errors import Refusal
from learnlab.interfaces import Model, Optimizer
from learnlab.settings import Component, keys_of, locate
from learnlab.solvers.solver import Solver
from learnlab.studies.bayesian import first_round
from learnlab.studies.definitions import KEYS, Keys, MethodDefinition, WorkloadDefinition
from learnlab.studies.effects import keys_without_effect
from learnlab.studies.lr_limit import within_max_lr
from learnlab.studies.measure import MONITORED
from learnlab.studies.plan import Method, Settings, Workload, label_refusals
from learnlab.studies.search import LEARNING_RATE, as_node, candidates
from learnlab.studies.spaces import gives_a_range, role_ranges, tuned_space
from learnlab.training.jobs import make_jobs, reload_data
from learnlab.training.unused import warn_of

_PARTS = ("optimizer", "schedule", "regularizer", "model", "loss")  # the groups that a method may choose from
_STEPPING = ("optimizer", "schedule", "loss", *LENGTH_KEYS, "train.batch_size", "train.eval_every")


class WorkloadComposer:
    def __init__(
        self,
        arguments: Arguments,
        schedule: str,
        name: str,
        definition: WorkloadDefinition,
        keys: Keys,
        is_sent_to_gpu: bool = False,
    ) -> None:
        """`schedule` is the option for the optimizers that follow one, unless an override chooses another."""
        self._arguments, self._is_sent_to_gpu = arguments, is_sent_to_gpu
        self._name, self._definition, self._keys = name, definition, keys
        common = [word for word in arguments.overrides if group_of(word) not in (*KEYS, "ladder")]
        self._shared = _last_of_each([f"schedule={schedule}", *definition.overrides, *common])
        self._shared = _monitoring(self._shared, definition.metric)
        self._unused = set(self._shared)
        self._chosen: dict[tuple[str, ...], Config] = {}  # composing takes a tenth of a second
        self._load_data = functools.cache(reload_data)
        with label_refusals(None, name):
            self._plain_run = self._compose_plain_run()
            self._allowance, self._steps = self._plain_cost()

    def workload(self, methods: dict[str, MethodDefinition], settings: Settings) -> Workload:
        composed = []
        for name, definition in methods.items():
            with label_refusals(name, self._name):
                composed.append(self._method(name, definition, settings))
        with label_refusals(None, self._name):
            self._refuse_unknown_keys()
        return Workload(
            name=self._name,
            folder="",  # folders are given once the comparison's own has been read
            metric=self._definition.metric,
            target=self._definition.target,
            grad_evals=self._allowance,
            methods=composed,
        )

    def _compose_plain_run(self) -> Config:
        """The workload under SGD, which says what a run may cost and how long the warm-up is."""
        words = [word for word in self._shared if group_of(word) not in ("optimizer", "regularizer")]
        if _brings_a_solver(self._options(words)):
            words = [word for word in words if group_of(word) != "model"]
        return self._compose(["optimizer=sgd", *words])

    def _plain_cost(self) -> tuple[int, int]:
        """The gradient evaluations that a run may spend, and the steps in which SGD spends them."""
        parts: Config = {
            "optimizer": {"_target_": "learnlab.optimizers.first_order.sgd.Sgd", "lr": 1.0},
            "schedule": {"_target_": "learnlab.schedules.Constant"},
            "regularizer": {},
        }
        parts["train"] = self._plain_run["train"] | {"limit_lr": False, "optimum": False}
        trial = make_jobs([Request(Path(), self._plain_run | parts, [])], self._load_data)[0].trial
        batch = trial.budget.batch_size or trial.problem.size or 1
        if not self._keys.grad_evals:
            return trial.budget.steps * batch, trial.budget.steps
        for key in sorted(set(LENGTH_KEYS).intersection(map(key_of, self._shared))):
            warn_of(key, "grad_evals sets the length")
        return self._keys.grad_evals, max(1, self._keys.grad_evals // batch)

    def _method(self, name: str, definition: MethodDefinition, settings: Settings) -> Method:
        own = [*definition.overrides, *definition.amendments]
        own = _beside_regularizers(self._shared, own)
        if "monitor" in map(key_of, own):
            own = _monitoring(own, self._definition.metric)
        if "seed" in map(key_of, [*self._shared, *own]):
            warn_of("seed", "a method or a workload has no seed of its own. Set it on the command line")
        options = self._options([*self._shared, *own])
        is_solver = _brings_a_solver(options)
        optimizer: Any = None if is_solver else locate(Optimizer, options.get("optimizer"), "optimizer")
        if is_solver:
            shared = [word for word in self._shared if not {group_of(word), key_of(word)} & set(_STEPPING)]
        else:
            shared = [word for word in self._shared if optimizer.scheduled or group_of(word) != "schedule"]
        chosen = {key_of(word) for word in own}.intersection(_PARTS)
        shared = [word for word in shared if group_of(word) not in chosen or _applies(word, options)]
        self._unused -= set(shared)
        words = _last_of_each([*shared, *own])
        if optimizer and "loss" in map(group_of, own):
            words += _reporting_loss(self._shared)
        overrides, config = self._without_leftovers(words, own, optimizer)
        is_adaptive = settings.tuner == "adaptive"
        space = tuned_space(config, overrides, definition, is_solver, is_adaptive)
        for key in (
            keys_without_effect(config, space, self._load_data)
            if foreign_targets(config.get("optimizer") or {})
            else ()
        ):
            warn_of(key, f"{name} takes the same steps at any value, so it is not tuned")
            del space[key]
        if LEARNING_RATE in space:  # a candidate's learning rate is given
            config["train"]["limit_lr"] = False
        if is_adaptive:
            space |= role_ranges(config, overrides, space, self._load_data)
        draw = first_round if is_adaptive else candidates
        seeds = [settings.search_seeds(search)[0] for search in range(settings.searches)]
        method = Method(
            name=name,
            folder="",
            overrides=overrides,
            config=config,
            space={key: as_node(span) for key, span in space.items()},
            candidates=[draw(space, settings.budget, seed) for seed in seeds],
            own_length=is_solver or bool(set(LENGTH_KEYS).intersection(map(key_of, own))),
            shares=self._shares(config, {*map(key_of, own), *space}, optimizer) if optimizer else {},
        )
        if optimizer and optimizer.max_lr is not Optimizer.max_lr:
            return within_max_lr(method, is_given=any(gives_a_range(w, LEARNING_RATE) for w in overrides))
        return method

    def _without_leftovers(
        self, words: list[str], own: list[str], optimizer: Any
    ) -> tuple[list[str], Config]:
        """Compose. A preset sets keys for its own choice of parts, which another choice may not have."""
        config, typed = self._compose(words), set(map(key_of, own))
        unscheduled = optimizer and not optimizer.scheduled and "schedule" not in typed
        if unscheduled and not config["schedule"]["_target_"].endswith(".Constant"):
            words = [*words, "schedule=constant"]
            config = self._compose(words)
        leftovers = [
            f"~{group}.{name}"
            for group in ("optimizer", "schedule", "model")
            if "_target_" in (node := config.get(group) or {})
            for name in sorted(node.keys() & (self._plain_run.get(group) or {}).keys() - _names(node, group))
            if f"{group}.{name}" not in map(key_of, words)
        ]
        return ([*words, *leftovers], self._compose([*words, *leftovers])) if leftovers else (words, config)

    def _shares(self, config: Config, own: set[str], optimizer: Any) -> dict[str, float]:
        """The shared warm-up and length of decay, as shares of the run, under this method's keys for them."""
        schedule = self._plain_run["schedule"]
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

    def _refuse_unknown_keys(self) -> None:
        known = dict(leaves(self._plain_run))
        for word in sorted(self._unused):
            if (
                group_of(word) in ("optimizer", "regularizer")
                and "." in key_of(word)
                and key_of(word) not in known
            ):
                if word not in self._definition.overrides:
                    raise Refusal(f"{key_of(word)} is not a setting of any of the methods.")
                warn_of(key_of(word), f"{self._name} sets it, and none of the methods has it")

    def _options(self, words: list[str]) -> Config:
        """The config that the choices of options give, before any value is set."""
        choices = _last_of_each([word for word in words if "." not in key_of(word)])
        if (key := tuple(choices)) not in self._chosen:
            self._chosen[key] = cast(Config, OmegaConf.to_container(self._load(choices)))
        return self._chosen[key]

    def _compose(self, words: list[str]) -> Config:
        with explained("train", self._arguments._replace(overrides=words, config_name=None)):
            return resolve_defaults(plain(self._load(words)), words, True, self._is_sent_to_gpu)

    def _load(self, words: list[str]) -> Any:
        with explained("train", self._arguments._replace(overrides=words, config_name=None)):
            return self._arguments.compose("train", words)


def _monitoring(words: list[str], metric: str) -> list[str]:
    """With the monitor that logs the metric, beside any that these overrides choose."""
    if metric not in MONITORED:
        return words
    names = dict.fromkeys([*chosen_options(words, "monitor"), metric])
    return [f"monitor=[{','.join(names)}]", *(word for word in words if key_of(word) != "monitor")]


def _beside_regularizers(shared: list[str], own: list[str]) -> list[str]:
    """A method's overrides, with the workload's regularizers added to any that it chooses."""
    if not (kept := chosen_options(shared, "regularizer")):
        return own
    names = dict.fromkeys([*kept, *chosen_options(own, "regularizer")])
    return [f"regularizer=[{','.join(names)}]" if key_of(word) == "regularizer" else word for word in own]


def _reporting_loss(shared: list[str]) -> list[str]:
    """Overrides by which a method that trains on a loss of its own still reports the workload's."""
    option = next(iter(chosen_options(shared, "loss")), "auto")
    keys = [word for word in shared if key_of(word).startswith("loss.")]
    return [f"+loss@reported_loss={option}", *(word.replace("loss.", "reported_loss.", 1) for word in keys)]


def _brings_a_solver(options: Config) -> bool:
    return bool(options.get("model")) and issubclass(
        locate((Model, Solver), options["model"], "model"), Solver
    )


def _applies(word: str, options: Config) -> bool:
    """Whether the option that a method chose has the setting that a shared override is for."""
    group, *path = (part for part in key_of(word).split(".") if part != "search")
    node = options.get(group) or {}
    return not path or path[0] in node or ("_target_" in node and path[0] in _names(node, group))


def _names(node: Config, group: str) -> set[str]:
    """The keys that an option's class takes."""
    return keys_of(locate(Component, node, group))


def _last_of_each(words: list[str]) -> list[str]:
    """Of several choices from one group, the last. Hydra sets values in order by itself."""
    last = {key_of(word): place for place, word in enumerate(words)}
    return [word for place, word in enumerate(words) if "." in key_of(word) or last[key_of(word)] == place]


def _number(value: Any) -> float:
    return float(value) if type(value) in (int, float) else 0.0
