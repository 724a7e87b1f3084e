"""Sweeps on MNIST: learnlab beside its peers, each a whole process, on the same work.

All start from the same weights and see the same batches, so their final losses must agree. They take turns,
so that a busy machine slows them alike. Only learnlab and Hydra's multirun also write run folders.
This process never touches the device, which each runner therefore has to itself.
"""

import argparse
import itertools
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from processes import LEARNLAB, Cost, median_and_range, timed
from workload import BATCH, BETA, Workload

HERE = Path(__file__).parent
PEERS = {
    "PyTorch, DataLoader": ["peer_torch.py", "loader"],
    "PyTorch, resident": ["peer_torch.py", "resident"],
    "PyTorch, vmap": ["peer_torch.py", "vmap"],
    "JAX, a call a step": ["peer_jax.py"],
}
OURS = {"learnlab": [], "Hydra's stock multirun": ["hydra/sweeper=basic", "hydra/launcher=basic"]}
# Of the mean final training loss. Rounding grows over thousands of steps, and one trial averages none of it.
TOLERANCE, TOLERANCE_ALONE = 0.05, 0.1

# For each layer: its weights, and the positions in an image at which they are applied.
LAYERS = {
    "mlp": [(784 * 256, 1), (256 * 256, 1), (256 * 10, 1)],
    "cnn": [(9 * 32, 28 * 28), (9 * 32 * 64, 14 * 14), (49 * 64 * 256, 1), (256 * 10, 1)],
}


class Timing(NamedTuple):
    whole: Cost
    training_seconds: float  # in steps alone, without compilation or evaluation
    loss: float


def time_runner(name: str, work: Workload, overrides: list[str]) -> Timing:
    if name in PEERS:
        script, *style = PEERS[name]
        cost = timed([sys.executable, HERE / script, *style, work.folder])
        seconds, losses = json.loads((work.folder / "answer.json").read_text())
        return Timing(cost, seconds, statistics.mean(losses))
    rates, seeds = (",".join(map(str, dict.fromkeys(values))) for values in zip(*work.trials, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        sweep = ["-m", f"optimizer.lr={rates}", f"seed={seeds}", f"hydra.sweep.dir={folder}"]
        cost = timed([*LEARNLAB, *overrides, *sweep, *OURS[name]])
        records = [json.loads(path.read_text()) for path in Path(folder).glob("*/run.json")]
    seconds = sum(record["seconds"]["train"] / min(record["group_size"], len(records)) for record in records)
    return Timing(cost, seconds, statistics.mean(record["metrics"]["train_loss"] for record in records))


def compare(model: str, count: int, options: Any, machine: dict[str, Any], folder: Path) -> bool:
    """Print one table, and return whether the losses agree."""
    seeds = math.gcd(count, 4)
    rates = np.geomspace(0.02, 0.002, count // seeds).round(6).tolist()
    is_small = model == "cnn" and machine["platform"] == "cpu"
    work = Workload(
        model, options.epochs or (2 if is_small else 5), list(itertools.product(rates, range(seeds))), folder
    )
    work.write()
    overrides = f"dataset=mnist model={model} optimizer=momentum optimizer.beta={BETA}".split()
    overrides += [f"train.epochs={work.epochs}"]
    overrides += ["dataset.limit=2560", "dataset.validation=0.01"] if is_small else []
    timed([sys.executable, HERE / "preparation.py", folder, *overrides])

    names = [name for name in (*OURS, *PEERS) if name == "learnlab" or any(p in name for p in options.peers)]
    rounds = [{name: time_runner(name, work, overrides) for name in names} for _ in range(options.repeats)]
    steps = count * work.rows(0).size // BATCH
    # A layer takes one product forwards and two backwards; the first needs no gradient in its input.
    products = [weights * positions for weights, positions in LAYERS[model]]
    flops = 2 * BATCH * (3 * sum(products) - products[0])
    # At the least, a step reads its images, and reads and writes the weights and their momentum.
    traffic = 4 * (BATCH * 784 + 4 * sum(weights for weights, _ in LAYERS[model]))

    print(f"\n{model.upper()}, {count} x {steps // count:,} steps, {options.repeats} repeat(s)\n")
    print("| runner | whole process, s | against learnlab | steady trial-steps/s ", end="")
    print("| of matrix rate | of bandwidth | peak GB | final loss |\n" + "|---" * 8 + "|")
    ours, agree = [found["learnlab"] for found in rounds], True
    for name in names:
        timings = [found[name] for found in rounds]
        wholes, speeds = [t.whole.seconds for t in timings], [steps / t.training_seconds for t in timings]
        ratio = statistics.median(wholes) / statistics.median(t.whole.seconds for t in ours)
        speed, same = (
            statistics.median(speeds),
            math.isclose(timings[0].loss, ours[0].loss, rel_tol=TOLERANCE if count > 1 else TOLERANCE_ALONE),
        )
        agree &= same
        print(
            f"| {name} | {median_and_range(wholes, 1)} | {ratio:.2f} | "
            f"{median_and_range(speeds, int(speed < 100))} "
            f"| {speed * flops / machine['flops']:.0%} | {speed * traffic / machine['bytes']:.0%} "
            f"| {max(t.whole.peak_gb for t in timings):.1f} | "
            f"{timings[0].loss:.4f}{'' if same else ' DIFFERS'} |",
            flush=True,
        )
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(LAYERS), default=list(LAYERS))
    parser.add_argument("--trials", nargs="+", type=int, help="by default 1 and 16, and off a CPU 64 and 256")
    parser.add_argument("--peers", nargs="*", default=[""], help="only those whose names hold these words")
    parser.add_argument("--epochs", type=int, help="by default 5; for the CNN on a CPU 2, of 2,560 images")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        timed([sys.executable, HERE / "preparation.py", name])
        machine = json.loads(Path(name, "machine.json").read_text())
        print(f"{machine['name']}: {machine['flops'] / 1e9:,.0f} GFLOP/s, {machine['bytes'] / 1e9:,.0f} GB/s")
        counts = options.trials or ([1, 16] if machine["platform"] == "cpu" else [1, 16, 64, 256])
        cases = itertools.product(options.models, counts)
        agreements = [compare(model, count, options, machine, Path(name)) for model, count in cases]
    if not all(agreements):
        sys.exit("Some runners did not reach learnlab's loss, so they did not do the same work.")


if __name__ == "__main__":
    main()
