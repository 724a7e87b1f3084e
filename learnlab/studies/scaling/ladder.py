"""The runs of a ladder's rungs, and what it takes to be a ladder."""

import itertools
from dataclasses import replace

from learnlab.config.ladders import mup_values
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal
from learnlab.studies.entry import Entry
from learnlab.studies.plan import Method, WorkloadPlan, label_refusals
from learnlab.studies.search import Range
from learnlab.training.jobs import reload_data, trial_of
from learnlab.workloads.risk import risk_of

AXES = ("parameters", "batch_size", "tokens")  # a ladder's axis is the first of these that changes
EPOCHS = "epochs"  # the axis of a ladder that repeats its text


def as_rungs(workloads: list[WorkloadPlan], tunes_each: bool) -> list[WorkloadPlan]:
    """Give every method the rung's own length, and muP."""

    def on_rung(workload: WorkloadPlan, method: Method, first: Method) -> Method:
        with label_refusals(method.name, workload.name):
            if method.own_length or not method.config.keys() & {"model", "workload"}:
                raise Refusal("A method must train a network, and leave the run's length to the rung.")
            spec = method.spec(mup_values(first.config, method.config, method.changed))
        return replace(
            method,
            overrides=list(spec.overrides),
            config=spec.config,
            candidates=method.candidates if method is first or tunes_each else [method.candidates[0][:1]],
            own_length=True,
        )

    return [
        replace(
            own, methods=[on_rung(own, *pair) for pair in zip(own.methods, workloads[0].methods, strict=True)]
        )
        for own in workloads
    ]


def sizes(trial: Trial) -> dict[str, int]:
    """Where examples are not text, each counts as one token."""
    tokens = trial.budget.steps * (trial.step_tokens or trial.step_examples)
    own = {"parameters": trial.problem.parameters or 0, "batch_size": trial.step_examples, "tokens": tokens}
    return own | {EPOCHS: trial.budget.steps // trial.budget.steps_per_epoch}


def width_of(trial: Trial) -> int | None:
    return risk.network.model.mup_size().width if (risk := risk_of(trial.problem)) else None


def axis_of(entries: list[Entry], axis: str | None = None) -> str:
    """What grows from rung to rung; refuses if it is not `axis`. `entries` has one method's."""
    found = [sizes(entry.jobs[0].trial) for entry in entries]
    axis = axis or next((name for name in AXES if len({own[name] for own in found}) > 1), AXES[0])
    for (lower, below), (upper, above) in itertools.pairwise(zip(entries, found, strict=True)):
        if above[axis] <= below[axis]:
            raise Refusal(
                f"A ladder's rungs must grow, and {axis} is {below[axis]:,} on {lower.workload.name} and "
                f"{above[axis]:,} on {upper.workload.name}. List them from the smallest, and let no method "
                "set what they set."
            )
        if lower.jobs[0].data_checksum != upper.jobs[0].data_checksum:
            raise Refusal(
                "The rungs must all have the same data. Set dataset keys in the ladder's overrides."
            )
    return axis


def text_keys(entry: Entry, length: float) -> dict[str, int]:
    """On a ladder that repeats its text: those for a run with `length` times as much of it."""
    if not (limit := entry.method.config.get("dataset", {}).get("limit")):
        raise Refusal("A ladder that repeats its text needs dataset.limit, which says how much there is.")
    return {"dataset.limit": max(1, round(length * limit))}


def require_enough_text(entry: Entry, length: float) -> None:
    keys = text_keys(entry, length)
    size = trial_of(entry.method.spec(keys).config, reload_data).problem.size or 0
    if size < keys["dataset.limit"]:
        raise Refusal(
            f"The reference needs {keys['dataset.limit']:,} training examples, and there are {size:,}. Lower "
            "dataset.limit or ladder.lengths."
        )


def require_fresh_tokens(entry: Entry, longest: int) -> None:
    """Refuse a run that would see a token twice. `longest` is in steps."""
    trial, dataset = entry.jobs[0].trial, entry.method.config.get("dataset", {})
    is_overlapping = bool(dataset.get("stride")) and dataset["stride"] < dataset["context"]
    if trial.period or is_overlapping:
        cause = "the optimizer makes full passes" if trial.period else "dataset.stride makes windows overlap"
        raise Refusal(f"A ladder's runs see no token twice, and here {cause}.")
    if longest > trial.budget.steps_per_epoch and not trial.problem.draws_examples:
        raise Refusal(
            f"A ladder's runs see no token twice. The longest has {longest:,} steps, and the data lasts for "
            f"{trial.budget.steps_per_epoch:,}. Give more data, or shorten the rung or ladder.lengths."
        )


def require_whole_runs(entry: Entry) -> None:
    """Refuse a run that would be scored before its end, or whose size is tuned."""
    trial = entry.jobs[0].trial
    if trial.keeps_best or trial.patience or entry.method.config["schedule"].get("steps", "auto") != "auto":
        raise Refusal(
            "Every run is scored after its own decay. Leave out train.keep, patience and schedule.steps."
        )
    discrete = [
        key for key, own in entry.method.dimensions.items() if not isinstance(own, Range) or own.whole
    ]
    if searched := [key for key in discrete if key == "train.batch_size" or key.startswith("model.")]:
        raise Refusal(f"{searched[0]} cannot be searched: the rung sets it.")
