import jax
import jax.numpy as jnp

SEARCH = {"alpha": {"low": 0.1, "high": 4.0}}


def augment(x, y, key, alpha=1.0):
    size, place, order = jax.random.split(key, 3)
    side, centre = jnp.sqrt(jax.random.beta(size, alpha, alpha)), jax.random.uniform(place, (2,))
    rows, columns = (
        abs((jnp.arange(n) + 0.5) / n - centre[i]) < side / 2 for i, n in enumerate(x.shape[1:3])
    )
    box, partner = rows[:, None] & columns, jax.random.permutation(order, len(x))
    return jnp.where(box[..., None], x[partner], x), y + box.mean() * (y[partner] - y)
