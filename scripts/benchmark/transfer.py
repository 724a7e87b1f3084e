"""Measure what the learning rate that is best at width 32 loses at width 256, against that width's own best.

    python scripts/benchmark/transfer.py
    python scripts/benchmark/transfer.py --optimizers adamw --parameterization standard

At each width the learning rate is doubled or halved until both its neighbours are worse. Rates are chosen on
validation data, and the losses printed are on test data. Runs are kept in --folder, so the script resumes.
"""

import argparse
import functools
import math
from pathlib import Path
from statistics import fmean

import learnlab

WORKLOAD = (
    "dataset=english_novels dataset.context=32 dataset.eval_windows=256 model.layers=2 train.steps=200 "
    "train.eval_examples=16 train.clip=1 schedule=cosine schedule.warmup_fraction=0.05 train.base_width=32"
)
MINE = Path(__file__).parents[2] / "docs/tutorial/mine.py"
FIRST_RATES = {"adamw": 0.016, "muon": 0.032, "momentum": 0.5, "mine": 0.008}
NARROW, WIDE, HEAD_WIDTH = 32, 256, 16
SEEDS = {NARROW: 3, WIDE: 1}


@functools.cache
def losses(optimizer: str, width: int, lr: float, parameterization: str, folder: Path) -> tuple[float, ...]:
    """On validation and test data, as means over the width's seeds."""
    words = [
        *WORKLOAD.split(),
        f"optimizer={MINE if optimizer == 'mine' else optimizer}",
        f"optimizer.lr={lr}",
        *([f"optimizer.adam_lr={lr / 2}"] if optimizer == "muon" else []),
        f"model.width={width}",
        f"model.heads={width // HEAD_WIDTH}",
        f"train.parameterization={parameterization}",
    ]
    path = folder / f"{optimizer}-{parameterization}-{width}-{lr}"
    runs = [
        learnlab.train([*words, f"seed={seed}", f"hydra.run.dir={path}{'+' * seed}"], quiet=True).results
        for seed in range(SEEDS[width])
    ]
    return tuple(fmean(run.get(name) or math.inf for run in runs) for name in ("val_loss", "test_loss"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--optimizers", nargs="+", choices=FIRST_RATES, default=list(FIRST_RATES))
    parser.add_argument("--parameterization", choices=["mup", "standard"], default="mup")
    parser.add_argument("--folder", type=Path, default=Path("outputs/transfer"))
    options = parser.parse_args()
    for optimizer in options.optimizers:
        run = functools.partial(
            losses, optimizer, parameterization=options.parameterization, folder=options.folder
        )
        best, lr = {}, FIRST_RATES[optimizer]
        for width in (NARROW, WIDE):
            while (better := min((lr, lr / 2, lr * 2), key=functools.partial(run, width))) != lr:
                lr = better
            best[width] = lr
        carried, own = (run(WIDE, best[width])[1] for width in (NARROW, WIDE))
        print(
            f"{optimizer}: best at {best[NARROW]:g} and {best[WIDE]:g}; at width {WIDE} the first gives "
            f"{carried:.3f} and the second {own:.3f}, so it loses {carried - own:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
