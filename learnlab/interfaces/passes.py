"""Marks each pass through a model in traced code, so that the engine can count what a step costs.

The mark is an identity that compiles to nothing. Differentiating it leaves a mark on the derivative too, and
`vmap` multiplies its examples. Its cost is in forward passes of one example: a derivative, forward or
backward, costs two. So a gradient costs three.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

PASSES_PER_GRADIENT = 3

mark = Primitive("model_pass")
_share: ContextVar[float] = ContextVar("share", default=1.0)


def model_pass(output: Array, examples: int) -> Array:
    """Return a model's `output`, marked as the result of a pass over this many examples."""
    return mark.bind(output, cost=examples * _share.get())


@contextlib.contextmanager
def discounted(share: float) -> Iterator[None]:
    """Count only this share of the examples in the enclosed passes. The others are padding."""
    token = _share.set(share * _share.get())
    try:
        yield
    finally:
        _share.reset(token)


def _differentiated(values: Any, tangents: Any, cost: float) -> tuple[Array, Any]:
    """A derivative's mark takes the pass that it needs as a second operand, which keeps that pass alive."""
    output = mark.bind(*values, cost=cost)
    if isinstance(tangents[0], ad.Zero):
        return output, tangents[0]
    is_derivative = len(values) > 1
    return output, mark.bind(tangents[0], output, cost=cost if is_derivative else 2 * cost)


def _transposed(cotangent: Any, tangent: Any, output: Array, cost: float) -> list[Any]:
    return [cotangent if isinstance(cotangent, ad.Zero) else mark.bind(cotangent, output, cost=cost), None]


def _mapped(values: Any, axes: Any, cost: float) -> tuple[Array, int | None]:
    size = 1 if axes[0] is None else values[0].shape[axes[0]]
    return mark.bind(*values, cost=size * cost), axes[0]


mark.def_impl(lambda output, *_, cost: output)
mark.def_abstract_eval(lambda output, *_, cost: output)
mlir.register_lowering(mark, lambda context, output, *_, cost: [output])
ad.primitive_jvps[mark] = _differentiated
ad.primitive_transposes[mark] = _transposed
batching.primitive_batchers[mark] = _mapped
