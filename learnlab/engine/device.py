"""JAX's settings for the device at hand: its precision, and the cache of compiled programs."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from learnlab._system import hardware
from learnlab._system.cache import entries
from learnlab._system.files import cache_folder
from learnlab.errors import Refusal
from learnlab.interfaces import Precision

_for_good = contextlib.ExitStack()


def is_cpu() -> bool:
    return hardware.platform() == "cpu"


def is_gpu() -> bool:
    return hardware.platform() == "gpu"


def require_matching_plugin() -> None:
    """Refuse to train on the CPU because an upgrade of jaxlib has left its CUDA plugin behind."""
    if not is_cpu() or os.environ.get("JAX_PLATFORMS") == "cpu":
        return
    for cuda in ("cuda13", "cuda12"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            plugin, jaxlib = metadata.version(f"jax-{cuda}-plugin"), metadata.version("jaxlib")
            if plugin != jaxlib:
                raise Refusal(
                    f"JAX finds no GPU, because jaxlib is {jaxlib} and its CUDA plugin is {plugin}. Run "
                    f"`pip install 'jax[{cuda}]=={jax.__version__}'`, or set JAX_PLATFORMS=cpu."
                )


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES would name them."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",") if named else [str(number) for number in range(jax.local_device_count())]


def cores() -> int:
    """Those that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def computing_in(precision: Precision) -> Iterator[None]:
    """Set JAX's precision for the enclosed code only, leaving the caller's own settings alone."""
    if precision == "float64" and hardware.platform() == "tpu":
        raise Refusal("A TPU has no float64. Use train.precision=float32, or set JAX_PLATFORMS=cpu.")
    # Left to their defaults, accelerators multiply float32 matrices with fewer bits.
    products = {"bfloat16": "default", "tensorfloat32": "tensorfloat32"}.get(precision, "highest")
    with jax.enable_x64(precision == "float64"), jax.default_matmul_precision(products):
        yield


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Have the enclosed code use it, unless JAX has a cache already. JAX's settings are then put back."""
    folder = cache_folder() / "compiled"
    with contextlib.ExitStack() as stack:
        if jax.config.values["jax_compilation_cache_dir"] is None and _can_be_made(folder):
            stack.callback(reset_cache)
            stack.enter_context(_setting("jax_compilation_cache_dir", str(folder)))
            stack.enter_context(_setting("jax_persistent_cache_min_compile_time_secs", 0))
            stack.enter_context(_discarding_damaged_programs(folder))
            reset_cache()
        yield


def _can_be_made(folder: Path) -> bool:
    with contextlib.suppress(OSError):  # a run works without the cache
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir()


@contextlib.contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    earlier = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        jax.config.update(name, earlier)


@contextlib.contextmanager
def _discarding_damaged_programs(folder: Path) -> Iterator[None]:
    """A kill can cut an entry short. JAX then warns and compiles afresh, but never replaces the entry."""
    show = warnings.showwarning

    def discard_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        found = re.match(r"Error reading persistent compilation cache entry for '([\w.]+)'", str(message))
        if not found:
            return show(message, *details, **more)
        with contextlib.suppress(OSError):
            for entry in folder.glob(f"{found[1]}-*"):  # the warning names the function, not the entry
                if entries.is_hashed(f"compiled/{entry.name}"):
                    entry.unlink(missing_ok=True)

    warnings.showwarning = discard_or_show
    try:
        yield
    finally:
        warnings.showwarning = show


def use_compilation_cache() -> None:
    """For a script that compiles for itself: use it for the rest of the process."""
    _for_good.enter_context(compilation_cache())
