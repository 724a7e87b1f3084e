"""Speed-ups, their trend, forecasts and critical batch sizes, each with its confidence interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from learnlab.studies.scaling.means import Means
from learnlab.studies.statistics import Estimate

LEAST_MARGIN = 0.01  # of a log speed-up, since equal runs may still round differently
EXTRAPOLATION = 1.5  # the factor in length by which a curve through three or more runs is extended
HOLDS_WITHIN = 1.15  # a speed-up holds if it changes by less than this factor over the whole ladder
UNTOLD = "cannot be told"
_GRID = 1000  # speed-ups that are tested


class Interval(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def exp(self) -> "Interval":
        return Interval(*map(float, np.exp(np.minimum(self, 700)) + np.where(np.isposinf(self), np.inf, 0)))

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Speedup(NamedTuple):
    interval: Interval = Interval()  # one that is open has the end 0 or infinity
    log: Means | None = None  # of the estimate. None if runs failed.
    beyond: int = 0  # 1 or -1 if it lies above or below the reference's curve, and is only a bound
    error: float = 0.0  # of the interpolation, in the logarithm


def speedup(lengths: Sequence[float], reference: Means, own: Means, alpha: float) -> Speedup:
    """The length at which one curve through the `reference`'s mean losses reaches the mean loss `own`.

    `lengths` are multiples of the method's. The interval is Fieller's: every length at which a t-test does
    not tell the two losses apart, allowing for the distance between the curve and straight lines.
    """
    x, kept = _falling(lengths, reference.values)
    if len(x) < 2 or not own.values[0] > 0:
        return Speedup()
    reach = math.log(EXTRAPOLATION) * (len(x) > 2)
    grid = np.union1d(np.linspace(x[0] - reach, x[-1] + reach, _GRID), x)
    logs = Means.joined([reference[kept], own]).log()
    lead = logs.mapped(lambda y: _curve(x, y[:-1], grid) - y[-1])  # the method's, which falls with the length
    straight = scipy.interpolate.make_interp_spline(x, logs.values[:-1], k=1)(grid) - logs.values[-1]
    errors = abs(lead.values - straight)
    margins = lead.margins(alpha) + errors
    beyond = 1 if lead.values[-1] > 0 else -1 if lead.values[0] < 0 else 0
    value = float(np.interp(0, -lead.values, grid))
    # A bound rests on the runs alone, and not on the extrapolation.
    value = {1: x[-1], -1: x[0], 0: value}[beyond]
    at = int(abs(grid - value).argmin())
    slope = max(-np.gradient(lead.values, grid)[at], 1e-12)
    log = replace(lead, values=np.array([value]), shifts=lead.shifts[:, [at]] / slope)
    if np.isnan(margins).any():
        low, high = {1: (value, math.inf), -1: (-math.inf, value), 0: (math.nan, math.nan)}[beyond]
    else:
        low = min(_first(grid, lead.values <= margins), value - LEAST_MARGIN)
        high = max(-_first(-grid[::-1], (lead.values >= -margins)[::-1]), value + LEAST_MARGIN)
    return Speedup(Interval(value, low, high).exp(), log, beyond, errors[at] / slope)


def _falling(lengths: Sequence[float], losses: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The log lengths and the places of the runs that beat all shorter ones. A failed run's loss is NaN.

    If the longest run is not among them, the curve stays level up to it.
    """
    order = [place for place in np.argsort(lengths) if losses[place] > 0]
    kept = [own for n, own in enumerate(order) if losses[own] < losses[order[:n]].min(initial=math.inf)]
    ends = order[-1:] if order[-1:] != kept[-1:] else []
    return np.log(np.asarray(lengths, float)[kept + ends]), kept + kept[-1:] * len(ends)


