"""Every regularizer on 5,000 MNIST images, each tuned by `compare`; then PGD on the confirming runs.

The same command continues an interrupted table.
"""

import argparse
from pathlib import Path

import pandas as pd

import learnlab

NAMES = (
    "none,l2,l1,l1_ball,dropout,augment,cutout,mixup,noise,bishop,input_gradient,total_variation,adversarial"
)
# Adversarial training keeps the attack's eps, which tuning on clean accuracy would shrink.
COMPARISON = (
    f"regularizers=[{NAMES}] +methods.adversarial.regularizer.adversarial.eps=0.1 "
    "dataset=mnist dataset.limit=5000 optimizer=momentum optimizer.beta=0.9 train.epochs=12 "
    "optimizer.search.lr.low=0.02 optimizer.search.lr.high=0.3 schedule.warmup_fraction=0.1 "
    "tuner=random budget=6 seeds=5 reference=none"
)
ATTACK = "analysis=pgd analysis.eps=0.1 analysis.limit=1000 analysis.points=1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("outputs/regularizers"))
    folder = parser.parse_args().folder
    table = learnlab.compare([*COMPARISON.split(), f"hydra.run.dir={folder}"])
    attacked = learnlab.evaluate(folder, ATTACK.split(), quiet=True).groupby("method")["robust_accuracy"]
    robust = pd.DataFrame({"low": attacked.min(), "mean": attacked.mean(), "high": attacked.max()})
    print(
        "| regularizer | clean accuracy, % | against `none` | PGD accuracy, % | chosen |\n" + "|---" * 5 + "|"
    )
    for row in table.itertuples():
        own = 100 * robust.loc[row.method]
        chosen = " ".join(
            word.split(".", 2)[2] for word in row.settings.split() if word.startswith("regularizer")
        )
        print(
            f"| `{row.method}` | {100 * row.mean:.2f} ({100 * row.ci_low:.2f}, {100 * row.ci_high:.2f}) "
            f"| {row.verdict} | {own['mean']:.1f} ({own['low']:.1f} to {own['high']:.1f}) | {chosen} |"
        )


if __name__ == "__main__":
    main()
