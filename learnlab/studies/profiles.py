"""Performance profiles of the cost to reach each workload's target, and the overall score that they give.

As in AlgoPerf, a method's ratio on a workload is its cost over the least of any method. Its profile at t
is the share of workloads on which that ratio is at most t, and its score is the profile's mean over t from
1 to 4. Here each repeat has ratios of its own, so that the scores of the repeats give an interval.
"""

import numpy as np
import pandas as pd

from learnlab.studies.plan import Settings
from learnlab.studies.statistics import paired_table

MAX_RATIO = 4.0


def ratios(repeats: pd.DataFrame, cost: str) -> pd.DataFrame:
    """A row for each workload and repeat, and a column per method. Infinite where the target was missed."""
    costs = repeats.pivot(index=["workload", "repeat"], columns="method", values=cost)
    costs = costs[repeats["method"].unique()].astype(float)
    least = costs.min(axis="columns")
    # A target that is met before training costs nothing, and 0 / 0 is a tie.
    return costs.div(least, axis="index").mask(costs.eq(least, axis="index"), 1.0).fillna(np.inf)


def step_costs(timings: pd.DataFrame) -> dict[str, float]:
    """Each method's time for a step over the quickest method's, as a geometric mean over the workloads."""
    seconds = timings.pivot(index="workload", columns="method", values="step_seconds")
    means = np.exp(np.log(seconds).mean(skipna=False)).dropna()
    return dict(means / means.min()) if len(means) > 1 else {}


def overall_table(repeats: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """A row per method, the best first, from the cost in which the runs are equal."""
    cost = "seconds_to_target" if settings.seconds else "grad_evals_to_target"
    points = ((MAX_RATIO - ratios(repeats, cost)) / (MAX_RATIO - 1)).clip(lower=0)
    scores = points.groupby("repeat").mean()
    diverged = set(repeats["method"][repeats["diverged"]])
    # Hits and misses can agree by chance. A ratio that is greater by 1 on one workload is the step assumed.
    resolution = 1 / ((MAX_RATIO - 1) * repeats["workload"].nunique())
    failed = repeats["diverged"] | repeats["collapsed"]
    failures = failed.groupby([repeats["repeat"], repeats["method"]]).any().unstack()
    table = paired_table(
        scores, True, settings.level, settings.reference, diverged, resolution, failures=failures
    )
    table = table.rename(columns={"mean": "score", "ci_low": "score_low", "ci_high": "score_high"})
    table[["score_low", "score_high"]] = table[["score_low", "score_high"]].clip(0, 1)
    table[["difference_low", "difference_high"]] = table[["difference_low", "difference_high"]].clip(-1, 1)
    if not scores.any(axis=None):
        table = table.assign(verdict="no target reached", detectable=np.nan)
    return table.drop(columns=[name for name in table if "ratio" in name])
