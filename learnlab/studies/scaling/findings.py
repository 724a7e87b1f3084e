"""The columns of scaling.csv and trends.csv that follow from losses alone, wherever the runs were made."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from learnlab.studies.scaling import estimates
from learnlab.studies.scaling.estimates import Interval, Speedup
from learnlab.studies.scaling.means import Means
from learnlab.studies.statistics import REFERENCE_FAILED, SPREAD_UNKNOWN, TIE

MAX_FORECAST = 10  # times the largest rung
SAME_RATIO = 1.15  # tokens per parameter that differ by less than this factor count as equal


def rung_columns(loss: Means, speedup: Speedup | None, failure: str, alpha: float) -> dict[str, Any]:
    """One method's loss, speed-up and verdict on one rung. The reference has no `speedup`."""
    value, margin = loss.values[0], loss.margins(alpha)[0]
    found = speedup.interval if speedup else Interval(1.0, 1.0, 1.0)
    if failure or speedup is None:
        verdict = failure or "reference"
    elif math.isnan(found.value):
        verdict = REFERENCE_FAILED
    elif speedup.log and np.isnan(speedup.log.shifts).any():
        verdict = SPREAD_UNKNOWN
    else:
        verdict = "better" if found.low > 1 else "worse" if found.high < 1 else TIE
    losses = Interval(*np.clip([value, value - margin, value + margin], 0, None))
    return losses.columns("loss") | found.columns("speedup") | {"verdict": verdict}


def changes_ratio(rows: pd.DataFrame) -> bool:
    """Whether one method's rungs differ in their tokens per parameter."""
    ratios = rows["tokens"] / rows["parameters"]
    return bool(ratios.max() > SAME_RATIO * ratios.min())


def trend_columns(rows: pd.DataFrame, axis: str, speedups: Sequence[Speedup], alpha: float) -> dict[str, Any]:
    """`rows` has one method's rungs. The reference has no `speedups`."""
    size = rows[axis].to_numpy(float)
    word, change = estimates.trend(size, speedups, alpha) if speedups else ("reference", Interval())
    found = {"method": rows["method"].iloc[0], "axis": axis, "trend": word, **change.columns("change")}
    return found | {"mixed_with_length": axis == "parameters" and changes_ratio(rows)}


def forecast_columns(
    rows: pd.DataFrame, axis: str, losses: Means, speedups: Sequence[Speedup], alpha: float
) -> dict[str, float]:
    """The forecast for one more rung, and that for the top rung from those below it."""
    size, flops = rows[axis].to_numpy(float), rows["flops"].to_numpy(float)
    step = size[-1] / size[-2] if len(size) > 1 else 1

    def forecasts(prefix: str, rungs: slice, at: float) -> dict[str, float]:
        compute = float(estimates.power_law(size[-2:], flops[-2:])(np.array(at))) if step > 1 else math.nan
        logs = [own.log for own in speedups[rungs] if own.log and not own.beyond]
        of_speedup = Interval()
        if logs and len(logs) == len(size[rungs]):
            of_speedup = estimates.forecast(size[rungs], Means.joined(logs), at, estimates.power_law, alpha)
        of_loss = estimates.forecast(
            flops[rungs], losses[rungs].log(), compute, estimates.power_law_with_floor, alpha
        )
        columns = of_speedup.columns(f"{prefix}_speedup") | of_loss.columns(f"{prefix}_loss")
        return {f"{prefix}_size": round(at), f"{prefix}_flops": compute} | columns

    ahead = forecasts("forecast", slice(None), size[-1] * min(step, MAX_FORECAST))
    return ahead | forecasts("backtest", slice(-1 if step <= MAX_FORECAST else 0), size[-1])
