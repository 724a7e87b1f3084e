"""A user's language model with a key `width` and a tied head."""

import jax
from flax import nnx

from learnlab.interfaces import Model


class Wide(Model):
    width: int

    def module(self, schema, rngs):
        return WideModule(self.width, schema.outputs, rngs)


class WideModule(nnx.Module):
    def __init__(self, width, vocabulary, rngs):
        self.embed = nnx.Embed(vocabulary, width, rngs=rngs)
        self.up = nnx.Linear(width, 2 * width, rngs=rngs)
        self.down = nnx.Linear(2 * width, width, rngs=rngs)

    def __call__(self, tokens, hidden):
        h = self.embed(tokens)
        return self.embed.attend(h + self.down(hidden(jax.nn.relu(self.up(h)))))
