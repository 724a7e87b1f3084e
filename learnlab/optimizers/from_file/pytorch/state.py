"""A loop's optimizers as arrays of bytes and a JSON outline, so that a checkpoint holds no pickle.

It follows their attributes wherever they lead: step counters, wrapped optimizers, helper objects. Two
references to one object, or two views of one tensor's memory, are that again when restored. `load_state_dict`
would miss all those, and would cast each tensor to its parameter's dtype.

In the outline, all but a plain value is a list that begins with its kind. Restoring imports nothing: it fills
the objects that the constructor made, and makes others only of classes that the optimizer's own code names.
"""

import enum
import json
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from learnlab.errors import Refusal
from learnlab.optimizers.from_file.pytorch.loop import Loop

OUTLINE = "objects"
_CONTAINERS = {
    own.__name__: own for own in (dict, defaultdict, OrderedDict, list, deque, set, tuple, int, float)
}
_OPTIMIZERS = {name: own for name, own in vars(torch.optim).items() if isinstance(own, type)}
_OTHER_CLASSES = {"SimpleNamespace": SimpleNamespace, "Size": torch.Size}
_HOLDERS = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler, torch.nn.Module, SimpleNamespace)
_ABSENT = object()

Definitions = Mapping[str, Any]  # see Code.definitions


def saved(loop: Loop, definitions: Definitions) -> dict[str, np.ndarray]:
    writer = _Writer(loop, definitions)
    weights = [[weight.data, weight.grad if _reads_old_gradients(loop) else None] for weight in loop.weights]
    outline = json.dumps([writer.node(loop.optimizers), writer.node(weights)])
    return writer.arrays | {OUTLINE: np.frombuffer(outline.encode(), np.uint8)}


def restore(loop: Loop, arrays: Mapping[str, np.ndarray], definitions: Definitions) -> None:
    """The inverse of `saved`, into a loop that was just made."""
    reader, (optimizers, weights) = _Reader(loop, arrays, definitions), json.loads(arrays[OUTLINE].tobytes())
    reader.value(optimizers, loop.optimizers)
    for weight, (values, gradient) in zip(reader.weights, reader.value(weights, _ABSENT), strict=False):
        weight.data, weight.grad = values, gradient


def storages(loop: Loop, definitions: Definitions) -> set[int]:
    """The addresses of the memory that the optimizers hold, apart from their weights'."""
    (writer := _Writer(loop, definitions)).node(loop.optimizers)
    return set(writer.storages)


def size(loop: Loop, definitions: Definitions) -> int:
    """The bytes of the tensors and arrays that the optimizers hold, apart from their weights."""
    (writer := _Writer(loop, definitions)).node(loop.optimizers)
    return sum(len(array) - 1 for array in writer.arrays.values())  # see `_Writer._stored`


def _reads_old_gradients(loop: Loop) -> bool:
    usual = torch.optim.Optimizer.zero_grad
    return not loop.manner.zero_grad or any(type(one).zero_grad is not usual for one in loop.optimizers)


