"""The version of the user's code that a config reaches, and whether a stored result was made with it.

The checksums must describe the code that really runs. So a module that was edited since this process imported
it is imported again by the next command, and an edit during a command is refused.
"""

import importlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import psutil

from learnlab._system.files import is_file_target, split_file_target
from learnlab._system.user_files import module_name, returned
from learnlab.config import opened_files
from learnlab.config.plain import Config, foreign_targets
from learnlab.config.sources import Source, reached_sources, read_source, source_path
from learnlab.errors import Refusal

OPENED_BY = ", opened by "  # in the name of a data file among code checksums

added_paths: set[str] = set()  # to sys.path
_imported: dict[str, Source] = {}  # the version of each module that this process has, or will import
_live: dict[str, tuple[str, set[str]]] = {}  # by target: what `live_checksum` gave in this command
_compiled_live: dict[str, str] = {}  # by target: the checksum that any cached programs were compiled for


def code_checksums(config: Config) -> dict[str, str]:
    """A checksum for each file of the user's that the config's classes reach. It imports no file."""
    checksums = {source.name: source.checksum for source in _sources(config)}
    live = [target for target in foreign_targets(config) if _is_live(target)]
    return dict(sorted((checksums | {f"class {own}": _live_version(own)[0] for own in live}).items()))


def with_opened_files(checksums: Mapping[str, str]) -> dict[str, str]:
    """Add to some code's checksums those of the data files that it has read so far."""
    opened = {
        f"{_relative(path, source.path.parent)}{OPENED_BY}{source.name}": checksum
        for source in _imported.values()
        if checksums.get(source.name) == source.checksum
        for path, checksum in opened_files.read_by(source.path).items()
    }
    return {**checksums, **opened}


def changed_code(stored: Mapping[str, str], config: Config) -> str | None:
    """Name the files that `config` reaches and that differ from the `stored` checksums. None if none does."""
    changed = [name for name, checksum in code_checksums(config).items() if stored.get(name) != checksum]
    folders = {source.name: source.path.parent for source in _sources(config)}
    for (name, _, opener), checksum in ((key.rpartition(OPENED_BY), own) for key, own in stored.items()):
        if name and opener in folders and opened_files.checksum(folders[opener] / name) != checksum:
            changed.append(name)
    return ", ".join(dict.fromkeys(changed)) or None


def other_code(run: Path, changed: str) -> Refusal:
    """The refusal to use a run with the code that `changed_code` named."""
    return Refusal(
        f"{run} was made with other code than this: {changed} changed since. Put the earlier version back, "
        "or train again in another folder."
    )


def allow_imports_from(config_dir: str | None) -> None:
    if config_dir and config_dir not in sys.path:
        # An earlier command's folder may have had modules of the same names.
        for earlier in added_paths - {config_dir, *sys.path}:
            _forget_modules_in(Path(earlier))
        sys.path.append(config_dir)
        added_paths.add(config_dir)


def forget_edited_modules() -> None:
    """At the start of a command: have the modules that were edited imported again."""
    _live.clear()
    returned.clear()
    _forget(_is_edited)


def _is_edited(module: str, old: Source) -> bool:
    if not old.path.is_file() or read_source(module, old.path).checksum != old.checksum:
        return True
    return any(opened_files.checksum(path) != own for path, own in opened_files.read_by(old.path).items())


def _sources(config: Config) -> list[Source]:
    found: dict[str, Source] = {}
    for target in foreign_targets(config):
        module = target.rpartition(".")[0]
        if is_file_target(target):
            sources = _file_sources(split_file_target(target)[0])
        elif _is_live(target):
            sources = reached_sources(_live_version(target)[1])
        else:
            sources = reached_sources([module], own_package=module.partition(".")[0])
        _pin(sources)
        found |= sources
    for source in found.values():
        opened_files.watch(source.path)
    return list(found.values())


def _relative(path: Path, folder: Path) -> str:
    """So that a moved folder is the same code."""
    return (path.relative_to(folder.resolve()) if path.is_relative_to(folder.resolve()) else path).as_posix()


def _forget_modules_in(folder: Path) -> None:
    _forget(lambda name, source: source.path == folder / source.name)


def _forget(is_stale: Callable[[str, Source], bool]) -> None:
    """Drop the stale modules' whole packages from `sys.modules`, and those that import them."""
    while packages := {_package(name) for name, source in _imported.items() if is_stale(name, source)}:
        for name in [name for name in (*sys.modules, *_imported) if _package(name) in packages]:
            sys.modules.pop(name, None)
            if source := _imported.pop(name, None):
                opened_files.forget(source.path)
        importlib.invalidate_caches()

        def is_stale(name: str, source: Source, dropped: set[str] = packages) -> bool:
            return not dropped.isdisjoint(map(_package, source.imports))


def _file_sources(path: Path) -> dict[str, Source]:
    """A component's file, and what it reaches. It may import the files beside it, as a script would."""
    if not path.is_file():
        raise Refusal(f"The file {path} does not exist. Put it back.")
    allow_imports_from(str(path.parent))
    own = read_source(path.stem, path)._replace(name=path.name)
    for name in own.imports - {path.stem}:
        beside = path.with_name(f"{name}.py")
        if beside.is_file() and (found := source_path(name)) != beside:
            raise Refusal(f"{path} imports {name}, and Python takes {found} for {beside}. Rename one.")
    return {module_name(path): own} | reached_sources(own.imports)


def _pin(sources: dict[str, Source]) -> None:
    for name, source in sources.items():
        if _imported.get(name, source).checksum != source.checksum:
            raise Refusal(f"{source.name} changed while the command ran. Put it back, and resume.")
    if not (new := {name: source for name, source in sources.items() if name not in _imported}):
        return
    # The caller may have imported one of them, and edited it afterwards.
    began = psutil.Process().create_time()
    doubtful = {name for name, source in new.items() if name in sys.modules and _changed_at(source) > began}
    _imported.update(sources)
    _forget(lambda name, source: name in doubtful)
    _imported.update(sources)


def _changed_at(source: Source) -> float:
    return source.path.stat().st_mtime


def _is_live(target: str) -> bool:
    """Whether a class's module cannot be imported again: it is the running script, or has no file."""
    module = target.rpartition(".")[0]
    return module in sys.modules and (module == "__main__" or source_path(module) is None)


def _live_version(target: str) -> tuple[str, set[str]]:
    from learnlab.config.live_objects import live_checksum
    from learnlab.engine.compile import program
    from learnlab.engine.profile import evaluation_bytes, gradient_cost, optimizer_bytes, profile
    from learnlab.models.network import make_network

    module, _, name = target.rpartition(".")
    if target not in _live:
        _live[target] = live_checksum(getattr(sys.modules[module], name, object))
        if _compiled_live.get(target, _live[target][0]) != _live[target][0]:
            # These are keyed by the class, which stays the same when a global that it reads changes.
            for cache in (make_network, profile, evaluation_bytes, gradient_cost, optimizer_bytes, program):
                cache.cache_clear()
        _compiled_live[target] = _live[target][0]
    return _live[target]


def _package(module: str) -> str:
    return module.partition(".")[0]
