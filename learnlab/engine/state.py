"""All that a trial carries from step to step, and its names in a checkpoint."""

from typing import Any, NamedTuple

from learnlab.engine.arrays import Named, named, rebuilt
from learnlab.interfaces import ModelState, State

_MODEL = "model_state/"


class TrainState(NamedTuple):
    optimizer: State
    model: ModelState


def state_arrays(state: TrainState) -> Named:
    """On the host. The optimizer's arrays have no prefix."""
    return named(state.optimizer) | {_MODEL + name: array for name, array in named(state.model).items()}


def restored_state(template: TrainState, arrays: Named, sharding: Any = None) -> TrainState:
    """The inverse of `state_arrays`."""
    own = {name: array for name, array in arrays.items() if not name.startswith(_MODEL)}
    model = {name.removeprefix(_MODEL): array for name, array in arrays.items() if name not in own}
    return TrainState(rebuilt(template.optimizer, own, sharding), rebuilt(template.model, model, sharding))
