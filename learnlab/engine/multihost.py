"""Several hosts, joined by jax.distributed, and the GPUs that Slurm has given each.

Process 0 leads: it broadcasts each call to the other hosts.
"""

import contextlib
import functools
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

from learnlab._system import hardware
from learnlab.engine import device
from learnlab.errors import Refusal

LONGEST_WAIT_MS = 20 * 24 * 3600 * 1000

# A Python program may have joined hosts for its own ends. They take no orders, and learnlab leaves them be.
_joined: list[int] = []


def own_gpus() -> list[int] | None:
    """This task's share of the GPUs that it can see, by their numbers. None if Slurm gave it none."""
    visible = len(list(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))))
    if "SLURM_LOCALID" not in os.environ or not visible:
        return None
    tasks, nodes = (int(os.environ.get(name, 1)) for name in ("SLURM_NTASKS", "SLURM_STEP_NUM_NODES"))
    on_this_node = -(-tasks // nodes)
    if "SLURM_GPUS_PER_TASK" in os.environ or visible < on_this_node:  # it sees only its own
        return list(range(visible))
    each, place = visible // on_this_node, int(os.environ["SLURM_LOCALID"])
    return list(range(place * each, (place + 1) * each))


def unused_gpu(was_requested: bool = False) -> str | None:
    """Says so if this process was meant for a GPU, and JAX has fallen back on the CPU."""
    is_meant = was_requested or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"
    if not is_meant or not device.is_cpu() or os.environ.get("JAX_PLATFORMS") == "cpu":
        return None
    return (
        "This job was given a GPU, and JAX finds none. Install learnlab with the extra `cuda`, or set "
        "JAX_PLATFORMS=cpu to train on the CPU."
    )


def is_leader() -> bool:
    return _joined == [0]


def devices() -> list[Any]:
    if described := hardware.described():
        return described.devices
    return jax.devices() if _joined else jax.local_devices()


@contextlib.contextmanager
def joined(coordinator: str) -> Iterator[bool]:
    """Join the hosts, and yield whether this one leads. When the leader is done, it dismisses the others."""
    # SIGTERM is for the leader, which saves a checkpoint.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        if coordinator == "auto":
            jax.distributed.initialize(local_device_ids=own_gpus())  # JAX alone would take one GPU a task
        else:
            count, number = int(os.environ["LEARNLAB_HOSTS"]), int(os.environ["LEARNLAB_HOST"])
            jax.distributed.initialize(
                coordinator,
                count,
                number,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,  # the default is every interface
            )
    except (KeyError, ValueError) as error:
        raise Refusal(
            f"LEARNLAB_COORDINATOR={coordinator} cannot be joined ({error}). It is auto, or ADDRESS:PORT "
            "with LEARNLAB_HOSTS set to the number of hosts and LEARNLAB_HOST to this one's, from 0."
        ) from error
    if device.is_cpu():
        # With JAX 0.12, a sum over CPUs hangs unless all hosts' programs are alike to the byte. They differ
        # if they record the calls that led to them, or if one host read its own from the cache.
        jax.config.update("jax_traceback_in_locations_limit", 0)
        jax.config.update("jax_enable_compilation_cache", False)
    _joined.append(jax.process_index())
    try:
        yield is_leader()
    finally:
        tell("dismiss")
        if shard_checkpointer.cache_info().currsize:
            shard_checkpointer().wait_until_finished()


def tell(order: str, *details: Any, arrays: dict[str, np.ndarray] | None = None) -> None:
    """From the leader: an order, with details that JSON can hold. Elsewhere, or alone, this does nothing."""
    if is_leader():
        message = io.BytesIO()
        np.savez(message, json.dumps([order, details]).encode(), allow_pickle=False, **(arrays or {}))
        _broadcast(message.getvalue())


def listen() -> tuple[str, list[Any], dict[str, np.ndarray]]:
    """On another host: wait for process 0's next call."""
    arrays = dict(np.load(io.BytesIO(_broadcast(b""))))
    order, details = json.loads(arrays.pop("arr_0").item())
    return order, details, arrays


def failing(is_failing: bool) -> list[int]:
    """Every host calls this together, and learns which of them said True."""
    _wait_for_all()
    return np.flatnonzero(multihost_utils.process_allgather(np.int32(is_failing))).tolist()


def all_see(path: str) -> bool:
    """Every host calls this together, and learns whether all of them have this file."""
    return not failing(not Path(path).exists())


@functools.cache
def shard_checkpointer() -> Any:
    """Orbax's asynchronous checkpointer, with which each host writes and reads the shards that it holds."""
    import orbax.checkpoint as ocp

    return ocp.AsyncCheckpointer(ocp.PyTreeCheckpointHandler())


def _wait_for_all() -> None:
    """A collective would time out while a host prepares data. This fails only if a host has died."""
    assert global_state.client
    global_state.client.wait_at_barrier("learnlab", LONGEST_WAIT_MS)


def _broadcast(content: bytes) -> bytes:
    _wait_for_all()
    words = np.frombuffer(np.int64(len(content)).tobytes(), np.uint32)
    length = int(multihost_utils.broadcast_one_to_all(words).view(np.int64)[0])
    padded = content.ljust(1 << max(10, length.bit_length()))  # few sizes, so few programs
    return multihost_utils.broadcast_one_to_all(np.frombuffer(padded, np.uint32)).tobytes()[:length]
