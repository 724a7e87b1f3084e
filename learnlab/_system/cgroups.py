"""The memory cap on this process's control group, as a container, Slurm or systemd sets one on Linux."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# By the type of the file system: each file of a group that may hold a cap, and where in it the bytes stand.
# Version 2 spells no cap as "max", and version 1 as a number near 2^63.
_CAPS = {
    "cgroup2": {"memory.max": r"^(\d+)$"},
    "cgroup": {
        "memory.limit_in_bytes": r"^(\d+)$",
        "memory.stat": r"^hierarchical_memory_limit (\d+)$",  # covers ancestors that a container cannot see
    },
}


@functools.cache
def memory_cap(root: Path = Path("/")) -> int | None:
    """The least cap, in bytes, on the process's group and its ancestors. `root` holds proc/ and sys/."""
    caps = (
        int(found)
        for kind, folder in _groups(root)
        for name, pattern in _CAPS[kind].items()
        for found in re.findall(pattern, _text(folder / name), re.MULTILINE)
    )
    return min(caps, default=None)


def _groups(root: Path) -> Iterator[tuple[str, Path]]:
    """The folders of the process's group and of its ancestors, each with the type of its file system."""
    own = {}
    for controllers, group in re.findall(r"^\d+:(.*?):(.*)$", _text(root / "proc/self/cgroup"), re.MULTILINE):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for kind, top, place in _mounts(root):
        # A container's mount shows the tree only from `top` down. A group outside it begins with "/..".
        if kind in own and own[kind].is_relative_to(top) and ".." not in own[kind].parts:
            below = own[kind].relative_to(top)
            yield from ((kind, place / group) for group in (below, *below.parents))


def _mounts(root: Path) -> Iterator[tuple[str, str, Path]]:
    """Each mount that may hold memory caps: its type, the group at its top, and its folder."""
    table = _text(root / "proc/self/mountinfo")
    for top, place, kind, options in re.findall(r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (\S+) \S* (\S+)$", table):
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options.split(",")):
            yield kind, _unescaped(top), root / _unescaped(place).lstrip("/")


def _unescaped(path: str) -> str:
    """The mount table writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _text(path: Path) -> str:
    """Empty where there is no such file, as on other systems, or where it may not be read."""
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""
