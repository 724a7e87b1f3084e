"""Plans a scaling study from its config, and trains what its folder lacks."""

from collections.abc import Sequence
from typing import Any, cast

import pandas as pd
from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.api.compare import composed_plan, in_its_folder, train_missing
from learnlab.api.imported import has_results, judge_results
from learnlab.api.runner import Runner, arguments_from, library_call
from learnlab.config.arguments import arguments_of, explained
from learnlab.config.composition import choice, plain
from learnlab.config.job_settings import job_environment, run_as_job
from learnlab.config.ladders import ladder_of
from learnlab.config.plans import KEYS, read_keys
from learnlab.errors import Refusal
from learnlab.report.terminal.scaling import announcement, print_scaling
from learnlab.studies.scaling.folder import LadderPlan, ScalingFolder
from learnlab.studies.scaling.ladder import as_rungs
from learnlab.studies.scaling.study import Scaling
from learnlab.studies.verdict_file import require_met

_OF_COMPARISONS = ("grad_evals", "seconds", "halving", "target")


@library_call()
def scale(overrides: Sequence[str], *, quiet: bool = False) -> pd.DataFrame:
    """Measure optimizers' speed-ups over a reference on growing models, as `learnlab scale` does.

    Args:
        overrides: The words of the command line.
        quiet: Whether to print no progress and no tables.

    Returns:
        scaling.csv: a row for each method and rung, with its loss, speed-up, intervals and verdict.

    Raises:
        UnmetRequirement: If the verdicts do not meet `require`. The folder is whole all the same.

    Examples:
        `learnlab.scale(["optimizers=[mine.py]", "ladder=quick"])`
    """
    arguments = arguments_from(overrides)
    with explained("scale", arguments):
        config = arguments.compose_command("scale")
        with job_environment(config):
            return run_scaling(config, quiet)


def run_scaling(config: DictConfig, quiet: bool = False) -> pd.DataFrame:
    """Check a composed config, and then train what its folder lacks."""
    if has_results(config):
        return judge_results("scale", config, quiet)
    study = planned(config)
    run_as_job(config, lambda: complete(study, Runner(quiet, config)))
    require_met(study.folder.path)
    return cast(ScalingFolder, study.folder).finished_tables().scaling


def planned(config: DictConfig) -> Scaling:
    folder = ScalingFolder(absolute(config.hydra.run.dir))
    ladder = ladder_of(config)
    rungs, given = ladder.workloads(), plain(config, only=[key for key in KEYS if key in config])
    suite = {key: value for key in ("seeds", "budget", "reference") if (value := getattr(ladder, key))}
    # Each rung tests the learning rate again, and a speed-up is read from runs on one seed.
    protocol = {"metric": "loss", "confirming_seeds": 1, "lr_backoff": 1.0}
    given |= {"suite": suite | {"workloads": rungs}} | protocol
    keys = read_keys(given, arguments_of(config).groups)[0]
    is_changed = any(getattr(keys, key) != value for key, value in (protocol | {"workloads": rungs}).items())
    if is_changed or any(getattr(keys, key) for key in _OF_COMPARISONS):
        raise Refusal(
            f"A plan for `learnlab scale` takes no workloads, {', '.join([*protocol, *_OF_COMPARISONS])}."
        )
    if keys.reference in (None, "auto"):
        raise Refusal("Speed-ups are over a reference. Give one of the methods, as in reference=adamw.")
    usual = {"adamw": ["optimizer=adamw"]} if keys.reference == "adamw" else {}
    given["suite"]["methods"] = usual | (ladder.methods or {})
    plan = composed_plan(config, folder, given, choice(config, "ladder"))
    if len(plan.extent.methods) == 1:
        raise Refusal(f"Speed-ups need a method besides {keys.reference}, as in 'optimizers=[muon]'.")
    made = cast(dict[str, Any], plan.definition)
    definition = {key: made[key] for key in ("seeds", "budget", "methods")} | {
        "lengths": list(ladder.lengths)
    }
    definition["rungs"] = {name: rung["overrides"] for name, rung in made["workloads"].items()}
    definition |= {key: value for key in ("reference", "repeats_text") if (value := getattr(ladder, key))}
    fields: dict[str, Any] = vars(plan) | {"definition": definition, "repeats_text": ladder.repeats_text}
    fields["workloads"] = as_rungs(plan.workloads, tunes_each=ladder.repeats_text)
    return in_its_folder(
        config, folder, LadderPlan(**fields, lengths=sorted({1.0, *ladder.lengths})), Scaling
    )


def complete(study: Scaling, runner: Runner) -> None:
    """Train what the folder lacks, and write and print the tables."""
    tables = train_missing(study, runner, announcement(study))
    if not runner.quiet:
        print_scaling(tables, study.plan, study.folder.path)
