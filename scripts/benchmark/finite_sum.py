"""Seconds to a gap of 1e-8 on L2 logistic regression, beside scikit-learn and Cyanure, in one run.

The problem is `experiment=mnist_logistic`, at l2 weights 1/n and 1/(100 n). Every solver uses its own
automatic step sizes, is scored against learnlab's certified optimum, and is stopped at the first epoch
that reaches the gap: none pays for a test of convergence. A peer's time is that of one `fit` with that
many epochs. learnlab's is its training time up to that epoch; compilation, with no cache, and the
constants behind `lr=auto` are shown apart.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import learnlab
from learnlab.cli.process import fuse_small_loops
from learnlab.data.builtin.mnist import Mnist

GAP, N = 1e-8, 60_000
OURS = {1: {"sdca": 10, "saga": 18, "sag": 24, "svrg": 10}, 100: {"catalyst": 36}}  # with epochs to run
SAGA_EPOCHS = 30  # scikit-learn gets no more: at 1/(100 n) it would need hundreds


def ours(line: str) -> learnlab.Run:
    with tempfile.TemporaryDirectory() as folder:
        return learnlab.train(
            ["experiment=mnist_logistic", *line.split(), f"hydra.run.dir={folder}"], quiet=True
        )


def row(weight: str, solver: str, seconds: list[float], epochs: object, note: str = "") -> None:
    spread = f"{statistics.median(seconds):.2f}"
    spread += f" ({min(seconds):.2f} to {max(seconds):.2f})" if len(seconds) > 1 else ", one run"
    print(f"| {weight} | {solver} | {spread} | {epochs} | {note} |", flush=True)


def time_peer(
    make: Callable[..., Any], gap_of: Callable[[Any], float], data: Any, guess: int, most: int, repeats: int
) -> tuple[list[float], int, str]:
    """Find the fewest epochs that reach the gap, by extrapolating its logarithm, and time that many."""

    @functools.cache
    def fit(epochs: int, repeat: int = 0) -> tuple[float, float]:
        began = time.perf_counter()
        model = make(max_iter=epochs).fit(*data)
        return time.perf_counter() - began, max(gap_of(model), 1e-16)

    low, high, epochs = 0, most + 1, guess  # `low` epochs fail, and `high` succeed
    while high - low > 1:
        gap = fit(epochs)[1]
        low, high = (low, epochs) if gap <= GAP else (epochs, high)
        epochs = int(
            np.clip(round(epochs * np.log(GAP) / np.log(min(gap, 0.5))), low + 1, max(high - 1, low + 1))
        )
    if high > most:
        return [fit(most)[0]], most, f"not reached: gap {fit(most)[1]:.0e}"
    return [fit(high, repeat)[0] for repeat in range(repeats)], high, ""


def compare(divisor: int, data: tuple[np.ndarray, np.ndarray], repeats: int) -> None:
    from cyanure.estimators import Classifier
    from sklearn.linear_model import LogisticRegression

    lam, label = 1 / (divisor * N), "1/n" if divisor == 1 else f"1/({divisor} n)"
    for name, epochs in OURS[divisor].items():
        line = f"optimizer={name} regularizer.l2.weight={lam} train.epochs={epochs}"
        runs = [ours(f"{line} seed={seed}") for seed in range(repeats)]
        reached = [run.metrics[run.metrics["gap"] <= GAP].iloc[0] for run in runs]
        passes = statistics.median(found["grad_evals"] / N for found in reached)
        note = f"compiling {runs[0].record['seconds']['compile']:.1f} s"
        row(label, f"learnlab {name}", [found["seconds"] for found in reached], f"{passes:g}", note)
    optimum = runs[0].record["problem"]["facts"]["optimum"]

    def gap_of(model: Any) -> float:
        (x, y), w = data, np.ravel(model.coef_)
        return np.logaddexp(0, -y * (x @ w)).mean() + lam / 2 * w @ w - optimum

    cyanure = functools.partial(
        Classifier,
        loss="logistic",
        lambda_1=lam,
        fit_intercept=False,
        tol=1e-16,
        duality_gap_interval=1000,
        verbose=False,
    )
    sklearn = functools.partial(LogisticRegression, C=divisor, fit_intercept=False, tol=0, random_state=0)
    guess = 19 if divisor == 1 else 37
    for solver in ("miso", "catalyst-miso", "qning-miso"):
        peer = functools.partial(cyanure, solver=solver)
        row(label, f"Cyanure {solver}", *time_peer(peer, gap_of, data, guess, 60, repeats))
    for solver, start in (("saga", 10 if divisor == 1 else SAGA_EPOCHS), ("newton-cholesky", 5)):
        peer = functools.partial(sklearn, solver=solver)
        row(label, f"scikit-learn {solver}", *time_peer(peer, gap_of, data, start, SAGA_EPOCHS, 1))


def scaling() -> None:
    for rows in (N // 10, N):
        metrics = ours(f"dataset.limit={rows} train.epochs=9 train.optimum=false").metrics
        print(f"An SDCA epoch on {rows:,} rows: {1e3 * metrics['seconds'].diff().median():.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    fuse_small_loops()  # as the command does
    jax.config.update("jax_enable_compilation_cache", False)
    warnings.simplefilter("ignore")  # the peers warn that they were stopped early
    train = Mnist(validation=0, positive=(0, 1, 2, 3, 4)).load().splits.train
    x = train.x.reshape(N, -1) / 255
    data = x / np.linalg.norm(x, axis=1, keepdims=True), train.y.astype(float)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LEARNLAB_CACHE_DIR"] = cache
        Mnist().read()  # fills the cache of arrays
        first, again = (ours("train.steps=1 train.optimum=false train.batch_size=2") for _ in range(2))
        seconds = first.record["seconds"]["load"] - again.record["seconds"]["load"]
        print(f"Finding the constants behind lr=auto, once for the data: {seconds:.1f} s\n")
        print("| l2 weight | solver | seconds, median (range) | epochs | |\n|---|---|---|---|---|")
        for divisor in OURS:
            compare(divisor, data, repeats)
        scaling()


if __name__ == "__main__":
    main()
