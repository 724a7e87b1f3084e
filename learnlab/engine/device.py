"""The device at hand: its precisions and its compilation cache."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from learnlab.cache import entries
from learnlab.cache.limit import limited_cache_folder
from learnlab.errors import Refusal
from learnlab.interfaces import Precision


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def cores() -> int:
    """Those that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def computing_in(precision: Precision) -> Iterator[None]:
    """Set JAX's precision for the enclosed code only, leaving the caller's own settings alone."""
    if precision == "float64" and jax.default_backend() == "tpu":
        raise Refusal("A TPU has no float64. Use train.precision=float32, or set JAX_PLATFORMS=cpu.")
    # Left to their defaults, accelerators multiply float32 matrices with fewer bits.
    products = "default" if precision == "bfloat16" else "highest"
    with jax.enable_x64(precision == "float64"), jax.default_matmul_precision(products):
        yield


def fuse_small_loops() -> None:
    """Have the CPU compile a loop as one kernel if a turn of it touches under 256 kB, and not just 1 kB.

    A one-example step of a linear model otherwise spends much of its time passing between kernels. XLA takes
    this setting only from the environment, before JAX's first computation in the process.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        option = f"--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold={2**18}"
        os.environ["XLA_FLAGS"] = f"{flags} {option}".strip()


def use_compilation_cache() -> None:
    """Keep compiled programs between processes, unless the user has set up JAX's cache themselves."""
    folder = limited_cache_folder() / "compiled"
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    with contextlib.suppress(OSError):  # a run works without the cache
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _discard_damaged_programs(folder)


def _discard_damaged_programs(folder: Path) -> None:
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
