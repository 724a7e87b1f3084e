"""Learning curves and sensitivity plots, for curves.png and for reports."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import EngFormatter

from learnlab.report.bands import Band
from learnlab.report.style import COLOURS, Canvas, literal, panels, shortened, wants_log_scale
from learnlab.runs.sweep import Summary

MAX_CURVES = 64
MAX_MARKERS = 500  # more are drawn as pixels, which keeps a vector file small
PLOTTABLE = 1e100  # matplotlib's log axes overflow far beyond this
_NAMES = {
    "train_loss": "training loss",
    "val_loss": "validation loss",
    "val_accuracy": "validation accuracy",
    "gap": "gap to the optimum",
}
AXES = {"step": "step", "grad_evals": "gradient evaluations", "seconds": "seconds of training"}


def plot_run(history: pd.DataFrame, path: Path) -> None:
    draw_run(functools.partial(panels, path), history, "step")


def draw_run(canvas: Canvas, history: pd.DataFrame, x: str) -> None:
    kinds = [kind for kind in ("loss", "accuracy") if f"train_{kind}" in history]
    singles = [name for name in ("gap",) if name in history] or ([] if kinds else ["objective"])
    marker = "." if len(history) < 40 else None
    with canvas(len(kinds) + len(singles)) as axes:
        for ax, name in zip(axes, kinds + singles, strict=True):
            labels = (
                {f"train_{name}": "training", f"val_{name}": "validation"} if name in kinds else {name: name}
            )
            values = _finite(history[[column for column in labels if column in history]])
            for column in values:
                ax.plot(history[x], values[column], marker=marker, label=labels[column])
            _x_axis(ax, x)
            _y_axis(ax, name, values, values.iloc[1:])
            if name in kinds:
                ax.legend()


def draw_bands(canvas: Canvas, bands: Sequence[Band], x: str) -> None:
    """Each band's mean and range. Against seconds, those that were not timed alone are left out."""
    present = {name for band in bands for name in band.mean}
    fit = next((name for name in ("gap", "train_loss") if name in present), "objective")
    names = [fit, *(name for name in ("val_loss", "val_accuracy") if name in present)]
    shown = {number: band for number, band in enumerate(bands) if band.timed or x != "seconds"}
    lines = {}
    with canvas(len(names)) as axes:
        for ax, name in zip(axes, names, strict=True):
            drawn = []
            for number, band in shown.items():
                if name not in band.mean:
                    continue
                lap, place = divmod(number, len(COLOURS))
                low, mean, high = (_finite(part[name]) for part in (band.low, band.mean, band.high))
                ax.fill_between(band.mean[x], low, high, color=COLOURS[place], alpha=0.18, linewidth=0)
                (lines[number],) = ax.plot(
                    band.mean[x],
                    mean,
                    color=COLOURS[place],
                    linestyle=("-", "--", ":", "-.")[lap % 4],
                    marker="." if mean.count() < 3 else None,
                )
                drawn += [low, high]
            _x_axis(ax, x)
            if drawn:
                values = pd.concat(drawn)
                _y_axis(ax, name, values, values[values.index > 0])
        labels = [shortened(bands[number].label, 70) + bands[number].caveat for number in sorted(lines)]
        _legend_below(axes, [lines[number] for number in sorted(lines)], labels)


def draw_sensitivity(canvas: Canvas, summary: Summary, keys: Sequence[str]) -> None:
    with canvas(len(keys)) as axes:
        for ax, key in zip(axes, keys, strict=True):
            _sensitivity(ax, summary, summary.criterion or "objective", key)
        _legend_below(axes, *axes[0].get_legend_handles_labels())


def draw_differences(canvas: Canvas, table: pd.DataFrame, metric: str) -> None:
    """A comparison's means and its paired differences from the leader, each with its interval."""
    columns = {
        metric: ["mean", "ci_low", "ci_high"],
        "difference from the leader": ["difference", "difference_low", "difference_high"],
    }
    places = np.arange(len(table))
    with canvas(2) as (first, second):
        for ax, (label, names) in zip((first, second), columns.items(), strict=True):
            centre, low, high = (_finite(table[name]) for name in names)
            ax.hlines(places, low, high, color=COLOURS[0])
            ax.plot(centre, places, "o", color=COLOURS[0], markersize=4)
            ax.set(xlabel=literal(label), ylim=(len(table) - 0.5, -0.5))
            ax.locator_params(axis="x", nbins=5)
        first.set_yticks(places, [_tick(name) for name in table["method"]])
        second.set_yticks(places, [])
        second.axvline(0, color="0.4", linewidth=0.8)


def plot_sweep(summary: Summary, history: pd.DataFrame, path: Path) -> None:
    """The trials' curves, and the final result against each swept key."""
    criterion = summary.criterion or "objective"
    keys = [key for key in summary.swept if key != "seed"] or summary.swept
    finished = history[history["status"] == "finished"]
    with panels(path, 1 + (len(keys) if len(finished) else 0)) as (first, *others):
        _trial_curves(first, finished if len(finished) else history, criterion, keys[0] if keys else "trial")
        for ax, key in zip(others, keys, strict=False):
            _sensitivity(ax, summary, criterion, key)
            ax.legend()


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
    crowded = len(table) > MAX_MARKERS
    ax.plot(x, _finite(table[criterion]), ".", color="0.55", alpha=0.7, label="a trial", rasterized=crowded)
    if key != "seed":
        means = summary.seed_means().groupby(level=key, sort=False)
        best = (means.min() if summary.ascending else means.max()).reindex(levels)
        words = ["mean over seeds"] * ("seed" in summary.swept)
        # A random search tries each value once, with other keys that differ: a line would join strangers.
        several, on_grid = len(set(summary.swept) - {"seed"}) > 1, bool(means.size().max() > 1)
        words += ["best over other keys"] * (several and on_grid)
        ax.plot(
            list(place.values()),
            _finite(best),
            "o-" if numeric and (on_grid or not several) else "o",
            markersize=3,
            color=COLOURS[0],
            label=", ".join(words) or None,
            rasterized=len(levels) > MAX_MARKERS,
        )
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
            rasterized=len(lost) > MAX_MARKERS,
        )
    if numeric and _log_spaced(levels):
        ax.set_xscale("log")
    if not numeric or (len(levels) <= 8 and sum(len(_tick(level)) for level in levels) <= 24):
        ax.set_xticks(list(place.values()), [_tick(level) for level in levels])
        ax.set_xticks([], minor=True)
    if not numeric:
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if not numeric and len(levels) > 4:
        ax.tick_params(axis="x", labelrotation=90 if len(levels) > 8 else 45)
    ax.set_xlabel(literal(key))
    _y_axis(ax, criterion, table[criterion], table[criterion])
    ax.set_ylabel(f"final {ax.get_ylabel()}")


def _legend_below(axes: Sequence[Axes], handles: Sequence[Any], labels: Sequence[str]) -> None:
    if labels:
        letters = 50 if len(axes) == 1 else 105  # that fit across the figure
        columns = max(1, letters // (max(map(len, labels)) + 8))
        texts = [literal(label) for label in labels]
        axes[0].figure.legend(handles, texts, loc="outside lower center", ncols=columns, fontsize="small")


def _x_axis(ax: Axes, x: str) -> None:
    ax.set_xlabel(AXES[x])
    ax.locator_params(axis="x", nbins=4, integer=x != "seconds")
    if x != "seconds":
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))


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
    return f"{level:g}" if isinstance(level, float) else literal(shortened(str(level), 32))