class _Writer:
    def __init__(self, loop: Loop, definitions: Definitions) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.storages: dict[int, str] = {}
        self._definitions = definitions
        self._weights = {id(weight): number for number, weight in enumerate(loop.weights)}
        self._seen: dict[int, tuple[int, Any]] = {}  # holding each object keeps its id from being used again

    def node(self, value: Any) -> Any:
        if type(value) is int and value in self._weights:
            return ["id", self._weights[value]]
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._weights:
            return ["weight", self._weights[id(value)]]
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if isinstance(value, tuple):
            return ["tuple", type(value).__qualname__, list(map(self.node, value))]
        if isinstance(value, torch.dtype | torch.device):
            return [type(value).__name__, str(value).removeprefix("torch.")]
        if isinstance(value, enum.Enum):
            return ["member", type(value).__qualname__, value.name]
        if not (content := self._content(value)):
            return ["named", getattr(value, "__qualname__", type(value).__qualname__)]
        self._seen[id(value)] = (number := len(self._seen)), value
        return [content.__name__.strip("_"), number, *content(value)]

    def _content(self, value: Any) -> Any:
        """What writes a value that can change. None for a function, a file and their like."""
        if isinstance(value, Tensor):
            return self._tensor if value.layout == torch.strided else None
        if isinstance(value, np.ndarray | np.generic):
            return None if value.dtype.hasobject else self._array
        if isinstance(value, dict | list | deque | set):
            return self._dict if isinstance(value, dict) else self._items
        if isinstance(value, torch.Generator | random.Random | np.random.RandomState | np.random.Generator):
            return self._generator
        cls = type(value)
        is_known = isinstance(value, _HOLDERS) or self._definitions.get(cls.__qualname__) is cls
        return self._object if is_known and hasattr(value, "__dict__") else None

    def _tensor(self, value: Tensor) -> list[Any]:
        storage = value.untyped_storage()
        if storage.data_ptr() not in self.storages:
            content = torch.empty(0, dtype=torch.uint8, device=value.device).set_(storage)
            self.storages[storage.data_ptr()] = self._stored(content.cpu().numpy())
        view = value.storage_offset(), value.shape, value.stride()
        kind = isinstance(value, torch.nn.Parameter), value.requires_grad and value.is_leaf, value.is_cpu
        return [self.storages[storage.data_ptr()], self.node(value.dtype), view, kind]

    def _array(self, value: Any) -> list[Any]:
        content = self._stored(np.frombuffer(value.tobytes(), np.uint8))
        return [content, value.dtype.str, value.shape, isinstance(value, np.generic)]

    def _dict(self, value: dict[Any, Any]) -> list[Any]:
        factory = self.node(getattr(value, "default_factory", None))
        return [type(value).__name__, factory, [[self.node(k), self.node(own)] for k, own in value.items()]]

    def _items(self, value: Any) -> list[Any]:
        return [type(value).__name__, getattr(value, "maxlen", None), list(map(self.node, value))]

    def _generator(self, value: Any) -> list[Any]:
        if isinstance(value, np.random.Generator):
            return ["numpy", self.node(value.bit_generator.state)]
        if isinstance(value, random.Random):
            return ["python", self.node(value.getstate())]
        return ["torch" if isinstance(value, torch.Generator) else "legacy", self.node(value.get_state())]

    def _object(self, value: Any) -> list[Any]:
        """PyTorch numbers its hooks afresh in each process."""
        own = {name: self.node(part) for name, part in vars(value).items() if not name.endswith("_hooks")}
        return [type(value).__qualname__, own]

    def _stored(self, content: np.ndarray) -> str:
        name = str(len(self.arrays))
        # A copy, and never empty, which Orbax cannot store.
        self.arrays[name] = np.append(content, np.uint8(0))
        return name


