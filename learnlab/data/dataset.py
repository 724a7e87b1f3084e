"""From a dataset's examples as stored to the three splits that a run uses."""

import dataclasses
import functools
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np

from learnlab.data import copies
from learnlab.data.normalization import Normalization, Normalizer, fit_normalizer, storable
from learnlab.data.reader import Reading
from learnlab.data.records import Records
from learnlab.data.sparse import SparseMatrix, is_scipy
from learnlab.data.targets import encode_targets, follows_inputs, token_targets, with_label_noise
from learnlab.errors import Refusal
from learnlab.interfaces import Declaring, Schema, has_target
from learnlab.settings import Component, Count, Fraction, Seed

T = TypeVar("T")

STATISTICS_EXAMPLES = 1024  # training examples on which batch norm's statistics are measured

Use = Literal[
    "linear",  # a linear model or a solver
    "linear_unit",  # a linear model, under an optimizer whose steps do not grow with the target
    "network",
    "raw",  # a model that reads inputs which are not normalized
    "unlabelled",  # one that ignores the labels
    "other",  # one with a loss of the user's, whose meaning may depend on the target's units
]


class Split(NamedTuple):
    x: Any  # numbers, of which uint8 are divided by 255; or token ids. Also Records, or a SparseMatrix.
    y: Any  # one an example; or one at each position, as a masked array if some are to be left out


class Encoding(Component, ABC):
    """How a user's raw inputs become arrays. It is fitted on the training split and saved with the model."""

    kind: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()  # the fields of Reading that apply to its files

    # A regression model's output, times the scale, plus the mean, is in the user's units.
    target_mean: float = 0.0
    target_scale: float = 1.0
    # A field that is None is not saved, so a new field does not change the checksum of data without it.
    scores_too: bool | None = None  # whether outputs and losses are given in the user's units, as answers are
    offsets: dict[int, float] | None = None  # what is subtracted from some features before any is rounded
    sparse: bool | None = None  # whether it gives SciPy's sparse matrices, in place of arrays

    @abstractmethod
    def __call__(self, raw: Any) -> Any:
        """Encode some of the examples that the dataset read."""

    @abstractmethod
    def new_inputs(self, source: Any, reading: Reading) -> Any:
        """Read and encode inputs to predict for: a `Path`, or Python objects."""

    def defaults(self) -> dict[str, Any]:
        """The options that carry over from training to new files."""
        return {}

    def indicators(self) -> np.ndarray | None:
        """Which features are a category's 0 or 1."""
        return None

    def saved(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"kind": self.kind} | {name: value for name, value in fields.items() if value is not None}


class Stored(NamedTuple):
    """What a dataset reads. `y` holds the user's own labels or values."""

    train: Split
    test: Split | None = None
    task: Literal["classification", "regression"] = "classification"
    pixel_max: int | None = None  # see Schema
    # Where `x` is still raw (anything that an array of rows can index): fits an encoding on training rows.
    fit: Callable[[Any], Encoding] | None = None
    scale_target: bool = False  # whether the encoding also standardizes a regression target
    vocabulary: int | None = None  # if `x` holds token ids: their number
    next_token: bool = False  # whether `y` holds token ids too: each is the one that follows its input
    groups: np.ndarray | None = None  # a number for each row of `train`. Rows with the same share a split.
    val: Split | None = None  # in place of one drawn from `train`


class Splits(NamedTuple):
    """The arrays of a run. `y` is encoded as in Batch."""

    train: Split
    val: Split | None
    test: Split | None
    normalizer: Normalizer
    mislabelled: Any = None  # under dataset.label_noise: whether each training label was moved


class StreamedSplits(NamedTuple):
    train: Split
    val: Split | None
    test: Split | None
    normalizer: Normalizer
    sample: Any  # the first training inputs, which go to the device for batch norm
    is_unbounded: bool = False  # see Streamed


def sizes(splits: Splits) -> dict[str, int]:
    named = {"train": splits.train, "val": splits.val, "test": splits.test}
    return {name: len(split.y) for name, split in named.items() if split is not None}


class TextSize(NamedTuple):
    """What lets the losses of different tokenizers be compared."""

    checksum: str  # of the text and its splits, whatever the tokenizer
    bytes_per_token: dict[str, float]  # in each split. Empty if the tokens do not give the text back.


