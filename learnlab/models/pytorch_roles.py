"""The role and axes of each parameter of a `torch.nn.Module`, from the types of its layers.

A parameter's own attributes win, as in `weight.role = "embedding"`; so do `input_axes` and `output_axes`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import torch
from torch import nn

from learnlab.interfaces.roles import Role
from learnlab.models.roles import LayerRoles, Path, as_declared

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


class UsesInOrder(torch.overrides.TorchFunctionMode):
    """Notes in `paths` each use that the enclosed code makes of a module's parameters."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self._known = {id(own): tuple(name.split(".")) for name, own in module.named_parameters()}
        self.paths: list[Path] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if any(isinstance(own, torch.Tensor) for own in (result if isinstance(result, tuple) else [result])):
            given = jax.tree.leaves([args, list((kwargs or {}).values())], lambda own: isinstance(own, dict))
            self.paths += [self._known[id(own)] for own in given if id(own) in self._known]
        return result


def module_roles(module: nn.Module, used: Sequence[Path]) -> dict[str, Role]:
    """By name. A weight that an embedding shares is an embedding, whichever layer has its name."""
    layers = dict(module.named_modules())
    tables = {id(own.weight) for own in layers.values() if isinstance(own, nn.Embedding | nn.EmbeddingBag)}
    params = {tuple(name.split(".")): own for name, own in module.named_parameters()}
    shapes, roles = {path: tuple(own.shape) for path, own in params.items()}, {}
    for path, own in params.items():
        layer = layers[".".join(path[:-1]).partition("parametrizations")[0].removesuffix(".")]
        role = (
            Role("embedding", (0,), (1,)) if id(own) in tables else _of_layer(layer, path[-1], shapes[path])
        )
        roles[path] = as_declared(role, vars(own), path, shapes[path])
    declared = frozenset(path for path, own in params.items() if "role" in vars(own))
    known = LayerRoles(roles, shapes, frozenset(), declared).with_head_by_use(used)
    return {".".join(path): replace(role, is_pytorchs=True) for path, role in known.items()}


def _of_layer(layer: nn.Module, name: str, shape: tuple[int, ...]) -> Role:
    axes, is_weight = tuple(range(len(shape))), name == "weight"
    is_elementwise = not is_weight and (sum(size > 1 for size in shape) < 2 or shape[0] == 1)
    if len(shape) < 2 or is_elementwise or "bias" in name or isinstance(layer, nn.LayerNorm | nn.RMSNorm):
        return Role("vector")
    if isinstance(layer, _CONVOLUTIONS):
        inputs, outputs = (0, 1) if layer.transposed else (1, 0)
        return Role("hidden", (inputs, *axes[2:]), (outputs,), axes[2:])
    if isinstance(layer, nn.Bilinear):
        return Role("hidden", axes[1:], (0,))
    if type(layer).__name__ == "Conv1D":  # the linear layer of transformers' GPT-2
        return Role("hidden", (0,), (1,))
    return Role("hidden", axes[-1:], axes[-2:-1])  # (out, in), after any axes that stack experts
