"""Means, paired differences and verdicts, from one score for each method and repeat."""

import bisect
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

POWER = 0.8  # the chance with which a "detectable" difference is detected
MAX_REPEATS = 1000  # the most that are ever advised

TIE = "no detectable difference"
REFERENCE_FAILED = "reference failed"
ALONE = "not compared"
SPREAD_UNKNOWN = "one seed cannot tell"


class Estimate(NamedTuple):
    """Of a mean, by Student's t. Its interval misses with probability `alpha`."""

    mean: float
    deviation: float
    size: int
    alpha: float

    @staticmethod
    def of(values: pd.Series, alpha: float, least_deviation: float = 0.0) -> "Estimate":
        numbers = values.to_numpy(float)
        deviation = np.maximum(numbers.std(ddof=1), least_deviation) if len(numbers) > 1 else math.nan
        return Estimate(float(numbers.mean()), float(deviation), len(numbers), alpha)

    @staticmethod
    def of_difference(own: pd.Series, base: pd.Series, alpha: float, least_deviation: float) -> "Estimate":
        """Paired if both have the same repeats. Otherwise it has Welch's error and degrees of freedom."""
        if set(own.index) == set(base.index):
            return Estimate.of(own - base, alpha, least_deviation)
        first, second = (Estimate.of(values, alpha, least_deviation / math.sqrt(2)) for values in (own, base))
        variances = np.array([one.deviation**2 / one.size for one in (first, second)])
        if not variances.sum() > 0:
            return Estimate(first.mean - second.mean, variances.sum(), 2, alpha)
        size = 1 + int(variances.sum() ** 2 / (variances**2 / [first.size - 1, second.size - 1]).sum() + 1e-9)
        return Estimate(first.mean - second.mean, math.sqrt(variances.sum() * size), size, alpha)

    @property
    def interval(self) -> tuple[float, float]:
        reach = scipy.stats.t.isf(self.alpha / 2, self.size - 1) * self.deviation / math.sqrt(self.size)
        return self.mean - reach, self.mean + reach

    def detectable(self, count: int) -> float:
        """The true mean at which an interval from `count` values excludes zero with probability POWER."""
        critical = scipy.stats.t.isf(self.alpha / 2, count - 1)
        return scipy.special.nctdtrinc(count - 1, 1 - POWER, critical) * self.deviation / math.sqrt(count)

    def more_to_settle(self) -> float:
        """How many more values would make this mean detectable. NaN if MAX_REPEATS in all would not."""
        counts = range(self.size + 1, MAX_REPEATS + 1)
        place = bisect.bisect_left(counts, True, key=lambda count: self.detectable(count) < abs(self.mean))
        return place + 1 if place < len(counts) else math.nan


class Paired(NamedTuple):
    """One method against another. The fields are columns of comparison.csv."""

    difference: float
    difference_low: float
    difference_high: float
    detectable: float
    more_seeds: float
    ratio: float = math.nan
    ratio_low: float = math.nan
    ratio_high: float = math.nan
    detectable_ratio: float = math.nan


