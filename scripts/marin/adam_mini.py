"""Adam-mini (Zhang et al., 2024) for learnlab's Llama: AdamW with one second moment for each block."""

import jax
import jax.numpy as jnp
import optax

HEAD_WIDTH = 16  # on the ladders' rungs, or as near as their widths allow


def _block_means(path, squares):
    """A block is a token's embedding, a head's queries or keys, another matrix's output, or a whole gain."""
    name = jax.tree_util.keystr(path)
    if squares.ndim < 2:
        return squares.mean(keepdims=True)
    if "embedding" in name:
        return squares.mean(axis=1, keepdims=True)
    outputs = squares.mean(axis=0)  # a kernel is (inputs, outputs)
    if "query" in name or "key" in name:
        heads = outputs.reshape(-(-len(outputs) // HEAD_WIDTH), -1)
        return jnp.repeat(heads.mean(axis=1), heads.shape[1])
    return outputs


def adam_mini(learning_rate=0.001, b1=0.9, b2=0.999, weight_decay=0.01, eps=1e-8):
    def init(params):
        zeros = optax.tree.zeros_like(params)
        return jnp.zeros((), int), zeros, jax.tree.map_with_path(_block_means, zeros)

    def update(gradients, state, params=None):
        count, first, second = state
        squares = jax.tree.map_with_path(_block_means, jax.tree.map(jnp.square, gradients))
        first = optax.tree.update_moment(gradients, first, b1, 1)
        second = optax.tree.update_moment(squares, second, b2, 1)
        means = optax.tree.bias_correction(first, b1, count + 1)
        variances = optax.tree.bias_correction(second, b2, count + 1)
        updates = jax.tree.map(lambda mean, variance: mean / (jnp.sqrt(variance) + eps), means, variances)
        return updates, (count + 1, first, second)

    return optax.chain(
        optax.GradientTransformation(init, update),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(learning_rate),
    )
