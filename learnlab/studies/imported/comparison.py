"""The verdicts of `learnlab compare results=FILE`."""

import re

import numpy as np
import pandas as pd

from learnlab.config.plans import UNNAMED
from learnlab.data.files.table import TextTable
from learnlab.data.reader import folded, listed
from learnlab.errors import Refusal
from learnlab.studies.imported.file import Columns
from learnlab.studies.imported.folder import Judged, Spread
from learnlab.studies.statistics import SPREAD_UNKNOWN, TIE, paired_table

COLUMNS = Columns(("method", "seed"), ("workload",))
_MAXIMIZED = {"accuracy", "acc", "auc", "auroc", "f1", "r2", "precision", "recall", "bleu", "iou", "reward"}
_MINIMIZED = {
    *("loss", "objective", "nll", "perplexity", "ppl", "bits", "bpb", "gap"),
    *("error", "err", "mse", "rmse", "mae", "ece", "wer", "fid"),
}
_NEGATING = {"neg", "negative", "drop", "gain", "delta", "diff", "improvement", "reduction", "to"}


def metric_of(table: TextTable, metric: str) -> str:
    """Under `auto`, the one column that is no label."""
    others = [name for name in table.names if folded(name) not in COLUMNS.names]
    if folded(metric) in COLUMNS.names or (metric == "auto" and len(others) != 1):
        raise Refusal(
            f"Give the column to rank by as metric=NAME. {table.source} has {listed(table.names, 20)}."
        )
    return others[0] if metric == "auto" else metric


def is_maximized(metric: str) -> bool:
    """By the words of its name. One that does not tell is refused, since a guess could invert the ranking."""
    words = set(re.findall(r"[a-z0-9]+", metric.lower()))
    if bool(words & _MAXIMIZED) == bool(words & _MINIMIZED) or words & _NEGATING:
        raise Refusal(f"Is a higher {metric} better? Say so with maximize=true or maximize=false.")
    return bool(words & _MAXIMIZED)


def compared(runs: pd.DataFrame, metric: str, maximize: bool, reference: str | None, level: float) -> Judged:
    runs = runs if "workload" in runs else runs.assign(workload=UNNAMED)
    tables, is_paired = [], True
    for workload, rows in runs.groupby("workload", sort=False):
        scores = {
            str(name): own["score"] for name, own in rows.set_index("seed").groupby("method", sort=False)
        }
        if reference is not None and reference not in scores:
            raise Refusal(f"The reference, {reference}, has no run on {workload}.")
        is_paired &= len({frozenset(own.index) for own in scores.values()}) == 1
        table = _verdicts(scores, maximize, reference, level)
        tables.append(table.assign(metric=metric, maximize=maximize, workload=workload))
    comparison = pd.concat(tables, ignore_index=True)
    spread: Spread = "unknown" if comparison["seeds"].max() == 1 else "paired" if is_paired else "unpaired"
    return Judged({"comparison": comparison, "runs": runs}, spread)


def _verdicts(
    scores: dict[str, pd.Series], maximize: bool, reference: str | None, level: float
) -> pd.DataFrame:
    failed = {name: int(own.isna().sum()) for name, own in scores.items()}
    values = pd.concat(scores).dropna().to_numpy()
    by_ratio, step = not maximize and bool((values > 0).all()), _resolution(values)
    rounding = step / np.sqrt(6) / np.median(values) if by_ratio and len(values) else 0.0
    diverged = [name for name in scores if failed[name]]
    table = paired_table(scores, maximize, level, reference, diverged, step, by_ratio, rounding)
    table.loc[(table["verdict"] == TIE) & table["difference_low"].isna(), "verdict"] = SPREAD_UNKNOWN
    if (values >= 0).all():
        table["ci_low"] = table["ci_low"].clip(lower=0)
    seeds, count = table["method"].map(lambda name: len(scores[name])), table["method"].map(failed)
    return table.assign(seeds=seeds, diverged=count, collapsed=0, failed=count)


def _resolution(values: np.ndarray) -> float:
    """The last decimal place that the file gives. Scores that were rounded to it can agree by chance."""
    return next((10.0**-places for places in range(12) if (values.round(places) == values).all()), 0.0)