def paired_table(
    scores: pd.DataFrame | Mapping[str, pd.Series],
    higher_is_better: bool,
    level: float,
    reference: str | None = None,
    diverged: Collection[str] = (),
    resolution: float = 0.0,
    by_ratio: bool = False,
    least_log_deviation: float = 0.0,
    failures: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """`scores` has a column per method and a row per repeat. Returns a row per method, the best mean first.

    Differences are from `reference`, or else from the leader. The leader is picked from these same scores,
    so the intervals of the differences are then widened (Bonferroni) for every pair of methods; with a
    reference, for its pairs. The chance that any of them misses is at most 1 - level, if the paired
    differences are normal. With `by_ratio`, it is the logarithms of the paired ratios that should be.

    `failures` marks the runs that diverged or collapsed, and `diverged` names the methods with one of the
    first kind. A method with either comes after all that have none, and never leads or is better. A failed
    run also widens the interval, which must not shield its method: see `_without_shelter`.

    Scores that move in steps of `resolution` can agree by chance, so a difference is taken to vary at least
    as two roundings do. The logarithm of a ratio is taken to vary by `least_log_deviation` at least.
    """
    sign = 1 if higher_is_better else -1
    means = pd.Series({name: sign * own.mean(skipna=False) for name, own in scores.items()}).fillna(-np.inf)
    failed = {*diverged, *(() if failures is None else failures.columns[failures.any()])}
    order = sorted(means.index, key=lambda method: (method in failed, -means[method]))
    base = order[0] if reference is None else reference
    has_base = reference is not None or base not in failed
    against = scores[base] if has_base else scores[base] * math.nan
    alpha = (1 - level) / max(1, math.comb(len(order), 2) if reference is None else len(order) - 1)

    def pair(method: str, repeats: Any) -> Paired:
        own, other = scores[method][repeats], against[repeats]
        if by_ratio:
            return _by_ratio(own, other, alpha, 0.0 if method == base else least_log_deviation)
        return _by_difference(own, other, alpha, 0.0 if method == base else resolution)

    rows = []
    for method in order:
        own, paired = Estimate.of(scores[method], 1 - level), pair(method, slice(None))
        for loser, raises_difference in ((method, sign < 0), (base, sign > 0)):
            if (
                failures is not None
                and method != base
                and 2 <= (sound := ~failures[loser]).sum() < len(sound)
            ):
                paired = _without_shelter(paired, pair(method, sound), raises_difference)
        worst, best = sorted((sign * paired.difference_low, sign * paired.difference_high))
        if method == base and has_base:
            verdict, paired = (
                ALONE if len(order) == 1 else "best" if reference is None else "reference",
                paired._replace(detectable=math.nan, detectable_ratio=math.nan),
            )
        elif best < 0 and base not in failed:
            verdict = "worse"
        elif method in failed:
            verdict = "diverged" if method in diverged else "collapsed"
        elif worst > 0:
            verdict = "better"
        else:
            verdict = REFERENCE_FAILED if base in failed else TIE
        paired = paired if verdict == TIE else paired._replace(more_seeds=math.nan)
        rows.append((method, own.mean, *own.interval, verdict, *paired))
    return pd.DataFrame(rows, columns=["method", "mean", "ci_low", "ci_high", "verdict", *Paired._fields])


def _without_shelter(paired: Paired, sound: Paired, raises_difference: bool) -> Paired:
    """Narrow the end of the intervals that favours a method with failed runs, to that of its `sound` repeats.

    Its failures can only make it worse than it is without them, so that bound holds for all its repeats too.
    """
    ends, (inner, outer) = {}, (max, min) if raises_difference else (min, max)
    for name in ("difference", "ratio"):
        end = f"{name}_{'low' if raises_difference else 'high'}"
        ends[end] = inner(getattr(paired, end), outer(getattr(sound, end), getattr(paired, name)))
    return paired._replace(**ends)


def _by_difference(own: pd.Series, base: pd.Series, alpha: float, resolution: float) -> Paired:
    found = Estimate.of_difference(own, base, alpha, resolution / math.sqrt(6))
    return Paired(found.mean, *found.interval, found.detectable(found.size), found.more_to_settle())


def _by_ratio(own: pd.Series, base: pd.Series, alpha: float, least_deviation: float) -> Paired:
    """Luck in tuning multiplies a loss, so that a method 30 times worse can hide in its own spread.

    The ratio is the geometric mean of the repeats'. Its interval is put in the metric's units at the
    geometric mean of `base`, and stretched if need be to hold the difference of the ordinary means.
    """
    found = Estimate.of_difference(own.map(np.log), base.map(np.log), alpha, least_deviation)
    unit = np.exp(np.log(base.to_numpy()).mean())
    with np.errstate(over="ignore"):
        ratio, low, high, detectable = np.exp([found.mean, *found.interval, found.detectable(found.size)])
    difference = own.mean(skipna=False) - base.mean(skipna=False)
    ends = np.minimum(unit * (low - 1), difference), np.maximum(unit * (high - 1), difference)
    return Paired(
        difference, *ends, unit * (detectable - 1), found.more_to_settle(), ratio, low, high, detectable
    )


def means_by_method(runs: pd.DataFrame, level: float) -> pd.DataFrame:
    """The mean and interval of each result that varies, from a row a run with `workload` and `method`.

    A method with a run that lacks the result has no mean: its other runs were the lucky ones.
    """
    rows = []
    for workload, own in runs.groupby("workload", sort=False):
        for result in (name for name in own.select_dtypes("number") if own[name].nunique() > 1):
            for method, values in own.groupby("method", sort=False)[result]:
                estimate = Estimate.of(values, 1 - level)
                ends = np.clip(estimate.interval, 0, 1) if "accuracy" in result else estimate.interval
                rows.append((workload, result, method, estimate.mean, *ends, values.count()))
    return pd.DataFrame(rows, columns=["workload", "result", "method", "mean", "low", "high", "runs"])
