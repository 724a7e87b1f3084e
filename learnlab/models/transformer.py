"""A pre-norm transformer in GPT-2's form: learnt positions, GELU, and a hidden layer four times the width.

On tokens it is causal. To predict the next one, its output layer is its embedding. On images it takes square
patches, which all see each other. Where an example has one target, it answers from the mean over positions.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Params, Schema, Unused
from learnlab.models import pretrained
from learnlab.models.layers import Hidden, output_layer
from learnlab.models.transformer_layers import (
    DEVIATION,
    Block,
    LayerNorm,
    PatchEmbedding,
    TransformerBase,
    embedded,
    in_parallel,
    linear,
    token_logits,
)
from learnlab.settings import Auto, Count

PATCHES_A_SIDE = 4  # with patch=auto


class Transformer(TransformerBase):
    unused_settings = (
        Unused(("model.patch",), "the inputs are tokens", lambda self, problem, _: problem.schema.vocabulary),
    )

    patch: Count | Auto
    tied_head: bool = True  # of a language model. Pretrained weights may bring a head of their own.

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        is_sequence = schema.vocabulary and len(schema.shape) == 1
        if not is_sequence and (len(schema.shape) != 3 or schema.positions):
            raise Refusal(
                f"model=transformer needs rows of token ids, or images with one target each, and these "
                f"inputs have shape {schema.shape}. For a table use model=mlp, and for a text dataset=corpus."
            )
        if is_sequence and schema.positions not in (None, schema.shape[0]):
            raise Refusal(
                f"model=transformer answers at each of {schema.shape[0]} tokens, not {schema.positions}."
            )
        if self.width % self.heads:
            raise Refusal(f"model.width={self.width} must be a multiple of model.heads={self.heads}.")
        self.check_depth()
        return _Module(self, schema, rngs)

    def at_width(self, width: int) -> Self:
        return replace(self, width=width, heads=1)

    def start(self, schema: Schema, examples: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Params:
        return pretrained.weights(self.pretrained, "transformer", self, schema) if self.pretrained else {}


class _Module(nnx.Module):
    def __init__(self, model: Transformer, schema: Schema, rngs: nnx.Rngs) -> None:
        width, self.is_pooled = model.width, not schema.positions
        # With a tied output layer, larger embeddings would make each token predict itself at the start.
        small = nnx.initializers.normal(DEVIATION)
        if schema.vocabulary:
            self.inputs = nnx.Embed(schema.vocabulary, width, embedding_init=small, rngs=rngs)
            length = schema.shape[0]
        else:
            patch = _patch(model, schema)
            self.inputs = PatchEmbedding(patch, schema.shape[2], width, rngs)
            length = math.prod(-(-side // patch) for side in schema.shape[:2])
        self.positions = nnx.Embed(length, width, embedding_init=small, rngs=rngs)
        self.dropout = nnx.Dropout(model.dropout, rngs=rngs)
        self.blocks = nnx.List(Block(model, bool(schema.vocabulary), rngs) for _ in range(model.layers))
        self.norm = LayerNorm(width)
        self.output: nnx.Linear | None
        if not schema.next_token:
            self.output = output_layer(width, schema.outputs, small, rngs)
        elif model.tied_head:
            self.output = None
        else:
            self.output = linear(width, schema.outputs, DEVIATION, rngs, bias=False)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        return in_parallel(lambda part: self._scores(part, hidden), x)

    def _scores(self, x: Array, hidden: Hidden) -> Array:
        h = embedded(self.inputs, x) if self.output is None else self.inputs(x)
        h = self.dropout(h + self.positions.embedding[...])
        count, length, width = h.shape
        h = h.reshape(-1, width)  # a row per token
        for block in self.blocks:
            h = block(h, length, hidden)
        h = self.norm(h)
        if self.is_pooled:
            h = jnp.mean(h.reshape(count, length, width), axis=1)
        scores = token_logits(h, self.inputs.embedding[...].T) if self.output is None else self.output(h)
        return scores if self.is_pooled else scores.reshape(count, length, -1)


def _patch(model: Transformer, schema: Schema) -> int:
    longest = max(schema.shape[:2])
    if model.patch == "auto":
        return min(16, -(-longest // PATCHES_A_SIDE))
    if model.patch > longest:
        raise Refusal(f"model.patch={model.patch} is more than the images' {longest} pixels a side.")
    return model.patch
