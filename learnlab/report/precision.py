"""Writes a metric's means and intervals with the same precision all down a table."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from learnlab.report.labels import is_share
from learnlab.report.tables import Cell


class Precision(NamedTuple):
    scale: int  # 100 for percentages
    decimals: int | None  # None for three digits and a power of ten

    @staticmethod
    def of(metric: str, means: Iterable[float], margins: Iterable[float]) -> "Precision":
        """Three digits of the least mean, and up to two more if its margin needs them."""
        if is_share(metric):
            return Precision(100, 2)
        sizes, widths = ([abs(v) for v in values if v and math.isfinite(v)] for values in (means, margins))
        if not sizes:
            return Precision(1, 2)
        if min(sizes) < 1e-3 or max(sizes) > min(1e6, 1e3 * min(sizes)):
            return Precision(1, None)
        decimals = 2 - _exponent(min(sizes))
        return Precision(1, max(0, min(decimals + 2, max([decimals, *(-_exponent(w) for w in widths)]))))

    def number(self, value: float, signed: bool = False) -> str:
        form = ".2e" if self.decimals is None else f".{self.decimals}f"
        return format(self.scale * value, f"{'+' if signed else ''}z{form}")

    def amount(self, difference: float) -> str:
        return self.number(difference) + (" points" if self.scale == 100 else "")

    def cell(self, centre: float, low: float, high: float, bold: bool = False, signed: bool = False) -> Cell:
        """An estimate with its interval."""
        form = "{}" if math.isnan(low) else "{} ({}, {})"
        text = form.format(*(self.number(value, signed) for value in (centre, low, high)))
        formula = self.plus_minus(centre, low, high, signed)
        latex = formula and (rf"{{\boldmath${formula}$}}" if bold else f"${formula}$")
        return Cell(
            "" if math.isnan(centre) else text,
            centre,
            latex or (None if math.isfinite(centre) and math.isnan(low) else ""),
        )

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


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))


SCORE_PRECISION = Precision(1, 2)
