"""A diffusion model of the 8x8 digits: a residual MLP predicts the velocity, given the noise level."""

import jax
import jax.numpy as jnp
from flax import nnx

import learnlab

PIXELS, FREQUENCIES = 64, 8


class Block(nnx.Module):
    def __init__(self, width, rngs):
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.modulation = nnx.Linear(
            2 * FREQUENCIES, 2 * width, kernel_init=nnx.initializers.zeros, rngs=rngs
        )
        self.up, self.down = nnx.Linear(width, width, rngs=rngs), nnx.Linear(width, width, rngs=rngs)

    def __call__(self, h, level):
        scale, shift = jnp.split(self.modulation(level), 2, axis=-1)
        return h + self.down(nnx.silu(self.up(self.norm(h) * (1 + scale) + shift)))


class Denoiser(nnx.Module):
    def __init__(self, width, depth, rngs):
        self.inputs = nnx.Linear(PIXELS, width, rngs=rngs)
        self.blocks = nnx.List([Block(width, rngs) for _ in range(depth)])
        self.outputs = nnx.Linear(width, PIXELS, rngs=rngs)

    def __call__(self, x, angle):
        phases = angle * jnp.arange(1, FREQUENCIES + 1)
        h, level = self.inputs(x), jnp.concatenate([jnp.sin(phases), jnp.cos(phases)], axis=-1)
        for block in self.blocks:
            h = block(h, level)
        return self.outputs(h)


def model(rngs, width=64, depth=2):
    return Denoiser(width, depth, rngs)


def data():
    return {split: 2 * x.reshape(-1, PIXELS) - 1 for split, (x, _) in learnlab.arrays("digits").items()}


def loss(model, batch, rngs):
    angle = jax.random.uniform(rngs(), (len(batch), 1), maxval=jnp.pi / 2)
    noise = jax.random.normal(rngs(), batch.shape)
    noisy = jnp.cos(angle) * batch + jnp.sin(angle) * noise
    velocity = jnp.cos(angle) * noise - jnp.sin(angle) * batch
    return jnp.square(model(noisy, angle) - velocity).mean()
