"""Draws an analysis's pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from learnlab._system.files import replacing
from learnlab.analysis.pictures import Bars, Counts, Picture, Plot, Sheet, Surface
from learnlab.report.fonts import wide_fonts
from learnlab.report.style import COLOURS, literal, panels, wants_log_scale

LONGEST_NAME = 24
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "marked": {"marker": "."},
    "dashed": {"linestyle": "--", "linewidth": 1},
    "steps": {"drawstyle": "steps-post"},
    "points": {"linestyle": "", "marker": "o"},
    "cloud": {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.5},
}


def draw(picture: Picture, path: Path) -> None:
    if isinstance(picture, Sheet):
        return _sheet(picture, path)
    painters: dict[type, Any] = {Plot: _plot, Bars: _bars, Counts: _counts, Surface: _surface}
    with panels(path, len(picture)) as axes:
        for ax, panel in zip(axes, picture, strict=True):
            ax.set_title(literal(panel.title))
            painters[type(panel)](ax, panel)


def _plot(ax: Axes, plot: Plot) -> None:
    for series in plot.series:
        ax.plot(series.x, series.y, label=series.label and literal(series.label), **_STYLES[series.style])
    ax.set(xlabel=literal(plot.x_label), ylabel=literal(plot.y_label))
    if plot.log_x:
        ax.set_xscale("log")
    else:
        ax.locator_params(axis="x", nbins=6)
    if plot.log_y and any(np.any(np.asarray(series.y) > 0) for series in plot.series):
        ax.set_yscale("log", nonpositive="mask")
    if plot.shares:
        ax.set_ylim(-0.02, 1.02)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if any(series.label for series in plot.series):
        ax.legend()


def _bars(ax: Axes, bars: Bars) -> None:
    values = np.nan_to_num(list(bars.values.values()), posinf=np.nan)
    drawn = ax.barh(np.arange(len(values)), values, log=bars.log, tick_label=list(map(_name, bars.values)))
    ax.bar_label(drawn, fmt="%.3g", padding=2, fontsize=8)
    ax.invert_yaxis()
    ax.margins(x=0.18)
    ax.grid(axis="y", visible=False)
    ax.set_xlabel(literal(bars.x_label))


def _counts(ax: Axes, counts: Counts) -> None:
    norm, names = PowerNorm(0.4, vmin=0), list(map(_name, counts.names))
    image = ax.imshow(counts.values, cmap="Blues", norm=norm)
    ax.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 2 else 0)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel=counts.x_label, ylabel=counts.y_label)
    ax.grid(visible=False)
    if len(names) > 12:
        ax.tick_params(labelsize=6)
        ax.figure.colorbar(image, ax=ax)
        return
    for row, column in np.argwhere(counts.values):
        value = counts.values[row, column]
        colour = "white" if norm(value) > 0.6 else "black"
        ax.text(column, row, str(value), ha="center", va="center", fontsize=6, color=colour)


def _surface(ax: Axes, surface: Surface) -> None:
    values = surface.values.T
    scale: dict[str, Any] = {"levels": 20}
    # On a linear scale, high corners would hide the barriers between minima.
    if logarithmic := (values.min() > 0 and wants_log_scale(values)):
        scale = {"levels": np.geomspace(values.min(), values.max(), 21), "norm": LogNorm()}
    filled = ax.contourf(surface.steps, surface.steps, values, cmap="viridis", **scale)
    bar = ax.figure.colorbar(
        filled, ax=ax, label=literal(surface.label), format="%.2g" if logarithmic else None
    )
    bar.minorticks_off()
    ax.plot(*np.transpose(surface.marks), "o", color=COLOURS[1], markeredgecolor="white")
    ax.set(xlabel="s", ylabel="t")
    ax.grid(visible=False)


@wide_fonts()
def _sheet(sheet: Sheet, path: Path) -> None:
    columns = len(next(iter(sheet.rows.values())))
    figure = Figure(figsize=(max(1.0 * columns + 0.4, 5), 1.2 * len(sheet.rows) + 0.4), layout="constrained")
    figure.suptitle(literal(sheet.title), fontsize=10)
    grid = figure.subplots(len(sheet.rows), columns, squeeze=False)
    for axes, (name, images) in zip(grid, sheet.rows.items(), strict=True):
        axes[0].set_ylabel(name, fontsize=8)
        for ax, image, caption in zip(axes, images, sheet.captions.get(name, [""] * columns), strict=True):
            ax.imshow(image if image.shape[-1] == 3 else image.mean(axis=-1), cmap="gray", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.set_xlabel(_name(caption), fontsize=8)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130)


def _name(text: str) -> str:
    return literal(text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…")
