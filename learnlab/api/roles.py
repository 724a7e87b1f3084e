"""The roles of a module's parameters, for a training loop of the user's own."""

from typing import Any

import jax
from flax import nnx

from learnlab.models.roles import layer_roles, parameter_path, uses_in_order


def roles(module: nnx.Module, *inputs: Any) -> nnx.State:
    """Label each parameter of a Flax NNX module as `embedding`, `hidden`, `head` or `vector`.

    Args:
        module: The module.
        inputs: Arguments for one call of it, which is only traced. The head is then the last matrix to be
            used that has the model's outputs, as in `learnlab train`. Without them it is the last layer to
            be assigned, unless that has an embedding's width.

    Returns:
        The labels, in the form of `nnx.state(module, nnx.Param)`, as `optax.partition` takes them.

    Examples:
        >>> from flax import nnx
        >>> model = nnx.Sequential(nnx.Linear(4, 8, rngs=nnx.Rngs(0)), nnx.Linear(8, 3, rngs=nnx.Rngs(1)))
        >>> layers = nnx.to_pure_dict(learnlab.roles(model))["layers"]
        >>> layers[1]
        {'bias': 'vector', 'kernel': 'head'}
    """
    known = layer_roles(module)
    parts: Any = nnx.split(module, nnx.Param, ...)
    definition, params, rest = parts
    if inputs:
        pure = nnx.to_pure_dict(params)
        call = lambda own: nnx.merge(definition, own, rest, copy=True)(*inputs)  # noqa: E731
        traced, logits = jax.make_jaxpr(call, return_shape=True)(pure)
        found = known.with_head(uses_in_order(traced.jaxpr, traced.jaxpr.invars, pure), logits.shape[-1])
    else:
        found = known.with_last_layer_as_head([path for path in _assigned(module) if path in known.roles])
    return jax.tree.map_with_path(lambda path, _: found[parameter_path(path[:-1])].name, params)


def _assigned(node: Any, path: tuple[Any, ...] = ()) -> list[tuple[Any, ...]]:
    """The paths of the parameters, in the order in which their modules were assigned."""
    if isinstance(node, nnx.Param):
        return [path]
    if isinstance(node, nnx.List | list | tuple):
        children: Any = enumerate(node)
    else:
        children = (
            vars(node) if isinstance(node, nnx.Module) else node if isinstance(node, dict) else {}
        ).items()
    return [found for name, child in children for found in _assigned(child, (*path, name))]
