"""A checksum for a class that has no module file to read, as one defined in a notebook or a script."""

import dis
import functools
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from learnlab.config.sources import is_users

# Attributes of a class that say where it was written, or that Python derives from the others.
_DERIVED = {"__doc__", "__module__", "__firstlineno__", "__dataclass_fields__", "__abstractmethods__"}


def live_checksum(cls: type) -> tuple[str, set[str]]:
    """Hash a class's bytecode and the values that it refers to. Also returns the modules that it imports."""
    walk = _Walk(cls.__module__)
    return hashlib.sha256(ascii(walk.describe(cls)).encode()).hexdigest(), walk.imports


class _Walk:
    def __init__(self, home: str) -> None:
        self.imports = set[str]()
        self._home, self._seen = home, dict[int, Any]()

    def describe(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`value` as nested lists. Of a module, only the attributes in `names` count."""
        if isinstance(value, str | bytes | int | float | complex | np.generic | None):
            return value
        if isinstance(value, set | frozenset):
            return sorted(ascii(self.describe(item)) for item in value)
        if isinstance(value, types.ModuleType) and not self._is_own(value.__name__):
            return value.__name__
        if (
            hasattr(type(value), "__array__")
            and hasattr(value, "dtype")
            and isinstance(value.dtype, np.dtype)
        ):
            return hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
        if id(value) in self._seen:
            return "cycle"
        self._seen[id(value)] = value
        parts = [type(value).__name__, *self._parts(value, names)]
        if not isinstance(value, type | types.FunctionType):  # those are described once
            del self._seen[id(value)]
        return parts

    def _parts(self, value: Any, names: tuple[str, ...]) -> Iterator[Any]:
        if isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
            yield value.__qualname__, self.describe([value.__defaults__, value.__kwdefaults__, cells])
            if self._is_own(value.__globals__.get("__name__", "")):
                yield from self._code(value.__code__, value)
        elif isinstance(value, type):
            yield value.__qualname__
            if self._is_own(value.__module__):
                own = {name: part for name, part in vars(value).items() if name not in _DERIVED}
                yield self.describe([value.__bases__, own])
        elif isinstance(value, types.ModuleType):
            yield from (self.describe(vars(value)[name], names) for name in names if name in vars(value))
        elif isinstance(value, dict | list | tuple):
            yield from map(self.describe, value.items() if isinstance(value, dict) else value)
        elif isinstance(value, functools.partial):
            yield self.describe([value.func, value.args, value.keywords])
        elif isinstance(value, types.SimpleNamespace) or self._is_own(type(value).__module__):
            yield self.describe([type(value), getattr(value, "__dict__", None)])
        else:  # a library's wrapper, such as a property or a jitted function
            yield [self.describe(getattr(value, name, None)) for name in ("__name__", "__wrapped__", "fget")]

    def _code(self, code: types.CodeType, function: types.FunctionType) -> Iterator[Any]:
        yield code.co_code, code.co_names
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from self._code(constant, function)
            elif constant is not function.__doc__:
                yield self.describe(constant)
        module = ""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                yield self.describe(function.__globals__.get(instruction.argval), code.co_names)
            elif instruction.opname == "IMPORT_NAME":
                self.imports.add(module := instruction.argval)
            elif instruction.opname == "IMPORT_FROM":
                self.imports.add(f"{module}.{instruction.argval}")

    def _is_own(self, module: str) -> bool:
        return module in (self._home, "__main__") or (bool(module) and is_users(module.partition(".")[0]))
