"""Steps that a method takes outside JAX, where it has a quicker way on a CPU."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from learnlab.contracts.optimizer import HostSteps
from learnlab.engine import device
from learnlab.engine.functions import Tally
from learnlab.engine.sharding import ONE_DEVICE, Placement
from learnlab.engine.state import TrainState
from learnlab.engine.trial import Trial


def host_steps(trials: Sequence[Trial], placement: Placement) -> HostSteps | None:
    """Only for a trial that is alone on a CPU, and for which the engine does nothing at each step."""
    parts = trials[0].parts
    if len(trials) > 1 or placement != ONE_DEVICE or not device.is_cpu() or parts.average is not None:
        return None
    return parts.optimizer.host_steps(parts.problem) if trials[0].budget.batch_size else None


def train_on_host(steps: HostSteps, state: TrainState, rows: Any) -> tuple[TrainState, Tally]:
    """Like `Program.train`."""
    own, info = steps(jax.tree.map(lambda leaf: np.asarray(leaf)[0, ...].copy(), state.optimizer), rows[0])
    tally = Tally(info.loss, info.gradients, info.step_size)
    own, tally = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[None], (own, tally)))
    return state._replace(optimizer=own), tally
