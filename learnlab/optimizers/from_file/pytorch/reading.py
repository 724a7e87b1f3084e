"""What an optimizer's code says of the loop that it expects: the names that it uses, and never uses."""

import dis
import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import torch

_LOOP = ("__init__", "__post_init__", "__call__", "step", "zero_grad", "train", "eval")
_HOUSEKEEPING = re.compile(
    r"^(_|reset|restart|get_|set_|load|save|to$|cuda$|cpu$)|state_dict|^init_(group|state)"
)
_STORES = ("STORE_ATTR", "STORE_SUBSCR")


class Code:
    """All that a training loop reaches from a class or a function, outside PyTorch and Python's library."""

    def __init__(self, source: Callable[..., Any], *called: str) -> None:
        self.names, self.strings = {*_LOOP, *called}, set[str]()
        self._reached: dict[Any, None] = {source: None}
        while True:
            size = len(self.names), len(self._reached)
            for value in list(self._reached):
                self._read(value)
            if size == (len(self.names), len(self._reached)):
                break

    def uncalled_methods(self) -> list[str]:
        """The public methods that change something, and that only their author's loop could call."""
        classes = [one for one in self._reached if isinstance(one, type)]
        methods = [
            (name, method)
            for one in classes
            if issubclass(one, torch.optim.Optimizer)
            for name, method in _methods(one)
            if inspect.isfunction(getattr(one, name)) and inspect.isfunction(method)
        ]
        uncalled = {
            name
            for name, method in methods
            if name not in self.names and not hasattr(torch.optim.Optimizer, name)
            if not _HOUSEKEEPING.search(name) and _writes(method, dict(methods))
        }
        return sorted(uncalled)

    @functools.cached_property
    def definitions(self) -> dict[str, Any]:
        """The classes and functions that it may keep in its state, by name."""
        modules = {id(own): own for value in self._reached if (own := _globals(value))}.values()
        values = [
            value for own in modules for value in own.values() if _is_foreign(value) and callable(value)
        ]
        return {value.__qualname__: value for value in values if hasattr(value, "__qualname__")}

    def _read(self, value: Any) -> None:
        if isinstance(value, type):
            used = [own for name, own in _methods(value) if name in self.names]
            found = [getattr(own, "__func__", getattr(own, "fget", own)) for own in used]
        elif isinstance(value, ModuleType):
            found = [own for name, own in vars(value).items() if name in self.names]
        else:
            function = inspect.unwrap(value)
            codes = list(_codes(function))
            self.names |= {name for code in codes for name in code.co_names}
            self.strings |= {own for code in codes for own in code.co_consts if isinstance(own, str)}
            found = [_globals(function).get(name) for code in codes for name in code.co_names]
        self._reached |= dict.fromkeys(filter(_is_foreign, found))


def _is_foreign(value: Any) -> bool:
    if isinstance(value, ModuleType):
        module = value.__name__
    elif isinstance(value, type) or inspect.isfunction(value):
        module = value.__module__ or ""
    else:
        return False
    return module.partition(".")[0] not in (*sys.stdlib_module_names, "torch", "numpy", "scipy", "jax")


def _methods(cls: type) -> list[tuple[str, Any]]:
    return [item for base in cls.__mro__ if _is_foreign(base) for item in vars(base).items()]


def _globals(value: Any) -> dict[str, Any]:
    return getattr(inspect.unwrap(value), "__globals__", {}) if inspect.isfunction(value) else {}


def _codes(function: Any) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    code = function if isinstance(function, CodeType) else getattr(inspect.unwrap(function), "__code__", None)
    for inner in code.co_consts if code else ():
        yield from _codes(inner) if isinstance(inner, CodeType) else ()
    yield from [code] if code else ()


def _writes(method: Any, others: dict[str, Any]) -> bool:
    """Whether it assigns to something or changes a tensor in place, by itself or through `others`."""
    names = {name for code in _codes(method) for name in code.co_names}
    if any(re.search(r"[a-z]_$", name) for name in names):
        return True
    if any(one.opname in _STORES for code in _codes(method) for one in dis.get_instructions(code)):
        return True
    rest = {name: other for name, other in others.items() if name not in names}
    return any(_writes(others[name], rest) for name in names & others.keys())
