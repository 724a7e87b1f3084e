"""How well a model's class fits random signs. These are estimates of its complexity, and certify nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.analysis.streaming import seed_key
from learnlab.interfaces import Params
from learnlab.models.network import PureNetwork

BATCH = 128
RATE = 3e-3


def linear_complexity(x: np.ndarray, signs: np.ndarray) -> float:
    """The mean over rows s of `signs` of the most that |w| <= 1 makes of (1/m) sum_i s_i w.x_i."""
    return float(np.linalg.norm(signs @ x, axis=1).mean() / len(x))


def network_fit(network: PureNetwork, x: Array, signs: np.ndarray, steps: int, seed: int) -> float:
    """(1/m) sum_i s_i sign f(x_i), after Adam has fitted a fresh network's first output to the signs s.

    It is 1 if the network memorizes them. Training need not find the best fit, so this errs low.
    """
    adam = optax.adam(optax.cosine_decay_schedule(RATE, steps))

    def outputs(params: Params, x: Array) -> Array:
        return network.train_scores(params, x, lambda activations: activations)[:, 0]

    @jax.jit
    def step(params: Params, state: Any, x: Array, y: Array) -> tuple[Params, Any]:
        gradient = jax.grad(lambda params: jax.nn.softplus(-y * outputs(params, x)).mean())(params)
        updates, state = adam.update(gradient, state)
        return optax.apply_updates(params, updates), state

    params, rng = jax.jit(network.init)(seed_key(seed)), np.random.RandomState(seed)
    state, inputs = adam.init(params), np.asarray(x)
    for _ in range(steps):
        rows = rng.permutation(len(signs))[:BATCH]
        params, state = step(params, state, inputs[rows], signs[rows])
    return float(jnp.mean(signs * jnp.where(jax.jit(outputs)(params, x) > 0, 1, -1)))
