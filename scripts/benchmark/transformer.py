"""A GPT-2 or a Llama, under AdamW or Muon: learnlab beside PyTorch, each a whole process.

All start from the same weights, see the same batches, clip at 1 and follow the same schedule, so their final
validation losses must agree. They take turns, with empty caches. PyTorch has fused attention and fused AdamW.
The small size is that of experiment=shakespeare_char. The size 124m is for a GPU, on random tokens.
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
SIZES = {
    "small": "experiment=shakespeare_char dataset.validation=0.02 train.eval_examples=64",
    "124m": "dataset=tokens dataset.path={folder}/tokens.npy dataset.vocabulary=50304 dataset.context=1024 "
    "dataset.eval_windows=32 train.eval_examples=32 train.stream=false train.batch_size=16 train.clip=1 "
    "model.layers=12 model.heads=12 model.width=768 schedule=linear schedule.warmup_fraction=0.2",
}
FIRST_RATES = {"adamw": 0.001, "muon": 0.02}
TOLERANCE = 0.01  # of the mean final validation loss


def write_work(folder: Path, overrides: list[str]) -> None:
    """The first weights, the batches, the rates' schedule and the evaluated windows, for the peer."""
    import jax

    from learnlab.config.arguments import parse_arguments
    from learnlab.config.composition import run_spec
    from learnlab.engine.loader import BatchSampler
    from learnlab.engine.sharding import named
    from learnlab.training.jobs import make_jobs

    np.save(folder / "tokens.npy", (np.random.RandomState(0).zipf(1.2, 2**23) % 50257).astype(np.uint16))
    spec = run_spec(parse_arguments([]).compose("train", overrides))
    (folder / "config.json").write_text(json.dumps(spec.config))
    trial = make_jobs([spec])[0].trial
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
    rates = (FIRST_RATES[options.optimizer] * np.geomspace(1, 0.2, trials)).round(6).tolist()
    names, tokens = ["learnlab", *options.peers], np.load(folder / "work.npz")["x"].size
    rounds = [{name: run(name, folder, overrides, rates) for name in names} for _ in range(options.repeats)]
    print(
        f"\n{options.model}, {options.size}, {options.optimizer}: "
        f"{trials} x {options.steps} steps, {options.repeats} repeat(s)\n"
    )
    print("| runner | whole process, s | steady tokens/s | validation loss |\n" + "|---" * 4 + "|")
    agree = True
    for name in names:
        wholes, seconds, losses = zip(*(found[name] for found in rounds), strict=True)
        agree &= math.isclose(losses[0], rounds[0]["learnlab"][2], rel_tol=TOLERANCE)
        speeds = [trials * tokens / own for own in seconds]
        cells = TITLES[name], median_and_range(wholes, 1), median_and_range(speeds, 0), f"{losses[0]:.4f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=("transformer", "llama"), default="transformer")
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--optimizer", choices=FIRST_RATES, default="adamw")
    parser.add_argument("--trials", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--peers", nargs="*", choices=RUNNERS[1:], default=RUNNERS[1:])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--write", type=Path, help=argparse.SUPPRESS
    )  # so that this process leaves the device free
    options = parser.parse_args()

    def overrides(folder: Path) -> list[str]:
        chosen = f"model={options.model} optimizer={options.optimizer}"
        length = f"train.steps={options.steps} train.eval_every={options.steps}"
        return [word.format(folder=folder) for word in f"{chosen} {SIZES[options.size]} {length}".split()]

    if options.write:
        return write_work(options.write, overrides(options.write))
    with tempfile.TemporaryDirectory() as name:
        timed([sys.executable, __file__, *sys.argv[1:], "--write", name])
        agreements = [
            compare(Path(name), overrides(Path(name)), trials, options) for trials in options.trials
        ]
    if not all(agreements):
        sys.exit("Some runners did not reach learnlab's loss, so they did not do the same work.")


if __name__ == "__main__":
    main()
