import jax
import jax.numpy as jnp


def penalty(model, x, y, key, weight=6.0, eps=0.1, steps=5):
    def divergence(moved, clean):
        return jnp.sum(jnp.exp(clean) * (clean - jax.nn.log_softmax(model(moved))), axis=-1).mean()

    clean, moved = jax.nn.log_softmax(model(x)), x + 0.001 * jax.random.normal(key, x.shape)
    for _ in range(steps):
        step = 2.5 * eps / steps * jnp.sign(jax.grad(divergence)(moved, jax.lax.stop_gradient(clean)))
        moved = jax.lax.stop_gradient(jnp.clip(moved + step, x - eps, x + eps).clip(0, 1))
    return weight * divergence(moved, clean)
