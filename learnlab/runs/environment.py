"""What a result was computed with."""

import functools
import platform
import subprocess
from importlib import metadata
from typing import Any

import jax

from learnlab.engine import hosts

_PACKAGES = ("learnlab", "jax", "jaxlib", "optax", "flax", "orbax-checkpoint", "numpy", "hydra-core")


@functools.cache
def environment() -> dict[str, Any]:
    device = jax.local_devices()[0]
    return {
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in _PACKAGES},
        "device": device.device_kind,
        "platform": device.platform,
        "devices": len(hosts.devices()),
        "git_commit": _git_commit(),
    }


def _git_commit() -> str | None:
    """The commit of the repository that the command ran in, with -dirty if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
