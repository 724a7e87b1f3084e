"""curves.png, for a run and for a sweep."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from learnlab.report.style import COLOURS, literal, panels, wants_log_scale
from learnlab.runs.sweep import Summary

MAX_CURVES = 64
PLOTTABLE = 1e100  # matplotlib's log axes overflow far beyond this
_NAMES = {
    "train_loss": "training loss",
    "val_loss": "validation loss",
    "val_accuracy": "validation accuracy",
    "gap": "gap to the optimum",
}


def plot_run(history: pd.DataFrame, path: Path) -> None:
    kinds = [kind for kind in ("loss", "accuracy") if f"train_{kind}" in history]
    singles = [name for name in ("gap",) if name in history] or ([] if kinds else ["objective"])
    marker = "." if len(history) < 40 else None
    with panels(path, len(kinds) + len(singles)) as axes:
        for ax, name in zip(axes, kinds + singles, strict=True):
            labels = (
                {f"train_{name}": "training", f"val_{name}": "validation"} if name in kinds else {name: name}
            )
            values = _finite(history[[column for column in labels if column in history]])
            for column in values:
                ax.plot(history["step"], values[column], marker=marker, label=labels[column])
            ax.set_xlabel("step")
            _y_axis(ax, name, values, values.iloc[1:])
            if name in kinds:
                ax.legend()


def plot_sweep(summary: Summary, history: pd.DataFrame, path: Path) -> None:
    """The trials' curves, and the final result against each swept key."""
    criterion = summary.criterion or "objective"
    keys = [key for key in summary.swept if key != "seed"] or summary.swept
    finished = history[history["status"] == "finished"]
    with panels(path, 1 + (len(keys) if len(finished) else 0)) as (first, *others):
        _trial_curves(first, finished if len(finished) else history, criterion, keys[0] if keys else "trial")
        for ax, key in zip(others, keys, strict=False):
            _sensitivity(ax, summary, criterion, key)


def _trial_curves(ax: Axes, history: pd.DataFrame, criterion: str, key: str) -> None:
    levels = list(history[key].unique())
    if len(levels) > len(COLOURS) and _is_numeric(history[key]):
        norm = (LogNorm if _log_spaced(levels) else Normalize)(min(levels), max(levels))
        scale = ScalarMappable(norm, "viridis")
        ax.figure.colorbar(scale, ax=ax, label=literal(key))
        colours = {level: scale.to_rgba(level) for level in levels}
    else:
        palette: Any = (
            COLOURS
            if len(levels) <= len(COLOURS)
            else mpl.colormaps["viridis"](np.linspace(0, 1, len(levels)))
        )
        colours = dict(zip(levels, palette, strict=False))
        lines = [ax.plot([], color=colours[level])[0] for level in levels]
        ax.legend(lines, [_tick(level) for level in levels], title=literal(key), ncols=1 + len(levels) // 8)
    trials = history["trial"].unique()
    chosen = trials[np.unique(np.linspace(0, len(trials) - 1, MAX_CURVES).round().astype(int))]
    shown = history[history["trial"].isin(chosen)]
    values = _finite(shown[criterion])
    for _, rows in shown.groupby("trial", sort=False):
        ax.plot(rows["step"], values[rows.index], color=colours[rows[key].iloc[0]], linewidth=1, alpha=0.8)
    ax.set_xlabel("step" if len(chosen) == len(trials) else f"step ({len(chosen)} of {len(trials)} trials)")
    _y_axis(ax, criterion, values, values[shown["step"] > 0])


def _sensitivity(ax: Axes, summary: Summary, criterion: str, key: str) -> None:
    table = summary.table
    numeric = _is_numeric(table[key])
    levels = sorted(table[key].unique()) if numeric else list(table[key].unique())
    place = {level: level if numeric else number for number, level in enumerate(levels)}
    x = table[key].map(place)
    ax.plot(x, _finite(table[criterion]), ".", color="0.55", alpha=0.7, label="a trial")
    if key != "seed":
        means = summary.seed_means().groupby(level=key, sort=False)
        best = (means.min() if summary.ascending else means.max()).reindex(levels)
        words = ["mean over seeds"] * ("seed" in summary.swept)
        words += ["best over other keys"] * (len(set(summary.swept) - {"seed"}) > 1)
        line = "-" if numeric else "o"
        ax.plot(list(place.values()), _finite(best), line, color=COLOURS[0], label=", ".join(words) or None)
    if len(lost := x[table["status"] == "diverged"]):
        edge = np.full(len(lost), 1.0 if summary.ascending else 0.0)
        ax.plot(
            lost,
            edge,
            "x",
            color=COLOURS[1],
            transform=ax.get_xaxis_transform(),
            clip_on=False,
            label="diverged",
        )
    if numeric and _log_spaced(levels):
        ax.set_xscale("log")
    if not numeric or len(levels) <= 8:
        ax.set_xticks(list(place.values()), [_tick(level) for level in levels])
        ax.set_xticks([], minor=True)
    if not numeric and len(levels) > 4:
        ax.tick_params(axis="x", labelrotation=45)
    ax.set_xlabel(literal(key))
    _y_axis(ax, criterion, table[criterion], table[criterion])
    ax.set_ylabel(f"final {ax.get_ylabel()}")
    ax.legend()


def _y_axis(ax: Axes, name: str, values: pd.DataFrame | pd.Series, trained: pd.DataFrame | pd.Series) -> None:
    ax.set_ylabel(_NAMES.get(name, name))
    if not name.endswith("accuracy"):
        if wants_log_scale(values):
            ax.set_yscale("log", nonpositive="mask")
    elif trained.notna().any(axis=None):
        # An untrained model's accuracy would squeeze every later value into a sliver.
        low, high = np.nanmin(trained), np.nanmax(values)
        margin = max(0.08 * (high - low), 0.002)
        ax.set_ylim(low - margin, high + margin)


def _finite(values: Any) -> Any:
    return values.where(values.abs() < PLOTTABLE)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _log_spaced(levels: list[float]) -> bool:
    """Whether the values are spread more evenly on a log axis than on a linear one."""
    ordered = np.sort(levels)
    if len(ordered) < 3 or ordered[0] <= 0:
        return False
    linear, logarithmic = np.diff(ordered), np.diff(np.log(ordered))
    return bool(logarithmic.std() / logarithmic.mean() < linear.std() / linear.mean())


def _tick(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else literal(level)
