"""`learnlab compare`."""

import dataclasses
import functools
import re
import sys
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig

from learnlab.cli.arguments import arguments_of
from learnlab.cli.composing import hydra_config, plain, task_overrides
from learnlab.cli.conduct import Conductor
from learnlab.cli.hooks import Preflight
from learnlab.errors import Refusal, suggest
from learnlab.interfaces import Optimizer
from learnlab.report.verdicts import print_comparison
from learnlab.runs.config import leaves
from learnlab.runs.folder import locked
from learnlab.runs.idle import warn_of
from learnlab.runs.jobs import Request
from learnlab.runs.loading import absolute
from learnlab.runs.sweep import MAX_TRIALS, Sweeps
from learnlab.runs.training import Work
from learnlab.settings import Component, Count, build, construct
from learnlab.studies.comparison import Comparison, default_allowance
from learnlab.studies.folder import ComparisonFolder, Method, Plan, Settings
from learnlab.studies.search import candidates, search_space


class _Choices(Component):
    optimizers: tuple[str, ...] | None
    regularizers: tuple[str | tuple[str, ...], ...] | None
    grad_evals: Count | None
    methods: dict[str, dict[str, Any]]


_SETTINGS = [field.name for field in dataclasses.fields(Settings) if field.name != "first_seed"]
_CHOICES = [field.name for field in dataclasses.fields(_Choices)]


def preflight(config: DictConfig) -> Comparison:
    folder = ComparisonFolder(absolute(config.hydra.run.dir))
    plan = _plan(config)
    folder.check(plan)
    return Comparison(plan, folder)


def task(config: DictConfig) -> None:
    conduct(Preflight.result(), Conductor(config=hydra_config()))


def conduct(comparison: Comparison, conductor: Conductor) -> None:
    plan, folder = comparison.plan, comparison.folder

    def say(text: str) -> None:
        if not conductor.quiet:
            print(text, file=sys.stderr, flush=True)

    def runner(title: str, work: Work, sweeps: Sweeps) -> None:
        say(title)
        conductor.train(work, folder.path, sweeps)
        for sweep, _ in sweeps:
            sweep.write_summary()

    with locked(folder.path), conductor.resumable(folder.path, [method.config for method in plan.methods]):
        folder.write_plan(plan)
        settings = plan.settings
        say(
            f"{plan.trials} trials of {plan.grad_evals:,} gradient evaluations each. For each of "
            f"{len(plan.methods)} "
            f"methods: a pilot, up to {settings.budget} candidates on {settings.tuning_seeds} seeds, and the "
            f"chosen one on {settings.seeds} fresh seeds."
        )
        table = comparison.run(runner)
        folder.write_table(table)
    if not conductor.quiet:
        print_comparison(table, plan, comparison.measure.selecting, folder.path)


def _plan(config: DictConfig) -> Plan:
    keys = plain(config, only=[*_SETTINGS, *_CHOICES, "seed"])
    settings = construct(Settings, {key: keys[key] for key in _SETTINGS} | {"first_seed": keys["seed"]}, "")
    choices = construct(_Choices, {key: keys[key] for key in _CHOICES}, "")
    given = task_overrides(config.hydra)
    common = [text for text in given if _key(text).partition(".")[0] not in (*_SETTINGS, *_CHOICES, "seed")]
    for group in ("optimizer", "regularizer"):
        if getattr(choices, f"{group}s") and group in map(_key, common):
            raise Refusal(f"Give {group}s=[...] or {group}=NAME, not both.")
    selections = _selections(choices)
    if settings.seeds + settings.budget * settings.tuning_seeds >= MAX_TRIALS / len(selections):
        raise Refusal(
            f"The comparison has more than {MAX_TRIALS:,} trials, which is the limit. Lower budget."
        )
    for name in choices.methods.keys() - selections.keys():
        raise Refusal(f"methods.{name} is not one of the methods compared. {suggest(name, selections)}")
    loader, schedule = arguments_of(config).loader(), config.hydra.runtime.choices["schedule"]
    methods = [
        _method(
            loader,
            name,
            [*selection, *common, *_own(choices.methods.get(name, {}))],
            schedule,
            settings,
            choices,
        )
        for name, selection in selections.items()
    ]
    plain_run = [
        text for text in common if not _key(text).startswith(("optimizer", "regularizer", "schedule"))
    ]
    for key in {"train.epochs", "train.steps"}.intersection(map(_key, common)) if choices.grad_evals else ():
        warn_of(key, "grad_evals sets the length")
    allowed = choices.grad_evals or default_allowance(
        Request(absolute("."), _compose(loader, ["optimizer=sgd", *plain_run]) | {"regularizer": {}}, [])
    )
    return Plan(overrides=given, settings=settings, grad_evals=allowed, methods=methods)


def _selections(choices: _Choices) -> dict[str, list[str]]:
    """Each method's name, and the overrides that choose it."""
    optimizers = [([name], [f"optimizer={name}"]) for name in choices.optimizers or ()]
    combinations = [
        [names] if isinstance(names, str) else list(names) for names in choices.regularizers or ()
    ]
    regularizers = [(names, [f"regularizer=[{','.join(names)}]"]) for names in combinations]
    pairs = [(a + c, b + d) for a, b in optimizers or [([], [])] for c, d in regularizers or [([], [])]]
    selections = {"+".join(names): overrides for names, overrides in pairs}
    if len(selections) < max(2, len(pairs)):
        raise Refusal(
            "Name two or more different methods, as in 'optimizers=[acc_sgd,adam]' or "
            "'regularizers=[none,l2]'."
        )
    return selections


def _own(node: dict[str, Any]) -> list[str]:
    """One method's entries under `methods`, as overrides."""
    spelled = functools.partial(re.sub, r"\bNone\b", "null")
    return [f"{'++' * ('.' in key)}{key}={spelled(str(value))}" for key, value in leaves(node)]


def _method(
    loader: ConfigLoader,
    name: str,
    overrides: list[str],
    schedule: str,
    settings: Settings,
    choices: _Choices,
) -> Method:
    config = _compose(loader, overrides)
    if not config.get("optimizer"):
        raise Refusal(
            "compare tunes methods that step, and this model brings its own solver. Sweep it with train -m."
        )
    # The comparison's schedule is for the optimizers that follow one. The others have their own.
    if build(Optimizer, config["optimizer"], "optimizer").scheduled:
        overrides = (
            [f"schedule={schedule}", *overrides] if "schedule" not in map(_key, overrides) else overrides
        )
    else:
        overrides = [text for text in overrides if not _key(text).startswith("schedule")]
    config = _compose(loader, overrides)
    # A regularizer that is common to all methods is part of the problem, and is not tuned.
    tuned = ("optimizer.", "schedule.", *(("regularizer.",) if choices.regularizers else ()))
    fixed = set(map(_key, overrides))
    space = {
        key: span for key, span in search_space(config).items() if key.startswith(tuned) and key not in fixed
    }
    return Method(
        name=name,
        folder=re.sub(r"[^\w+]", "_", name),
        overrides=overrides,
        config=config,
        space={key: dataclasses.asdict(span) for key, span in space.items()},
        candidates=candidates(space, settings.budget, settings.first_seed),
    )


def _compose(loader: ConfigLoader, overrides: list[str]) -> dict[str, Any]:
    return plain(loader.load_configuration("train", overrides, RunMode.RUN))


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]
