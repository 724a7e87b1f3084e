"""A first run of SDCA to a gap of 1e-8 on `experiment=mnist_logistic`, beside Cyanure's quickest solver.

Each is a process that reads the official MNIST files, with empty caches, and takes the fewest epochs that
reach the gap. finite_sum.py finds those, and this script checks them. A process also times itself from the
end of its imports.
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from processes import median_and_range, timed

OPTIMUM, GAP, REPEATS = 0.360625508851, 1e-8, 5
OURS = """
import runpy, sys, time
from learnlab.report.curves_process import start_process
start_process()
import flax.nnx, hydra, jax, optax, orbax.checkpoint, learnlab.training.execution
began, folder = time.perf_counter(), sys.argv[1]
line = "experiment=mnist_logistic train.epochs=8 train.optimum=false train.eval_every=480000"
sys.argv[1:] = ["train", *line.split(), f"hydra.run.dir={folder}/run"]
runpy.run_module("learnlab", run_name="__main__")
seconds = time.perf_counter() - began
import json
objective = json.load(open(f"{folder}/run/run.json"))["metrics"]["objective"]
json.dump([seconds, objective], open(f"{folder}/answer.json", "w"))
"""
CYANURE = """
import gzip, json, os, sys, time
import numpy as np
from cyanure.estimators import Classifier
began = time.perf_counter()
def read(name, offset):
    path = f"{os.environ['LEARNLAB_DATA_DIR']}/mnist/train-{name}-ubyte.gz"
    return np.frombuffer(gzip.open(path).read(), np.uint8, offset=offset)
x, y = read("images-idx3", 16).reshape(-1, 784) / 255, np.where(read("labels-idx1", 8) < 5, 1.0, -1.0)
x /= np.linalg.norm(x, axis=1, keepdims=True)
options = dict(loss="logistic", fit_intercept=False, tol=1e-16, duality_gap_interval=1000, verbose=False)
w = np.ravel(Classifier(lambda_1=1 / len(y), solver="miso", max_iter=16, **options).fit(x, y).coef_)
objective = np.logaddexp(0, -y * (x @ w)).mean() + w @ w / (2 * len(y))
json.dump([time.perf_counter() - began, objective], open(f"{sys.argv[1]}/answer.json", "w"))
"""


def run(program: str) -> tuple[float, float, float]:
    """The whole process's seconds, those after its imports, and the gap."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LEARNLAB_CACHE_DIR"] = f"{folder}/cache"
        whole = timed([sys.executable, "-c", program, folder]).seconds
        seconds, objective = json.loads(Path(folder, "answer.json").read_text())
    return whole, seconds, objective - OPTIMUM


def main() -> None:
    rounds = [(run(OURS), run(CYANURE)) for _ in range(REPEATS)]
    print("| solver | whole process, s | after its imports, s | gap |\n" + "|---" * 4 + "|")
    for name, found in zip(("learnlab sdca", "Cyanure miso"), zip(*rounds, strict=True), strict=True):
        wholes, seconds, gaps = zip(*found, strict=True)
        print(
            f"| {name} | {median_and_range(wholes, 2)} | {median_and_range(seconds, 2)} | {max(gaps):.0e} |"
        )
        if statistics.median(gaps) > GAP:
            sys.exit(f"{name} did not reach the gap.")


if __name__ == "__main__":
    main()
