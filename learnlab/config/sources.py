"""The source files that a user's module reaches, each with a checksum that ignores comments and layout.

Imports are read from the syntax tree and resolved without being run. So one inside a function counts whether
or not it has been executed, and every process finds the same files.
"""

import ast
import functools
import hashlib
import importlib.util
import json
import sys
import sysconfig
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NamedTuple

_DYNAMIC_IMPORTS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module"}
_ANY_NEIGHBOUR = "*"  # stands for an import whose name is computed


class Source(NamedTuple):
    path: Path
    name: str  # such as rules/decay.py: relative to the import path, so that a moved folder is the same code
    checksum: str
    imports: frozenset[str]  # names that may be modules


def reached_sources(modules: Iterable[str], own_package: str = "") -> dict[str, Source]:
    """The user's modules among these and all that they import. `own_package` is theirs wherever it lies."""
    sources, seen, waiting = {}, set[str](), list(modules)
    while waiting:
        if not (module := waiting.pop()) or module in seen:
            continue
        seen.add(module)
        package = module.partition(".")[0]
        if package == "learnlab" or (package != own_package and not is_users(package)):
            continue
        waiting.append(module.rpartition(".")[0])  # importing a module runs its package first
        if path := source_path(module):
            sources[module] = read_source(module, path)
            waiting += sources[module].imports
    return sources


def source_path(module: str) -> Path | None:
    """The file that a module was imported from, or would be. None if it has none."""
    spec = _spec(module)
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None


def read_source(module: str, path: Path) -> Source:
    is_package = path.stem == "__init__"
    package = module if is_package else module.rpartition(".")[0]
    checksum, imports = _parsed(path.read_bytes(), package)
    if _ANY_NEIGHBOUR in imports:
        neighbours = (*path.parent.glob("*.py"), *path.parent.glob("[!.]*/*.py"))
        relative = (".".join(file.relative_to(path.parent).with_suffix("").parts) for file in neighbours)
        imports |= {f"{package}.{name}".removeprefix(".").removesuffix(".__init__") for name in relative}
    name = module.replace(".", "/") + ("/__init__" if is_package else "") + path.suffix
    return Source(path, name, checksum, imports - {_ANY_NEIGHBOUR})


def is_users(package: str) -> bool:
    """Whether a top-level module is neither Python's, nor learnlab, nor a library installed from an index."""
    if package == "learnlab" or not (spec := _spec(package)):
        return False
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    roots = [Path(place).parent for place in places]
    return any((local := _local_installs(root)) is None or package in local for root in roots)


@functools.cache
def _local_installs(root: Path) -> frozenset[str] | None:
    """In a folder of libraries, the packages that were installed from a folder. None for any other folder."""
    standard = Path(sysconfig.get_path("stdlib"))
    is_standard = root in (standard, standard / "lib-dynload")
    if not (is_standard or root.name in ("site-packages", "dist-packages") or any(root.glob("*.dist-info"))):
        return None
    packages = set[str]()
    for record in root.glob("*.dist-info/direct_url.json"):
        origin = json.loads(record.read_bytes())
        folder = urllib.request.url2pathname(urllib.parse.urlsplit(origin["url"]).path)
        if "dir_info" in origin and Path(folder).is_dir():
            files = metadata.PathDistribution(record.parent).files or ()
            packages |= {file.parts[0].removesuffix(".py") for file in files}
    return frozenset(packages)


def _spec(module: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which would import the packages above the module."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    parent, _, name = module.rpartition(".")
    if not parent:
        return importlib.util.find_spec(name)
    folders = (spec := _spec(parent)) and spec.submodule_search_locations
    return PathFinder.find_spec(name, list(folders)) if folders else None


@functools.lru_cache(maxsize=4096)
def _parsed(content: bytes, package: str) -> tuple[str, frozenset[str]]:
    """A file's checksum and its imports."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # a compiled extension, or a file that will fail if it is imported
        return hashlib.sha256(content).hexdigest(), frozenset()
    imports = frozenset(name for node in ast.walk(tree) for name in _imports(node, package))
    return hashlib.sha256(ascii(_structure(tree)).encode()).hexdigest(), imports


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = package.rsplit(".", node.level - 1)[0] if node.level else ""
        base = ".".join(filter(None, (above, node.module)))
        yield from (base, *(f"{base}.{alias.name}" for alias in node.names if alias.name != "*"))
    elif isinstance(node, ast.Call):
        function = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        name = getattr(node.args[0], "value", None) if node.args else None
        if function == "import_module" and isinstance(name, str) and not name.startswith("."):
            yield name
        elif function in _DYNAMIC_IMPORTS:
            yield _ANY_NEIGHBOUR


def _structure(node: Any) -> Any:
    """A syntax tree without docstrings. Unlike `ast.dump`, it is the same in each version of Python."""
    if isinstance(node, list):
        return [_structure(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.JoinedStr):  # some versions pad these with empty strings
        return ["JoinedStr", *filter(None, _structure(node.values))]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _structure(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return type(node).__name__, fields


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
