"""The look that all of learnlab's pictures share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from learnlab.files import replacing

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

_STYLE: Any = {
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "savefig.dpi": 130,
}


@contextlib.contextmanager
def panels(path: Path, count: int) -> Iterator[list[Axes]]:
    """Yield `count` axes, at most three to a row, then save their figure. It needs no display."""
    rows = -(-count // 3)
    columns = -(-count // rows)
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(4.4 * columns, 3.4 * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        with replacing(path) as draft:
            figure.savefig(draft)


def literal(text: Any) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def wants_log_scale(values: Any) -> bool:
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    return bool(len(positive)) and positive.max() >= 8 * positive.min()
