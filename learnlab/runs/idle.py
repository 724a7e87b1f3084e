"""Warns of settings that were typed and that the rest of the config leaves with nothing to do."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from learnlab.engine.trial import Trial
from learnlab.interfaces import Budget, Oracle, Problem
from learnlab.problems.quadratic import Quadratic
from learnlab.problems.risk import EmpiricalRisk
from learnlab.runs.config import Setup
from learnlab.solvers.solver import Fitting

log = logging.getLogger(__name__)


@runtime_checkable
class SometimesIdle(Protocol):
    """A model, an optimizer or a regularizer that does not always use all of its keys."""

    def idle(self, problem: Problem, budget: Budget) -> dict[str, str]:
        """After `prepare`: the dotted keys that have no effect here, each with the reason."""


def warn_of_idle_settings(trials: Iterable[tuple[Sequence[str], Setup, Trial]]) -> None:
    """Each trial comes with its overrides. A sweep gets each warning once."""
    found: dict[tuple[str, str], None] = {}
    for overrides, setup, trial in trials:
        typed = {override.partition("=")[0].lstrip("+") for override in overrides}
        found |= {(key, why): None for key, why in _idle(setup, trial) if key in typed}
    for key, why in found:
        log.warning("learnlab: warning: %s has no effect: %s.", key, why)


def _idle(setup: Setup, trial: Trial) -> Iterator[tuple[str, str]]:
    problem, train = trial.problem, setup.train
    parts: list[object] = [trial.parts.optimizer, *problem.regularizers]
    if isinstance(problem, EmpiricalRisk):
        parts.append(problem.network.model)
    if isinstance(problem, Fitting):
        parts.append(problem.solver)
        for name in ("epochs", "eval_every", "checkpoint_every"):
            yield f"train.{name}", "this model's solver fits in one step"
        if train.optimum is True:
            yield "train.optimum", "no reference optimum is solved for beside this model's own fit"
        if problem.schema.task in ("clustering", "projection"):
            for name in ("positive", "scale_target", "random_labels"):
                yield f"dataset.{name}", "this model ignores the labels"
        if problem.data.normalizer.kind != getattr(setup.dataset, "normalize", None):
            yield "dataset.normalize", "this model reads raw inputs"
    if isinstance(setup.dataset, Oracle) and train.optimum != "auto":
        yield "train.optimum", "this dataset gives its own optimum, if it has one"
    if isinstance(setup.dataset, Quadratic) and setup.dataset.eigenvalues:
        for name in ("dim", "condition"):
            yield f"dataset.{name}", "dataset.eigenvalues replaces it"
    for part in parts:
        if isinstance(part, SometimesIdle):
            yield from part.idle(problem, trial.budget).items()
