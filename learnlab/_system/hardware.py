"""The device for which programs are compiled: the one at hand, or a GPU that is only described."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax

from learnlab.errors import Refusal

JAX_MEMORY_SHARE = 0.75  # of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION gives another

# The makers' dense bfloat16 TFLOP/s, by a pattern for JAX's `device_kind`. The first match counts.
_PEAK_TFLOPS = {
    "H100 PCIe": 756,
    "H[12]00 NVL": 835,
    "H[12]00": 989,
    r"\bB200": 2250,
    r"A100\b": 312,
    "L40S": 362,
    r"L4\b": 121,
    "TPU v4$": 275,
    "TPU v5( lite|e)": 197,
    "TPU v5p?$": 459,
    "TPU v6": 918,
}


class Gpu(NamedTuple):
    """What XLA needs to know of a GPU in order to compile for it."""

    kind: str
    compute_capability: int
    memory_bytes: int
    bytes_per_second: int
    multiprocessors: int
    lanes: int  # float32 units in a multiprocessor
    shared_bytes: int  # in a multiprocessor
    l2_bytes: int
    gigahertz: float


GPUS = {
    "h100": Gpu(
        "NVIDIA H100 80GB HBM3", 9, 84_942_979_072, 3_352 * 10**9, 132, 128, 228 << 10, 50 << 20, 1.98
    ),
    "a100": Gpu(
        "NVIDIA A100-SXM4-80GB", 8, 85_050_458_112, 2_039 * 10**9, 108, 64, 164 << 10, 40 << 20, 1.41
    ),
    "a100_40gb": Gpu(
        "NVIDIA A100-SXM4-40GB", 8, 42_298_834_944, 1_555 * 10**9, 108, 64, 164 << 10, 40 << 20, 1.41
    ),
}


class Described(NamedTuple):
    """GPUs that can be compiled for, and cannot run anything."""

    gpu: Gpu
    devices: list[Any]

    @property
    def usable_bytes(self) -> int:
        share = float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION") or JAX_MEMORY_SHARE)
        return int(share * self.gpu.memory_bytes)


_described: list[Described] = []


def described() -> Described | None:
    """None, except inside `compiling_for`."""
    return _described[-1] if _described else None


@contextlib.contextmanager
def compiling_for(gpu: Gpu, count: int) -> Iterator[Described]:
    """Have the enclosed code trace, plan and compile as it would on `count` such GPUs."""
    from unittest import mock

    from jax.experimental import topologies

    def is_at_least(capability: str) -> bool:
        return gpu.compute_capability >= float(capability)

    try:
        topology = topologies.get_topology_desc(
            gpu.kind, "cuda", target_config=_target_config(gpu), topology=f"1x1x{count}"
        )
    except (NotImplementedError, RuntimeError) as error:
        raise Refusal(
            "Compiling for a GPU needs JAX's CUDA plugin, though no GPU. Install learnlab with the extra "
            f"`cuda`, on Linux. JAX says: {str(error).splitlines()[0]}"
        ) from error
    _described.append(Described(gpu, list(topology.devices)))
    try:
        # JAX would ask the device at hand how wide cuDNN's heads may be.
        with mock.patch("jax._src.cudnn.fused_attention_stablehlo.check_compute_capability", is_at_least):
            yield _described[-1]
    finally:
        _described.pop()


def platform() -> str:
    """cpu, gpu or tpu."""
    return "gpu" if _described else jax.default_backend()


def compute_capability() -> int:
    """The major version, for an NVIDIA GPU. Otherwise 0."""
    if _described:
        return _described[-1].gpu.compute_capability
    major = str(getattr(jax.local_devices()[0], "compute_capability", "")).partition(".")[0]
    return int(major) if major.isdecimal() else 0


def has_bfloat16() -> bool:
    """Whether it is an accelerator that multiplies bfloat16 matrices natively."""
    return platform() == "tpu" or compute_capability() >= 8


def peak_flops(kind: str) -> float | None:
    """The dense bfloat16 FLOP/s of one device of this `device_kind`. None if it is not known."""
    return next((1e12 * peak for pattern, peak in _PEAK_TFLOPS.items() if re.search(pattern, kind)), None)


def _target_config(gpu: Gpu) -> str:
    """XLA's GpuTargetConfigProto, as text."""
    features = "feature_extension: ACCELERATED_FEATURES" if gpu.compute_capability >= 9 else ""
    fields = {
        "cuda_compute_capability": f"{{ major: {gpu.compute_capability} {features} }}",
        "device_memory_size": gpu.memory_bytes,
        "memory_bandwidth": gpu.bytes_per_second,
        "core_count": gpu.multiprocessors,
        "fpus_per_core": gpu.lanes,
        "clock_rate_ghz": gpu.gigahertz,
        "l2_cache_size": gpu.l2_bytes,
        "shared_memory_per_core": gpu.shared_bytes,
        "shared_memory_per_block": 48 << 10,
        "shared_memory_per_block_optin": gpu.shared_bytes - 1024,
        "registers_per_core_limit": 2**16,
        "registers_per_block_limit": 2**16,
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "threads_per_core_limit": 2048,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
    }
    device = " ".join(f"{name}: {value}" for name, value in fields.items())
    return (
        f'gpu_device_info {{ {device} }} platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }} '
        f'device_description_str: "{gpu.kind}"'
    )


def description() -> str:
    """Of this machine's devices, as in "2 CPU cores (NAME)"."""
    first, cpuinfo = jax.devices()[0], Path("/proc/cpuinfo")
    if first.platform != "cpu":
        return f"{jax.device_count()} {first.device_kind}"
    name = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text(encoding="utf-8"))
    return f"{os.cpu_count()} CPU cores ({name[1] if name else 'of unknown make'})"
