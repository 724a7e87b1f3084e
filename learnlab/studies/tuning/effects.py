"""Finds the hyperparameters of an optimizer that have no effect, and so must not be tuned.

A built-in one declares them. For a user's, two runs that differ in one hyperparameter take steps side by
side. Most part within a few steps of a toy problem. One has no effect only if they are still equal, to the
last bit, at the end of a real run.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from learnlab.config.components import Load
from learnlab.config.plain import Config, with_values
from learnlab.engine.device import compilation_cache
from learnlab.engine.group import TrialGroup
from learnlab.errors import Refusal
from learnlab.interfaces import Optimizer
from learnlab.studies.search import Candidate, Choices, Space
from learnlab.studies.store.probes import on_toy_problem
from learnlab.training.jobs import trial_of

TOY_STEPS = 24
MOST_CHOICES = 16  # combinations that are tried


def keys_without_effect(config: Config, space: Space, load: Load) -> list[str]:
    """Those of the optimizer's tuned keys that change nothing, under any of the choices in the space."""
    own = {
        key: span for key, span in space.items() if key.startswith("optimizer.") and ".lr_scale." not in key
    }
    values = {"train.steps": TOY_STEPS, "schedule": {"_target_": "constant"}}
    toy = with_values(on_toy_problem(config), values)
    return [
        key
        for key in own
        if all(_are_equal(problem, pair, load) for problem in (toy, config) for pair in _pairs(own, key))
    ]


def keys_declared_unused(optimizer: type[Optimizer], config: Config, space: Space, load: Load) -> set[str]:
    """The tuned keys that the optimizer says have no effect on this problem, at both ends of the space."""
    keys = {key for one in optimizer.declared("unused_settings") for key in one.keys} & space.keys()
    for share in (0.25, 0.999) if keys else ():
        try:
            trial = trial_of(with_values(config, {key: own.value(share) for key, own in space.items()}), load)
        except Refusal:  # the candidates are checked later
            return set()
        keys &= trial.parts.optimizer.unused_keys(trial.problem, trial.budget).keys()
    return keys


def _pairs(space: Space, key: str) -> Iterator[list[Candidate]]:
    """Settings that differ only in `key`, with each other range at its middle."""
    span = space[key]
    values = span.choices if isinstance(span, Choices) else [span.value(share) for share in (0.25, 0, 0.999)]
    others = {
        name: own.choices if isinstance(own, Choices) else [own.value(0.5)]
        for name, own in space.items()
        if name != key
    }
    for chosen in itertools.islice(itertools.product(*others.values()), MOST_CHOICES):
        for other in values[1:] or [None]:
            yield [dict(zip(others, chosen, strict=True)) | {key: value} for value in (values[0], other)]


@compilation_cache()
def _are_equal(config: Config, pair: list[Candidate], load: Load) -> bool:
    try:
        trials = [trial_of(with_values(config, values), load) for values in pair]
    except Refusal:  # it reads the setting. The candidates are checked later.
        return False
    groups, until = [TrialGroup.started(trial) for trial in trials], 1
    while not groups[0].finished:
        until *= 2
        first, second = (group.run(until).snapshot()["model"] for group in groups)
        if not all(np.array_equal(first[name], second[name]) for name in first):
            return False
    return True
