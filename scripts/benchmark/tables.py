"""The first command on a table, beside a plain scikit-learn pipeline: impute, scale, one-hot, a linear model.

Both are scored on the same test rows, by accuracy or R². The pipeline is fitted on all the other rows, of
which learnlab holds a tenth out for validation. Tables that you name are used in place of the usual ones;
their last column is the target.
"""

import argparse
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import learnlab
from learnlab.cli.process import fuse_small_loops


def table(x: np.ndarray, y: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(**columns, target=y)


def public() -> Iterator[tuple[str, pd.DataFrame]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, table(*getattr(datasets, f"load_{name}")(return_X_y=True))
    yield "diabetes", table(*datasets.load_diabetes(return_X_y=True, scaled=False))
    if (a9a := Path(os.environ.get("LEARNLAB_DATA_DIR", ""), "libsvm/a9a")).is_file():
        x, y = datasets.load_svmlight_file(str(a9a))
        yield "a9a", table(x.toarray().astype(int), y.astype(int))


def generated() -> Iterator[tuple[str, pd.DataFrame]]:
    """A star marks a truth that is not linear."""
    rng = np.random.RandomState(0)

    x = rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, 40))
    yield "correlated", table(x, 1e6 + x @ rng.normal(size=40) + 0.5 * rng.normal(size=300))

    x, town = rng.normal(size=(1500, 4)), np.minimum(rng.zipf(1.4, 1500), 300)
    scores = x @ rng.normal(size=4) + rng.normal(size=301)[town] + rng.logistic(size=1500) / 2
    yield (
        "rare categories",
        table(x, np.where(scores > 0, "yes", "no"), town=np.char.add("t", town.astype(str))),
    )

    x, kind = rng.normal(50, 10, (600, 8)), rng.randint(3, size=600)
    y = x @ rng.normal(size=8) + 10 * kind + rng.normal(0, 5, 600)
    names = np.where(rng.rand(600) < 0.1, None, np.array(["a", "b", "c"], object)[kind])
    yield "gaps", table(np.where(rng.rand(600, 8) < 0.15, np.nan, x), y, kind=names)

    x = rng.lognormal(0, 0.7, (2000, 5))
    yield (
        "skewed*",
        table(x, 1e5 * np.prod(x ** rng.uniform(0.2, 0.7, 5), axis=1) * rng.lognormal(0, 0.2, 2000)),
    )

    yield "friedman*", table(*datasets.make_friedman1(800, noise=1, random_state=rng))

    x = rng.normal(size=(500, 6))
    yield "rings*", table(x, np.where(np.hypot(x[:, 0], x[:, 1]) > 1.2, "out", "in"))


def million() -> Iterator[tuple[str, pd.DataFrame]]:
    rng = np.random.RandomState(1)
    x = np.hstack([rng.normal(size=(10**6, 4)), rng.lognormal(size=(10**6, 2))]).round(3)
    y = x[:, 0] * x[:, 1] + 2 * x[:, 2] + np.log1p(x[:, 4]) + rng.normal(0, 0.5, 10**6)
    yield "a million rows*", table(x, y.round(3))


def pipeline_score(frame: pd.DataFrame, seed: int, is_regression: bool) -> float:
    order, held = np.random.RandomState(seed).permutation(len(frame)), round(0.2 * len(frame))
    train, test = frame.iloc[order[:-held]], frame.iloc[order[-held:]]
    features = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(features, Ridge() if is_regression else LogisticRegression(max_iter=1000))
    return model.fit(train.iloc[:, :-1], train.iloc[:, -1]).score(test.iloc[:, :-1], test.iloc[:, -1])


def measure(name: str, frame: pd.DataFrame, splits: int, folder: Path) -> None:
    frame = frame.dropna(subset=frame.columns[-1])
    frame.to_csv(path := folder / f"{name}.csv", index=False)
    scores = []
    for seed in range(splits):
        words = ["dataset=csv", f"dataset.path={path}", f"dataset.split_seed={seed}"]
        run = learnlab.train([*words, f"hydra.run.dir={folder / name / str(seed)}"], quiet=True)
        is_regression = run.record["problem"]["schema"]["task"] == "regression"
        ours = run.results.get("test_r2" if is_regression else "test_accuracy", np.nan)
        scores.append((ours, pipeline_score(frame, seed, is_regression)))
    ours, theirs = np.transpose(scores)
    print(
        f"| {name} | {len(frame):,} | {'R²' if is_regression else 'accuracy'} | {ours.mean():.3f} "
        f"| {theirs.mean():.3f} | {(ours - theirs).mean():+.3f} | {(ours - theirs).min():+.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, help="CSV files of your own")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    fuse_small_loops()
    logging.getLogger("learnlab.data").setLevel(logging.ERROR)
    print("| table | rows | score | learnlab | pipeline | difference | worst split |\n" + "|---" * 7 + "|")
    own = [(path.stem, pd.read_csv(path)) for path in options.tables]
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in own or (*public(), *generated(), *million()):
            measure(name, frame, options.splits if len(frame) < 10**6 else 1, Path(folder))


if __name__ == "__main__":
    main()
