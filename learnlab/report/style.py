"""The look that all of learnlab's pictures share."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from learnlab._system.files import replacing
from learnlab.report.fonts import wide_fonts

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

DASHES: tuple[Any, ...] = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3)))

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
_PAPER_STYLE: Any = _STYLE | {
    "font.size": 8,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "savefig.dpi": 300,
    "svg.hashsalt": "learnlab",
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}
TEXT_WIDTH = 6.75  # inches, across a two-column page

# Gives a number of axes to draw on, and saves their figure afterwards.
Canvas = Callable[[int], contextlib.AbstractContextManager[list[Axes]]]


class Look(NamedTuple):
    colour: str
    dashes: Any = "-"

    @staticmethod
    def numbered(number: int) -> "Look":
        lap, place = divmod(number, len(COLOURS))
        return Look(COLOURS[place], DASHES[lap % len(DASHES)])

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dashes}

    @property
    def shade(self) -> dict[str, Any]:
        return {"color": self.colour, "alpha": 0.18, "linewidth": 0}


class Palette:
    """Gives a method the next look when it is first named, and that one from then on."""

    def __init__(self, unnamed: Look | None = None) -> None:
        self.unnamed = unnamed or Look.numbered(0)  # for a figure of one method
        self._looks: dict[str, Look] = {}

    def __getitem__(self, name: str) -> Look:
        self.add([name])
        return self._looks[name]

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            self._looks.setdefault(name, Look.numbered(len(self._looks)))


@contextlib.contextmanager
def panels(path: Path, count: int) -> Iterator[list[Axes]]:
    """Yield `count` axes, at most three to a row, then save their figure. It needs no display."""
    rows, columns = _grid(count)
    with mpl.rc_context(_STYLE), wide_fonts():
        figure = Figure(figsize=(4.4 * columns, 3.4 * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        with replacing(path) as draft:
            figure.savefig(draft)


@contextlib.contextmanager
def paper_panels(pdf: Path, image: Path | None, count: int) -> Iterator[list[Axes]]:
    """Like `panels`, at the size of a paper's column or page. Legends of the figure add to its height.

    `image` is the same picture as SVG or PNG, if one is wanted.
    """
    rows, columns = _grid(count)
    with mpl.rc_context(_PAPER_STYLE), wide_fonts():
        figure = Figure(figsize=(TEXT_WIDTH / (2 if count == 1 else 1), 2.1 * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        for legend in figure.legends:
            box = legend.get_window_extent()
            figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
            figure.set_figwidth(max(figure.get_figwidth(), box.width / figure.dpi + 0.1))
        for path, undated in [(pdf, {"CreationDate": None}), *([(image, {"Date": None})] if image else [])]:
            with replacing(path) as draft:
                figure.savefig(draft, metadata=undated)
            figure.set_layout_engine(None)  # laying out once is enough, and takes most of the time


def _grid(count: int) -> tuple[int, int]:
    rows = -(-count // 3)
    return rows, -(-count // rows)


def shortened(text: str, length: int) -> str:
    """Cut in the middle, since settings tend to differ at their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def literal(text: Any) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def wants_log_scale(values: Any) -> bool:
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    return bool(len(positive)) and positive.max() >= 8 * positive.min()
