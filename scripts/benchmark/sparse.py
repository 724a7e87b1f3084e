"""Logistic regression on generated sparse rows, beside LIBLINEAR, Cyanure and scikit-learn's SAGA.

`solvers` times training to a gap of 1e-8 on 100,000 rows, as finite_sum.py does. `million` times whole
processes that load a million rows, and then an epoch at 100,000 and at a million features.
"""

import argparse
import functools
import json
import multiprocessing
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from finite_sum import GAP, row, time_peer
from processes import LEARNLAB, timed
from scipy import sparse
from sparse_problem import generate

import learnlab
from learnlab.cli.process import fuse_small_loops

LINE = "dataset=npz dataset.validation=0 dataset.test=0 model=linear model.bias=false train.precision=float64"
LINE += " train.optimum=false"
# For each problem: its l2 and l1 weights times n, and learnlab's methods with the epochs to run.
PROBLEMS = {
    "l2 1/n": (1, 0, {"sdca": 10, "saga": 13}),
    "l2 1/(100 n)": (0.01, 0, {"catalyst": 50}),
    "l1 10/n": (0, 10, {"saga": 16, "fista": 200}),
}
MOST_EPOCHS = {"LIBLINEAR": 300, "Cyanure": 100, "scikit-learn": 30}
LIBLINEAR = """
import sys, numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
x, y = sparse.load_npz(f"{sys.argv[1]}/x.npz"), np.load(f"{sys.argv[1]}/y.npy")
options = dict(solver="liblinear", dual=True, fit_intercept=False, tol=1e-12, random_state=0)
np.save(f"{sys.argv[1]}/w.npy", LogisticRegression(max_iter=int(sys.argv[2]), **options).fit(x, y).coef_[0])
"""


def written(folder: Path, x: sparse.csr_array, y: np.ndarray) -> list[str]:
    sparse.save_npz(folder / "x.npz", x, compressed=False)
    np.save(folder / "y.npy", y)
    return [*LINE.split(), f"dataset.path={folder / 'x.npz'}", f"dataset.labels_path={folder / 'y.npy'}"]


def method(name: str, epochs: int, l2: float, l1: float) -> list[str]:
    weights = {penalty: weight for penalty, weight in (("l1", l1), ("l2", l2)) if weight}
    words = [f"optimizer={name}", f"train.epochs={epochs}", f"regularizer=[{','.join(weights)}]"]
    words += [f"regularizer.{penalty}.weight={weight}" for penalty, weight in weights.items()]
    return [*words, "train.eval_every=10" if name == "fista" else "train.batch_size=1"]


def objective(x: Any, y: np.ndarray, w: np.ndarray, l2: float, l1: float) -> float:
    return np.logaddexp(0, -y * (x @ w)).mean() + l2 / 2 * w @ w + l1 * np.abs(w).sum()


def peers(l2: float, l1: float, size: int) -> dict[str, tuple[Callable[..., Any], int]]:
    """Each with a first guess at the epochs that it needs."""
    from cyanure.estimators import Classifier
    from sklearn.linear_model import LogisticRegression

    shared = {"fit_intercept": False, "tol": 1e-16, "random_state": 0}
    sklearn = functools.partial(
        LogisticRegression, C=1 / (size * (l1 or l2)), l1_ratio=float(l1 > 0), **shared
    )
    options = {"penalty": "l1" if l1 else "l2", "duality_gap_interval": 1000, "verbose": False}
    cyanure = functools.partial(Classifier, loss="logistic", lambda_1=l1 or l2, **options, **shared)
    is_easy = l2 * size == 1
    # Its dual solver takes only l2, and is then several times as fast as its primal one.
    liblinear = functools.partial(sklearn, solver="liblinear", dual=not l1)
    found = {"LIBLINEAR": (liblinear, 9 if is_easy or l1 else 100)}
    for solver in ("miso",) if is_easy else ("catalyst-miso", "qning-miso"):
        found[f"Cyanure {solver}"] = functools.partial(cyanure, solver=solver), 15 if is_easy or l1 else 40
    return found | {
        "scikit-learn saga": (functools.partial(sklearn, solver="saga"), 14 if is_easy or l1 else 30)
    }


