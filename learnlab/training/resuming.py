"""What `resume` has to do for a stored run or sweep."""

import functools
import logging
from collections.abc import Mapping

from learnlab.config.overrides import key_of
from learnlab.config.plain import Request, difference, length_of
from learnlab.config.setup import parse
from learnlab.config.trust import require_trust
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder
from learnlab.training.execution import Work, prepare
from learnlab.training.jobs import make_jobs, reload_data

log = logging.getLogger(__name__)


def remaining_work(
    folder: RunFolder | SweepFolder, length: Mapping[str, int], trust: bool
) -> tuple[Work, list[Request]]:
    """Return the work, and the trials as a sweep's folder is to list them.

    `length` has any of `epochs`, `steps` and `tokens` that are to be raised.
    """
    listed = [folder.request()] if isinstance(folder, RunFolder) else folder.requests()
    held = [own.request() if (own := RunFolder(r.path)).config() else r for r in listed]
    for request in (*listed, *held):
        require_trust(request.config, folder.path, trust, request.config_dir)
    for request in held:
        _require_parsable(request)
    stored = _longer_of(listed, held)
    if not length:
        return prepare(stored, replaces=held, warn=False), listed
    extended = [_extended(request, length) for request in stored]
    extended = [_no_shorter(old, new) for old, new in zip(stored, extended, strict=True)]
    work = prepare(extended, replaces=held, warn=False)
    for old, new in zip(make_jobs(stored), work.jobs, strict=True):
        if new.trial.budget.steps < old.trial.budget.steps:
            raise Refusal(
                f"{old.request.path} is set to {old.trial.budget.steps} steps, and resume cannot shorten it "
                f"to {new.trial.budget.steps}. Raise train.epochs or train.steps."
            )
        if not old.trial.same_path(new.trial):
            keys = [key for key, value in new.resolved().items() if old.resolved()[key] != value]
            raise Refusal(
                f"{old.request.path} cannot be extended: its step sizes depend on its length, through "
                f"{' and '.join(keys) or 'its optimizer'}=auto. Start a new run."
            )
    return work, extended


def _longer_of(listed: list[Request], held: list[Request]) -> list[Request]:
    """A trial may have been extended alone, or may not yet have begun an extension of its whole sweep."""
    differing = [
        number for number, request in enumerate(listed) if difference(request.config, held[number].config)
    ]
    longer, load = list(held), functools.cache(reload_data)
    for number in differing:
        ours, theirs = (job.trial.budget.steps for job in make_jobs([listed[number], held[number]], load))
        if ours >= theirs:
            longer[number] = listed[number]
    return longer


def _no_shorter(stored: Request, extended: Request) -> Request:
    """Whoever extends a run whose length was automatic may not know that it is longer already."""
    if length_of(stored.config) != "train.epochs=auto":
        return extended
    old, new = (job.trial.budget.steps for job in make_jobs([stored, extended], functools.cache(reload_data)))
    if new < old:
        log.warning("%s is set to %d steps, which is more than the %d asked for.", stored.path, old, new)
    return stored if new < old else extended


def _require_parsable(request: Request) -> None:
    try:
        parse(request.config)
    except Refusal as refusal:
        raise Refusal(f"In {RunFolder(request.path).config_file}: {refusal}") from refusal


def _extended(request: Request, given: Mapping[str, int]) -> Request:
    """The keys that would win over the given ones are unset."""
    length: dict[str, int | None] = {"steps": None}
    length |= {"tokens": None} if request.config["train"].get("tokens") else {}
    length |= given
    kept = [
        override for override in request.overrides if key_of(override).removeprefix("train.") not in length
    ]
    added = [f"train.{key}={'null' if value is None else value}" for key, value in length.items()]
    config = request.config | {"train": request.config["train"] | length}
    return request._replace(config=config, overrides=kept + added)
