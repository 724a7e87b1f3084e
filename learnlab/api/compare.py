"""Plans a comparison from its config, and trains what its folder lacks."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.api.imported import has_results, judge_results
from learnlab.api.runner import Runner, arguments_from, library_call
from learnlab.config.arguments import Arguments, arguments_of, explained
from learnlab.config.composition import Specs, choice, is_typed, plain, requests_gpu
from learnlab.config.job_settings import job_environment, run_as_job
from learnlab.config.methods import MethodComposer
from learnlab.config.plain import MAX_TRIALS, foreign_targets
from learnlab.config.plans import (
    KEYS,
    Keys,
    MethodDefinition,
    WorkloadDefinition,
    baselines_of,
    common_overrides,
    methods_of,
    read_keys,
    workloads_of,
)
from learnlab.config.user_code import allow_imports_from
from learnlab.errors import Refusal, warn_of
from learnlab.report.terminal.verdicts import announcement, print_comparison
from learnlab.runs.folder import locked, require_free
from learnlab.runs.sweep import Sweeps
from learnlab.settings import construct
from learnlab.studies.comparison import Comparison
from learnlab.studies.composer import WorkloadComposer
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.growth import fitted_to
from learnlab.studies.load import finished_tables
from learnlab.studies.plan import Plan, Settings, WorkloadPlan, label_refusals
from learnlab.studies.store.files import stored_protocol
from learnlab.studies.store.store import find_stored
from learnlab.studies.tuning.tuner import stages
from learnlab.studies.verdict_file import require_met
from learnlab.training.execution import Work, waiting

BUDGET = 32  # candidates in a search, by default
CONFIRMING_SEEDS, LR_BACKOFF = 3, 0.75

C = TypeVar("C", bound=Comparison)


@library_call()
def compare(overrides: Sequence[str], *, quiet: bool = False) -> pd.DataFrame:
    """Tune several methods with the same budget and test their differences, as `learnlab compare` does.

    Args:
        overrides: The words of the command line.
        quiet: Whether to print no progress and no tables.

    Returns:
        comparison.csv: a row for each workload and method, with its mean, confidence interval and verdict.

    Raises:
        UnmetRequirement: If the verdicts do not meet `require`. The folder is whole all the same.

    Examples:
        >>> words = ["optimizers=[sgd,adam]", "dataset=quadratic", "budget=2", "seeds=2"]
        >>> sorted(learnlab.compare(words, quiet=True)["method"])
        ['adam', 'sgd']
    """
    arguments = arguments_from(overrides)
    with explained("compare", arguments):
        config = arguments.compose_command("compare")
        with job_environment(config):
            return run_comparison(config, quiet)


def run_comparison(config: DictConfig, quiet: bool = False) -> pd.DataFrame:
    """Check a composed config, and then train what its folder lacks."""
    if has_results(config):
        return judge_results("compare", config, quiet)
    comparison = planned(config)
    run_as_job(config, lambda: complete(comparison, Runner(quiet, config)))
    require_met(comparison.folder.path)
    return finished_tables(comparison.folder).comparison


def planned(config: DictConfig) -> Comparison:
    folder = ComparisonFolder(absolute(config.hydra.run.dir))
    given = plain(config, only=[key for key in KEYS if key in config])
    return in_its_folder(
        config, folder, composed_plan(config, folder, given, choice(config, "suite")), Comparison
    )


def in_its_folder(config: DictConfig, folder: ComparisonFolder, plan: Plan, kind: Callable[..., C]) -> C:
    """Make a study of this `kind` in `folder`, or in one that the same command made before."""
    if earlier := _folder_of_same_command(config, folder, plan):
        with contextlib.suppress(Refusal):  # its data has changed, say, and so this is another comparison
            comparison = kind(fitted_to(earlier, plan), earlier)
            comparison.changes.insert(0, f"Continuing {earlier.path}, which the same command made.")
            return comparison
    return kind(fitted_to(folder, plan), folder)


def _folder_of_same_command(
    config: DictConfig, folder: ComparisonFolder, plan: Plan
) -> ComparisonFolder | None:
    """The latest under outputs/, if the command names no folder and compares code of the user's."""
    root, is_named = absolute("outputs"), is_typed(config, "hydra.run.dir")
    if (
        is_named
        or folder.path.parent.parent != root
        or not any(foreign_targets(m.config) for m in plan.methods)
    ):
        return None
    for path in sorted(root.glob(f"*/*/{folder.manifest}"), reverse=True):
        with contextlib.suppress(Refusal):
            stored = (earlier := type(folder)(path.parent)).plan()
            if (stored.overrides, stored.config_dir) == (plan.overrides, plan.config_dir):
                require_free(path.parent)
                return earlier
    return None


