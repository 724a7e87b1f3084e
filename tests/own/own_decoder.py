"""A language model as a user would write it, with a float32 constant in its residual stream."""

import numpy as np
from flax import nnx

from learnlab.interfaces import Model


class Decoder(Model):
    def module(self, schema, rngs):
        return DecoderModule(schema.outputs, rngs)


class DecoderModule(nnx.Module):
    def __init__(self, vocabulary, rngs):
        self.embed = nnx.Embed(vocabulary, 64, rngs=rngs)
        self.norm = nnx.LayerNorm(64, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 64, decode=False, rngs=rngs)
        self.head = nnx.Linear(64, vocabulary, rngs=rngs)

    def __call__(self, tokens):
        positions = np.sin(np.outer(np.arange(tokens.shape[1]), np.geomspace(1, 0.01, 64))).astype("float32")
        h = self.embed(tokens) + positions
        return self.head(h + self.attention(self.norm(h), mask=nnx.make_causal_mask(tokens)))
