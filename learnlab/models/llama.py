"""A decoder in Llama's form: pre-norm blocks with RMSNorm, RoPE, grouped-query attention and SwiGLU.

Each choice on which papers differ is a key. Every layer has matrices of its own, as optimizers expect. A deep
model stacks them inside the call and scans over them, so that one block is compiled.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from flax import nnx
from jax import Array

from learnlab._system import hardware
from learnlab.errors import Refusal
from learnlab.interfaces import Params, Schema
from learnlab.interfaces.mesh import gathering_twice, is_fsdp, replicate
from learnlab.interfaces.needs import TEXT
from learnlab.models import pretrained
from learnlab.models.attention import attention
from learnlab.models.layers import Hidden, unchanged
from learnlab.models.transformer_layers import (
    DEVIATION,
    TransformerBase,
    attention_scale,
    branch,
    embedded,
    gelu,
    in_parallel,
    linear,
    rms_normalized,
    token_logits,
)
from learnlab.settings import Auto, Count, Positive, PositiveOrAuto

# With scan=auto, the most layers that are unrolled. That runs faster, and takes longer to compile.
# FSDP always scans, which gathers one layer at a time.
MOST_UNROLLED_ON_CPU, MOST_UNROLLED = 8, 24

Drop = Callable[[Array], Array]


class Llama(TransformerBase):
    requires = (TEXT,)
    gathers_itself = "blocks"

    kv_heads: Count | Auto
    mlp_width: Count | Auto
    activation: Literal["swiglu", "relu2", "gelu"]
    qk_norm: bool
    tied_head: bool
    bias: bool
    embedding_norm: bool
    norm_eps: Positive
    rope_base: Positive
    rope_fraction: Annotated[float, pydantic.Field(gt=0, le=1)]
    rope_scaling: tuple[Positive, Positive, Positive, Positive] | None
    attention_scale: PositiveOrAuto
    logit_cap: Positive | None
    init: Literal["normal", "zero_outputs"]
    remat: bool
    scan: bool | Auto

    @property
    def key_heads(self) -> int:
        return self.heads if self.kv_heads == "auto" else self.kv_heads

    @property
    def inner_width(self) -> int:
        """`auto` gives the MLP at most 8 width^2 weights, as in GPT-2, at a width that suits kernels."""
        if self.mlp_width != "auto":
            return self.mlp_width
        if self.activation != "swiglu":
            return 4 * self.width
        multiple = 64 if self.width >= 512 else 16
        return max(multiple, 8 * self.width // 3 // multiple * multiple)

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        if self.width % (2 * self.heads):
            raise Refusal(
                f"model.width={self.width} must be a multiple of twice model.heads={self.heads}, since RoPE "
                "rotates a head's features in pairs."
            )
        if self.heads % self.key_heads:
            raise Refusal(f"model.heads={self.heads} must be a multiple of model.kv_heads={self.kv_heads}.")
        self.check_depth()
        if self.tied_head and self.logit_cap and self.mup_growth.width != 1:
            raise Refusal("Under muP, model.tied_head does not go with model.logit_cap. Leave one unset.")
        return _Decoder(self, schema, rngs)

    def at_width(self, width: int) -> Self:
        inner: Any = "auto" if self.mlp_width == "auto" else max(1, self.mlp_width * width // self.width)
        return replace(self, width=width, heads=self.heads // self.key_heads, kv_heads=1, mlp_width=inner)

    def start(self, schema: Schema, examples: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Params:
        return pretrained.weights(self.pretrained, "llama", self, schema) if self.pretrained else {}

    def rope_frequencies(self) -> np.ndarray:
        """Radians a position, for each pair of a head's features. Those beyond `rope_fraction` have 0."""
        pairs = self.head_width // 2
        rotated = max(1, round(self.rope_fraction * pairs))
        frequencies = self.rope_base ** -(np.arange(rotated) / rotated)
        if self.rope_scaling:  # Llama 3 slows the pairs that turn only a few times in its first context
            factor, fewest_turns, most_turns, context = self.rope_scaling
            kept = np.interp(context * frequencies / (2 * np.pi), [fewest_turns, most_turns], [0, 1])
            frequencies *= kept + (1 - kept) / factor
        return np.pad(frequencies, (0, pairs - rotated))