class Data(NamedTuple):
    splits: Splits
    schema: Schema
    checksum: str
    encoding: dict[str, Any] | None = None  # as JSON: how the user's raw inputs became `x`
    indicators: np.ndarray | None = None  # see Encoding
    memory: dict[Any, Any] | None = None  # of `remembered`
    text: TextSize | None = None

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What is found from this data, found once for all the trials that share it."""
        if self.memory is None:
            return compute()
        if key not in self.memory:
            self.memory[key] = compute()
        return self.memory[key]

    @property
    def identity(self) -> str:
        """The checksum, and what has been done to the targets since."""
        encoding = self.encoding or {}
        changes = [encoding.get(key) for key in ("target_mean", "target_scale")]
        return self.checksum + (repr(changes) if encoding.get("scores_too") else "")

    @property
    def loss_scale(self) -> float:
        """A loss of these targets, times this, is in the units in which it is reported."""
        encoding = self.encoding or {}
        return encoding["target_scale"] ** 2 if encoding.get("scores_too") else 1.0


class Dataset(Declaring, ABC):
    """A source of labelled examples. A subclass adds its own keys and `read`."""

    task: Literal["auto", "classification", "regression"] = "auto"
    validation: Fraction = 0.1
    test: Fraction | None = None
    split_seed: Seed = 0
    limit: Count | None = None
    positive: tuple[int | str, ...] | int | str | None = None
    normalize: Normalization = "standard"
    label_noise: Fraction = 0.0  # the share of training labels that are moved to another class
    # Whether targets that are the inputs one place on are taken as next tokens. Composing a config sets it
    # for a user's dataset.
    infer_next_token: bool = False
    # Whether copies are kept from leaking between the splits. Composing sets it for a user's dataset too.
    find_copies: bool = False

    @abstractmethod
    def read(self) -> Stored: ...

    def for_use(self, use: Use) -> Self:
        """This dataset, as it is to be loaded for a kind of model."""
        return self

    def for_tokenizer(self, name: str | None) -> Self:
        """This dataset, as it is to be loaded for a model that brings this tokenizer."""
        return self

    def for_encoding(self, saved: dict[str, Any]) -> Self:
        """This dataset, as it is to be loaded for weights that were trained with this inputs.json."""
        return self

    def for_compiling(self) -> Self:
        """This dataset, or a stand-in with the same shapes that spares `learnlab compile` a download."""
        return self

    def open(self) -> Stored:
        """What `read` gives, for streaming. A dataset that may outgrow memory gives its inputs as Records."""
        return self.read()

    def load(self, stream: bool = False) -> Data:
        stored = self.open() if stream else self.read()
        if is_scipy(stored.train.x):  # not all of its forms can pick rows
            stored = stored._replace(train=Split(stored.train.x.tocsr(), stored.train.y))
        given = [split for split in (stored.train, stored.test, stored.val) if split is not None]
        is_regression = (stored.task if self.task == "auto" else self.task) == "regression"
        next_token = stored.next_token or self._infers_next_token(stored, is_regression)
        if next_token:
            task, classes, y = token_targets([split.y for split in given], stored.vocabulary)
        else:
            task, classes, y = encode_targets([split.y for split in given], is_regression, self.positive)
        _require_paired(given)
        count, positions = len(stored.train.y), y.shape[1] if y.ndim == 2 else None
        end = count + (len(stored.test.y) if stored.test else 0)
        pool, given_test = (
            Split(stored.train.x, y[:count]),
            stored.test and Split(stored.test.x, y[count:end]),
        )
        parts = self._split(pool, given_test, self._groups(stored, pool.y))
        if stored.val:
            parts = parts[0], Split(stored.val.x, y[end:]), parts[2]
        _require_targets(parts, is_regression)
        mislabelled = None
        if self.label_noise:
            if is_regression or positions:
                raise Refusal("dataset.label_noise needs one class for each example.")
            noisy = with_label_noise(parts[0].y, len(classes), self.label_noise, self.split_seed)
            parts, mislabelled = (Split(parts[0].x, noisy), *parts[1:]), noisy != parts[0].y
        encoding = stored.fit and stored.fit(parts[0].x)
        if encoding and stored.scale_target:
            mean, scale = float(np.nanmean(parts[0].y)), float(np.nanstd(parts[0].y)) or 1.0
            encoding = dataclasses.replace(encoding, target_mean=mean, target_scale=scale)

        def encoded(split: Split) -> Split:
            x, y = split
            if encoding and stored.scale_target:
                y = (y - encoding.target_mean) / encoding.target_scale
            if not isinstance(x, Records):
                x = encoding(x) if encoding else x
                x = SparseMatrix.of(x) if is_scipy(x) else x
            if not isinstance(x, Records | SparseMatrix):
                x = np.ascontiguousarray(x)
                _require_numbers(x)
                x = _in_pixel_units(x, stored.pixel_max)
            return Split(x, y)

        def streamed(split: Split) -> Split:
            return Split(
                split.x.records() if isinstance(split.x, SparseMatrix) else Records.of(split.x), split.y
            )

        train = encoded(parts[0])
        val, test = (split and encoded(split) for split in parts[1:])
        if self.find_copies and test and given_test:
            _report_overlap(train, test, "test")
        if val and stored.val:
            _report_overlap(train, val, "validation")
        if stream:
            train, val, test = streamed(train), val and streamed(val), test and streamed(test)
        is_divided = train.x.dtype == np.uint8 and not stored.pixel_max and not stored.vocabulary
        schema = Schema(
            task=task,
            shape=train.x.shape[1:],
            classes=classes,
            pixel_max=stored.pixel_max,
            vocabulary=stored.vocabulary,
            positions=positions,
            divisor=255 if is_divided else None,
            next_token=next_token or None,
        )
        saved = encoding.saved() if encoding else None
        digest = hashlib.sha256(json.dumps([classes, schema.shape, saved]).encode())
        for split in filter(None, (train, val, test)):
            digest.update(_content(split.x))
            digest.update(split.y.data)

        def ready(split: Split) -> Split:
            convert = functools.partial(storable, vocabulary=stored.vocabulary)
            return Split(split.x.converted(convert) if stream else convert(split.x), split.y)

        train, val, test = ready(train), val and ready(val), test and ready(test)
        inputs = train.x.sample() if stream else train.x
        normalizer = fit_normalizer("none" if stored.vocabulary else self.normalize, inputs)
        splits: Any = Splits(train, val, test, normalizer, mislabelled)
        if stream:
            splits = StreamedSplits(train, val, test, normalizer, inputs[:STATISTICS_EXAMPLES].copy())
        return Data(
            splits, schema, digest.hexdigest(), saved, encoding.indicators() if encoding else None, {}
        )

    def _infers_next_token(self, stored: Stored, is_regression: bool) -> bool:
        if not self.infer_next_token or not stored.vocabulary or is_regression or self.positive is not None:
            return False
        return follows_inputs(*stored.train, stored.vocabulary)

    def _groups(self, stored: Stored, y: np.ndarray) -> np.ndarray | None:
        """Raw inputs can be compared only by their reader, which gives the groups."""
        x, is_drawn = stored.train.x, self.validation or (stored.test is None and self.test != 0)
        if stored.groups is not None or stored.fit or not (self.find_copies and is_drawn):
            return stored.groups
        if not (isinstance(x, Records | SparseMatrix) or is_scipy(x)):
            _require_numbers(x := np.asarray(x))
        return copies.copied_examples(x, y, getattr(self, "path", None) or "The dataset")

    def _split(
        self, pool: Split, test: Split | None, groups: np.ndarray | None
    ) -> tuple[Split, Split | None, Split | None]:
        # RandomState, unlike Generator, is promised to give the same stream in every NumPy release.
        order = np.random.RandomState(self.split_seed).permutation(len(pool.y))
        if groups is not None:  # each group goes where its first row fell, whatever its size
            _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
            order = order[np.argsort(np.argsort(order)[firsts][groups[order]], kind="stable")]

        def hold_out(fraction: float, key: str) -> Split | None:
            nonlocal order
            if not fraction:
                return None
            count = max(1, round(fraction * len(order)))
            if groups is not None and count < len(order):  # the nearest cut between two groups
                cuts = len(order) - 1 - np.flatnonzero(np.diff(groups[order]))
                count = int(cuts[np.abs(cuts - count).argmin()]) if len(cuts) else len(order)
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


def _report_overlap(train: Split, test: Split, name: str) -> None:
    seen, held_out = copies.fingerprints(train.x), copies.fingerprints(test.x)
    if seen is not None and held_out is not None:
        copies.report_overlap(name, int(np.isin(held_out, seen).sum()), len(held_out), "inputs")


def _content(x: Any) -> Any:
    """The bytes that stand for some inputs in the data's checksum."""
    if isinstance(x, Records):
        return x.checksum.encode()
    return x.checksum().encode() if isinstance(x, SparseMatrix) else x.data


