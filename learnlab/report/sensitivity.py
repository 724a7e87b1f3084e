"""A sweep's final result against each swept key, with a line for each method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from learnlab.report.axes import MAX_MARKERS, finite, legend_below, mark_diverged, named_ticks, tick, y_axis
from learnlab.report.labels import key_label
from learnlab.report.style import COLOURS, Canvas, Look, Palette, literal, shortened
from learnlab.runs.sweep import Summary, unless_missing

MAX_METHODS = 2 * len(COLOURS)


def method_names(summary: Summary) -> pd.Series:
    """Each trial's values of the swept keys that are not numbers, such as `optimizer`. Empty if none are.

    Keys are left out, the optimizer's last, until the methods are few enough to tell apart.
    """
    table = summary.table
    keys = [key for key in summary.swept if not is_numeric(table[key])]
    keys.sort(key=lambda key: not key.startswith("optimizer"))
    while keys and len(table[keys].drop_duplicates()) > MAX_METHODS:
        keys.pop()
    # An option's name speaks for itself, and a value needs its key.
    words = [
        [f"{key_label(key)} {value}" if "." in key else str(value) for value in table[key]] for key in keys
    ]
    return pd.Series([", ".join(own) for own in zip(*words, strict=True)] if keys else "", table.index, str)


def draw_sensitivity(canvas: Canvas, summary: Summary, keys: Sequence[str], palette: Palette) -> None:
    lines: dict[str, Line2D] = {}
    with canvas(len(keys)) as axes:
        for ax, key in zip(axes, keys, strict=True):
            lines |= sensitivity(ax, summary, summary.criterion or "objective", key, palette)
        legend_below(axes, lines.items())


def sensitivity(ax: Axes, summary: Summary, criterion: str, key: str, palette: Palette) -> dict[str, Line2D]:
    """Draw one key's panel. Returns its legend's entries."""
    table, numeric = summary.table, is_numeric(summary.table[key])
    levels = sorted(table[key].unique()) if numeric else list(table[key].unique())
    place = {level: level if numeric else number for number, level in enumerate(levels)}
    dots: Any = {"alpha": 0.3, "markeredgewidth": 0, "rasterized": len(table) > MAX_MARKERS}
    lines = {}
    for name, rows in table.groupby(method_names(summary), sort=False):
        look, x = palette[str(name)] if name else palette.unnamed, rows[key].map(place)
        ax.plot(x, finite(rows[criterion]), ".", color=look.colour, **dots)
        if key != "seed":
            line, meaning = _best_line(ax, summary._replace(table=rows), key, place, look, criterion)
            lines[shortened(str(name), 70) or meaning] = line
        mark_diverged(ax, x[rows["status"] == "diverged"], summary.ascending, look.colour)
    if (table["status"] == "diverged").any():
        lines["diverged"] = Line2D([], [], color="0.3", marker="x", markersize=4, linestyle="")
    (_numbered_ticks if numeric else named_ticks)(ax, levels)
    ax.set_xlabel(literal(key_label(key)))
    y_axis(ax, criterion, table[criterion], table[criterion])
    ax.set_ylabel(f"final {ax.get_ylabel()}")
    return {label: line for label, line in lines.items() if label}


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def log_spaced(levels: list[float]) -> bool:
    """Whether the values are spread more evenly on a log axis than on a linear one."""
    ordered = np.sort(levels)
    if len(ordered) < 3 or ordered[0] <= 0:
        return False
    linear, logarithmic = np.diff(ordered), np.diff(np.log(ordered))
    return bool(logarithmic.std() / logarithmic.mean() < linear.std() / linear.mean())


def _best_line(
    ax: Axes, summary: Summary, key: str, place: dict[Any, Any], look: Look, criterion: str
) -> tuple[Line2D, str]:
    """One method's mean over seeds at each value of `key`, at its best other keys; and that in words."""
    table = summary.table
    settings = table.groupby([other for other in summary.swept if other != "seed"], sort=False)
    means = unless_missing(settings[criterion], "mean").groupby(level=key, sort=False)
    best = means.min() if summary.ascending else means.max()
    best = best.reindex([level for level in place if level in best.index])
    has_others = any(table[other].nunique() > 1 for other in summary.swept if other not in (key, "seed"))
    # A random search tries each value once, with other keys that differ: a line would join strangers.
    on_grid = bool(means.size().max() > 1)
    is_joined = is_numeric(table[key]) and (on_grid or not has_others)
    (line,) = ax.plot(
        [place[level] for level in best.index],
        finite(best),
        marker="o",
        markersize=3,
        rasterized=len(best) > MAX_MARKERS,
        color=look.colour,
        linestyle=look.dashes if is_joined else "",
    )
    meanings = {"mean over seeds": "seed" in summary.swept, "best over other keys": has_others and on_grid}
    return line, ", ".join(meaning for meaning, holds in meanings.items() if holds)


def _numbered_ticks(ax: Axes, levels: list[float]) -> None:
    if log_spaced(levels):
        ax.set_xscale("log")
    if len(levels) <= 8 and sum(len(tick(level)) for level in levels) <= 24:
        ax.set_xticks(levels, map(tick, levels))
        ax.set_xticks([], minor=True)
