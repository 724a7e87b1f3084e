"""Notes a model's features, the inputs of its head, as a pass through it is traced."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax
from flax import nnx
from flax.traverse_util import flatten_dict
from jax import Array

from learnlab.interfaces.roles import Roles

_noted: ContextVar[list[Array] | None] = ContextVar("noted", default=None)


@contextlib.contextmanager
def noting_features() -> Iterator[list[Array]]:
    """Gives those of each call of the head. A model may take a batch in parts."""
    noted: list[Array] = []
    token = _noted.set(noted)
    try:
        yield noted
    finally:
        _noted.reset(token)


def is_noting() -> bool:
    return _noted.get() is not None


def note(features: Array) -> Array:
    if (noted := _noted.get()) is not None:
        noted.append(features)
    return features


def watch_head(module: nnx.Module, roles: Roles) -> None:
    """Have the module's head note its inputs, if it is a linear layer."""
    heads = {path[:-1] for path, role in flatten_dict(roles).items() if getattr(role, "name", "") == "head"}
    for path, layer in nnx.iter_modules(module):
        if path in heads and isinstance(layer, nnx.Linear):

            def noting(x: Array, *others: Any, dot: Any = layer.dot_general, **options: Any) -> Array:
                return (dot or jax.lax.dot_general)(note(x), *others, **options)

            layer.dot_general = noting
