"""The axes, marks and legends that the figures of results share."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from learnlab.report.labels import is_share, metric_label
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
    in_percent, is_log = is_share(name), False
    if in_percent:
        ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.5g}%"))
    elif is_log := wants_log_scale(values):
        ax.set_yscale("log", nonpositive="mask")
    if (in_percent or fit) and trained.notna().any(axis=None):
        # An untrained model's score would squeeze every later value into a sliver.
        low, high = np.nanmin(trained), np.nanmax(values)
        if is_log and low > 0:
            ax.set_ylim(low / 1.5, high * 1.5)
        elif not is_log and (margin := max(0.08 * (high - low), 0.002 if in_percent else 0)):
            ax.set_ylim(low - margin, high + margin)


def ratio_axis(ax: Axes, name: Literal["x", "y"]) -> None:
    """Make an axis that has been drawn on logarithmic, with plain numbers at its ticks."""
    ax.set(**{f"{name}scale": "log"})
    axis = ax.xaxis if name == "x" else ax.yaxis
    low, high = axis.get_view_interval()
    if high < 2.5 * low:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7) if high < 20 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def mark_diverged(ax: Axes, x: pd.Series, at_top: bool, colour: Any) -> None:
    """Crosses on the edge of the panel where scores are worst."""
    if x.empty:  # an unclipped line with no points would upset the layout
        return
    style: Any = {"color": colour, "markersize": 4, "clip_on": False, "rasterized": len(x) > MAX_MARKERS}
    ax.plot(x, np.full(len(x), float(at_top)), "x", transform=ax.get_xaxis_transform(), **style)


def legend_below(axes: Sequence[Axes], labelled_lines: Iterable[tuple[str, Any]]) -> None:
    if entries := list(labelled_lines):
        labels, lines = zip(*entries, strict=True)
        letters = 50 if len(axes) == 1 else 105  # that fit across the figure
        columns = max(1, letters // (max(map(len, labels)) + 8))
        texts = [literal(label) for label in labels]
        axes[0].figure.legend(lines, texts, loc="outside lower center", ncols=columns, fontsize="small")


def named_ticks(ax: Axes, names: Sequence[object]) -> None:
    """For a key whose values are not numbers, and so are drawn at 0, 1, 2 and so on."""
    ax.set_xticks(range(len(names)), map(tick, names))
    ax.set_xlim(-0.5, len(names) - 0.5)
    if len(names) > 4:
        ax.tick_params(axis="x", labelrotation=90 if len(names) > 8 else 45)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` places, the first and the last among them."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def finite(values: Any) -> Any:
    return values.where(values.abs() < PLOTTABLE)


def tick(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else literal(shortened(str(level), 32))
