"""The role and axes of each parameter of an NNX module, from the types of its layers.

A parameter's own metadata wins, as in `nnx.Param(table, role="embedding")`; so do `input_axes` and
`output_axes`. A layer that `nnx.vmap` or `nnx.scan` has stacked has leading axes beyond its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import jax
from flax import nnx

from learnlab.errors import Refusal
from learnlab.interfaces.roles import Role, RoleName

Path = tuple[Any, ...]

_NORMS = (nnx.BatchNorm, nnx.GroupNorm, nnx.InstanceNorm, nnx.LayerNorm, nnx.RMSNorm)


class LayerRoles(NamedTuple):
    """All that the layers tell. Only a call shows which of them is the head."""

    roles: dict[Path, Role]
    shapes: dict[Path, tuple[int, ...]]
    bare: frozenset[Path]  # the parameters of no Flax layer
    declared: frozenset[Path]  # the parameters whose metadata gives their role

    def with_head(self, used: Sequence[Path], outputs: int) -> dict[Path, Role]:
        """Mark as the head the last matrix to be `used` that has as many `outputs` as the model.

        A tied head stays an embedding, and a head that is declared is the only one.
        """

        def could_be_head(path: Path) -> bool:
            if (role := self.roles.get(path)) is None:
                return False
            *stacked, fan_in, fan_out = role.matrix_shape(self.shapes[path])
            # An embedding that serves as the head is transposed, and so may be a bare matrix.
            is_either_way = role.name == "embedding" or path in self.bare
            return role.is_matrix and not stacked and outputs in (fan_out, fan_in if is_either_way else None)

        roles, last = self.roles, next(filter(could_be_head, reversed(used)), None)
        has_head = any(role.name == "head" for role in roles.values())
        if last is None or has_head or last in self.declared or roles[last].name != "hidden":
            return roles
        return roles | {last: replace(roles[last], name="head")}

    def with_head_by_use(self, used: Sequence[Path]) -> dict[Path, Role]:
        """Where the outputs are not known. A loss that differentiates uses the matrices again, in reverse."""
        matrices = [path for path in used if path in self.roles and self.roles[path].is_matrix]
        if matrices and self.roles[matrices[-1]].name == "embedding":  # a tied head
            return self.roles
        return self.with_last_layer_as_head(list(dict.fromkeys(matrices)))

    def with_last_layer_as_head(self, assigned: Sequence[Path]) -> dict[Path, Role]:
        """Without a call to go by: the last matrix to be `assigned`.

        Beside an embedding, a matrix that writes to the residual stream is no head, which is then tied.
        """
        matrices = [path for path in assigned if self.roles[path].is_matrix]
        outputs = {path: self.roles[path].matrix_shape(self.shapes[path])[-1] for path in matrices}
        widths = {outputs[path] for path in matrices if self.roles[path].name == "embedding"}
        layers = [path for path in matrices if self.roles[path].name == "hidden"]
        if widths:  # a head lies beside the blocks, not in one, and may have been assigned before them
            outermost = min(map(len, matrices))
            layers = [path for path in layers if len(path) == outermost]
        if not layers or outputs[layers[-1]] in widths:
            return self.roles
        return self.with_head(layers[-1:], outputs[layers[-1]])


def uses_in_order(jaxpr: Any, variables: Sequence[Any], *trees: Any) -> tuple[Path, ...]:
    """The path of the parameter at each use in a traced call. `variables` begins with those of `trees`."""
    paths = [parameter_path(path) for tree in trees for path, _ in jax.tree.leaves_with_path(tree)]
    inputs = dict(zip(map(id, variables), paths, strict=False))
    return tuple(inputs[id(v)] for step in jaxpr.eqns for v in step.invars if id(v) in inputs)


def parameter_path(keys: Any) -> Path:
    """A pytree's key path, as Flax spells it."""
    return tuple(getattr(key, "key", key) for key in keys)


def layer_roles(module: nnx.Module) -> LayerRoles:
    """Read a module, which may be abstract."""
    layers = dict(nnx.iter_modules(module))
    nodes = nnx.iter_graph(module)
    params = {path: node for path, node in nodes if isinstance(node, nnx.Param) and hasattr(node, "shape")}
    shapes = {path: tuple(param.shape) for path, param in params.items()}
    roles, stacks = {}, {}
    for path, shape in shapes.items():
        if known := _of_layer(layers.get(path[:-1]), path[-1], len(shape)):
            roles[path], stacked = known
            if roles[path].is_matrix:
                stacks[path] = shape[:stacked]
    bare = frozenset(shapes.keys() - roles.keys())
    for path, shape in shapes.items():
        if path in bare:
            roles[path] = _of_bare_array(shape, _stack_around(path, stacks))
        roles[path] = as_declared(roles[path], params[path].get_metadata(), path, shape)
    declared = frozenset(path for path, param in params.items() if "role" in param.get_metadata())
    return LayerRoles(roles, shapes, bare, declared)


