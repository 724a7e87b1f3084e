"""A LoRA fine-tune on Tiny Shakespeare, of a small transformer that has learnt English novels.

scripts/pretrain_lora_base.py makes its frozen weights, from this file with rank=0.
"""

import functools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import learnlab

BASE = Path(__file__).with_name("lora_base.npz")
CONTEXT, WIDTH, DEPTH, CHARACTERS = 16, 40, 2, 128


class Block(nnx.Module):
    def __init__(self, linear, rngs):
        self.norms = nnx.List([nnx.RMSNorm(WIDTH, rngs=rngs) for _ in range(2)])
        self.qkv, self.projection = linear(WIDTH, 3 * WIDTH), linear(WIDTH, WIDTH)
        self.up, self.down = linear(WIDTH, 2 * WIDTH), linear(2 * WIDTH, WIDTH)

    def __call__(self, h):
        query, key, value = jnp.split(self.qkv(self.norms[0](h)).reshape(len(h), CONTEXT, 6, -1), 3, axis=2)
        mixed = nnx.dot_product_attention(query, key, value, mask=jnp.tri(CONTEXT, dtype=bool)[None, None])
        h += self.projection(mixed.reshape(h.shape))
        return h + self.down(nnx.relu(self.up(self.norms[1](h))))


class Transformer(nnx.Module):
    def __init__(self, linear, rngs):
        self.characters = nnx.Embed(CHARACTERS, WIDTH, rngs=rngs)
        self.positions = nnx.Param(jnp.zeros((CONTEXT, WIDTH)), role="vector")
        self.blocks = nnx.Sequential(*(Block(linear, rngs) for _ in range(DEPTH)))
        self.norm = nnx.RMSNorm(WIDTH, rngs=rngs)

    def __call__(self, ids):
        return self.characters.attend(self.norm(self.blocks(self.characters(ids) + self.positions[...])))


def model(rngs, rank=4):
    if not rank:
        return Transformer(functools.partial(nnx.Linear, rngs=rngs), rngs)
    module, base = (
        Transformer(functools.partial(nnx.LoRALinear, lora_rank=rank, rngs=rngs), rngs),
        np.load(BASE),
    )
    for path, variable in nnx.to_flat_state(nnx.state(module, nnx.Param)):
        if not isinstance(variable, nnx.LoRAParam):
            variable[...] = jnp.asarray(base[".".join(map(str, path))], "float32")
    return module


def data(text="tiny_shakespeare"):
    held_out = {"validation": 0.012, "test": 0.04} if text == "tiny_shakespeare" else {"limit": 2_000_000}
    splits = learnlab.arrays(text, tokenizer="bytes", context=CONTEXT, **held_out)
    return {split: (x % CHARACTERS, y % CHARACTERS) for split, (x, y) in splits.items()}


def loss(model, batch):
    ids, following = batch
    return optax.softmax_cross_entropy_with_integer_labels(model(ids), following).mean(axis=1)
