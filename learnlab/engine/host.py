"""Steps that an optimizer takes on the host, outside compiled code."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from learnlab.engine import device
from learnlab.engine.sharding import ONE_DEVICE, Placement
from learnlab.engine.step import Carry, Tally, TrainState
from learnlab.engine.trial import Trial
from learnlab.interfaces import State
from learnlab.interfaces.optimizer import HostOptimizer, HostSteps


def host_steps(trials: Sequence[Trial], placement: Placement) -> HostSteps | None:
    """Only for a trial that is alone on a CPU, and for which the engine does nothing at each step."""
    parts = trials[0].parts
    if len(trials) > 1 or placement != ONE_DEVICE or not device.is_cpu() or parts.average is not None:
        return None
    return parts.optimizer.host_steps(parts.problem) if trials[0].budget.batch_size else None


def train_on_host(steps: HostSteps, state: TrainState, rows: np.ndarray) -> Carry:
    """Like `Program.train`."""
    own, info = steps(jax.tree.map(lambda leaf: np.asarray(leaf)[0, ...].copy(), state.optimizer), rows[0])
    tally = Tally(info.loss, rows.shape[1], 0, info.step_size)
    own, tally = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[None], (own, tally)))
    return state._replace(optimizer=own), tally


def hosted_step(host: HostOptimizer, compiled: Callable[[Carry], Carry], carry: Carry, step: int) -> Carry:
    """Let `host` take one step. Each call that it makes of the compiled step is charged."""
    (state, tally), calls = carry, list[Tally]()

    def call(own: State) -> tuple[State, float]:
        nonlocal state
        state, added = compiled((state._replace(optimizer=own), jax.tree.map(np.zeros_like, tally)))
        calls.append(jax.tree.map(np.asarray, added))
        return state.optimizer, float(calls[-1].loss[0])

    own = host.step(state.optimizer, step, call)
    gradients, examples = (sum(getattr(one, name) for one in (tally, *calls)) for name in Tally._fields[1:3])
    return state._replace(optimizer=own), Tally(
        tally.loss + calls[0].loss, gradients, examples, calls[0].step_size
    )
