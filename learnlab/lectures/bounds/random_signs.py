"""How well a model's class fits random signs. These are estimates of its complexity, and certify nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.analysis.streaming import seed_key
from learnlab.interfaces import ModelState, Params
from learnlab.models.layers import unchanged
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

    def loss(params: Params, state: ModelState, x: Array, y: Array, key: Array) -> Array:
        return jax.nn.softplus(-y * network.train_scores(params, x, unchanged, state, key)[:, 0]).mean()

    @jax.jit
    def step(
        params: Params, state: ModelState, moments: Any, x: Array, y: Array, number: int
    ) -> tuple[Any, ...]:
        key = jax.random.fold_in(seed_key(seed), number)
        gradient = jax.grad(loss)(params, state, x, y, key)
        updates, moments = adam.update(gradient, moments)
        state = network.next_state(params, x, unchanged, state, key) if state else state
        return optax.apply_updates(params, updates), state, moments

    params, state = jax.jit(lambda key: (network.init(key), network.init_state(key)))(seed_key(seed))
    moments, inputs, rng = adam.init(params), np.asarray(x), np.random.RandomState(seed)
    for number in range(steps):
        rows = rng.permutation(len(signs))[:BATCH]
        params, state, moments = step(params, state, moments, inputs[rows], signs[rows], number)
    scores = jax.jit(lambda params, state, x: network.scores(params, network.statistics(params, x, state), x))
    return float(jnp.mean(signs * jnp.where(scores(params, state, x)[:, 0] > 0, 1, -1)))
