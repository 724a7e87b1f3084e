"""A PyTorch optimizer's state as arrays of bytes and a JSON outline, so that a checkpoint holds no pickle.

It covers `state`, the parameter groups, and the optimizer's own attributes, where authors often keep a step
counter. `load_state_dict` would miss those, and would cast each tensor to its parameter's dtype.
"""

import contextlib
import json
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from learnlab.errors import Refusal

_OUTLINE = "outline"
_PYTORCHS_OWN = ("state", "param_groups", "defaults")


class _Unsavable(Exception):
    pass


def saved(optimizers: Sequence[torch.optim.Optimizer]) -> dict[str, np.ndarray]:
    """A group's entry or an attribute of another type, such as a function, is left to the constructor."""
    arrays: dict[str, np.ndarray] = {}

    def savable(entries: Mapping[Any, Any]) -> dict[str, Any]:
        outline = {}
        for name, value in entries.items():
            with contextlib.suppress(_Unsavable):
                outline[name] = _encoded(value, arrays)
        return outline

    outlines = []
    for optimizer in optimizers:
        try:
            states = [_encoded(optimizer.state.get(weight, {}), arrays) for weight in _weights(optimizer)]
        except _Unsavable as error:
            raise Refusal(
                f"{type(optimizer).__name__} keeps a {error} in its state, which a checkpoint cannot hold. "
                "Keep tensors, numbers and strings there, and lists and dictionaries of them."
            ) from error
        own = {n: v for n, v in vars(optimizer).items() if n not in _PYTORCHS_OWN and "hook" not in n}
        others = {key: value for key, value in optimizer.state.items() if isinstance(key, str)}
        outlines.append([states, list(map(savable, optimizer.param_groups)), savable(own), savable(others)])
    return arrays | {_OUTLINE: np.frombuffer(json.dumps(outlines).encode(), np.uint8)}


def restore(optimizers: Sequence[torch.optim.Optimizer], arrays: Mapping[str, np.ndarray]) -> None:
    """The inverse of `saved`, into optimizers that were just made."""
    for optimizer, outline in zip(optimizers, json.loads(arrays[_OUTLINE].tobytes()), strict=True):
        (states, groups, own, others), device = outline, _weights(optimizer)[0].device
        for weight, state in zip(_weights(optimizer), states, strict=True):
            optimizer.state[weight] = _decoded(state, arrays, device)
        holders: list[Any] = [*optimizer.param_groups, vars(optimizer), optimizer.state]
        for holder, entries in zip(holders, (*groups, own, others), strict=True):
            holder.update({name: _decoded(value, arrays, device) for name, value in entries.items()})


def _weights(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _encoded(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON, in which all but a plain value is a list that begins with its kind. Adds tensors to `arrays`."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
        name = str(len(arrays))
        content = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        arrays[name] = np.append(content, np.uint8(0))  # a copy, and never empty, which Orbax cannot store
        return [
            "tensor",
            name,
            str(value.dtype).removeprefix("torch."),
            value.shape,
            value.stride(),
            value.is_cpu,
        ]
    if type(value) is dict:
        return ["dict", *([_encoded(part, arrays) for part in item] for item in value.items())]
    if type(value) in (list, tuple, deque):
        return [
            type(value).__name__,
            getattr(value, "maxlen", None),
            *(_encoded(own, arrays) for own in value),
        ]
    raise _Unsavable(type(value).__name__)


def _decoded(node: Any, arrays: Mapping[str, np.ndarray], device: torch.device) -> Any:
    if not isinstance(node, list):
        return node
    kind, *parts = node
    if kind == "tensor":
        name, dtype, shape, strides, is_on_cpu = parts
        own: Any = {"dtype": getattr(torch, dtype), "device": "cpu" if is_on_cpu else device}
        # With the strides that it had, since a matrix multiplication's rounding depends on them.
        tensor = torch.empty_strided(shape, strides, **own) if 0 not in strides else torch.empty(shape, **own)
        if not tensor.numel():
            return tensor
        return tensor.copy_(torch.from_numpy(arrays[name][:-1].copy()).view(own["dtype"]).reshape(shape))
    if kind == "dict":
        return {_decoded(key, arrays, device): _decoded(value, arrays, device) for key, value in parts}
    items = [_decoded(part, arrays, device) for part in parts[1:]]
    return deque(items, parts[0]) if kind == "deque" else tuple(items) if kind == "tuple" else items
