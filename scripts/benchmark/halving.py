"""A comparison in full and with halving, each a whole process: its time, its means, and its choices.

Both draw the same candidates and seeds. So the full one has, for each search, the validation score at full
length of the candidate that halving chose. Arguments are the overrides of `learnlab compare`.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from processes import timed

DEFAULT = ["optimizers=[acc_sgd,momentum,adam]", "dataset=mnist", "budget=16"]


def shortfalls(full: Path, halved: Path, method: str, metric: str) -> list[float]:
    """For each search: how far halving's choice is behind the best candidate, on validation data."""
    every, chosen = (
        pd.read_csv(full / f"tuning/{method}/summary.csv"),
        pd.read_csv(halved / f"final/{method}/summary.csv"),
    )
    keys = [key for key in every if key.startswith("optimizer.") and key in chosen]
    scores = every[metric] * (1 if metric.endswith("accuracy") else -1)
    found = []
    for _, choice in chosen.iterrows():
        own = every["seed"] == choice["seed"] - 1
        is_chosen = own & (every[keys] == choice[keys]).all(axis=1)
        found.append(scores[own].max() - scores[is_chosen].item())
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        full, halved = Path(name, "full"), Path(name, "halved")
        command = [sys.executable, "-m", "learnlab", "compare", "tuner=random", *(sys.argv[1:] or DEFAULT)]
        quick = timed([*command, "halving=true", f"hydra.run.dir={halved}"]).seconds
        slow = timed([*command, f"hydra.run.dir={full}"]).seconds
        print(f"In full {slow:.0f} s; with halving {quick:.0f} s, {slow / quick:.2f} times as fast.\n")
        print("| method | in full | with halving | chose a worse setting | mean shortfall | greatest |")
        print("|---" * 6 + "|")
        means = pd.read_csv(halved / "comparison.csv", index_col="method")["mean"]
        for row in pd.read_csv(full / "comparison.csv").itertuples():
            behind = pd.Series(shortfalls(full, halved, row.method, row.metric.replace("test_", "val_")))
            print(
                f"| {row.method} | {row.mean:.4f} ({row.ci_low:.4f}, {row.ci_high:.4f}) "
                f"| {means[row.method]:.4f} "
                f"| {(behind > 0).sum()} of {len(behind)} | {behind.mean():.4f} | {behind.max():.4f} |"
            )


if __name__ == "__main__":
    main()
