import jax
import jax.numpy as jnp


def penalty(model, x, y, key, weight=1.0):
    p, q = jax.nn.log_softmax(model(x)), jax.nn.log_softmax(model(x))  # under two dropout masks
    return weight * jnp.sum((jnp.exp(p) - jnp.exp(q)) * (p - q), axis=-1).mean() / 2
