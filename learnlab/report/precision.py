"""Writes a metric's means and intervals with the same precision all down a table."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Precision(NamedTuple):
    scale: int  # 100 for percentages
    decimals: int | None  # None for three digits and a power of ten

    @staticmethod
    def of(metric: str, means: Iterable[float], margins: Iterable[float]) -> "Precision":
        """Three digits of the least mean, and up to two more if its margin needs them."""
        if metric.endswith("accuracy"):
            return Precision(100, 2)
        sizes, widths = ([abs(v) for v in values if v and math.isfinite(v)] for values in (means, margins))
        if not sizes:
            return Precision(1, 2)
        if min(sizes) < 1e-3 or max(sizes) > min(1e6, 1e3 * min(sizes)):
            return Precision(1, None)
        decimals = 2 - _exponent(min(sizes))
        return Precision(1, max(0, min(decimals + 2, max([decimals, *(-_exponent(w) for w in widths)]))))

    @staticmethod
    def of_verdicts(rows: pd.DataFrame) -> "Precision":
        """For one workload's rows of comparison.csv."""
        return Precision.of(rows["metric"].iloc[0], rows["mean"], rows["ci_high"] - rows["mean"])

    def number(self, value: float, signed: bool = False) -> str:
        form = ".2e" if self.decimals is None else f".{self.decimals}f"
        return format(self.scale * value, f"{'+' if signed else ''}z{form}")

    def interval(self, centre: float, low: float, high: float, signed: bool = False) -> str:
        if math.isnan(centre):
            return ""
        return "{} ({}, {})".format(*(self.number(value, signed) for value in (centre, low, high)))

    def plus_minus(self, centre: float, low: float, high: float, signed: bool = False) -> str:
        """The same as a centre and a margin, in the notation of LaTeX's mathematics mode."""
        margin = max(centre - low, high - centre)
        if not np.isfinite([centre, margin]).all():
            return ""
        if self.decimals is not None:
            return rf"{self.number(centre, signed)} \pm {self.number(margin)}"
        power = _exponent(abs(centre) or margin or 1)
        centre, margin = centre / 10.0**power, margin / 10.0**power
        return rf"({centre:{'+' if signed else ''}z.2f} \pm {margin:.2f}) \times 10^{{{power}}}"


def has_ratios(rows: pd.DataFrame) -> bool:
    """Whether a workload's verdicts are from ratios, which are then shown in place of the differences."""
    return "ratio" in rows and bool(rows["ratio"].notna().any())


def ratio_text(row: dict[Any, Any]) -> str:
    """A ratio and its interval, each to three digits."""
    ends = (f"{row[name]:#.3g}".rstrip(".") for name in ("ratio", "ratio_low", "ratio_high"))
    return "{} ({}, {})".format(*ends)


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))


SCORE_PRECISION = Precision(1, 2)


def gain_text(row: Mapping[Any, Any], precision: Precision) -> str:
    """What more tuning is expected to gain, in the units of the scores beside it."""
    return "" if pd.isna(gain := row["tuning_gain"]) else f"{precision.scale * gain:.2g}"


def multiple_text(multiple: float | None) -> str:
    return "" if multiple is None else f"{multiple:.1f}x"
