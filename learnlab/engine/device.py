"""The device at hand, and its precisions."""

import contextlib
import os
from collections.abc import Iterator

import jax

from learnlab.errors import Refusal
from learnlab.interfaces import Precision


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_gpu() -> bool:
    return jax.default_backend() == "gpu"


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
    if precision == "float64" and jax.default_backend() == "tpu":
        raise Refusal("A TPU has no float64. Use train.precision=float32, or set JAX_PLATFORMS=cpu.")
    # Left to their defaults, accelerators multiply float32 matrices with fewer bits.
    products = {"bfloat16": "default", "tensorfloat32": "tensorfloat32"}.get(precision, "highest")
    with jax.enable_x64(precision == "float64"), jax.default_matmul_precision(products):
        yield
