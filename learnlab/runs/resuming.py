"""What `resume` has to do for a stored run or sweep."""

from learnlab.errors import Refusal
from learnlab.runs.config import require_trust
from learnlab.runs.folder import RunFolder
from learnlab.runs.jobs import Request, make_jobs
from learnlab.runs.sweep import SweepFolder
from learnlab.runs.training import Work, prepare


def remaining_work(
    folder: RunFolder | SweepFolder, epochs: int | None, steps: int | None, trust: bool
) -> Work:
    if isinstance(folder, RunFolder):
        stored = [folder.request()]
    else:
        # A trial's own config wins, since the trial may have been extended alone.
        stored = [own.request() if (own := RunFolder(r.path)).exists() else r for r in folder.requests()]
    for request in stored:
        require_trust(request.config, folder.path, trust, request.config_dir)
    if epochs is None and steps is None:
        return prepare(stored, warn=False)
    work = prepare([_extended(request, epochs, steps) for request in stored], replaces=stored, warn=False)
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
    return work


def _extended(request: Request, epochs: int | None, steps: int | None) -> Request:
    length = {"steps": steps} | ({} if epochs is None else {"epochs": epochs})
    kept = [
        override
        for override in request.overrides
        if override.partition("=")[0].removeprefix("train.") not in length
    ]
    added = [f"train.{key}={'null' if value is None else value}" for key, value in length.items()]
    config = request.config | {"train": request.config["train"] | length}
    return request._replace(config=config, overrides=kept + added)
