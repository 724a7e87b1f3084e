"""What `resume` has to do for a stored run or sweep."""

import functools
import logging
import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from learnlab.config.components import parse
from learnlab.config.plain import difference, length_of
from learnlab.config.spec import RunSpec
from learnlab.config.trust import require_trust
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder, require_free
from learnlab.runs.sweep import SweepFolder
from learnlab.training.execution import Work, prepare
from learnlab.training.jobs import Job, make_jobs, reload_data

log = logging.getLogger(__name__)


def remaining_work(
    folder: RunFolder | SweepFolder, length: Mapping[str, int], trust: bool, is_branch: bool = False
) -> tuple[Work, list[RunSpec]]:
    """Return the work, and the trials as a sweep's folder is to list them.

    `length` has any of `epochs`, `steps` and `tokens` that are to be raised. A branch may be shorter.
    """
    if isinstance(folder, SweepFolder):
        folder.require_models()
    listed = [folder.spec()] if isinstance(folder, RunFolder) else folder.specs()
    held = [own.spec() if (own := RunFolder(r.path)).config() else r for r in listed]
    for spec in (*listed, *held):
        require_trust(spec.config, folder.path, trust, spec.config_dir)
    for spec in held:
        _require_parsable(spec)
    stored = _longer_of(listed, held)
    if not length:
        return prepare(stored, replaces=held, warn=False), listed
    before = make_jobs(stored)
    extended = [_extended(_with_fixed_warmup(job), length) for job in before]
    extended = [_no_shorter(old, new) for old, new in zip(stored, extended, strict=True)]
    work = prepare(extended, replaces=held, warn=False)
    for old, new in zip(before, work.jobs, strict=True):
        if new.trial.budget.steps < old.trial.budget.steps and not is_branch:
            raise Refusal(
                f"{old.spec.path} is set to {old.trial.budget.steps} steps, and resume cannot shorten it "
                f"to {new.trial.budget.steps}. Raise train.epochs or train.steps."
            )
        if not _with_decay_of(old.trial, new.trial).same_path(new.trial):
            keys = [key for key, value in new.resolved().items() if old.resolved()[key] != value]
            if not keys and (old.trial.parts.average != new.trial.parts.average or _has_progress(old.trial)):
                raise Refusal(
                    f"{old.spec.path} cannot be extended: train.average=uniform and a regularizer's "
                    "`progress` go by the share of the run that is done. Start a new run."
                )
            raise Refusal(
                f"{old.spec.path} cannot be extended: its learning rate schedule depends on its length, "
                f"through {' and '.join(keys) or 'its optimizer'}=auto. Start a new run. One under "
                "schedule=wsd can be extended."
            )
    return work, extended


def branch(source: RunFolder, output: Path, length: Mapping[str, int], trust: bool) -> Work:
    """Copy a run under schedule=wsd to `output`, and return the work that ends the copy at `length`.

    With no `length`, the copy decays at once from the last checkpoint before the original's decay.
    """
    spec = source.spec()
    require_trust(spec.config, source.path, trust, spec.config_dir)
    schedule: Any = make_jobs([spec])[0].trial.parts.schedule
    if schedule.stable_until() is None or spec.config["schedule"]["steps"] != "auto":
        raise Refusal(f"{source.path} cannot be branched: that needs schedule=wsd, with schedule.steps=auto.")
    if not length:
        if not (saved := checkpoints.latest(source.path, schedule.stable_until())):
            raise Refusal(f"{source.path} has no checkpoint from before its decay. Give train.steps.")
        length = {"steps": math.ceil(saved.position.step / (1 - schedule.decay_fraction) - 1e-6)}
    require_free(source.path)
    if output.exists():
        raise Refusal(f"output={output} exists already. Choose a new folder.")
    derived = shutil.ignore_patterns(".lock", "report*", "eval", "*.png", "tensorboard", "wandb")
    shutil.copytree(source.path, output, ignore=derived)
    try:
        return remaining_work(RunFolder(output), length, trust, is_branch=True)[0]
    except Refusal:
        shutil.rmtree(output)
        raise


def _has_progress(trial: Trial) -> bool:
    return any(one.fills("at_step") for one in trial.problem.regularizers)


def _with_fixed_warmup(job: Job) -> RunSpec:
    """A warm-up that was a share of a wsd run keeps the steps that it had."""
    spec, schedule = job.spec, cast(Any, job.trial.parts.schedule)
    if job.trial.stable_until is None or not getattr(schedule, "warmup_fraction", None):
        return spec
    return spec.derived({"schedule.warmup": schedule.warmup, "schedule.warmup_fraction": None})


def _with_decay_of(old: Trial, new: Trial) -> Trial:
    """A wsd run may move its decay, since it goes back to before that."""
    if old.stable_until is None:
        return old
    return replace(old, parts=old.parts._replace(schedule=new.parts.schedule))


def _longer_of(listed: list[RunSpec], held: list[RunSpec]) -> list[RunSpec]:
    """A trial may have been extended alone, or may not yet have begun an extension of its whole sweep."""
    differing = [number for number, spec in enumerate(listed) if difference(spec.config, held[number].config)]
    longer, load = list(held), functools.cache(reload_data)
    for number in differing:
        ours, theirs = (job.trial.budget.steps for job in make_jobs([listed[number], held[number]], load))
        if ours >= theirs:
            longer[number] = listed[number]
    return longer


def _no_shorter(stored: RunSpec, extended: RunSpec) -> RunSpec:
    """Whoever extends a run whose length was automatic may not know that it is longer already."""
    if length_of(stored.config) != "train.epochs=auto":
        return extended
    old, new = (job.trial.budget.steps for job in make_jobs([stored, extended], functools.cache(reload_data)))
    if new < old:
        log.warning("%s is set to %d steps, which is more than the %d asked for.", stored.path, old, new)
    return stored if new < old else extended


def _require_parsable(spec: RunSpec) -> None:
    try:
        parse(spec.config)
    except Refusal as refusal:
        raise Refusal(f"In {RunFolder(spec.path).config_file}: {refusal}") from refusal


def _extended(spec: RunSpec, given: Mapping[str, int]) -> RunSpec:
    """The keys that would win over the given ones are unset."""
    length: dict[str, int | None] = {"steps": None}
    length |= {"tokens": None} if spec.config["train"].get("tokens") else {}
    length |= given
    return spec.derived({f"train.{key}": value for key, value in length.items()})
