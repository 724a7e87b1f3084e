"""A sweep's curves.png."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from learnlab.report.axes import evenly_spaced, finite, tick, y_axis
from learnlab.report.labels import key_label
from learnlab.report.sensitivity import is_numeric, log_spaced, method_names, sensitivity
from learnlab.report.style import COLOURS, Palette, literal, panels
from learnlab.runs.sweep import Summary

MAX_CURVES = 64


def plot_sweep(summary: Summary, history: pd.DataFrame, path: Path) -> None:
    """The trials' curves, and the final result against each swept key."""
    criterion, palette = summary.criterion or "objective", Palette()
    keys = [key for key in summary.swept if key != "seed"] or summary.swept
    finished, methods = history[history["status"] == "finished"], method_names(summary)
    with panels(path, 1 + (len(keys) if len(finished) else 0)) as (first, *others):
        shown, key = finished if len(finished) else history, keys[0] if keys else "trial"
        if methods.any():
            shown = shown.assign(method=shown["trial"].map(methods.set_axis(summary.table["trial"])))
            key, colours = "method", {name: palette[name].colour for name in methods}
            _legend(first, colours, key)
        else:
            colours = _colours(first, shown, key)
        _trial_curves(first, shown, criterion, shown[key].map(colours))
        for ax, key in zip(others, keys, strict=False):
            if lines := sensitivity(ax, summary, criterion, key, palette):
                ax.legend(lines.values(), map(literal, lines))


def _colours(ax: Axes, history: pd.DataFrame, key: str) -> dict[Any, Any]:
    """One for each value of `key`, which a legend or a colour bar on `ax` explains."""
    levels = list(history[key].unique())
    if len(levels) > len(COLOURS) and is_numeric(history[key]):
        norm = (LogNorm if log_spaced(levels) else Normalize)(min(levels), max(levels))
        scale = ScalarMappable(norm, "viridis")
        ax.figure.colorbar(scale, ax=ax, label=literal(key_label(key)))
        return {level: scale.to_rgba(level) for level in levels}
    many: Any = map(tuple, mpl.colormaps["viridis"](np.linspace(0, 1, len(levels))))
    colours = dict(zip(levels, COLOURS if len(levels) <= len(COLOURS) else many, strict=False))
    _legend(ax, colours, key)
    return colours


def _legend(ax: Axes, colours: dict[Any, Any], key: str) -> None:
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    ax.legend(lines, map(tick, colours), title=literal(key_label(key)), ncols=1 + len(colours) // 8)


def _trial_curves(ax: Axes, history: pd.DataFrame, criterion: str, colours: pd.Series) -> None:
    trials = history["trial"].unique()
    chosen = trials[evenly_spaced(len(trials), MAX_CURVES)]
    shown = history[history["trial"].isin(chosen)]
    values = finite(shown[criterion])
    for _, rows in shown.groupby("trial", sort=False):
        ax.plot(rows["step"], values[rows.index], color=colours[rows.index[0]], linewidth=1, alpha=0.8)
    ax.set_xlabel("step" if len(chosen) == len(trials) else f"step ({len(chosen)} of {len(trials)} trials)")
    y_axis(ax, criterion, values, values[shown["step"] > 0])
