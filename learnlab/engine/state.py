"""All that a trial carries from step to step, and its names in a checkpoint."""

from typing import NamedTuple

from learnlab.engine.arrays import Named, named, rebuilt
from learnlab.interfaces import ModelState, Params, State

_PREFIXES = ("", "model_state/", "weight_average/")  # of the arrays of each part


class TrainState(NamedTuple):
    optimizer: State
    model: ModelState
    average: Params = None  # with train.average


def state_arrays(state: TrainState, to_host: bool = True) -> Named:
    """Name each array of a state."""
    parts = zip(_PREFIXES, state, strict=True)
    return {prefix + name: array for prefix, part in parts for name, array in named(part, to_host).items()}


def restored_state(template: TrainState, arrays: Named) -> TrainState:
    """The inverse of `state_arrays`."""
    parts: dict[str, Named] = {prefix: {} for prefix in _PREFIXES}
    for name, array in arrays.items():
        prefix = max(filter(name.startswith, _PREFIXES), key=len)
        parts[prefix][name.removeprefix(prefix)] = array
    return TrainState(*(rebuilt(*pair) for pair in zip(template, parts.values(), strict=True)))
