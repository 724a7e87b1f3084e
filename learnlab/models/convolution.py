"""A convolution whose derivatives are written in the forms that XLA runs quickly on a CPU.

XLA's own kernel gradient is a convolution with its axes exchanged. That is slow, and 8 to 23 times slower
again inside a loop. Here it is a product of image patches, taken a few images at a time so that they stay in
the processor's cache. Forward and higher derivatives work as usual.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from learnlab._system import hardware

BLOCK_VALUES = 2**18  # in the patches of one block of images


def convolution(fan_in: int, fan_out: int, size: int, stride: int = 1, **options: Any) -> nnx.Conv:
    """A square convolution, padded so that a stride of 1 keeps an image's size."""
    return nnx.Conv(fan_in, fan_out, (size, size), stride, conv_general_dilated=_apply, **options)


def _apply(x: Array, kernel: Array, strides: tuple[int, int], *_: Any, **__: Any) -> Array:
    return (_with_quick_derivatives if hardware.platform() == "cpu" else _plain)(x, kernel, strides[0])


def _plain(x: Array, kernel: Array, stride: int, kernel_axes: str = "HWIO") -> Array:
    axes = ("NHWC", kernel_axes, "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=axes)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _with_quick_derivatives(x: Array, kernel: Array, stride: int) -> Array:
    return _plain(x, kernel, stride)


@functools.partial(_with_quick_derivatives.defjvp, symbolic_zeros=True)
def _derivative(stride: int, primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Any]:
    x, kernel = primals
    terms = (
        # Transposing this for the gradient exchanges the kernel's axes back into the quick order.
        lambda dx: _plain(dx, kernel.swapaxes(2, 3), stride, "HWOI"),
        lambda dk: _by_patches(x, dk, stride),
    )
    parts = [
        term(tangent)
        for term, tangent in zip(terms, tangents, strict=True)
        if not isinstance(tangent, jax.custom_derivatives.SymbolicZero)
    ]
    return _with_quick_derivatives(x, kernel, stride), sum(parts[1:], parts[0])


def _by_patches(x: Array, kernel: Array, stride: int) -> Array:
    count, height, width, _ = x.shape
    size, outputs = kernel.shape[0], kernel.shape[-1]
    rows, columns = -(-height // stride), -(-width // stride)
    padding = jax.lax.padtype_to_pads((height, width), (size, size), (stride, stride), "SAME")
    most = max(1, BLOCK_VALUES // (rows * columns * math.prod(kernel.shape[:3])))
    block = max(divisor for divisor in range(1, most + 1) if count % divisor == 0)

    @functools.partial(jax.checkpoint, prevent_cse=False)  # so that the gradient makes the patches afresh
    def product(images: Array) -> Array:
        padded = jnp.pad(images, ((0, 0), *padding, (0, 0)))
        shifts = [
            jax.lax.slice(
                padded,
                (0, i, j, 0),
                (block, i + (rows - 1) * stride + 1, j + (columns - 1) * stride + 1, x.shape[-1]),
                (1, stride, stride, 1),
            )
            for i in range(size)
            for j in range(size)
        ]
        patches = jnp.concatenate(shifts, axis=-1).reshape(block * rows * columns, -1)
        return patches @ kernel.reshape(-1, outputs)

    return jax.lax.map(product, x.reshape(-1, block, *x.shape[1:])).reshape(count, rows, columns, outputs)
