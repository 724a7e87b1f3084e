"""A scaling study's figures. `palette` gives each method its look, the same in all of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullFormatter

from learnlab.monitors.coordinates import COLUMNS
from learnlab.report.axes import finite, legend_below, ratio_axis, tick
from learnlab.report.labels import metric_label
from learnlab.report.scaling_text import AXIS_LABELS, gain_name, loss_name
from learnlab.report.style import Canvas, Palette, literal
from learnlab.studies.scaling.estimates import power_law_with_floor
from learnlab.studies.scaling.folder import ScalingTables, Speedups

MAX_TICKS = 6


def draw_speedups(canvas: Canvas, tables: Speedups, reference: str, palette: Palette) -> None:
    """Against the ladder's axis. A triangle is a bound, and a hollow point a forecast."""
    axis, trends = tables.trends["axis"].iloc[0], tables.trends.set_index("method").to_dict("index")
    with canvas(1) as (ax,):
        lines = _speedups(ax, tables.scaling[tables.scaling["method"] != reference], axis, trends, palette)
        ax.set(xlabel=AXIS_LABELS[axis], ylabel=literal(f"{gain_name(tables)} over {reference}"))
        legend_below([ax], lines.items())


def draw_lengths(canvas: Canvas, lengths: pd.DataFrame, reference: str, palette: Palette) -> None:
    """Speed-ups against the tokens per parameter, with a panel for each rung."""
    rungs = lengths[lengths["method"] != reference].sort_values("parameters", kind="stable")
    lines: dict[str, Any] = {}
    with canvas(rungs["rung"].nunique()) as axes:
        for ax, (rung, rows) in zip(axes, rungs.groupby("rung", sort=False), strict=True):
            lines |= _speedups(ax, rows, "tokens_per_parameter", {}, palette)
            ax.set(
                xlabel="tokens per parameter", ylabel=literal(f"speed-up over {reference}"), title=tick(rung)
            )
        legend_below(axes, lines.items())


def _speedups(
    ax: Axes, table: pd.DataFrame, axis: str, trends: Mapping[Any, Any], palette: Palette
) -> dict[str, Any]:
    """Draw a line for each method, set a little apart so that their intervals show. Returns the lines."""
    methods, lines = list(table["method"].unique()), {}
    span = max(table[axis].max() / table[axis].min(), 2)
    for number, method in enumerate(methods):
        rows, look, trend = table[table["method"] == method], palette[method], trends.get(method, {})
        shift = span ** (min(0.015, 0.1 / len(methods)) * (number - (len(methods) - 1) / 2))
        x, y, low, high = shift * rows[axis], rows["speedup"], rows["speedup_low"], rows["speedup_high"]
        (lines[method],) = ax.plot(x, y, **look.line)
        ax.vlines(x, low.where(low > 0, y), finite(high).fillna(y), color=look.colour, linewidth=0.8)
        for marker, shown in (("o", (low != 0) & (high != np.inf)), ("^", high == np.inf), ("v", low == 0)):
            ax.plot(x[shown], y[shown], marker, color=look.colour, markersize=3 if marker == "o" else 5)
        _forecast(ax, shift * trend.get("forecast_size", np.nan), trend, "forecast_speedup", look.colour)
    ax.axhline(1, color="0.4", linewidth=0.8)
    _log_ticks(ax, table[axis].unique())
    ratio_axis(ax, "y")
    return lines


def draw_compute(canvas: Canvas, tables: Speedups, palette: Palette) -> None:
    """Loss against FLOPs, with the fit E + A C^-a out to the forecast."""
    lines = {}
    with canvas(1) as (ax,):
        for trend in tables.trends.to_dict("records"):
            rows, look = tables.scaling[tables.scaling["method"] == trend["method"]], palette[trend["method"]]
            ax.vlines(rows["flops"], rows["loss_low"], rows["loss_high"], color=look.colour, linewidth=0.8)
            ax.plot(rows["flops"], rows["loss"], "o", color=look.colour, markersize=3)
            _forecast(ax, trend["forecast_flops"], trend, "forecast_loss", look.colour)
            x, y = rows[["flops", "loss"]].dropna().to_numpy().T
            if len(x) > 1:
                at = np.geomspace(
                    x[0], trend["forecast_flops"] if pd.notna(trend["forecast_loss"]) else x[-1]
                )
                (lines[trend["method"]],) = ax.plot(at, power_law_with_floor(x, y)(at), **look.line)
        ax.set(xlabel="training FLOPs", ylabel=loss_name(tables))
        _log_ticks(ax, tables.scaling["flops"].dropna().unique(), _power_text)
        legend_below([ax], lines.items())


