"""From a dataset's examples as stored to the three splits that a run uses."""

import dataclasses
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from learnlab.data.normalization import Normalization, Normalizer, fit_normalizer
from learnlab.data.reading import Reading
from learnlab.data.records import Records
from learnlab.errors import Refusal, suggest
from learnlab.interfaces import Schema
from learnlab.settings import Component, Count, Fraction, Seed

STATISTICS_EXAMPLES = 1024  # training examples on which batch norm's statistics are measured


class Split(NamedTuple):
    x: Any  # uint8 pixels, 255 standing for 1.0, or floats; as Records where they are streamed
    y: Any


class Encoding(Component, ABC):
    """How a user's raw inputs become arrays. It is fitted on the training split and saved with the model."""

    kind: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()  # the fields of Reading that apply to its files

    # A regression model's output, times the scale, plus the mean, is in the user's units.
    target_mean: float = 0.0
    target_scale: float = 1.0

    @abstractmethod
    def __call__(self, raw: Any) -> np.ndarray:
        """Encode some of the examples that the dataset read."""

    @abstractmethod
    def new_inputs(self, source: Any, reading: Reading) -> np.ndarray:
        """Read and encode inputs to predict for: a `Path`, or Python objects."""

    def defaults(self) -> dict[str, Any]:
        """The options that carry over from training to new files."""
        return {}


class Stored(NamedTuple):
    """What a dataset reads. `y` holds the user's own labels or values."""

    train: Split
    test: Split | None = None
    task: Literal["classification", "regression"] = "classification"
    pixel_max: int | None = None  # see Schema
    # Where `x` is still raw (anything that an array of rows can index): fits an encoding on training rows.
    fit: Callable[[Any], Encoding] | None = None
    scale_target: bool = False  # whether the encoding also standardizes a regression target


class Splits(NamedTuple):
    """The arrays of a run. `y` is encoded as in Batch."""

    train: Split
    val: Split | None
    test: Split | None
    normalizer: Normalizer


class StreamedSplits(NamedTuple):
    train: Split
    val: Split | None
    test: Split | None
    normalizer: Normalizer
    sample: Any  # the first training inputs, which go to the device for batch norm


def sizes(splits: Splits) -> dict[str, int]:
    named = {"train": splits.train, "val": splits.val, "test": splits.test}
    return {name: len(split.y) for name, split in named.items() if split is not None}


class Data(NamedTuple):
    splits: Splits
    schema: Schema
    checksum: str
    encoding: dict[str, Any] | None = None  # as JSON: how the user's raw inputs became `x`


class Dataset(Component, ABC):
    """A source of labelled examples. A subclass adds its own keys and `read`."""

    task: Literal["auto", "classification", "regression"] = "auto"
    validation: Fraction = 0.1
    test: Fraction | None = None
    split_seed: Seed = 0
    limit: Count | None = None
    positive: tuple[int | str, ...] | int | str | None = None
    normalize: Normalization = "standard"

    @abstractmethod
    def read(self) -> Stored: ...

    def open(self) -> Stored:
        """What `read` gives, for streaming. A dataset that may outgrow memory gives its inputs as Records."""
        return self.read()

    def load(self, stream: bool = False) -> Data:
        stored = self.open() if stream else self.read()
        task, classes, pool, test = self._encode_targets(stored)
        parts = self._split(pool, test)
        if task != "regression" and len(np.unique(parts[0].y)) < 2:
            raise Refusal(
                f"The {len(parts[0].y)} training examples have one class only. Raise dataset.limit, or lower "
                "dataset.validation and dataset.test."
            )
        encoding = stored.fit and stored.fit(parts[0].x)
        if encoding and stored.scale_target:
            mean, scale = float(parts[0].y.mean()), float(parts[0].y.std()) or 1.0
            encoding = dataclasses.replace(encoding, target_mean=mean, target_scale=scale)

        def encoded(split: Split) -> Split:
            x, y = split
            if encoding and stored.scale_target:
                y = (y - encoding.target_mean) / encoding.target_scale
            if not isinstance(x, Records):
                x = np.ascontiguousarray(encoding(x) if encoding else x)
            return Split(Records.of(x) if stream else x, y)

        train = encoded(parts[0])
        val, test = (split and encoded(split) for split in parts[1:])
        schema = Schema(task=task, shape=train.x.shape[1:], classes=classes, pixel_max=stored.pixel_max)
        saved = {"kind": encoding.kind} | dataclasses.asdict(encoding) if encoding else None
        digest = hashlib.sha256(json.dumps([classes, schema.shape, saved]).encode())
        for split in filter(None, (train, val, test)):
            digest.update(split.x.checksum.encode() if stream else split.x.data)
            digest.update(split.y.data)
        inputs = train.x.sample() if stream else train.x
        splits: Any = Splits(train, val, test, fit_normalizer(self.normalize, inputs))
        if stream:
            splits = StreamedSplits._make([*splits, inputs[:STATISTICS_EXAMPLES].copy()])
        return Data(splits, schema, digest.hexdigest(), saved)

    def _encode_targets(self, stored: Stored) -> tuple[Any, tuple[Any, ...], Split, Split | None]:
        labels = np.concatenate([split.y for split in (stored.train, stored.test) if split is not None])
        task: Any
        y: np.ndarray
        classes: list[Any]
        if (stored.task if self.task == "auto" else self.task) == "regression":
            if self.positive is not None:
                raise Refusal("dataset.positive names classes, and the task is regression.")
            task, classes, y = "regression", [], labels.astype(np.float64)
        else:
            found, y = np.unique(labels, return_inverse=True)
            classes = found.tolist()
            if self.positive is not None:
                chosen = self._positive_numbers(classes)
                classes = [classes[1 - chosen[0]], classes[chosen[0]]] if len(classes) == 2 else [-1, 1]
                y = np.isin(y, chosen)
            task = "binary" if len(classes) == 2 else "multiclass"
            y = (np.where(y, 1, -1) if task == "binary" else y).astype(np.int32)
        count = len(stored.train.y)
        test = stored.test and Split(stored.test.x, y[count:])
        return task, tuple(classes), Split(stored.train.x, y[:count]), test

    def _positive_numbers(self, classes: list[Any]) -> list[int]:
        names = [str(label) for label in classes]
        chosen = {str(c) for c in (self.positive if isinstance(self.positive, tuple) else [self.positive])}
        for name in sorted(chosen - set(names)):
            raise Refusal(f"dataset.positive names {name}, which is not a class. {suggest(name, names)}")
        if len(chosen) in (0, len(names)):
            raise Refusal("dataset.positive must name some of the classes and leave out others.")
        return [names.index(name) for name in chosen]

    def _split(self, pool: Split, test: Split | None) -> tuple[Split, Split | None, Split | None]:
        # RandomState, unlike Generator, is promised to give the same stream in every NumPy release.
        order = np.random.RandomState(self.split_seed).permutation(len(pool.y))

        def hold_out(fraction: float, key: str) -> Split | None:
            nonlocal order
            if not fraction:
                return None
            count = max(1, round(fraction * len(order)))
            if count >= len(order):
                raise Refusal(f"dataset.{key}={fraction} leaves none of {len(order)} examples to train on.")
            order, rows = order[:-count], order[-count:]
            return Split(pool.x[rows], pool.y[rows])

        if test is None:
            test = hold_out(0.2 if self.test is None else self.test, "test")
        elif self.test is not None:
            raise Refusal("This dataset has a test split of its own. Leave dataset.test unset.")
        val = hold_out(self.validation, "validation")
        rows = order[: self.limit]
        return Split(pool.x[rows], pool.y[rows]), val, test
