"""What the figures about rates share: the methods' colours, labelled panels, slopes and comparisons."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import Lab, spread
from matplotlib import colormaps
from matplotlib.axes import Axes

import learnlab
from learnlab.report.style import COLOURS

ACCELERATED, SGD, MOMENTUM, ADAM, _, STRONG, BLACK = COLOURS
BOUND = {"color": BLACK, "linestyle": "--", "linewidth": 0.9}
LAST = "step == step.max()"  # a query
GAP = "gap $f(x) - f^*$"
TUNED_ONCE = "Each method is tuned once, so the bands and ratios leave out the luck of tuning."


def shades(count: int) -> np.ndarray:
    """Colours for the values of one ordered setting."""
    return colormaps["viridis"](np.linspace(0, 0.85, count))


def panel(axes: Axes, title: str, x: str, y: str, log: str = "", **settings: Any) -> None:
    """Label a panel. `log` names its logarithmic axes."""
    axes.set(**{f"{name}scale": "log" for name in log})
    axes.set(title=title, xlabel=x, ylabel=y, **settings)


def legend(axes: Axes, loc: str = "best", **settings: Any) -> None:
    compact = {"fontsize": 6.5, "title_fontsize": 6.5, "labelspacing": 0.25, "borderaxespad": 0.2}
    axes.legend(loc=loc, columnspacing=0.9, handletextpad=0.5, **compact | settings)


def curves(history: pd.DataFrame, by: list[str], column: str = "gap") -> pd.DataFrame:
    """`spread` at each step, to the four digits that a mean over seeds deserves at most."""
    table = spread(history, [*by, "step"], column).drop(columns="seeds")
    table[["mean", "low", "high"]] = table[["mean", "low", "high"]].map(lambda value: float(f"{value:.4g}"))
    return table


def thinned(table: pd.DataFrame, points: int = 40) -> pd.DataFrame:
    """The rows at about `points` steps, evenly spaced on a logarithmic axis."""
    steps = np.unique(table["step"][table["step"] > 0])
    return table[table["step"].isin(steps[np.geomspace(1, len(steps), points).round().astype(int) - 1])]


def slope(x: Any, y: Any) -> float:
    """The exponent p of the best fit y = a x^p."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def late_slope(curve: pd.DataFrame, column: str = "mean") -> float:
    """`slope` over the last factor of ten in steps."""
    late = curve[curve["step"] >= curve["step"].max() / 10]
    return slope(late["step"], late[column])


def short(value: float) -> str:
    """Two digits, as in 0.059, 340 and 1.2e-6."""
    if 0.01 <= abs(value) < 1e5 or value == 0 or not np.isfinite(value):
        return f"{float(f'{value:.2g}'):,g}"
    digits, exponent = f"{value:.1e}".split("e")
    return f"{digits}e{int(exponent)}"


def series(values: Any, spell: Callable[[float], str] = short) -> str:
    """Numbers in a sentence."""
    *first, last = [spell(value) for value in values] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def exactly(values: Any) -> str:
    """Settings in a sentence."""
    return series(values, "{:,g}".format)


def where(met: pd.Series) -> str:
    """The settings at which a test is met, in a sentence."""
    return exactly(met.index[met])


def ranges(method: str, **spans: tuple[float, float]) -> str:
    """Overrides that set what `compare` searches for one method. `timescale` belongs to its schedule."""
    return " ".join(
        f"+methods.{method}.{'schedule' if key == 'timescale' else 'optimizer'}.search.{key}.{end}={value}"
        for key, span in spans.items()
        for end, value in zip(("low", "high"), span, strict=True)
    )


def compared(lab: Lab, name: str, overrides: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A comparison's table, and the metrics of its confirming runs, each with a `method` column.

    A figure draws the curves of one setting for each method, so all the repeats share a tuning.
    """
    folder = lab.folder / name
    table = learnlab.compare(
        [*overrides.split(), "tuning=once", "tuner=random", f"hydra.run.dir={folder}"], quiet=True
    )
    finals = [learnlab.load(folder / "final" / method).assign(method=method) for method in table["method"]]
    return table, pd.concat(finals, ignore_index=True)


def paired_ratio(above: Any, below: Any) -> dict[str, float]:
    """The ratio of two means over the same seeds, with a 95% bootstrap interval."""
    above, below = np.asarray(above), np.asarray(below)
    draws = np.random.default_rng(0).integers(len(above), size=(4000, len(above)))
    low, high = np.quantile(above[draws].mean(axis=1) / below[draws].mean(axis=1), [0.025, 0.975])
    return {"ratio": above.mean() / below.mean(), "low": low, "high": high}
