"""Cautious AdamW (Liang et al., 2024): the optimizer of docs/tutorial.md."""

import jax
import jax.numpy as jnp
import optax


def cautious(learning_rate, b1=0.9, b2=0.95, weight_decay=0.01):
    adam = optax.scale_by_adam(b1, b2)

    def masked(update, gradient):
        agrees = update * gradient > 0
        return update * agrees / jnp.maximum(agrees.mean(), 1e-3)

    def update(gradients, state, params):
        updates, state = adam.update(gradients, state, params)
        return jax.tree.map(masked, updates, gradients), state

    return optax.chain(
        optax.GradientTransformation(adam.init, update),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(learning_rate),
    )
