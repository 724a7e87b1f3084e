"""The model of experiment=shakespeare_char under AdamW: learnlab beside PyTorch, each a whole process.

All start from the same weights, see the same batches, clip at 1 and follow the same schedule, so their final
validation losses must agree. They take turns, with empty caches. PyTorch has fused attention and fused AdamW.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import LEARNLAB, median_and_range, timed

PEER = Path(__file__).parent / "peer_transformer.py"
RUNNERS = ("learnlab", "eager", "compiled")
TITLES = {"learnlab": "learnlab", "eager": "PyTorch, eager", "compiled": "PyTorch, torch.compile"}
LINE = "experiment=shakespeare_char optimizer=adamw dataset.validation=0.02 train.eval_examples=64"
TOLERANCE = 0.01  # of the mean final validation loss


def write_work(folder: Path, overrides: list[str]) -> None:
    """The first weights, the batches, the rates' schedule and the evaluated windows, for the peer."""
    import jax

    from learnlab.config.arguments import parse_arguments
    from learnlab.config.composing import run_request
    from learnlab.engine.loader import BatchSampler
    from learnlab.engine.sharding import named
    from learnlab.training.jobs import make_jobs

    trial = make_jobs([run_request(parse_arguments([]).compose("train", overrides))])[0].trial
    problem, steps = trial.problem, trial.budget.steps
    rows, measured = BatchSampler([trial]).rows(0, steps, steps)[0], list(problem.measured_rows("train"))
    (x, y), val = problem.data.train, problem.data.val
    np.savez(folder / "start.npz", **named(problem.init(jax.random.fold_in(jax.random.key(0), 0))))
    arrays = {"x": x[rows], "y": y[rows], "train_x": x[measured], "train_y": y[measured]}
    np.savez(
        folder / "work.npz",
        **arrays,
        val_x=val.x,
        val_y=val.y,
        schedule=trial.parts.schedule(1.0, np.arange(steps)),
    )


def run(name: str, folder: Path, overrides: list[str], rates: list[float]) -> tuple[float, float, float]:
    """The whole process's seconds, those in steps alone, and the mean final validation loss."""
    if name != "learnlab":
        cost = timed([sys.executable, PEER, name, folder, *rates])
        return cost.seconds, *json.loads((folder / "answer.json").read_text())
    with tempfile.TemporaryDirectory() as place:
        swept = ["-m", f"optimizer.lr={','.join(map(str, rates))}", f"hydra.sweep.dir={place}"]
        cost = timed([*LEARNLAB, *overrides, *swept])
        records = [json.loads(path.read_text()) for path in Path(place).glob("*/run.json")]
    seconds = sum(record["seconds"]["train"] / min(record["group_size"], len(records)) for record in records)
    return cost.seconds, seconds, statistics.mean(record["metrics"]["val_loss"] for record in records)


def compare(folder: Path, overrides: list[str], trials: int, options: argparse.Namespace) -> bool:
    """Print one table, and return whether the losses agree."""
    rates, names = np.geomspace(0.001, 0.0002, trials).round(6).tolist(), ["learnlab", *options.peers]
    rounds = [{name: run(name, folder, overrides, rates) for name in names} for _ in range(options.repeats)]
    print(f"\n{trials} x {options.steps} steps, {options.repeats} repeat(s)\n")
    print("| runner | whole process, s | steady trial-steps/s | validation loss |\n" + "|---" * 4 + "|")
    agree = True
    for name in names:
        wholes, seconds, losses = zip(*(found[name] for found in rounds), strict=True)
        agree &= math.isclose(losses[0], rounds[0]["learnlab"][2], rel_tol=TOLERANCE)
        speeds = [trials * options.steps / own for own in seconds]
        cells = TITLES[name], median_and_range(wholes, 1), median_and_range(speeds, 1), f"{losses[0]:.4f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--peers", nargs="*", choices=RUNNERS[1:], default=RUNNERS[1:])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--write", type=Path, help=argparse.SUPPRESS
    )  # so that this process leaves the device free
    options = parser.parse_args()
    overrides = [*LINE.split(), f"train.steps={options.steps}", f"train.eval_every={options.steps}"]
    if options.write:
        return write_work(options.write, overrides)
    with tempfile.TemporaryDirectory() as name:
        timed([sys.executable, __file__, "--write", name, "--steps", options.steps])
        agreements = [compare(Path(name), overrides, trials, options) for trials in options.trials]
    if not all(agreements):
        sys.exit("Some runners did not reach learnlab's loss, so they did not do the same work.")


if __name__ == "__main__":
    main()
