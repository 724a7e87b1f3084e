"""The GPUs that Slurm has given this process, by its environment."""

import os

from learnlab.engine import device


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
