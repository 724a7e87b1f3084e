"""A vision transformer on MNIST, in 16 patches of 7x7 pixels."""

import jax.numpy as jnp
import optax
from flax import nnx

import learnlab


class Block(nnx.Module):
    def __init__(self, width, rngs):
        self.norms = nnx.List([nnx.LayerNorm(width, rngs=rngs) for _ in range(2)])
        self.attention = nnx.MultiHeadAttention(2, width, decode=False, rngs=rngs)
        self.up, self.down = nnx.Linear(width, 2 * width, rngs=rngs), nnx.Linear(2 * width, width, rngs=rngs)

    def __call__(self, h):
        h += self.attention(self.norms[0](h))
        return h + self.down(nnx.gelu(self.up(self.norms[1](h))))


class VisionTransformer(nnx.Module):
    def __init__(self, width, depth, rngs):
        self.patches = nnx.Linear(49, width, rngs=rngs)
        self.positions = nnx.Param(0.5 * rngs.normal((16, width)), role="vector")
        self.blocks = nnx.Sequential(*(Block(width, rngs) for _ in range(depth)))
        self.norm, self.head = nnx.LayerNorm(width, rngs=rngs), nnx.Linear(width, 10, rngs=rngs)

    def __call__(self, patches):
        return self.head(
            self.norm(self.blocks(self.patches(patches / 255) + self.positions[...]).mean(axis=1))
        )


def model(rngs, width=24, depth=2):
    return VisionTransformer(width, depth, rngs)


def data():
    splits = learnlab.arrays("mnist", limit=4096, validation=0.01)
    return {
        split: (x[:4096].reshape(-1, 4, 7, 4, 7).swapaxes(2, 3).reshape(-1, 16, 49), y[:4096])
        for split, (x, y) in splits.items()
    }


def loss(model, batch):
    patches, labels = batch
    return optax.softmax_cross_entropy_with_integer_labels(model(patches), labels)


def metrics(model, batch):
    patches, labels = batch
    return {"accuracy": jnp.argmax(model(patches), axis=1) == labels}


MAXIMIZE = ["accuracy"]
