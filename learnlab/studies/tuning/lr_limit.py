"""Fits a method's range of learning rates under the greatest that its optimizer accepts on a workload."""

import decimal
import functools
from dataclasses import replace

from learnlab.errors import Refusal
from learnlab.studies.plan import Method
from learnlab.studies.search import LEARNING_RATE, Range, as_node
from learnlab.training.jobs import make_jobs, reload_data

_ACCEPTED = 1e-30  # a learning rate at which any optimizer can be prepared


def within_max_lr(method: Method, is_given: bool) -> Method:
    """A built-in range moves down whole, and one that `is_given` by the user keeps its low end.

    The limit may depend on other searched keys, such as a penalty's weight, so each candidate has its own.
    """
    if not isinstance(span := method.dimensions.get(LEARNING_RATE), Range):
        return method
    drawn = [candidate for search in method.candidates for candidate in search]
    specs = [method.spec(candidate | {LEARNING_RATE: _ACCEPTED}) for candidate in drawn]
    trials = [job.trial for job in make_jobs(specs, functools.cache(reload_data))]
    limits = [_rounded_down(trial.parts.optimizer.max_lr(trial.problem)) for trial in trials]
    if min(limits) >= span.high:
        return method
    if is_given and min(limits) <= span.low:
        raise Refusal(
            f"optimizer.search.lr begins at {span.low:g}, and the optimizer accepts at most {min(limits):g} "
            "on this problem. Lower optimizer.search.lr.low."
        )
    spans = [
        replace(span, low=span.low * (1 if is_given else high / span.high), high=high)
        for high in (min(limit, span.high) for limit in limits)
    ]
    moved = (
        c | {LEARNING_RATE: own.value(span.share(c[LEARNING_RATE]))}
        for c, own in zip(drawn, spans, strict=True)
    )
    low, high = min(own.low for own in spans), max(own.high for own in spans)
    return replace(
        method,
        space=method.space
        | {LEARNING_RATE: as_node(replace(span, low=low, high=high, capped=high < span.high))},
        candidates=[[next(moved) for _ in search] for search in method.candidates],
    )


def _rounded_down(value: float) -> float:
    """To three digits, so that no candidate's own rounding takes it past."""
    return float(decimal.Context(prec=3, rounding=decimal.ROUND_DOWN).create_decimal(value))
