"""One network in two forms: Flax's attention stacked for `nnx.scan`, and plain linear layers in a list."""

import jax
import jax.numpy as jnp
from flax import nnx

from learnlab.interfaces import Model

NAMES = ("query", "key", "value", "out")


class Plain(nnx.Module):
    def __init__(self, stacked, layer):
        for name in NAMES:
            source, linear = getattr(stacked, name), nnx.Linear(8, 8, rngs=nnx.Rngs(0))
            linear.kernel[...] = source.kernel[...][layer].reshape(8, 8)
            linear.bias[...] = source.bias[...][layer].ravel()
            setattr(self, name, linear)

    def __call__(self, h):
        q, k, v = (getattr(self, name)(h).reshape(len(h), 8, 2, 4) for name in NAMES[:3])
        return self.out(attend(q, k, v).reshape(h.shape))


def attend(q, k, v, **unused):
    """Not Flax's own, which takes its softmax in float32."""
    weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", jnp.tanh(q), jnp.tanh(k)))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


class Module(nnx.Module):
    def __init__(self, plain, rngs):
        def attention(key):
            biases = nnx.initializers.normal(0.5)
            return nnx.MultiHeadAttention(
                2, 8, attention_fn=attend, bias_init=biases, decode=False, keep_rngs=False, rngs=nnx.Rngs(key)
            )

        stacked = nnx.vmap(attention)(jax.random.split(rngs(), 2))
        self.layers = nnx.List([Plain(stacked, 0), Plain(stacked, 1)]) if plain else stacked
        self.head = nnx.Linear(64, 10, rngs=rngs)

    def __call__(self, x):
        h = x[..., 0]
        if isinstance(self.layers, nnx.List):
            for layer in self.layers:
                h += layer(h)
        else:
            h = nnx.scan(lambda h, layer: h + layer(h), out_axes=nnx.Carry)(h, self.layers)
        return self.head(h.reshape(len(h), -1))


class Attending(Model):
    plain: bool

    def module(self, schema, rngs):
        return Module(self.plain, rngs)
