"""Measure how often `learnlab scale` is right, on many cheap ladders whose answers are known.

A copy of AdamW, given as a bare function and so searched over other ranges, has a speed-up of 1. One that
skips every second batch has 0.5. Repeats share nothing, so one command's are dealt out to several ladders.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import AT_ONCE, REPEATS, SEEDS_APART, rate

import learnlab
from learnlab._system.files import write_table
from learnlab.studies.scaling import estimates
from learnlab.studies.scaling.means import Means

LADDER = {
    "overrides": [
        *("dataset=teacher", "dataset.rows=8000", "dataset.dim=10", "dataset.units=20"),
        *("dataset.validation=0.05", "train.batch_size=16", "train.eval_examples=16", "train.width=80"),
    ],
    "rungs": {
        "w12": ["model.hidden=[12,12]", "train.steps=160"],
        "w20": ["model.hidden=[20,20]", "train.steps=200"],
    },
    "lengths": [0.25, 0.5, 2],
}
TRUTHS = {"copy": 1.0, "skip": 0.5}
CODE = """
import optax

def copy(learning_rate=0.003, b1=0.9, b2=0.999, weight_decay=0.01):
    return optax.adamw(learning_rate, b1, b2, weight_decay=weight_decay)

def skip(learning_rate=0.003, b1=0.9, b2=0.999, weight_decay=0.01):
    return optax.conditionally_mask(copy(learning_rate, b1, b2, weight_decay), lambda step: step % 2 == 0)
"""


def speedups(number: int, scratch: Path, overrides: list[str]) -> pd.DataFrame:
    """A row for each ladder, method and rung, with the speed-up's interval and the ladder's trend."""
    methods = {name: [f"optimizer={scratch}/known.py:{name}"] for name in TRUTHS}
    (scratch / "ladder/cheap.yaml").write_text(json.dumps(LADDER | {"methods": methods}), encoding="utf-8")
    words = ["--config-dir", str(scratch), "ladder=cheap", f"seeds={AT_ONCE * REPEATS}", *overrides]
    with tempfile.TemporaryDirectory() as folder:
        table = learnlab.scale(
            [*words, f"seed={number * SEEDS_APART}", f"hydra.run.dir={folder}"], quiet=True
        )
        runs, rows = pd.read_csv(Path(folder, "repeats.csv")), []
    runs["loss"] = runs["loss"].mask(runs["diverged"] | runs["collapsed"])
    for _, ladder in runs.groupby(runs["repeat"] // REPEATS):
        losses = ladder.pivot(index=["method", "rung", "repeat"], columns="length", values="loss")
        for name in TRUTHS:
            rungs = [
                estimates.speedup(
                    list(losses.columns),
                    Means.paired(losses.loc["adamw", rung].to_numpy()),
                    Means.paired(losses.loc[name, rung][[1]].to_numpy()),
                    0.05,
                )
                for rung in LADDER["rungs"]
            ]
            trend = estimates.trend(table["parameters"].unique(), rungs, 0.05)[0]
            rows += [(name, rung, trend, *own.interval) for rung, own in enumerate(rungs)]
    return pd.DataFrame(rows, columns=["method", "rung", "trend", "speedup", "low", "high"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for `learnlab scale`, such as budget=16")
    parser.add_argument("--ladders", type=int, default=60)
    parser.add_argument("--folder", type=Path, default=Path("outputs/ladders"), help="it resumes there")
    options = parser.parse_args()
    folder = options.folder.resolve() / ("_".join(options.overrides).replace("=", "-") or "default")
    (folder / "ladder").mkdir(parents=True, exist_ok=True)
    (folder / "known.py").write_text(CODE, encoding="utf-8")
    paths = [folder / f"{number}.csv" for number in range(-(-options.ladders // AT_ONCE))]
    for number, path in enumerate(paths):
        if not path.exists():
            write_table(path, speedups(number, folder, options.overrides))
    for name, rows in pd.concat(map(pd.read_csv, paths)).groupby("method"):
        for rung, own in rows.groupby("rung"):
            holds, is_open = (
                own["low"].le(TRUTHS[name]) & own["high"].ge(TRUTHS[name]),
                own["high"] / own["low"],
            )
            print(
                f"{name}, rung {rung + 1}: geometric mean {np.exp(np.log(own['speedup']).mean()):.2f}; the "
                f"interval holds {TRUTHS[name]} in {rate(holds)}, and is open in {np.isinf(is_open).sum()}"
            )
        print(f"{name}: said to grow or fade in {rate(own['trend'].isin(['grows', 'fades']))}")


if __name__ == "__main__":
    main()