class _Norm(nnx.Module):
    def __init__(self, model: Llama) -> None:
        self.eps, self.scale = float(model.norm_eps), nnx.Param(jnp.ones(model.width, "float32"))

    def __call__(self, h: Array) -> Array:
        return rms_normalized(h, self.eps) * self.scale[...]


def _linear(model: Llama, inputs: int, outputs: int, rngs: nnx.Rngs, is_output: bool = False) -> nnx.Linear:
    """An output matrix is one that adds to the residual stream."""
    if model.init == "normal":
        deviation = model.residual_deviation if is_output else DEVIATION
    else:
        deviation = 0.0 if is_output else math.sqrt(1 / (3 * inputs))
    return linear(inputs, outputs, deviation, rngs, model.bias)


class _Block(nnx.Module):
    def __init__(self, model: Llama, rngs: nnx.Rngs) -> None:
        width, inner, keys = model.width, model.inner_width, model.key_heads * model.head_width
        self.activation, self.qk_norm = model.activation, model.qk_norm
        self.scale = attention_scale(model.attention_scale, model.head_width, model.mup_growth.head_width)
        self.depth = model.mup_growth.depth
        self.attention_norm, self.mlp_norm = _Norm(model), _Norm(model)
        self.query, self.key, self.value = (_linear(model, width, own, rngs) for own in (width, keys, keys))
        self.projection = _linear(model, width, width, rngs, is_output=True)
        self.gate = _linear(model, width, inner, rngs) if model.activation == "swiglu" else None
        self.up = _linear(model, width, inner, rngs)
        self.down = _linear(model, inner, width, rngs, is_output=True)

    def __call__(self, h: Array, angles: np.ndarray, hidden: Hidden, drops: tuple[Drop, Drop]) -> Array:
        """`h` has a row for each token of each example, and `angles` one for each position."""
        length, normal = len(angles), self.attention_norm(h)
        q, k, v = (
            layer(normal).reshape(len(h) // length, length, -1, 2 * angles.shape[1])
            for layer in (self.query, self.key, self.value)
        )
        if self.qk_norm:
            q, k = (rms_normalized(part, self.attention_norm.eps) for part in (q, k))
        mixed = attention(_rotated(q, angles), _rotated(k, angles), v, causal=True, scale=self.scale)
        h += branch(drops[0](self.projection(mixed.reshape(h.shape))), self.depth)
        normal = self.mlp_norm(h)
        inner = self.up(normal)
        if self.gate is not None:
            inner *= jax.nn.silu(self.gate(normal))
        else:
            inner = gelu(inner) if self.activation == "gelu" else jnp.square(jax.nn.relu(inner))
        inner = hidden(inner.reshape(len(q), length, -1)).reshape(inner.shape)
        return h + branch(drops[1](self.down(inner)), self.depth)


def _blocks(model: Llama, rngs: nnx.Rngs) -> nnx.List:
    """Their weights are drawn in a scan, so that one block's initializers are compiled."""
    streams, definitions = nnx.graphdef(rngs), []

    def draw(state: Any, _: None) -> tuple[Any, Any]:
        own = nnx.merge(streams, state, copy=True)
        definition, weights = nnx.split(_Block(model, own))
        definitions.append(definition)
        return nnx.state(own), weights

    state, stacked = jax.lax.scan(draw, nnx.state(rngs), length=model.layers)
    nnx.update(rngs, state)
    layers = (jax.tree.map(operator.itemgetter(number), stacked) for number in range(model.layers))
    return nnx.List(nnx.merge(definitions[0], weights) for weights in layers)


def _rotated(x: Array, angles: np.ndarray) -> Array:
    """RoPE. Feature i of a head is paired with feature i + head width / 2."""
    dtype = jnp.promote_types(x.dtype, "float32")
    cos, sin = (jnp.asarray(function(angles)[:, None], dtype) for function in (np.cos, np.sin))
    first, second = jnp.split(x.astype(dtype), 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


class _Decoder(nnx.Module):
    def __init__(self, model: Llama, schema: Schema, rngs: nnx.Rngs) -> None:
        self.frequencies = tuple(model.rope_frequencies().tolist())
        self.logit_cap, self.remat = model.logit_cap and float(model.logit_cap), model.remat
        self.scan = model.scan
        # With a tied head, larger embeddings would make each token predict itself at the start.
        is_small = model.init == "normal" or model.tied_head
        initializer = nnx.initializers.normal(DEVIATION if is_small else 1.0)
        self.inputs = nnx.Embed(schema.outputs, model.width, embedding_init=initializer, rngs=rngs)
        self.embedding_norm = _Norm(model) if model.embedding_norm else None
        self.dropout = nnx.Dropout(float(model.dropout))
        self.blocks = _blocks(model, rngs)
        self.norm = _Norm(model)
        is_zero = model.init == "zero_outputs"
        self.output = None if model.tied_head else _linear(model, model.width, schema.outputs, rngs, is_zero)

    def __call__(self, x: Array, hidden: Hidden, rngs: nnx.Rngs) -> Array:
        # A regularizer gives each layer a key of its own, so under one the layers cannot share a trace.
        probe = jnp.zeros((1, 1, 1))
        hidden = unchanged if hidden(probe) is probe else hidden
        return in_parallel(lambda part: self._logits(part, hidden, rngs()), x)

    def _logits(self, x: Array, hidden: Hidden, key: Array) -> Array:
        keys = jax.random.split(key, (1 + len(self.blocks), 2))
        h = embedded(self.inputs, x.reshape(-1)) if self.output is None else self.inputs(x.reshape(-1))
        h = self._drop(keys[0, 0])(h if self.embedding_norm is None else self.embedding_norm(h))
        angles = np.outer(np.arange(x.shape[1]), self.frequencies)
        h = self.norm(self._through_blocks(h, angles, hidden, keys[1:]))
        if self.output is None:
            logits = token_logits(h, self.inputs.embedding[...].T)
        else:
            logits = token_logits(h, self.output.kernel[...])
            logits = logits if self.output.bias is None else logits + self.output.bias[...]
        if self.logit_cap:
            logits = logits.astype(jnp.promote_types(logits.dtype, "float32"))
            logits *= jax.lax.rsqrt(1 + jnp.square(logits / self.logit_cap))
        return logits.reshape(*x.shape, -1)

    def _through_blocks(self, h: Array, angles: np.ndarray, hidden: Hidden, keys: Array) -> Array:
        definition, layers = nnx.graphdef(self.blocks[0]), [nnx.state(block) for block in self.blocks]
        most = MOST_UNROLLED_ON_CPU if hardware.platform() == "cpu" else MOST_UNROLLED
        scans = hidden is unchanged and (
            len(layers) > most or is_fsdp() if self.scan == "auto" else self.scan
        )

        def traced_afresh() -> Callable[[Array, Any], tuple[Array, None]]:
            def apply(h: Array, layer: Any) -> tuple[Array, None]:
                weights, (first, second) = layer
                block = nnx.merge(definition, replicate(weights))
                return block(h, angles, hidden, (self._drop(first), self._drop(second))), None

            if self.remat:
                return jax.checkpoint(apply, prevent_cse=not scans)
            return gathering_twice(apply) if scans and is_fsdp() else apply

        if scans:
            stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *layers)
            return jax.lax.scan(traced_afresh(), h, (stacked, keys))[0]
        shared = jax.jit(traced_afresh())
        for layer in zip(layers, keys, strict=True):
            h = (shared if hidden is unchanged else traced_afresh())(h, layer)[0]
        return h

    def _drop(self, key: Array) -> Drop:
        return lambda h: self.dropout(h, rngs=key)