def _curve(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A monotone cubic, which goes straight on beyond its ends."""
    cubic, within = scipy.interpolate.PchipInterpolator(x, y), np.clip(at, x[0], x[-1])
    return cubic(within) + cubic(within, 1) * (at - within)


def _first(grid: np.ndarray, is_inside: np.ndarray) -> float:
    """An interval's lower end: the last point before any that is inside, or -inf if the first one is."""
    if not is_inside.any():
        return math.inf
    return -math.inf if is_inside[0] else float(grid[is_inside.argmax() - 1])


def trend(sizes: np.ndarray, speedups: Sequence[Speedup], alpha: float) -> tuple[str, Interval]:
    """Whether a speed-up grows, holds or fades; and its factor from the first size to the last.

    The factor is that of a power law in the size. A bound decides only if it errs against the finding.
    """
    logs = [own.log for own in speedups if own.log]
    if len(logs) < max(2, len(speedups)):
        return UNTOLD, Interval()
    centred = np.log(sizes) - np.log(sizes).mean()
    weights = centred * np.ptp(centred) / (centred @ centred)
    found = Means.joined(logs).mapped(lambda values: values @ weights)
    mean, low, high = _widened(found, alpha, abs(weights) @ [own.error for own in speedups], LEAST_MARGIN)
    hidden = weights * [own.beyond for own in speedups]  # the direction in which the true change may lie
    change = Interval(mean, -np.inf if hidden.min() < 0 else low, np.inf if hidden.max() > 0 else high).exp()
    if change.low > 1 / HOLDS_WITHIN and change.high < HOLDS_WITHIN:
        return "holds", change
    return "grows" if change.low > 1 else "fades" if change.high < 1 else UNTOLD, change


def _widened(found: Means, alpha: float, error: float, least_margin: float = 0.0) -> Interval:
    """The interval of one estimate, widened by an `error` that all the repeats share."""
    value, margin = found.values[0], np.maximum(found.margins(alpha)[0], least_margin) + error
    return Interval(value, value - margin, value + margin)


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


def forecast(sizes: np.ndarray, logs: Means, at: float, fit: Fit, alpha: float) -> Interval:
    """Extrapolate a positive quantity, from its logarithm at three or more sizes.

    The interval is widened by the distance to a power law through the last two, which stands for the error
    of the fit's form.
    """
    if len(sizes) < 3 or not np.isfinite(logs.values).all():
        return Interval()

    def predicted(values: np.ndarray, fit: Fit = fit, rungs: slice = slice(None)) -> float:
        return float(np.log(fit(sizes[rungs], np.exp(values[rungs]))(np.array(at))))

    found = logs.mapped(predicted)
    return _widened(
        found, alpha, abs(found.values[0] - predicted(logs.values, power_law, slice(-2, None)))
    ).exp()


def length_to_reach(lengths: Sequence[float], losses: np.ndarray, target: float) -> float:
    """Interpolate among one repeat's runs. NaN if the target lies outside their losses."""
    x, kept = _falling(lengths, losses)
    if len(x) < 2 or not losses[kept[-1]] <= target <= losses[kept[0]]:
        return math.nan
    grid = np.linspace(x[0], x[-1], _GRID)
    return math.exp(np.interp(-math.log(target), -_curve(x, np.log(losses[kept]), grid), grid))


def critical_batch_size(batch_sizes: np.ndarray, tokens: np.ndarray, alpha: float) -> Interval:
    """B* in tokens = least (1 + B / B*), the batch size at which a loss takes twice the fewest tokens.

    `tokens` has a row for each repeat, and rungs on which one has NaN are left out. The interval is that of
    the share of the largest batch's tokens which its size wastes, so it is open above where no waste is
    detected.
    """
    is_known = np.isfinite(tokens).all(axis=0)
    if is_known.sum() < 2:
        return Interval()
    sizes, shares = batch_sizes[is_known], []
    for own in tokens[:, is_known]:
        least, waste = np.polynomial.polynomial.polyfit(sizes / sizes[-1], own, 1, w=1 / own)
        shares.append(waste / (least + waste))
    share = Estimate.of(pd.Series(shares), alpha)
    ends = share.mean, *reversed(share.interval)
    return Interval(*(sizes[-1] * max(0, 1 / own - 1) if own > 0 else math.inf for own in ends))
