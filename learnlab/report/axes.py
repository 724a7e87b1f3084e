"""The axes, marks and legends that the figures of results share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter

from learnlab.report.labels import metric_label
from learnlab.report.style import literal, shortened, wants_log_scale

MAX_MARKERS = 500  # more are drawn as pixels, which keeps a vector file small
PLOTTABLE = 1e100  # matplotlib's log axes overflow far beyond this
AXES = {name: metric_label(name) for name in ("step", "tokens", "grad_evals", "seconds")}

Values: TypeAlias = pd.DataFrame | pd.Series


def x_axis(ax: Axes, x: str) -> None:
    ax.set_xlabel(AXES[x])
    ax.locator_params(axis="x", nbins=4, integer=x != "seconds")
    if x != "seconds":
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def y_axis(ax: Axes, name: str, values: Values, trained: Values, fit: bool = False) -> None:
    """An accuracy's axis spans the `trained` values alone. With `fit`, so does any other."""
    ax.set_ylabel(literal(metric_label(name)))
    is_share, is_log = name.endswith("accuracy"), False
    if is_share:
        ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.5g}%"))
    elif is_log := wants_log_scale(values):
        ax.set_yscale("log", nonpositive="mask")
    if (is_share or fit) and trained.notna().any(axis=None):
        # An untrained model's score would squeeze every later value into a sliver.
        low, high = np.nanmin(trained), np.nanmax(values)
        if is_log and low > 0:
            ax.set_ylim(low / 1.5, high * 1.5)
        elif not is_log and (margin := max(0.08 * (high - low), 0.002 if is_share else 0)):
            ax.set_ylim(low - margin, high + margin)


def mark_diverged(ax: Axes, x: pd.Series, at_top: bool, colour: Any) -> None:
    """Crosses on the edge of the panel where scores are worst."""
    if x.empty:  # an unclipped line with no points would upset the layout
        return
    edge, place = np.full(len(x), float(at_top)), ax.get_xaxis_transform()
    ax.plot(
        x,
        edge,
        "x",
        color=colour,
        markersize=4,
        transform=place,
        clip_on=False,
        rasterized=len(x) > MAX_MARKERS,
    )


def legend_below(axes: Sequence[Axes], handles: Sequence[Any], labels: Sequence[str]) -> None:
    if labels:
        letters = 50 if len(axes) == 1 else 105  # that fit across the figure
        columns = max(1, letters // (max(map(len, labels)) + 8))
        texts = [literal(label) for label in labels]
        axes[0].figure.legend(handles, texts, loc="outside lower center", ncols=columns, fontsize="small")


def finite(values: Any) -> Any:
    return values.where(values.abs() < PLOTTABLE)


def tick(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else literal(shortened(str(level), 32))