def complete(comparison: Comparison, runner: Runner) -> pd.DataFrame:
    """Train what the folder lacks, and write and print the tables. Returns that of the verdicts."""
    tables = train_missing(comparison, runner, announcement(comparison))
    if not runner.quiet:
        print_comparison(tables, comparison.plan, comparison.folder.path)
    return tables.comparison


def train_missing(comparison: Comparison, runner: Runner, opening: str) -> Any:
    """Say the `opening`, train what the folder lacks, and write and return the tables."""
    plan, folder = comparison.plan, comparison.folder

    def say(text: str) -> None:
        if not runner.quiet:
            print(text, file=sys.stderr, flush=True)

    def train(title: str, work: Work, sweeps: Sweeps) -> None:
        if work.jobs:
            say(f"{title}: {len(waiting(work))} of {len(work.jobs)} runs to train")
            runner.train(work, folder.path, sweeps)

    with locked(folder.path), runner.resumable(folder.path, [method.config for method in plan.methods]):
        folder.write_plan(plan)
        if (stored := comparison.store.published) and stored.path != folder.stored:
            stored.copy_to(folder.stored)
        say(opening)
        tables = comparison.run(train)
        comparison.write_sweeps()
        folder.write_tables(plan, tables)
    return tables


def composed_plan(
    config: DictConfig, folder: ComparisonFolder, given: dict[str, Any], suite: str | None
) -> Plan:
    """`given` has the command's own keys, and `suite` names the option that may have stored results."""
    stored, arguments = folder.plan() if folder.exists() else None, arguments_of(config)
    keys, from_file = read_keys(given, arguments.groups)
    if stored and stored.config_dir and not arguments.user_conf:
        arguments = _with_remembered_options(arguments, stored.config_dir, folder.path, keys.trust)
    for group in ("optimizer", "regularizer"):
        if getattr(keys, f"{group}s") and group in arguments.keys:
            raise Refusal(f"Give {group}s=[...] or {group}=NAME, not both.")
    methods, workloads = methods_of(keys, from_file), workloads_of(keys, arguments)
    added = [name for name in methods if name not in baselines_of(keys)]
    if keys.retrain and not suite:
        warn_of("retrain", "there is no suite")
    others = [absolute(name) for name in ([keys.reuse] if isinstance(keys.reuse, str) else keys.reuse or ())]
    for other in others:
        if not other.is_dir():
            raise Refusal(f"reuse names {other}, which is not a folder.")
    results = None if keys.retrain or stored else find_stored(suite, arguments.config_dir, folder)
    settings = _settings(
        keys, stored.settings if stored else None, stored_protocol(results) if results else None
    )
    tuned = sum(stage.candidates for stage in stages(settings)) if settings.halving else settings.budget
    each = 1 + settings.searches * tuned * settings.tuning_seeds + settings.seeds * settings.confirming_seeds
    if each * len(methods) * len(workloads) > MAX_TRIALS:
        cheaper = ", or tune only once with tuning=once" if settings.tuning == "each" else ""
        raise Refusal(
            f"The comparison has more than {MAX_TRIALS:,} trials, which is the limit. Lower budget or "
            f"seeds{cheaper}."
        )
    specs, composed = Specs(arguments, True, requests_gpu(config)), []
    for name, definition in workloads.items():
        with label_refusals(None, name):
            composer = MethodComposer(specs, str(choice(config, "schedule")), definition)
            planner = WorkloadComposer(composer, keys.grad_evals, settings)
        composed.append(planner.workload(name, definition, methods))
        with label_refusals(None, name):
            composer.refuse_unknown_keys(name, common_overrides(arguments))
    own = _own_methods(composed[0], added, keys.reference)
    if keys.reference == "auto":
        single = own if keys.require else added if suite else []
        settings = replace(settings, reference=single[0] if len(single) == 1 else None)
    if keys.require and (len(methods) == 1 or not own):
        raise Refusal(
            f"require={keys.require} needs a method of yours and another one. Add one to optimizers."
        )
    if keys.require and settings.reference is None:
        raise Refusal(
            f"require={keys.require} is against a reference. Give reference=NAME, of {', '.join(methods)}."
        )
    return Plan(
        overrides=arguments.overrides,
        config_dir=arguments.config_dir,
        settings=settings,
        workloads=composed,
        suite=suite,
        retrain=keys.retrain,
        reuse=list(map(str, others)),
        definition=_as_suite(keys, settings, methods, workloads),
        require=keys.require,
        own_methods=own,
    )


