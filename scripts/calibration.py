"""Measure how often `learnlab compare` is wrong, by making many comparisons whose answer is known.

Momentum is set against a near-copy, whose range of learning rates is 15% higher, so any verdict between
them is a false alarm. It is also set against itself with fewer steps, which is truly worse. Repeats share
nothing, so one command's repeats are dealt out to several comparisons of the default five each.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import scipy

import learnlab
from learnlab._system.files import write_table
from learnlab.studies.statistics import paired_table

WORKLOAD = [
    *("dataset=teacher", "dataset.rows=2000", "dataset.dim=10", "dataset.units=5"),
    *("model.hidden=[32]", "train.batch_size=32", "train.eval_examples=64"),
]
STEPS, SHORTER = 200, 0.7  # the worse method has this share of the steps
REPEATS, AT_ONCE, SEEDS_APART = 5, 4, 10_000


def verdicts(
    number: int, folder: Path, overrides: Sequence[str], comparisons: int = AT_ONCE, shorter: float = SHORTER
) -> pd.DataFrame:
    """A row a comparison, with each method's mean loss, and whether it was told from the first."""

    def momentum(times: float) -> list[str]:
        search = "optimizer.search.lr"
        return ["optimizer=momentum", f"{search}.low={0.003 * times:g}", f"{search}.high={times:g}"]

    short = [*momentum(1), f"train.steps={round(shorter * STEPS)}"]
    plan = {"methods": {"first": momentum(1), "copy": momentum(1.15), "short": short}}
    (path := folder.with_suffix(".yaml")).write_text(json.dumps(plan), encoding="utf-8")
    # Runs this short take less time together, under vmap.
    words = [f"plan={path}", f"hydra.run.dir={folder}", f"train.steps={STEPS}", "train.width=80", *overrides]
    learnlab.compare([*words, f"seeds={comparisons * REPEATS}", f"seed={number * SEEDS_APART}"], quiet=True)
    rows = []
    for scores, failed in dealt_out(folder):
        copy, short_one = (worse_of(scores, failed, "first", other) for other in ("copy", "short"))
        rows.append(
            dict(scores.mean()) | {"copy_found": copy is not None, "short_found": short_one == "short"}
        )
    return pd.DataFrame(rows)


def dealt_out(folder: Path) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """For each five of a comparison's repeats: the methods' losses, and which of them failed."""
    repeats = pd.read_csv(folder / "repeats.csv").eval("failed = diverged | collapsed")
    for _, own in repeats.groupby(repeats["repeat"] // REPEATS):
        table = own.pivot(index="repeat", columns="method")
        yield table["score"], table["failed"]


def worse_of(scores: pd.DataFrame, failed: pd.DataFrame, *pair: str) -> str | None:
    """The method that a comparison of these two alone calls worse."""
    table = paired_table(scores[list(pair)], False, 0.95, by_ratio=True, failures=failed[list(pair)])
    return next(iter(table["method"][table["verdict"] == "worse"]), None)


def rate(events: pd.Series) -> str:
    """With its exact 95% interval."""
    low, high = scipy.stats.binomtest(int(events.sum()), len(events)).proportion_ci()
    return f"{events.sum()} of {len(events)} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for `learnlab compare`, such as tuner=random")
    parser.add_argument("--comparisons", type=int, default=100)
    parser.add_argument("--folder", type=Path, default=Path("outputs/calibration"), help="it resumes there")
    options = parser.parse_args()
    folder = options.folder / ("_".join(options.overrides).replace("=", "-") or "default")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.csv" for number in range(-(-options.comparisons // AT_ONCE))]
    for number, path in enumerate(paths):
        if not path.exists():
            with tempfile.TemporaryDirectory() as scratch:
                write_table(path, verdicts(number, Path(scratch, "runs"), [*WORKLOAD, *options.overrides]))
            print(f"{(number + 1) * AT_ONCE} of {options.comparisons} comparisons", flush=True)
    table = pd.concat(map(pd.read_csv, paths))
    first, copy, short = table[["first", "copy", "short"]].median()
    print(f"Median losses: the first {first:.4g}, its copy {copy:.4g}, with fewer steps {short:.4g}")
    print(f"The copy is told apart in {rate(table['copy_found'])}")
    print(f"The shorter run is found worse in {rate(table['short_found'])}")


if __name__ == "__main__":
    main()
