"""SelfieBoost and SDCA on a depth-5 network, each beside tuned momentum SGD at equal cost.

The task is MNIST, digits 0 to 4 against 5 to 9. Each side gets the same six rates, chosen on one seed
by validation accuracy (for SDCA, by the objective, which is what it claims to lower), then three fresh seeds.
"""

import argparse
from pathlib import Path

import pandas as pd

import learnlab

TASK = "dataset=mnist dataset.positive=[0,1,2,3,4] model.hidden=[32,32,32,32] model.init_scale=1.4"
PROTOCOL = "budget=6 tuning_seeds=1 seeds=3 train.epochs=20 +methods.momentum.optimizer.beta=0.9"
RATES = ("low=0.001", "high=0.3")
STUDIES = {
    "selfieboost": "train.batch_size=32 train.eval_every=1024",
    "sdca": "regularizer=l2 metric=objective",
}


def rounds_within_bound(trial: Path, folder: Path) -> pd.Series:
    """Run a confirming trial again, evaluating after every round."""
    words = [line[2:] for line in (trial / ".hydra/overrides.yaml").read_text().splitlines()]
    metrics = learnlab.train([*words, "train.eval_every=null", f"hydra.run.dir={folder}"], quiet=True).metrics
    rounds = metrics[metrics["round"] > 0]
    return 1 - rounds["train_accuracy"] <= rounds["bound"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("outputs/versus_sgd"))
    root = parser.parse_args().folder
    rows = [
        "| method | chosen | epochs of cost | objective | training error | test error |",
        "|---" * 6 + "|",
    ]
    for name, own in STUDIES.items():
        words = f"optimizers=[{name},momentum] {TASK} {PROTOCOL} {own}".split()
        for method in (name, "momentum"):
            words += [f"+methods.{method}.optimizer.search.lr.{end}" for end in RATES]
        table = learnlab.compare([*words, f"hydra.run.dir={root / name}"])
        for row in table.itertuples():
            final = pd.read_csv(root / name / "final" / row.method / "summary.csv")
            errors = (100 * (1 - final[f"{split}_accuracy"]) for split in ("train", "test"))
            cells = [
                row.method,
                row.settings,
                f"{row.grad_evals / 54_000:.1f}",
                f"{final['objective'].mean():.4f}",
            ]
            rows.append(f"| {' | '.join(cells + [f'{e.mean():.3f}% ± {e.std():.3f}' for e in errors])} |")
    held = rounds_within_bound(root / "selfieboost/final/selfieboost/0", root / "every_round")
    print(*rows, f"\nSelfieBoost's bound held in {held.sum()} of {len(held)} rounds.", sep="\n")


if __name__ == "__main__":
    main()
