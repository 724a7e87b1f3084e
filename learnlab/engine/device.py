"""The device at hand: its memory, its precisions and its compilation cache."""

import contextlib
from collections.abc import Iterator

import jax
import psutil

from learnlab.errors import Refusal
from learnlab.files import cache_folder
from learnlab.interfaces import Precision


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def memory_bytes() -> int:
    """The device's whole memory. What is free changes, and a resumed sweep must be cut up as before."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total


def require_memory(needed: int, what: str, remedy: str) -> None:
    if needed > memory_bytes():
        raise Refusal(
            f"{what} {needed / 1e9:,.1f} GB, and the device has {memory_bytes() / 1e9:.1f} GB. {remedy}"
        )


@contextlib.contextmanager
def computing_in(precision: Precision) -> Iterator[None]:
    """Set JAX's precision for the enclosed code only, leaving the caller's own settings alone."""
    if precision == "float64" and jax.default_backend() == "tpu":
        raise Refusal("A TPU has no float64. Use train.precision=float32, or set JAX_PLATFORMS=cpu.")
    # Left to their defaults, accelerators multiply float32 matrices with fewer bits.
    products = "default" if precision == "bfloat16" else "highest"
    with jax.enable_x64(precision == "float64"), jax.default_matmul_precision(products):
        yield


def use_compilation_cache() -> None:
    """Keep compiled programs between processes, unless the user has set up JAX's cache themselves."""
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = cache_folder() / "compiled"
    with contextlib.suppress(OSError):  # a run works without the cache
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
