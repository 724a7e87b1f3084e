"""From a dataset's own labels or values to the targets that a loss takes."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from learnlab.data.records import Records
from learnlab.errors import Refusal, suggest
from learnlab.interfaces.types import NO_CLASS, has_target

Task = Literal["binary", "multiclass", "regression"]


class Targets(NamedTuple):
    task: Task
    classes: tuple[Any, ...]
    y: np.ndarray  # as in Batch


def encode_targets(splits: Sequence[Any], is_regression: bool, positive: Any) -> Targets:
    """Each split's targets are an array, masked or not, with a row per example. The result joins them."""
    if is_regression and positive is not None:
        raise Refusal("dataset.positive names classes, and the task is regression.")
    if is_regression:
        return _encoded(splits, lambda values: Targets("regression", (), values.astype(np.float64)))
    return _encoded(splits, lambda labels: _classes(labels, positive))


def token_targets(splits: Sequence[Any], vocabulary: int | None) -> Targets:
    """Like `encode_targets`, for a language model. Every id is a class, whether or not it occurs."""
    if not vocabulary:
        raise Refusal("A dataset with next_token=True must also give `vocabulary`, the number of token ids.")

    def checked(ids: np.ndarray) -> Targets:
        if not _are_token_ids(ids, vocabulary):
            raise Refusal(f"With next_token=True, each target must be a token id from 0 to {vocabulary - 1}.")
        return Targets("multiclass", (), ids.astype(np.int32))

    return _encoded(splits, checked)


def follows_inputs(x: Any, y: Any, vocabulary: int) -> bool:
    """Whether each target that is not masked is the input at the next position."""
    if np.shape(y)[1:2] in ((), (1,)) or getattr(x, "shape", None) != np.shape(y):
        return False
    rows = np.arange(min(len(y), 1024))
    x, y = x.read(rows) if isinstance(x, Records) else x[rows], np.ma.asarray(y)[rows]
    return _are_token_ids(y.compressed(), vocabulary) and bool((y[:, :-1] == x[:, 1:]).all())


def _are_token_ids(values: np.ndarray, vocabulary: int) -> bool:
    return values.dtype.kind in "iuf" and bool(
        np.all((values >= 0) & (values < vocabulary) & (values % 1 == 0))
    )


def _encoded(splits: Sequence[Any], encode: Callable[[np.ndarray], Targets]) -> Targets:
    """`encode` is given the targets that are not masked."""
    shapes = [np.shape(y) for y in splits]
    if not 1 <= len(shapes[0]) <= 2 or any(shape[1:] != shapes[0][1:] for shape in shapes):
        raise Refusal(
            f"The dataset's targets have shape {' and '.join(map(str, shapes))}. A loss takes one an "
            "example, or one at each of a fixed number of positions: (examples,) or (examples, positions)."
        )
    joined = np.ma.concatenate(splits)
    joined = joined[:, 0] if joined.shape[1:] == (1,) else joined
    labels, counted = joined.compressed(), ~np.ma.getmaskarray(joined)
    if joined.ndim == 1 and not counted.all():
        raise Refusal("Some examples have their one target masked. Leave them out of the dataset.")
    found = encode(labels)
    y = np.full(joined.shape, np.nan if found.task == "regression" else NO_CLASS, found.y.dtype)
    y[counted] = found.y
    return found._replace(y=y)


def count_targets(y: Any) -> int:
    """Those of a split that are not masked. Only a text's are no array, and only its last row is padded."""
    if isinstance(y, np.ndarray):
        return int(has_target(y).sum())
    last = np.array([len(y) - 1])
    return (len(y) - 1) * y.shape[1] + count_targets(y.read(last) if isinstance(y, Records) else y[last])


def _classes(labels: np.ndarray, positive: Any) -> Targets:
    found, y = np.unique(labels, return_inverse=True)
    classes = found.tolist()
    if positive is not None:
        chosen = _positive_numbers(classes, positive)
        classes = [classes[1 - chosen[0]], classes[chosen[0]]] if len(classes) == 2 else [-1, 1]
        y = np.isin(y, chosen).astype(int)
    if len(classes) == 2:
        return Targets("binary", tuple(classes), np.where(y, 1, -1).astype(np.int32))
    return Targets("multiclass", tuple(classes), y.astype(np.int32))


def _positive_numbers(classes: list[Any], positive: Any) -> list[int]:
    names = [str(label) for label in classes]
    chosen = {str(label) for label in (positive if isinstance(positive, tuple) else [positive])}
    if unknown := sorted(chosen - set(names)):
        raise Refusal(
            f"dataset.positive names {unknown[0]}, which is not a class. {suggest(unknown[0], names)}"
        )
    if len(chosen) in (0, len(names)):
        raise Refusal("dataset.positive must name some of the classes and leave out others.")
    return [names.index(name) for name in chosen]


def with_label_noise(y: np.ndarray, classes: int, share: float, seed: int) -> np.ndarray:
    """Symmetric label noise: that share of the encoded labels each move to a random other class."""
    rng, noisy = np.random.RandomState([seed, 1]), y.copy()
    rows = rng.permutation(len(y))[: round(share * len(y))]
    noisy[rows] = -y[rows] if classes == 2 else (y[rows] + rng.randint(1, classes, len(rows))) % classes
    return noisy
