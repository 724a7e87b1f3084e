import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import learnlab


def descend(method, steps=20):
    params = {"w": jnp.ones(3), "b": jnp.full((), 2.0)}

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params, state):
        updates, state = method.update(jax.tree.map(lambda p: 0.5 * p, params), state, params)
        return optax.apply_updates(params, updates), state

    state = method.init(params)
    for _ in range(steps):
        params, state = step(params, state)
    return learnlab.eval_params(state, params)["w"]


@pytest.mark.parametrize(
    ("factory", "settings"),
    [("acc_sgd", {"lr": 0.5, "c": 1.0}), ("acc_sgd_strong", {"lr": 0.5, "mu": 0.1, "warmup": 5})],
)
def test_works_in_a_chain_and_with_injected_settings(factory, settings):
    factory = getattr(learnlab, factory)
    plain = descend(factory(**settings))
    assert abs(plain).max() < 0.1
    np.testing.assert_array_equal(descend(optax.chain(optax.clip(100.0), factory(**settings))), plain)
    np.testing.assert_allclose(descend(optax.inject_hyperparams(factory)(**settings)), plain, atol=1e-6)


def test_misuse_is_explained():
    params = jnp.ones(2)
    with pytest.raises(ValueError, match="lr=-1"):
        learnlab.acc_sgd(-1, 1)
    method = learnlab.acc_sgd(0.1, 1)
    with pytest.raises(ValueError, match="needs the parameters"):
        method.update(params, method.init(params))
    with pytest.raises(ValueError, match="eval_params needs"):
        learnlab.eval_params(optax.sgd(0.1).init(params), params)