def _own_methods(workload: WorkloadPlan, added: list[str], reference: str | None) -> list[str]:
    """Of the `added` methods, which are no baselines: those with code of their own, or else all."""
    code = {method.name: set(foreign_targets(method.config)) for method in workload.methods}
    own = [name for name in added if code[name] - set.intersection(*code.values())] or added
    return [name for name in own if name != reference] or own


def _as_suite(
    keys: Keys,
    settings: Settings,
    methods: dict[str, MethodDefinition],
    workloads: dict[str, WorkloadDefinition],
) -> dict[str, Any]:
    protocol = (
        "seeds",
        "budget",
        "tuner",
        "tuning",
        "tuning_seeds",
        "confirming_seeds",
        "lr_backoff",
        "halving",
    )
    return {key: getattr(settings, key) for key in protocol} | {
        "seed": settings.first_seed,
        "grad_evals": keys.grad_evals,
        "workloads": {name: asdict(own) for name, own in workloads.items()},
        "methods": {name: [*own.overrides, *own.amendments] for name, own in methods.items()},
    }


def _settings(keys: Keys, earlier: Settings | None, of_suite: Settings | None) -> Settings:
    """`auto` is what the folder has. For most keys, it is next what the suite has stored."""
    if keys.halving and keys.tuner == "adaptive":
        raise Refusal(
            "halving=true draws all its candidates at the start. Leave it out, or use tuner=random."
        )
    if keys.seconds and keys.grad_evals:
        raise Refusal("Give seconds or grad_evals, not both: each sets the length of a run.")
    tuning = keys.tuning if keys.tuning != "auto" else earlier.tuning if earlier else "each"
    known = earlier or of_suite
    usual = {
        "tuning_seeds": earlier.tuning_seeds if earlier else 1 if tuning == "each" else 2,
        "tuner": "random" if keys.halving else known.tuner if known else "adaptive",
        "budget": known.budget if known else BUDGET,
        "confirming_seeds": known.confirming_seeds if known else CONFIRMING_SEEDS if tuning == "each" else 1,
        "lr_backoff": known.lr_backoff if known else LR_BACKOFF,
    }
    values = {key: usual[key] if getattr(keys, key) == "auto" else getattr(keys, key) for key in usual}
    if values["tuner"] == "random" and keys.lr_backoff not in ("auto", usual["lr_backoff"]):
        warn_of("lr_backoff", "tuner=random chooses a candidate as it is")
    values |= {key: getattr(keys, key) for key in ("seeds", "level", "reference", "halving", "seconds")}
    return construct(Settings, values | {"tuning": tuning, "first_seed": keys.seed}, "")


def _with_remembered_options(arguments: Arguments, config_dir: str, path: Path, trust: bool) -> Arguments:
    if not trust:
        raise Refusal(
            f"{path} was made with options and code from {config_dir}. If you trust it, pass trust=true; or "
            "give --config-dir yourself."
        )
    if not Path(config_dir).is_dir():
        raise Refusal(f"{path} was made with --config-dir {config_dir}, which is gone. Give its new place.")
    allow_imports_from(config_dir)
    return arguments._replace(user_conf=Path(config_dir))
