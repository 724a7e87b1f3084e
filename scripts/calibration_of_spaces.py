"""Measure whether a method pays for its hyperparameters, in comparisons whose answer is known.

AdamW contains Adam, so it should seldom be worse. A copy of AdamW with three more hyperparameters that barely
matter should seldom be told from it. Arguments are overrides for `learnlab compare`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import REPEATS, dealt_out, rate, worse_of

import learnlab

PADDED = """
import optax

def padded(lr=0.001, b1=0.9, b2=0.999, weight_decay=0.01, eps=1e-8, gain=1.0, l2=1e-8):
    adamw = optax.adamw(gain * lr, b1, b2, eps, weight_decay=weight_decay)
    return optax.chain(optax.add_decayed_weights(l2), adamw)

SEARCH = dict.fromkeys(("eps", "l2"), {"low": 1e-9, "high": 1e-7}) | {"gain": {"low": 0.99, "high": 1.01}}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", default=["workloads=[quick_transformer]", "budget=12"])
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--folder", type=Path, default=Path("outputs/spaces"), help="it resumes there")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    (source := options.folder / "padded.py").write_text(PADDED, encoding="utf-8")
    folder, seeds = options.folder / "runs", options.comparisons * REPEATS
    words = [f"optimizers=[adamw,adam,{source}]", f"seeds={seeds}", f"hydra.run.dir={folder}"]
    learnlab.compare([*words, *options.overrides], quiet=True)
    comparisons = list(dealt_out(folder))
    losses = np.log(pd.concat(scores for scores, _ in comparisons))
    for other in ("adam", "padded"):
        worse = pd.Series([worse_of(*own, "adamw", other) for own in comparisons])
        ratio = np.exp((losses[other] - losses["adamw"]).mean())
        print(f"{other} has {ratio:.4f} times AdamW's loss.", end=" ")
        print(f"It is worse in {rate(worse == other)}, and AdamW in {rate(worse == 'adamw')}.")


if __name__ == "__main__":
    main()
