"""Before the timings: writes learnlab's data, starts and batches for the peers, and measures the machine."""

import json
import sys
import timeit
from pathlib import Path

import jax
import numpy as np
from hydra.types import RunMode
from workload import BATCH, Workload

from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import run_spec
from learnlab.data.normalization import raw_inputs
from learnlab.engine.loader import BatchSampler
from learnlab.engine.step import StepFunctions
from learnlab.training.jobs import make_jobs


def export(work: Workload, overrides: list[str]) -> None:
    seeds, loader = sorted({seed for _, seed in work.trials}), parse_arguments([]).loader()
    configs = [
        loader.load_configuration("train", [*overrides, f"seed={seed}"], RunMode.RUN) for seed in seeds
    ]
    for seed, job in zip(seeds, make_jobs([run_spec(config) for config in configs]), strict=True):
        trial, steps = job.trial, job.trial.budget.steps
        state = StepFunctions(trial.signature).start(trial.arrays(), trial.traced).optimizer
        leaves = jax.tree.leaves(trial.parts.optimizer.params(state))  # each layer's bias comes first
        np.savez(work.folder / f"start-{seed}.npz", *(leaves[i ^ 1] for i in range(len(leaves))))
        rows = BatchSampler([trial]).rows(0, steps, steps).reshape(work.epochs, -1, BATCH)
        np.save(work.folder / f"rows-{seed}.npy", rows)
    data = trial.problem.data
    for name in ("train", "val", "test"):
        x, y = getattr(data, name)
        np.save(work.folder / f"{name}-x.npy", data.normalizer(raw_inputs(x, np.float32)))
        np.save(work.folder / f"{name}-y.npy", y)


def machine() -> dict[str, object]:
    """The best rates that large float32 products and updates in place reach on the device."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix, vector = jax.numpy.ones((size, size)), jax.numpy.ones(16 * size**2)
    multiply = jax.jit(lambda a: jax.numpy.matmul(a, a, precision="highest"))
    update = jax.jit(lambda a: a + 1, donate_argnums=0)

    def sweep_memory() -> None:
        nonlocal vector
        vector = update(vector).block_until_ready()

    return {
        "platform": jax.default_backend(),
        "name": f"{jax.device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}",
        "flops": 2
        * size**3
        / min(timeit.repeat(lambda: multiply(matrix).block_until_ready(), number=1, repeat=40)),
        "bytes": 2 * vector.nbytes / min(timeit.repeat(sweep_memory, number=1, repeat=40)),
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2:]:
        export(Workload.read(folder), sys.argv[2:])
    else:
        (folder / "machine.json").write_text(json.dumps(machine()))
