"""Means, paired differences and verdicts, from one score for each method and seed."""

import math

import numpy as np
import pandas as pd
import scipy


def paired_table(scores: pd.DataFrame, higher_is_better: bool, level: float) -> pd.DataFrame:
    """`scores` has a column a method and a row a seed. Returns a row a method, the leader first.

    The leader is picked from these same scores, so the intervals of the differences are widened
    (Bonferroni) for every pair of methods, and not just for the pairs with the leader in them. The chance
    that any of them misses is then at most 1 - level, if the paired differences are normal.
    """
    means = scores.mean().sort_values(ascending=not higher_is_better, kind="stable")
    leader, pairs = means.index[0], math.comb(len(means), 2)
    rows = []
    for method in means.index:
        mean, low, high = _interval(scores[method].to_numpy(), 1 - level)
        difference, below, above = _interval(
            (scores[method] - scores[leader]).to_numpy(), (1 - level) / pairs
        )
        verdict = (
            "best" if method == leader else "worse" if below > 0 or above < 0 else "no detectable difference"
        )
        rows.append((method, mean, low, high, difference, below, above, verdict))
    columns = [
        "method",
        "mean",
        "ci_low",
        "ci_high",
        "difference",
        "difference_low",
        "difference_high",
        "verdict",
    ]
    return pd.DataFrame(rows, columns=columns)


def _interval(values: np.ndarray, alpha: float) -> tuple[float, float, float]:
    """The mean, and Student's interval for it."""
    mean = float(values.mean())
    reach = scipy.stats.t.isf(alpha / 2, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    return mean, mean - reach, mean + reach