class _Reader:
    """Each method takes `like`, the value that the constructor left in the same place."""

    def __init__(self, loop: Loop, arrays: Mapping[str, np.ndarray], definitions: Definitions) -> None:
        self.weights, self._arrays = loop.weights, arrays
        self._known = _CONTAINERS | _OPTIMIZERS | _OTHER_CLASSES | {**definitions}
        self._made: dict[int, Any] = {}
        self._filled: set[int] = set()
        self._storages: dict[str, torch.UntypedStorage] = {}

    def value(self, node: Any, like: Any) -> Any:
        return getattr(self, f"_{node[0]}")(like, *node[1:]) if isinstance(node, list) else node

    def _id(self, like: Any, number: int) -> int:
        return id(self.weights[number])

    def _weight(self, like: Any, number: int) -> Tensor:
        return self.weights[number]

    def _same(self, like: Any, number: int) -> Any:
        return self._made[number]

    def _tuple(self, like: Any, name: str, parts: list[Any]) -> Any:
        cls = type(like) if type(like).__qualname__ == name else self._known.get(name, tuple)
        return getattr(cls, "_make", cls)(self._beside(parts, like))

    def _dtype(self, like: Any, name: str) -> torch.dtype:
        dtypes = {str(own): own for own in vars(torch).values() if isinstance(own, torch.dtype)}
        return dtypes[f"torch.{name}"]

    def _device(self, like: Any, name: str) -> torch.device:
        return torch.device("cpu") if name == "cpu" else self.weights[0].device

    def _member(self, like: Any, name: str, member: str) -> enum.Enum:
        return (type(like) if isinstance(like, enum.Enum) else self._named(_ABSENT, name))[member]

    def _named(self, like: Any, name: str) -> Any:
        if like is not _ABSENT and getattr(like, "__qualname__", type(like).__qualname__) == name:
            return like
        if name not in self._known:
            raise Refusal(
                f"The optimizer keeps a {name} in its state, which a checkpoint cannot hold. Keep tensors, "
                "numbers and strings there, and containers and objects of your own that hold them."
            )
        return self._known[name]

    def _tensor(self, like: Any, number: int, name: str, dtype: Any, view: Any, kind: list[bool]) -> Tensor:
        is_parameter, requires_grad, is_on_cpu = kind
        device = "cpu" if is_on_cpu else self.weights[0].device
        if name not in self._storages:
            self._storages[name] = torch.tensor(self._arrays[name][:-1], device=device).untyped_storage()
        tensor = torch.empty(0, dtype=self.value(dtype, None), device=device)
        tensor.set_(self._storages[name], *view)
        made = torch.nn.Parameter(tensor, requires_grad=False) if is_parameter else tensor
        return self._made.setdefault(number, made.requires_grad_(requires_grad))

    def _array(self, like: Any, number: int, name: str, dtype: str, shape: Any, is_scalar: bool) -> Any:
        array = np.frombuffer(self._arrays[name][:-1].tobytes(), dtype).reshape(shape).copy()
        return self._made.setdefault(number, array[()] if is_scalar else array)

    def _dict(self, like: Any, number: int, name: str, factory: Any, items: list[Any]) -> Any:
        earlier, made = dict(like) if isinstance(like, dict) else {}, self._target(like, number, name)
        made.clear()
        if isinstance(made, defaultdict):
            made.default_factory = self.value(factory, made.default_factory)
        for key, node in items:
            key = self.value(key, _ABSENT)
            made[key] = self.value(node, earlier.get(key, _ABSENT))
        return made

    def _items(self, like: Any, number: int, name: str, longest: int | None, parts: list[Any]) -> Any:
        made = self._target(like, number, name)
        values = self._beside(parts, like)
        made.__init__(values, *([longest] if isinstance(made, deque) else []))
        return made

    def _generator(self, like: Any, number: int, kind: str, node: Any) -> Any:
        makers: dict[str, Any] = {
            "numpy": np.random.default_rng,
            "python": random.Random,
            "legacy": np.random.RandomState,
        }
        is_there = like is not _ABSENT and like is not None
        made = self._made[number] = like if is_there else makers.get(kind, torch.Generator)()
        if kind == "numpy":
            made.bit_generator.state = self.value(node, _ABSENT)
        else:
            (made.setstate if kind == "python" else made.set_state)(self.value(node, _ABSENT))
        return made

    def _object(self, like: Any, number: int, name: str, attributes: dict[str, Any]) -> Any:
        made = self._target(like, number, name)
        if made is not like and isinstance(made, torch.optim.Optimizer):
            made.__setstate__({"defaults": {}, "param_groups": [], "state": {}})  # which adds its hooks
        return self._update(made, attributes.items())

    def _update(self, like: Any, items: Any) -> Any:
        """Set some of a dictionary's entries, or of an object's attributes, and leave the others.

        It is also a kind of node, which `migrations.checkpoints` makes of an earlier release's state.
        """
        held = like if isinstance(like, dict) else vars(like)
        for key, node in items:
            key = self.value(key, _ABSENT)
            held[key] = self.value(node, held.get(key, _ABSENT))
        return like

    def _target(self, like: Any, number: int, name: str) -> Any:
        """The object to fill: `like`, so that references to it hold, unless it is taken or another kind."""
        if name not in (type(like).__qualname__, type(like).__name__) or id(like) in self._filled:
            cls = self._named(_ABSENT, name)
            like = cls.__new__(cls)
        self._filled.add(id(like))
        return self._made.setdefault(number, like)

    def _beside(self, parts: list[Any], like: Any) -> list[Any]:
        earlier = dict(enumerate(like)) if isinstance(like, list | tuple | deque) else {}
        return [self.value(part, earlier.get(place, _ABSENT)) for place, part in enumerate(parts)]