def solvers(folder: Path, label: str, x: Any, y: np.ndarray, repeats: int) -> None:
    data, (l2, l1, ours) = written(folder, x, y), PROBLEMS[label]
    l2, l1, histories = l2 / len(y), l1 / len(y), {}
    for name, epochs in ours.items():
        for seed in range(repeats if name == "sdca" else 1):
            words = [*data, *method(name, epochs, l2, l1), f"seed={seed}", f"train.optimum={not l1}"]
            with tempfile.TemporaryDirectory() as place:
                histories.setdefault(name, []).append(
                    learnlab.train([*words, f"hydra.run.dir={place}"], quiet=True).metrics
                )
    every = [history for own in histories.values() for history in own]
    if l1:  # no certified optimum is known, so this is the least that any solver finds
        long_fit = peers(l2, l1, len(y))["LIBLINEAR"][0](max_iter=40, tol=1e-10).fit(x, y)
        optimum = min(objective(x, y, long_fit.coef_[0], l2, l1), *(h["objective"].min() for h in every))
    else:
        optimum = (every[0]["objective"] - every[0]["gap"]).iloc[0]
    for name, own in histories.items():
        ends = [h[(h["objective"] - optimum <= GAP) | (h.index == h.index[-1])].iloc[0] for h in own]
        left = max(end["objective"] - optimum for end in ends)
        note = f"not reached: gap {left:.0e}" if left > GAP else ""
        row(label, f"learnlab {name}", [end["seconds"] for end in ends], f"{ends[0]['epoch']:g}", note)

    def gap_of(model: Any) -> float:
        return objective(x, y, np.ravel(model.coef_), l2, l1) - optimum

    data = sparse.csr_matrix(x), y.astype(float)
    for name, (make, guess) in peers(l2, l1, len(y)).items():
        most = MOST_EPOCHS[name.split()[0]]
        row(label, name, *time_peer(make, gap_of, data, guess, most, repeats if "sdca" in ours else 1))


def run(words: list[str], rows: int, epochs: int) -> tuple[Any, dict[str, Any]]:
    """The cost of a process that trains at 1/n and evaluates at the start and the end; and its run.json."""
    with tempfile.TemporaryDirectory() as place:
        cost = timed([*LEARNLAB, *words, f"train.eval_every={rows * epochs}", f"hydra.run.dir={place}"])
        return cost, json.loads(Path(place, "run.json").read_text())


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In another process. A child's peak memory counts its parent's, so this one must stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_million(folder: Path, features: int, entries: int) -> list[str]:
    return written(folder, *generate(10**6, features, entries))


def stored_objective(folder: Path, l2: float) -> float:
    return objective(
        sparse.load_npz(folder / "x.npz"), np.load(folder / "y.npy"), np.load(folder / "w.npy"), l2, 0
    )


def million(folder: Path, epochs: int, iterations: int) -> None:
    data, l2, y = apart(write_million, folder, 47_236, 63), 1e-6, np.load(folder / "y.npy")
    optimum = run([*data, *method("sdca", 14, l2, 0)], len(y), 14)[1]["metrics"]["objective"]
    ours, record = run([*data, *method("sdca", epochs, l2, 0)], len(y), epochs)
    theirs = timed([sys.executable, "-c", LIBLINEAR, folder, iterations])
    values = record["metrics"]["objective"], apart(stored_objective, folder, l2)
    print("\n| a million rows | whole process, s | peak GB | gap |\n" + "|---" * 4 + "|")
    for name, cost, value in zip(("learnlab sdca", "LIBLINEAR dual"), (ours, theirs), values, strict=True):
        print(f"| {name} | {cost.seconds:.1f} | {cost.peak_gb:.1f} | {value - optimum:.0e} |", flush=True)
    print("\n| features | method | an epoch, s | peak GB |\n" + "|---" * 4 + "|")
    for features in (10**5, 10**6):
        data = apart(write_million, folder, features, 60)
        for name in ("sdca", "saga"):
            cost, record = run([*data, *method(name, 1, l2, 0)], 10**6, 1)
            print(
                f"| {features:,} | {name} | {record['seconds']['train']:.1f} | {cost.peak_gb:.1f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["solvers", "million"])
    parser.add_argument("--only", default="", help="the problems whose names hold this, such as l1")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=7, help="of SDCA, on the million")
    parser.add_argument("--iterations", type=int, default=9, help="of LIBLINEAR, on the million")
    options = parser.parse_args()
    fuse_small_loops()  # as the command does
    warnings.simplefilter("ignore")  # the peers warn that they were stopped early
    with tempfile.TemporaryDirectory() as name:
        if "solvers" in options.parts:
            print("| penalty | solver | seconds, median (range) | epochs | |\n" + "|---" * 5 + "|")
            problem = generate(100_000, 47_236, 63)
            for label in filter(lambda label: options.only in label, PROBLEMS):
                solvers(Path(name), label, *problem, options.repeats)
        if "million" in options.parts:
            million(Path(name), options.epochs, options.iterations)


if __name__ == "__main__":
    main()
