"""Whether a run has diverged; the likely cause, and the key that mends it."""

import math

import numpy as np

from learnlab.data.sparse import SparseMatrix
from learnlab.problems.examples import OnExamples
from learnlab.runs.jobs import Job

# A run has diverged, though finite, if it ends at this multiple of its start; or at the second, and is no
# better than the trivial predictor. Growth ends no run early: accelerated methods come back from very far.
GROWTH, USELESS_GROWTH = 10, 2
LARGE, LARGE_INPUT = 1e3, 1e2  # targets and inputs beyond these defeat the usual step sizes


def has_grown(job: Job, objective: float, start: float, factor: float = GROWTH) -> bool:
    """Whether an optimizer has left the objective above `factor` times both its start and a trivial loss.

    The second is the trivial predictor's, or else 1. It keeps noise about a good start from counting.
    """
    if not job.request.config.get("optimizer") or objective <= factor * abs(start):
        return False
    trivial = job.trivial()
    return objective > factor * ((trivial and abs(trivial.metrics.get("train_loss", 0))) or 1)


def likely_cause(job: Job, step: int, metrics: dict[str, float]) -> str:
    """`metrics` are those of the evaluation, at `step`, that found the divergence."""
    config, large = job.request.config, large_data(job)
    if step == 0:
        if math.isfinite(metrics.get("train_loss", math.nan)):
            return "The penalty is not finite before any step. Lower the regularizer's weight."
        can_scale = "init_scale" in (config.get("model") or {})
        start = "Lower model.init_scale, or the model's depth." if can_scale else "Check the problem's keys."
        return f"The loss is not finite in {job.trial.problem.precision} before any step. {large or start}"
    if not config.get("optimizer"):
        penalty = "Raise regularizer.l2.weight." if config.get("regularizer") else "Check the model's keys."
        return f"The model's solver failed. {large or penalty}"
    if "lr" not in config["optimizer"]:
        return large or "Check the optimizer's keys and the penalty."
    return f"{large} Or try a smaller optimizer.lr." if large else "Try a smaller optimizer.lr."


def large_data(job: Job) -> str:
    """A sentence on the targets or inputs, if they reach the model too large."""
    problem = job.trial.problem
    if not isinstance(problem, OnExamples) or problem.schema.next_token:
        return ""
    x, y = problem.data.train
    if problem.schema.task == "regression" and (most := float(np.nanmax(np.abs(y)))) > LARGE:
        can_scale = job.request.config["dataset"].get("scale_target") in (False, "auto")
        return (
            f"The targets reach {most:.3g}: {'set dataset.scale_target=true' if can_scale else 'scale them'}."
        )
    x = x.values if isinstance(x, SparseMatrix) else x
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":  # pixels, or streamed
        return ""
    most = float(max(x.max(), -x.min()))
    if most > LARGE_INPUT and problem.data.normalizer.kind == "none":
        return f"The inputs reach {most:.3g}: scale them, or set dataset.normalize=standard."
    if most > math.sqrt(np.finfo(np.float32).max):
        return f"The inputs reach {most:.3g}, which overflows: scale them in the file."
    return ""
