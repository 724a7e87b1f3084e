"""Pictures described as data, so that a new analysis needs no drawing code."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np


class Series(NamedTuple):
    label: str | None
    x: Any
    y: Any
    style: Literal["line", "marked", "dashed", "steps", "points", "cloud"] = "line"


class Plot(NamedTuple):
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_x: bool = False
    log_y: bool = False
    shares: bool = False  # whether y runs from 0 to 1


class Bars(NamedTuple):
    title: str
    x_label: str
    values: dict[str, float]
    log: bool = False


class Counts(NamedTuple):
    """A square table, such as a confusion matrix."""

    title: str
    x_label: str
    y_label: str
    names: Sequence[str]
    values: np.ndarray


class Surface(NamedTuple):
    title: str
    label: str
    steps: np.ndarray  # the coordinates along both axes
    values: np.ndarray  # [i, j] is the height at s = steps[i], t = steps[j]
    marks: Sequence[tuple[float, float]]


class Sheet(NamedTuple):
    """Rows of images, a column an example."""

    title: str
    rows: dict[str, np.ndarray]  # each of shape (examples, height, width, channels), in [0, 1]
    captions: dict[str, Sequence[str]]  # under the images of some rows


Panel = Plot | Bars | Counts | Surface
Picture = list[Panel] | Sheet
