"""Mean losses with their sampling error, which carries over to whatever is estimated from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy


@dataclass(frozen=True)
class Means:
    """Some estimates, and how far each independent source of noise shifts them.

    An estimate's variance is the sum of its squared shifts. This is the delta method.
    """

    values: np.ndarray
    shifts: np.ndarray  # a row for each source. NaN where the noise is unknown.
    groups: np.ndarray  # of each source. The sources of a group share one estimate of their variance,
    freedom: np.ndarray  # which has these degrees of freedom

    @staticmethod
    def paired(repeats: np.ndarray) -> "Means":
        """From a row for each repeat. What a repeat's runs share, such as their seed's luck, cancels."""
        count, values = len(repeats), repeats.mean(axis=0)
        shifts = np.nan_to_num(repeats - values) / math.sqrt(count * (count - 1))
        return Means(values, shifts, np.zeros(count, int), np.array([count - 1]))

    @staticmethod
    def independent(
        values: np.ndarray, errors: np.ndarray, groups: np.ndarray, freedom: np.ndarray
    ) -> "Means":
        """From means of unrelated runs, with their standard errors."""
        return Means(values, np.diag(errors), groups, freedom)

    @staticmethod
    def joined(parts: Sequence["Means"]) -> "Means":
        """The estimates of several parts of one study, side by side."""
        values, shifts = (np.hstack([getattr(part, name) for part in parts]) for name in ("values", "shifts"))
        return replace(parts[0], values=values, shifts=shifts)

    def __getitem__(self, places: Any) -> "Means":
        """`places` is a list, an array or a slice."""
        return replace(self, values=self.values[places], shifts=self.shifts[:, places])

    def mapped(self, function: Callable[[np.ndarray], Any]) -> "Means":
        """Apply a smooth function of all the values, which gives a number or an array."""
        values = np.atleast_1d(function(self.values))
        shifts = np.zeros((len(self.shifts), len(values)))
        for source in np.flatnonzero(self.shifts.any(axis=1)):
            if np.isnan(shift := self.shifts[source]).any():
                shifts[source] = math.nan
            else:
                shifts[source] = (function(self.values + shift) - function(self.values - shift)) / 2
        return replace(self, values=values, shifts=shifts)

    def log(self) -> "Means":
        return replace(
            self, values=np.log(self.values), shifts=self.shifts / np.nan_to_num(self.values, nan=1)
        )

    def margins(self, alpha: float) -> np.ndarray:
        """Half the width of each confidence interval: Student's, with Satterthwaite's degrees of freedom."""
        variances = np.zeros((len(self.freedom), len(self.values)))
        np.add.at(variances, self.groups, self.shifts**2)
        total = variances.sum(axis=0)
        with np.errstate(invalid="ignore"):
            freedom = 1 / ((variances / total) ** 2 / self.freedom[:, None]).sum(axis=0)
        return np.where(total == 0, 0, scipy.stats.t.isf(alpha / 2, freedom) * np.sqrt(total))
