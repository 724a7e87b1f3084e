"""Scaled dot-product attention: cuDNN's fused kernel where it applies, and plain XLA operations elsewhere.

The kernel has a value and a reverse-mode gradient, and no other derivative. So forward mode and all higher
derivatives are taken of the XLA form. A method or a monitor need not say that it wants them.
"""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from learnlab._system import hardware
from learnlab.interfaces.mesh import BATCH_AXIS, batch_devices

log = logging.getLogger(__name__)

Attend = Callable[[Array, Array, Array], Array]


def attention(q: Array, k: Array, v: Array, causal: bool, scale: float | None = None) -> Array:
    """Attend over arrays of shape (examples, positions, heads, head width).

    `k` and `v` may have fewer heads, each of which serves a run of the queries' heads. `scale` multiplies the
    logits, and is by default 1 / sqrt(head width).
    """
    scale = scale or 1 / math.sqrt(q.shape[-1])
    plain = functools.partial(_in_xla, causal=causal, scale=scale)
    if not _suits_cudnn(q):
        return plain(q, k, v)
    return with_all_derivatives(functools.partial(_in_cudnn, causal=causal, scale=scale), plain)(q, k, v)


def _suits_cudnn(q: Array) -> bool:
    _, length, _, head_width = q.shape
    if q.dtype != jnp.bfloat16 or length == 1 or (capability := hardware.compute_capability()) < 8:
        return False
    widest = 256 if capability == 9 else 128
    if head_width > widest:
        _warn_of_wide_heads(head_width, widest)
    return head_width <= widest


@functools.cache  # once
def _warn_of_wide_heads(head_width: int, widest: int) -> None:
    log.warning(
        "learnlab: warning: Flash attention takes heads of up to %d features on this GPU, and these have %d. "
        "Attention will be slower, and take more memory. Raise model.heads.",
        *(widest, head_width),
    )


def _in_cudnn(q: Array, k: Array, v: Array, causal: bool, scale: float) -> Array:
    """The kernel wants an even length, and heads of a multiple of 8 features. Zeros fill both."""
    _, length, _, head_width = q.shape
    padding = [(0, 0), (0, length % 2), (0, 0), (0, -head_width % 8)]

    def kernel(*qkv: Array) -> Array:
        q, k, v = (jnp.pad(part, padding) for part in qkv)
        keys = jnp.full(len(q), length, "int32") if length % 2 and not causal else None  # masks the added one
        mixed = jax.nn.dot_product_attention(
            q, k, v, scale=scale, is_causal=causal, key_value_seq_lengths=keys, implementation="cudnn"
        )
        return mixed[:, :length, :, :head_width]

    if batch_devices() == 1:
        return kernel(q, k, v)
    # JAX would partition the kernel by a callback, with which each start misses the compilation cache.
    examples = jax.P(BATCH_AXIS) if len(q) % batch_devices() == 0 else jax.P()
    return jax.shard_map(kernel, in_specs=examples, out_specs=examples, check_vma=False)(q, k, v)


def _in_xla(q: Array, k: Array, v: Array, causal: bool, scale: float) -> Array:
    k, v = (jnp.repeat(part, q.shape[2] // part.shape[2], axis=2) for part in (k, v))
    q, k, v = (part.swapaxes(1, 2) for part in (q, k, v))
    logits = (q @ k.mT).astype(jnp.promote_types(q.dtype, "float32")) * scale
    masked = jnp.where(jnp.tri(q.shape[2], dtype=bool), logits, -jnp.inf) if causal else logits
    return (jax.nn.softmax(masked).astype(v.dtype) @ v).swapaxes(1, 2)


def with_all_derivatives(kernel: Attend, plain: Attend) -> Attend:
    """Join two forms of a function: the value and the gradient are `kernel`'s, and the rest is `plain`'s."""
    attend = jax.custom_jvp(kernel)

    @attend.defjvp
    def value_and_tangent(qkv: Any, tangents: Any) -> tuple[Array, Array]:
        value, pullback = jax.vjp(kernel, *jax.lax.stop_gradient(qkv))
        residuals, structure = jax.tree.flatten(pullback)
        tangent = _TANGENT.bind(*qkv, *tangents, *residuals, plain=plain, pullback=structure)
        return _with_derivatives_of(plain, value, *qkv), tangent

    return attend


def _with_derivatives_of(function: Callable[..., Any], value: Any, *arguments: Any) -> Any:
    """Return `value`, which equals `function(*arguments)`, with that function's derivatives."""
    given = jax.custom_jvp(lambda value, *arguments: value)
    given.defjvp(lambda primals, tangents: jax.jvp(function, primals[1:], tangents[1:]))
    return given(value, *arguments)


# The derivative of attention, as a linear map of the tangents. Its operands are q, k and v, their tangents,
# and the kernel's residuals. Reverse mode only transposes it, which calls the kernel's backward pass.
_TANGENT = Primitive("attention_tangent")


def _tangent(*operands: Array, plain: Attend, pullback: Any) -> Array:
    return jax.jvp(plain, operands[:3], operands[3:6])[1]


def _transposed(cotangent: Any, *operands: Any, plain: Attend, pullback: Any) -> list[Array | None]:
    qkv, residuals, cotangent = operands[:3], operands[6:], ad.instantiate_zeros(cotangent)
    fixed = jax.lax.stop_gradient((list(residuals), cotangent))
    gradients = _with_derivatives_of(
        lambda qkv, cotangent: jax.vjp(plain, *qkv)[1](cotangent),
        pullback.unflatten(fixed[0])(fixed[1]),
        qkv,
        cotangent,
    )
    wanted = [
        g if ad.is_undefined_primal(own) else None for g, own in zip(gradients, operands[3:6], strict=True)
    ]
    return [None] * 3 + wanted + [None] * len(residuals)


def _differentiated(primals: Any, tangents: Any, **params: Any) -> tuple[Array, Array]:
    changes = tuple(map(ad.instantiate_zeros, tangents[:6]))
    return jax.jvp(functools.partial(_tangent, **params), tuple(primals[:6]), changes)


def _batched(operands: Any, axes: Any, **params: Any) -> tuple[Array, int]:
    return jax.vmap(functools.partial(_tangent, **params), tuple(axes))(*operands), 0


_TANGENT.def_impl(_tangent)
_TANGENT.def_abstract_eval(lambda q, *others, **params: q)
mlir.register_lowering(_TANGENT, mlir.lower_fun(_tangent, multiple_results=False))
ad.primitive_transposes[_TANGENT] = _transposed
ad.primitive_jvps[_TANGENT] = _differentiated
batching.primitive_batchers[_TANGENT] = _batched