def _of_layer(layer: Any, name: Any, ndim: int) -> tuple[Role, int] | None:
    """The role of one of a Flax layer's own parameters, and the number of axes that stack the layer."""
    if isinstance(layer, _NORMS) or (name == "bias" and layer is not None):
        return Role("vector"), 0
    # Each axis of the layer's own weight: i for an input, o for an output, and b for a batch.
    if isinstance(layer, nnx.Embed) and name == "embedding":
        axes = "io"
    elif name != "kernel":
        return None
    elif isinstance(layer, nnx.Linear):
        axes = "io"
    elif isinstance(layer, nnx.LinearGeneral):
        axes = "b" * len(layer.batch_axis) + "i" * len(layer.in_features) + "o" * len(layer.out_features)
    elif isinstance(layer, nnx.Conv | nnx.ConvTranspose):
        is_transposed = getattr(layer, "transpose_kernel", False)
        axes = "i" * (len(layer.kernel_shape) - 2) + ("oi" if is_transposed else "io")
    elif isinstance(layer, nnx.Einsum):
        axes = _einsum_axes(layer.einsum_str, len(layer.kernel_shape))
    else:
        return None
    if (stacked := ndim - len(axes)) < 0:
        return None
    inputs, outputs = (tuple(stacked + n for n, kind in enumerate(axes) if kind == own) for own in "io")
    if not inputs or not outputs:  # an einsum that only scales
        return Role("vector"), stacked
    window = tuple(range(stacked, ndim - 2)) if isinstance(layer, nnx.Conv | nnx.ConvTranspose) else ()
    return Role("embedding" if name == "embedding" else "hidden", inputs, outputs, window), stacked


def _einsum_axes(equation: str, ndim: int) -> str:
    operands, _, result = equation.replace(" ", "").partition("->")
    inputs, _, kernel = operands.partition(",")
    kernel = kernel.replace("...", "." * (ndim - len(kernel.replace("...", ""))))
    return "".join("i" if axis not in result else "b" if axis in inputs else "o" for axis in kernel)


def _stack_around(path: Path, stacks: Mapping[Path, tuple[int, ...]]) -> tuple[int, ...]:
    """The stacked axes that all Flax layers share in the nearest submodule above `path` that has any."""
    for depth in range(len(path) - 1, 0, -1):
        if shared := {stack for other, stack in stacks.items() if other[:depth] == path[:depth]}:
            return shared.pop() if len(shared) == 1 else ()
    return ()


def _of_bare_array(shape: tuple[int, ...], stack: tuple[int, ...]) -> Role:
    stacked = len(stack) if shape[: len(stack)] == stack else 0
    # As a class token of shape (1, 1, width) is. A matrix with one output has that axis last.
    is_broadcast = all(size == 1 for size in shape[stacked:-1])
    return Role("vector") if is_broadcast else Role.from_shape(shape, stacked)


def as_declared(role: Role, metadata: Mapping[str, Any], path: Path, shape: tuple[int, ...]) -> Role:
    if not metadata.keys() & {"role", "input_axes", "output_axes"}:
        return role
    where = f"The parameter {'.'.join(map(str, path))}, of shape {shape},"
    name = metadata.get("role", role.name if role.is_matrix else "hidden")
    if name not in get_args(RoleName):
        raise Refusal(f"{where} has role={name!r}. The roles are {', '.join(get_args(RoleName))}.")
    if name == "vector":
        return Role("vector")
    usual = role if role.is_matrix else Role.from_shape(shape)
    inputs, outputs = (tuple(metadata.get(key, getattr(usual, key))) for key in ("input_axes", "output_axes"))
    axes = [*inputs, *outputs]
    if not inputs or not outputs or len(set(axes) & set(range(len(shape)))) < len(axes):
        raise Refusal(
            f"{where} has input_axes={inputs} and output_axes={outputs}. A matrix needs some of each, all "
            "different, and counted from 0."
        )
    return Role(name, inputs, outputs, tuple(axis for axis in role.window_axes if axis in inputs))
