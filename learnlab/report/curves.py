"""Learning curves, for curves.png and for reports."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from learnlab.report.axes import finite, legend_below, x_axis, y_axis
from learnlab.report.labels import split_of
from learnlab.report.style import COLOURS, DASHES, Canvas, Look, panels, shortened

if TYPE_CHECKING:  # it would import JAX, which the process that draws a run does without
    from learnlab.report.bands import Band

MAX_NAMED_PARTS = 24
_POSITION = ("step", "epoch", "tokens", "grad_evals", "seconds")
_USUAL = ("train_loss", "val_loss", "val_accuracy", "train_accuracy", "objective", "gap", "step_size")
# The loss's curve again:
_UNDRAWN = ("train_perplexity", "val_perplexity", "train_bits_per_byte", "val_bits_per_byte")
# Each is drawn with the column that it bounds.
_BOUNDS = {"lyapunov": "bound", "gap": "gap_bound", "sharpness": "two_over_lr"}
_BOUND_LABELS = {"sharpness": "2 / lr"}


def own_columns(columns: Collection[str]) -> list[str]:
    """Those that a workload, a method or a monitor adds, but for bounds on other columns and for parts."""
    bounds = [bound for name, bound in _BOUNDS.items() if name in columns]
    wholes = [name for name in columns if "/" not in name or name.partition("/")[0] not in columns]
    return [name for name in wholes if name not in (*_POSITION, *_USUAL, *_UNDRAWN, *bounds)]


def plot_run(history: pd.DataFrame, path: Path) -> None:
    draw_run(functools.partial(panels, path), history, "step")


def draw_run(canvas: Canvas, history: pd.DataFrame, x: str, everything: bool = False) -> None:
    """Draw the metrics and the method's own columns; with `everything`, the objective and step size too."""
    drawn = _run_panels(history, everything)
    marker, layers = "." if len(history) < 40 else None, dict[str, Line2D]()
    with canvas(len(drawn)) as axes:
        for ax, (name, labels) in zip(axes, drawn, strict=True):
            values = finite(_logged(history, name)[[column for column in labels if column in history]])
            for column in values:
                style = {"linestyle": "--"} if column == _BOUNDS.get(name) else {"marker": marker}
                ax.plot(history[x][values.index], values[column], label=labels[column], **style)
            parts = finite(history.loc[:, history.columns.str.startswith(tuple(f"{own}/" for own in values))])
            layers |= _draw_parts(ax, history[x], parts)
            x_axis(ax, x)
            y_axis(ax, name, values.join(parts), values.iloc[1:])
            if list(values) != [name]:
                ax.legend()
        if layers:  # every norm has the same layers, so one legend serves
            named = list(layers)[:: -(-len(layers) // MAX_NAMED_PARTS)]
            whole = Line2D([], [], color=COLOURS[0], marker=marker)
            legend_below(axes, [("all layers", whole), *((name, layers[name]) for name in named)])


def _run_panels(history: pd.DataFrame, everything: bool) -> list[tuple[str, dict[Any, str]]]:
    """Each one's name, and the labels of the columns that it may have. A metric's splits share a panel."""
    own = own_columns(list(history.columns))
    columns = [name for name in (*_USUAL, *own) if name in history]
    kinds = [kind for split, kind in map(split_of, columns) if split == "train"]
    paired = [(kind, {f"train_{kind}": "training", f"val_{kind}": "validation"}) for kind in kinds]
    singles = ["gap"] if "gap" in history else [] if kinds else ["objective"]
    singles += [name for name in own if not any(name in labels for _, labels in paired)]
    for name in ("objective", "step_size") if everything else ():
        if name in history and name not in singles and _logged(history, name)[name].notna().any():
            singles.append(name)
    return paired + [
        (name, {name: "measured", _BOUNDS.get(name): _BOUND_LABELS.get(name, "bound")}) for name in singles
    ]


def _draw_parts(ax: Axes, x: pd.Series, parts: pd.DataFrame) -> dict[str, Line2D]:
    """Draw a norm's layers, from dark to light in the order of their names. Return each one's line."""
    lines, colours = {}, mpl.colormaps["plasma"](np.linspace(0, 0.85, parts.shape[1]))
    for number, (name, colour) in enumerate(zip(parts, colours, strict=True)):
        style = {"color": colour, "linewidth": 0.8, "linestyle": DASHES[number % 3]}
        (lines[str(name).partition("/")[2]],) = ax.plot(x, parts[name], **style)
    return lines


def band_columns(bands: Sequence["Band"]) -> tuple[list[str], list[str]]:
    """The metrics and the methods' own columns; and all the other columns."""
    present = list(dict.fromkeys(name for band in bands for name in band.mean))
    fit = next((name for name in ("gap", "train_loss") if name in present), "objective")
    own = own_columns(present)
    # As for an accuracy, a metric's validation curve stands for its training curve.
    leading = [name for name in own if split_of(name)[0] != "train" or f"val_{split_of(name)[1]}" not in own]
    main = [fit, *(name for name in ("val_loss", "val_accuracy") if name in present), *leading]
    return main, [name for name in (*_USUAL, *own) if name in present and name not in main]


def draw_bands(canvas: Canvas, bands: Sequence["Band"], x: str, names: Sequence[str] | None = None) -> None:
    """Each band's mean and range. Against seconds, those that were not timed alone are left out."""
    names = names or band_columns(bands)[0]
    shown = {number: band for number, band in enumerate(bands) if band.timed or x != "seconds"}
    lines, has_bound = {}, False
    with canvas(len(names)) as axes:
        for ax, name in zip(axes, names, strict=True):
            drawn = []
            for number, band in shown.items():
                if name not in band.mean:
                    continue
                look = band.look or Look.numbered(number)
                low, mean, high = (
                    finite(_logged(part, name)[name]) for part in (band.low, band.mean, band.high)
                )
                places = band.mean[x][mean.index]
                ax.fill_between(places, low, high, **look.shade)
                marker = "." if mean.count() < 3 else None
                (lines[number],) = ax.plot(places, mean, marker=marker, **look.line)
                drawn += [low, high]
                if (bound := _BOUNDS.get(name)) in band.mean:
                    ax.plot(places, finite(band.mean[bound]), color=look.colour, linestyle=":", linewidth=0.9)
                    drawn, has_bound = [*drawn, finite(band.mean[bound])], True
            x_axis(ax, x)
            values = pd.concat(drawn or [pd.Series(dtype=float)])
            if len(names) == 1 and name.endswith("loss") and drawn:  # a paper's panel shows the later part
                later = pd.concat(part[part.index >= part.index.max() / 8] for part in drawn)
                y_axis(ax, name, later, later, fit=True)
            else:
                y_axis(ax, name, values, values[values.index > 0])
        legend = [(shortened(bands[n].label, 70) + bands[n].caveat, lines[n]) for n in sorted(lines)]
        if has_bound:
            legend.append(("bound", Line2D([], [], color="0.3", linestyle=":", linewidth=0.9)))
        legend_below(axes, legend if len(bands) > 1 or has_bound or bands[0].caveat else [])


def _logged(history: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows that say something of a column: before the first step there is no step size."""
    return history[history["step"] > 0] if name == "step_size" else history
