"""Measure how often `learnlab compare` is wrong, by making many comparisons whose answer is known.

Each one has three copies of momentum, whose ranges of `lr` differ by 15% and 32%, on two workloads. Any
`worse` among them is a false alarm. Two copies whose ranges are too low then join the same folder, and
should be found worse. No two comparisons share a seed or a draw of candidates.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import scipy

import learnlab
from learnlab.files import write_table

COPIES = {"A": 1.0, "B": 1.15, "C": 1.32}  # each one's multiple of the built-in range
WORSE = {"Tenth": 1 / 10, "Thirtieth": 1 / 30}
WORKLOADS = {
    "digits": ["dataset=digits", "model.hidden=[32]", "train.epochs=10"],
    "teacher": [
        *("dataset=teacher", "dataset.rows=2000", "dataset.dim=10", "dataset.units=5"),
        *("model.hidden=[32]", "train.epochs=8"),
    ],
}
SEEDS_APART = 10_000


def verdicts(
    number: int, folder: Path, workloads: dict[str, list[str]], overrides: Sequence[str]
) -> pd.DataFrame:
    """One comparison: a row for each workload, and one for the overall score if there are several."""
    copies, joined = (
        _compare(methods, workloads, folder, [*overrides, f"seed={number * SEEDS_APART}"])
        for methods in (COPIES, COPIES | WORSE)
    )
    means = copies.groupby("workload", sort=False)["mean"].mean()
    columns = {
        "comparison": number,
        "false_alarm": (copies["verdict"] == "worse").groupby(copies["workload"]).any(),
        "copies": means,
    }
    for name in WORSE:
        rows = joined[joined["method"] == name].set_index("workload")
        columns |= {name: rows["mean"], f"{name}_found": rows["verdict"] == "worse"}
    return pd.DataFrame(columns, means.index).reset_index()


def _compare(
    methods: dict[str, float], workloads: dict[str, list[str]], folder: Path, overrides: Sequence[str]
) -> pd.DataFrame:
    search = "optimizer.search.lr"
    plan = {
        "methods": {
            name: ["optimizer=momentum", f"{search}.low={0.003 * times:g}", f"{search}.high={times:g}"]
            for name, times in methods.items()
        },
        "workloads": workloads,
    }
    (path := folder.with_suffix(".yaml")).write_text(json.dumps(plan), encoding="utf-8")
    # Saving runs this short takes longer than training them, unless they run and are saved together.
    words = [f"plan={path}", f"hydra.run.dir={folder}", "train.width=80", *overrides]
    table = learnlab.compare(words, quiet=True)
    if len(workloads) == 1:
        return table
    overall = pd.read_csv(folder / "overall.csv").rename(columns={"score": "mean"})
    return pd.concat([table, overall.assign(workload="overall")], ignore_index=True)


def rate(events: pd.Series) -> str:
    """With its exact 95% interval."""
    low, high = scipy.stats.binomtest(int(events.sum()), len(events)).proportion_ci()
    return f"{events.sum()} of {len(events)} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for `learnlab compare`, such as tuning=once")
    parser.add_argument("--comparisons", type=int, default=100)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--folder", type=Path, default=Path("outputs/calibration"), help="it resumes there")
    options = parser.parse_args()
    workloads = {name: WORKLOADS[name] for name in options.workloads}
    folder = options.folder / "_".join([*workloads, *options.overrides]).replace("=", "-")
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(options.comparisons):
        if not (path := folder / f"{number}.csv").exists():
            with tempfile.TemporaryDirectory() as scratch:
                write_table(path, verdicts(number, Path(scratch, "runs"), workloads, options.overrides))
            print(f"Comparison {number + 1} of {options.comparisons}", flush=True)
    table = pd.concat(pd.read_csv(folder / f"{number}.csv") for number in range(options.comparisons))
    for name, rows in table.groupby("workload", sort=False):
        print(name)
        print(f"  The copies score {rows['copies'].mean():.4g}; told apart in {rate(rows['false_alarm'])}")
        for worse in WORSE:
            print(f"  {worse} scores {rows[worse].mean():.4g}; found in {rate(rows[f'{worse}_found'])}")


if __name__ == "__main__":
    main()