def _require_paired(splits: list[Split]) -> None:
    for x, y in splits:
        rows = x.shape[0] if hasattr(x, "shape") else len(x)  # A sparse matrix has no len.
        if rows != len(y):
            raise Refusal(
                f"The dataset gives {rows:,} inputs and {len(y):,} targets. Give a row of each an example."
            )


def _require_targets(splits: tuple[Split, Split | None, Split | None], is_regression: bool) -> None:
    for name, split in zip(("training", "validation", "test"), splits, strict=True):
        if split and split.y.ndim == 2 and not has_target(split.y).any():
            raise Refusal(f"Every target of the {name} split is masked. Use more examples.")
    y = splits[0].y
    if not is_regression and len(np.unique(y[has_target(y)])) < 2:
        raise Refusal(
            f"The {len(y)} training examples have one class only. Raise dataset.limit, or lower "
            "dataset.validation and dataset.test."
        )


def _require_numbers(x: np.ndarray) -> None:
    if x.dtype.kind not in "biuf" or x.ndim < 2:
        raise Refusal(
            f"The dataset's inputs are {x.dtype} of shape {x.shape}. Give numbers, with a row per example."
        )


def _in_pixel_units(x: np.ndarray, pixel_max: int | None) -> np.ndarray:
    """Images as `predict` reads them: whole numbers up to `pixel_max` are divided by it."""
    if not pixel_max or (x.dtype == np.uint8 and pixel_max == 255) or (x.dtype.kind == "f" and x.max() <= 2):
        return x
    return (x / pixel_max).astype(np.float32)
