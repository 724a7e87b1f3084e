"""What transformers share. GELU and the norms have derivatives of their own, which store and read less."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from learnlab._system import hardware
from learnlab.errors import Refusal
from learnlab.interfaces import Model
from learnlab.interfaces.mesh import batch_devices
from learnlab.interfaces.model import Size
from learnlab.models.attention import attention
from learnlab.models.features import note
from learnlab.models.layers import Hidden
from learnlab.settings import Count, Fraction

MAX_LAYERS = 200
DEVIATION = 0.02  # of the first weights, as in GPT-2
EPSILON = 1e-5  # of the norm, as in GPT-2
PARALLEL_VALUES = 512  # the fewest inputs in a batch that a CPU takes as two halves
_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715  # of GELU's approximation by tanh


class TransformerBase(Model):
    """The keys of every transformer."""

    mup_blocks = "blocks"

    layers: Count
    heads: Count
    width: Count
    dropout: Fraction
    pretrained: str | None

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def residual_deviation(self) -> float:
        """GPT-2's, of the first weights of a matrix that adds to the residual stream."""
        return DEVIATION / math.sqrt(2 * self.layers / self.mup_growth.depth)

    def check_depth(self) -> None:
        if self.layers > MAX_LAYERS:
            raise Refusal(f"model.layers={self.layers} is above the limit of {MAX_LAYERS}.")

    def mup_size(self) -> Size:
        return Size(self.width, self.layers, self.heads)

    def own_tokenizer(self) -> str | None:
        return self.pretrained