def draw_coordinates(canvas: Canvas, tables: ScalingTables, palette: Palette) -> None:
    """The change in activations against the width. Under muP the lines are level."""
    scaling, lines = tables.scaling, {}
    names = [name for name in COLUMNS if scaling[name].notna().any()]
    with canvas(len(names)) as axes:
        for ax, name in zip(axes, names, strict=True):
            for method, rows in scaling.groupby("method", sort=False):
                style: Any = palette[str(method)].line | {"marker": "o", "markersize": 3}
                (lines[str(method)],) = ax.plot(rows["width"], finite(rows[name]), **style)
            ax.set(xlabel="width", ylabel=metric_label(name), yscale="log")
            if (values := finite(scaling[name])).notna().any():  # so that noise does not fill the panel
                ax.set_ylim(values.min() / 3, values.max() * 3)
            _log_ticks(ax, scaling["width"].unique())
            ax.yaxis.set_minor_formatter(NullFormatter())
        legend_below(axes, lines.items())


def draw_transfer(canvas: Canvas, panels: Mapping[str, pd.DataFrame], x_label: str, y_label: str) -> None:
    """Loss against learning rate. A panel's table has a row for each rate, and a column for each line."""
    names = list(dict.fromkeys(name for table in panels.values() for name in table))
    colours = dict(zip(names, mpl.colormaps["viridis"](np.linspace(0, 0.85, len(names))), strict=True))
    lines = {}
    with canvas(len(panels)) as axes:
        for ax, (title, table) in zip(axes, panels.items(), strict=True):
            for name in table:
                losses = finite(table[name]).dropna()
                (lines[name],) = ax.plot(losses, marker="o", markersize=2.5, color=colours[name])
                ax.plot(losses.nsmallest(1), "o", markersize=6, fillstyle="none", color=colours[name])
            ax.set(xscale="log", xlabel=x_label, ylabel=y_label, title=tick(title))
            if len(table) <= MAX_TICKS:
                ax.set_xticks(table.index, [_rate_text(rate) for rate in table.index])
                ax.set_xticks([], minor=True)
        legend_below(axes, lines.items())


def transfer_panels(tables: ScalingTables) -> dict[str, pd.DataFrame]:
    """For `draw_transfer`: means over the searches that tried a rate, if at least half of them did.

    A search's own level is taken out first, since the others may have tried other rates.
    """
    tests, panels = tables.transfer[tables.transfer["length"] == 1], {}
    for method, own in tests.groupby("method", sort=False):
        lines = {}
        for rung, rows in own.groupby("rung", sort=False):
            losses = rows.pivot(index="lr_factor", columns="search", values="loss")
            level = (losses - losses.min()).mean(axis="columns") + losses.min().mean()
            lines[str(rung)] = level[2 * losses.count(axis="columns") >= losses.shape[1]]
        if (table := pd.DataFrame(lines)).notna().any(axis=None):
            panels[str(method)] = table
    return panels


def _rate_text(rate: float) -> str:
    """A negative power of two is a fraction."""
    return f"1/{1 / rate:g}" if rate < 1 and np.log2(rate).is_integer() else f"{rate:.3g}"


def _forecast(ax: Axes, x: float, trend: Mapping[Any, Any], name: str, colour: str) -> None:
    if pd.notna(trend.get(name)):
        ax.vlines(x, trend[f"{name}_low"], trend[f"{name}_high"], color=colour, linewidth=0.8, linestyle=":")
        ax.plot(x, trend[name], "o", color=colour, markersize=4, markerfacecolor="white", zorder=3)


def _power_text(value: float) -> str:
    digits, _, power = f"{value:.1e}".partition("e")
    return rf"${digits}{{\times}}10^{{{int(power)}}}$"


def _short_text(value: float) -> str:
    return EngFormatter(sep="")(float(f"{value:.3g}"))


def _log_ticks(ax: Axes, values: Sequence[float], text: Callable[[float], str] = _short_text) -> None:
    """Mark those of the values that leave room for each other's labels."""
    ax.set_xscale("log")
    room, kept = np.ptp(np.log(ax.get_xlim())) / (4.5 if text is _power_text else 9), list[float]()
    for value in sorted(values):
        if not kept or np.log(value / kept[-1]) > room:
            kept.append(value)
    ax.set_xticks(kept, map(text, kept))
    ax.set_xticks([], minor=True)
