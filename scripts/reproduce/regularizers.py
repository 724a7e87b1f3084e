"""Every regularizer on MNIST over three seeds: clean accuracy, PGD accuracy, generalization gap and cost.

The strengths are the defaults, untuned, and every row trains the same MLP in the same way. Finished rows are
kept in the folder, so the same command continues an interrupted table.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import learnlab
from learnlab.files import write_table

TRAINING = (
    "dataset=mnist model=mlp optimizer=momentum optimizer.lr=0.05 schedule=cosine schedule.warmup=100 "
    "train.epochs=2 train.eval_every=10000"
)
ATTACK = "analysis=pgd analysis.eps=0.1 analysis.limit=1000 analysis.points=1"
SEEDS = (0, 1, 2)
# A regularizer, and the keys in which the row departs from its defaults.
ROWS = (
    "none",
    "l2",
    "l1",
    "l1_ball",
    "dropout",
    "augment",
    "cutout",
    "mixup",
    "noise",
    "bishop",
    "input_gradient",
    "input_gradient method=forward",
    "total_variation",
    "total_variation norm=l2 weight=1",
    "adversarial steps=1 random_start=false",
    "adversarial",
)


def measure(row: str, folder: Path) -> pd.DataFrame:
    """One line for each seed. A run that diverged has no figures."""
    name, *keys = row.split()
    overrides = [f"regularizer={name}", *(f"regularizer.{name}.{key}" for key in keys)]
    seeds = f"seed={','.join(map(str, SEEDS))}"
    learnlab.train(["-m", *TRAINING.split(), *overrides, seeds, f"hydra.sweep.dir={folder}"], quiet=True)
    lines = []
    for trial, seed in enumerate(SEEDS):
        run, line = learnlab.load(folder / str(trial)), {"seed": seed}
        if run.status == "finished":
            line |= {
                "clean": 100 * run.results["test_accuracy"],
                "pgd": 100 * learnlab.evaluate(run, ATTACK.split(), quiet=True).summary["robust_accuracy"],
                "gap": 100 * (run.results["train_accuracy"] - run.results["test_accuracy"]),
                "cost": run.metrics["grad_evals"].iloc[-1] / 1e6,
            }
        lines.append(line)
    return pd.DataFrame(lines, columns=["seed", "clean", "pgd", "gap", "cost"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("outputs/regularizers"))
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no row after this long")
    arguments, began = parser.parse_args(), time.monotonic()
    print("| regularizer | clean accuracy, % | PGD accuracy, % | gap, points | gradients, millions |")
    print("|---|---|---|---|---|")
    for row in ROWS:
        folder = arguments.folder / row.replace(" ", "-").replace("=", "-")
        if not (folder / "row.csv").exists():
            if time.monotonic() - began > arguments.seconds:
                raise SystemExit(f"Stopped before {row}. Run the same command to continue.")
            write_table(folder / "row.csv", measure(row, folder))
        table = pd.read_csv(folder / "row.csv")
        cells = [
            f"{table[column].mean():.{digits}f} ± {table[column].std():.{digits}f}"
            for column, digits in (("clean", 2), ("pgd", 1), ("gap", 2))
        ]
        note = f" ({lost} diverged)" if (lost := table["clean"].isna().sum()) else ""
        print(f"| `{row}`{note} | {' | '.join(cells)} | {table['cost'].mean():.2f} |", flush=True)


if __name__ == "__main__":
    main()
