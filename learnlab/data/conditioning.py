"""Brings a user's loaded data to where float32 and the usual learning rates work, with the same checksum."""

from dataclasses import replace
from typing import Any

import numpy as np

from learnlab.data.dataset import Data, Split, Use
from learnlab.data.normalization import Normalizer, fit_normalizer
from learnlab.data.records import Records
from learnlab.data.sparse import SparseMatrix

USUAL_PEAKS = 0.01, 10.0  # of the features of a file that is scaled already
FAR = 1e3  # a mean of this many deviations costs float32 three of its seven digits
# The least and the greatest deviation of the target that are left as they are, and what any other becomes. A
# linear model trains alike at any that float32 holds, unless its steps are of a fixed size, as Adam's are.
USUAL_SCALES = {"network": (0.5, 2.0, 1.0), "linear": (1e-9, 1e9, 1.0), "linear_unit": (0.02, 0.5, 0.2)}


def with_target_in_range(data: Data, use: Use) -> Data:
    """Centre a regression target whose mean is beyond its deviation, and scale one of unusual deviation."""
    if data.schema.task != "regression" or data.encoding is None:
        return data
    mean, deviation = float(data.splits.train.y.mean()), float(data.splits.train.y.std())
    least, most, wanted = USUAL_SCALES[use]
    shift = mean if abs(mean) > deviation else 0.0
    scale = 1.0 if least <= deviation <= most else deviation / wanted or 1.0
    if (shift, scale) == (0, 1):
        return data
    return data._replace(
        splits=_each_split(data, lambda x, y: Split(x, (y - shift) / scale)),
        encoding=data.encoding | {"target_mean": shift, "target_scale": scale, "scores_too": True},
    )


def without_offsets(data: Data) -> Data:
    """Centre, while they are still float64, the features that lie far from zero for their spread."""
    normalizer = data.splits.normalizer
    offsets = np.where(np.abs(normalizer.mean) > FAR * normalizer.scale, normalizer.mean, 0)
    if not offsets.any() or data.encoding is None or data.schema.pixel_max:
        return data

    def centred(x: Any) -> Any:
        if isinstance(x, SparseMatrix):
            return x.minus(offsets)
        return x.converted(centred) if isinstance(x, Records) else x - offsets

    splits = _each_split(data, lambda x, y: Split(centred(x), y))
    splits = splits._replace(normalizer=replace(normalizer, mean=normalizer.mean - offsets))
    if hasattr(splits, "sample"):
        splits = splits._replace(sample=centred(splits.sample))
    saved = {str(feature): float(offsets[feature]) for feature in np.flatnonzero(offsets)}
    return data._replace(splits=splits, encoding=data.encoding | {"offsets": saved})


def with_features_in_range(data: Data) -> Data:
    """Scale features that nobody has. Dense ones are standardized, and sparse ones divided by their peaks."""
    x = data.splits.train.x
    x = x.sample() if isinstance(x, Records) else x
    values = x.values if isinstance(x, SparseMatrix) else x
    if USUAL_PEAKS[0] <= max(values.max(), -values.min()) <= USUAL_PEAKS[1]:
        return data
    if not isinstance(x, SparseMatrix):
        return without_offsets(
            data._replace(splits=data.splits._replace(normalizer=fit_normalizer("standard", x)))
        )
    peaks = np.zeros(x.width)
    np.maximum.at(peaks, x.columns.ravel(), np.abs(values).ravel())
    normalizer = Normalizer(kind="standard", mean=np.zeros(x.width), scale=np.where(peaks > 0, peaks, 1))
    return data._replace(splits=data.splits._replace(normalizer=normalizer))


def with_unstretched_categories(data: Data) -> Data:
    """A rare category's 0 or 1, over its deviation, is a huge input that a network would memorize."""
    if data.indicators is None:
        return data
    normalizer = replace(
        data.splits.normalizer, scale=np.where(data.indicators, 1, data.splits.normalizer.scale)
    )
    return data._replace(splits=data.splits._replace(normalizer=normalizer))


def _each_split(data: Data, change: Any) -> Any:
    splits = {name: getattr(data.splits, name) for name in ("train", "val", "test")}
    return data.splits._replace(**{name: change(*split) for name, split in splits.items() if split})