class Block(nnx.Module):
    """Dropout acts on what each half adds to the stream. Fused attention has none on its weights."""

    def __init__(self, model: TransformerBase, causal: bool, rngs: nnx.Rngs) -> None:
        width, growth = model.width, model.mup_growth
        self.heads, self.causal = model.heads, causal
        self.scale, self.depth = attention_scale("auto", model.head_width, growth.head_width), growth.depth
        self.attention_norm, self.mlp_norm = LayerNorm(width), LayerNorm(width)
        self.qkv = linear(width, 3 * width, DEVIATION, rngs)
        self.projection = linear(width, width, model.residual_deviation, rngs)
        self.up = linear(width, 4 * width, DEVIATION, rngs)
        self.down = linear(4 * width, width, model.residual_deviation, rngs)
        self.dropout = nnx.Dropout(model.dropout, rngs=rngs)

    def __call__(self, h: Array, length: int, hidden: Hidden) -> Array:
        """`h` has a row for each token of each example."""
        parts = jnp.split(self.qkv(self.attention_norm(h)), 3, axis=1)
        q, k, v = (part.reshape(len(h) // length, length, self.heads, -1) for part in parts)
        mixed = attention(q, k, v, self.causal, self.scale)
        h += branch(self.dropout(self.projection(mixed.reshape(h.shape))), self.depth)
        inner = gelu(self.up(self.mlp_norm(h)))
        inner = hidden(inner.reshape(len(q), length, -1)).reshape(inner.shape)
        return h + branch(self.dropout(self.down(inner)), self.depth)


class LayerNorm(nnx.Module):
    def __init__(self, width: int) -> None:
        self.scale, self.bias = nnx.Param(jnp.ones(width, "float32")), nnx.Param(jnp.zeros(width, "float32"))

    def __call__(self, h: Array) -> Array:
        standard = standardized(h.astype(jnp.promote_types(h.dtype, "float32")))
        return standard.astype(h.dtype) * self.scale[...] + self.bias[...]


class PatchEmbedding(nnx.Embed):
    """A linear map of each square patch. Zeros fill those at the right and bottom edges."""

    def __init__(self, patch: int, channels: int, width: int, rngs: nnx.Rngs) -> None:
        values = patch * patch * channels
        super().__init__(values, width, embedding_init=nnx.initializers.normal(0.1 / values**0.5), rngs=rngs)
        self.patch = patch

    def __call__(self, images: Array) -> Array:  # type: ignore[override]
        (count, height, width, channels), patch = images.shape, self.patch
        padded = jnp.pad(images, [(0, 0), (0, -height % patch), (0, -width % patch), (0, 0)])
        patches = padded.reshape(count, -(-height // patch), patch, -1, patch, channels).swapaxes(2, 3)
        return patches.reshape(count, -1, patch * patch * channels) @ self.embedding[...]


def linear(inputs: int, outputs: int, deviation: float, rngs: nnx.Rngs, bias: bool = True) -> nnx.Linear:
    initializer = nnx.initializers.normal(deviation)
    return nnx.Linear(inputs, outputs, use_bias=bias, kernel_init=initializer, rngs=rngs)


def attention_scale(given: Any, head_width: int, growth: float) -> float | None:
    """What multiplies attention's logits; None for the usual. Under muP it falls as a head widens."""
    if given == "auto":
        return None if growth == 1 else 1 / math.sqrt(head_width * growth)
    return float(given) / growth


def branch(added: Array, depth_growth: float) -> Array:
    """What a block adds to the residual stream. Under muP it falls with the depth."""
    return added if depth_growth == 1 else added / depth_growth


def embedded(table: nnx.Embed, ids: Array) -> Array:
    """`table(ids)`, for a table that may also be the head.

    Without the added axis, XLA scatters this gradient into the head's, and then reduces that across devices
    at each micro-batch.
    """
    return jnp.take(table.embedding[...][:, None], ids, axis=0)[..., 0, :]


def token_logits(h: Array, head: Array) -> Array:
    """`h @ head`, in the precision of its factors. The loss takes its log-sum-exp in float32.

    Float32 logits from bfloat16 factors would double the largest array of a step, and make both of its
    backward matrix multiplications float32.
    """
    return note(h) @ head


def in_parallel(function: Callable[[Array], Array], x: Array) -> Array:
    """`function(x)`, for one that treats examples apart.

    A CPU's cores share each small operation badly, so it gets two halves, which it runs side by side.
    """
    if hardware.platform() != "cpu" or batch_devices() > 1 or len(x) < 2 or x.size < PARALLEL_VALUES:
        return function(x)
    return jnp.concatenate([function(half) for half in jnp.array_split(x, 2)])


@jax.custom_jvp
def gelu(z: Array) -> Array:
    return z * _gate(z)


@gelu.defjvp
def _gelu_and_change(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    z, gate = primals[0], _gate(primals[0])
    return z * gate, tangents[0] * (gate + 2 * _SLOPE * z * gate * (1 - gate) * (1 + 3 * _CUBIC * z * z))


def _gate(z: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(z * (_SLOPE + _SLOPE * _CUBIC * z * z))


@jax.custom_jvp
def standardized(h: Array) -> Array:
    """Each row, at mean 0 and variance 1."""
    return _standardized(h)[0]


@standardized.defjvp
def _standardized_and_change(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (standard, factor), change = _standardized(primals[0]), tangents[0]
    return standard, factor * (change - _row_means(change) - standard * _row_means(standard * change))


def _standardized(h: Array) -> tuple[Array, Array]:
    centred = h - _row_means(h)
    factor = jax.lax.rsqrt(_row_means(centred * centred) + EPSILON)
    return centred * factor, factor


def rms_normalized(h: Array, eps: float) -> Array:
    """Divide the last axis by its root mean square, which is taken in float32 at least."""
    return _rms_normalized(h.astype(jnp.promote_types(h.dtype, "float32")), eps).astype(h.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _rms_normalized(h: Array, eps: float) -> Array:
    return h * jax.lax.rsqrt(_row_means(h * h) + eps)


@_rms_normalized.defjvp
def _rms_normalized_and_change(
    eps: float, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (h,), (change,) = primals, tangents
    factor = jax.lax.rsqrt(_row_means(h * h) + eps)
    normal = h * factor
    return normal, factor * (change - normal * _row_means(normal * change))


def _row_means(h: Array) -> Array:
    return h.mean(axis=-1, keepdims=True)
