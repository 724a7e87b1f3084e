"""Speed-ups, their trend, forecasts and critical batch sizes, each with its confidence interval.

Arrays have a row for each repeat and a column for each rung. Repeats are independent.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from learnlab.studies.statistics import Estimate

LEAST_DEVIATION = 0.01  # of a log speed-up, since equal runs may still round differently
HOLDS_WITHIN = 1.15  # a speed-up holds if it changes by less than this factor over the whole ladder
UNTOLD = "cannot be told"


class Interval(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def exp(self) -> "Interval":
        return Interval(*map(float, np.exp(np.minimum(self, 700)) + np.where(np.isposinf(self), np.inf, 0)))

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Reached(NamedTuple):
    """The length at which whole runs reach some loss."""

    log_length: float = math.nan
    beyond: int = 0  # 1 or -1 if it lies above or below the runs, so that `log_length` is only a bound
    error: float = 0.0  # of the interpolation: how far a straight line would differ


def length_to_reach(lengths: Sequence[float], losses: Sequence[float], target: float) -> Reached:
    """Interpolate, by a monotone cubic on log scales, among the runs that beat all shorter ones.

    A run that failed has the loss NaN.
    """
    runs = sorted((length, loss) for length, loss in zip(lengths, losses, strict=True) if loss > 0)
    if len(runs) < 2 or not target > 0:
        return Reached()
    x, y = np.log(runs).T
    if (level := np.log(target)) > y[0]:
        return Reached(x[0], -1)
    if level < y.min():
        return Reached(x[-1], 1)
    is_record = y < np.minimum.accumulate([np.inf, *y[:-1]])
    x, y = x[is_record][::-1], y[is_record][::-1]
    straight = float(np.interp(level, y, x))
    curved = float(scipy.interpolate.PchipInterpolator(y, x)(level)) if len(x) > 1 else straight
    return Reached(curved, 0, abs(curved - straight))


def mean_interval(
    values: np.ndarray, alpha: float, least_deviation: float = 0.0, error: float = 0.0
) -> Interval:
    """Student's, widened by an `error` that all the repeats share."""
    found = Estimate.of(pd.Series(values), alpha, least_deviation)
    return Interval(found.mean, found.interval[0] - error, found.interval[1] + error)


def speedup(repeats: Sequence[Reached], alpha: float) -> Interval:
    """The geometric mean. Where a repeat has only a bound, that side of the interval is open."""
    values, beyond, errors = np.array(repeats).T
    if np.isnan(values).any():
        return Interval()
    mean, low, high = mean_interval(values, alpha, LEAST_DEVIATION, errors.mean())
    return Interval(mean, -np.inf if beyond.min() < 0 else low, np.inf if beyond.max() > 0 else high).exp()


def trend(sizes: np.ndarray, rungs: Sequence[Sequence[Reached]], alpha: float) -> tuple[str, Interval]:
    """Whether a speed-up grows, holds or fades; and its factor from the first rung to the last.

    The factor is that of a power law in the size. A bound decides only if it errs against the finding.
    """
    values, beyond, errors = np.array(rungs).T
    if np.isnan(values).any():
        return UNTOLD, Interval()
    centred = np.log(sizes) - np.log(sizes).mean()
    weights = centred * np.ptp(centred) / (centred @ centred)
    mean, low, high = mean_interval(
        values @ weights, alpha, LEAST_DEVIATION, errors.mean(axis=0) @ abs(weights)
    )
    hidden = beyond * weights  # the direction in which the true change may lie beyond the measured one
    change = Interval(mean, -np.inf if hidden.min() < 0 else low, np.inf if hidden.max() > 0 else high).exp()
    if change.low > 1 / HOLDS_WITHIN and change.high < HOLDS_WITHIN:
        return "holds", change
    return "grows" if change.low > 1 else "fades" if change.high < 1 else UNTOLD, change


Fit = Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], np.ndarray]]


def power_law(sizes: np.ndarray, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    line = np.polynomial.Polynomial.fit(np.log(sizes), np.log(values), 1)
    return lambda at: np.exp(line(np.log(at)))


def power_law_with_floor(sizes: np.ndarray, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """E + A size^-a, by least squares, with E and A at least 0. Two points get a plain power law."""
    if len(sizes) < 3:
        return power_law(sizes, values)

    def fitted(exponent: float) -> tuple[np.ndarray, float]:
        return scipy.optimize.nnls(
            np.column_stack([np.ones(len(sizes)), (sizes / sizes[0]) ** -exponent]), values
        )

    exponent = min(np.geomspace(1e-3, 2, 400), key=lambda own: fitted(own)[1])
    floor, factor = fitted(exponent)[0]
    return lambda at: floor + factor * (at / sizes[0]) ** -exponent


def forecast(sizes: np.ndarray, values: np.ndarray, at: float, fit: Fit, alpha: float) -> Interval:
    """Extrapolate the mean of positive `values`.

    The interval is the jackknife's over repeats. It is widened by the distance to a power law through the
    last two rungs, which stands for the error of the fit's form.
    """
    if len(sizes) < 3 or not (values > 0).all():
        return Interval()

    def predicted(logs: np.ndarray, fit: Fit, rungs: slice = slice(None)) -> float:
        return float(np.log(fit(sizes[rungs], np.exp(logs.mean(axis=0))[rungs])(np.array(at))))

    logs, count = np.log(values), len(values)
    whole = predicted(logs, fit)
    without = np.array([predicted(np.delete(logs, repeat, axis=0), fit) for repeat in range(count)])
    error = abs(whole - predicted(logs, power_law, slice(-2, None)))
    return mean_interval(whole + (count - 1) * (without.mean() - without), alpha, error=error).exp()


def critical_batch_size(batch_sizes: np.ndarray, tokens: np.ndarray, alpha: float) -> Interval:
    """B* in tokens = least (1 + B / B*), the batch size at which a loss takes twice the fewest tokens.

    Rungs on which a repeat has NaN are left out. The interval is that of the share of the largest batch's
    tokens which its size wastes, so it is open above where no waste is detected.
    """
    is_known = np.isfinite(tokens).all(axis=0)
    if is_known.sum() < 2:
        return Interval()
    sizes, shares = batch_sizes[is_known], []
    for own in tokens[:, is_known]:
        least, waste = np.polynomial.polynomial.polyfit(sizes / sizes[-1], own, 1, w=1 / own)
        shares.append(waste / (least + waste))
    mean, low, high = mean_interval(np.array(shares), alpha)
    return Interval(*(sizes[-1] * max(0, 1 / own - 1) if own > 0 else math.inf for own in (mean, high, low)))
