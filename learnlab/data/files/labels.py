"""A user's targets: whether they are classes or values, and the classes' names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from learnlab.data.reader import folded, listed
from learnlab.errors import Refusal

log = logging.getLogger(__name__)

Task = Literal["classification", "regression"]
FEW = 20  # distinct whole numbers that are taken for classes
NO_LABEL = ("na", "n/a", "#n/a", "nan", "null", "?")  # "none" and "-" are often classes
_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.0+)?")


def infer_task(y: np.ndarray, what: str) -> Task:
    """The task for `dataset.task=auto`. `y` holds numbers or text, and `what` names it in messages."""
    if y.dtype.kind not in "biuf":
        if (count := len(set(y.flat))) > max(FEW, len(y) / 2):
            raise Refusal(
                f"{what} has {count:,} different values in {len(y):,} examples, so it hardly holds classes. "
                "Choose another dataset.target, or insist with dataset.task=classification."
            )
        return "classification"
    found = np.unique(y)
    count = len(found)
    if np.any(found != np.round(found)):
        return "regression"
    if count <= 2:
        return "classification"
    repeated = count <= len(y) / 2
    if repeated and count > FEW and found[0] in (0, 1) and found[-1] - found[0] == count - 1:
        raise Refusal(
            f"{what} holds every whole number from {found[0]:g} to {found[-1]:g}, which may be classes or "
            "values. Set dataset.task=classification or dataset.task=regression."
        )
    if repeated and count <= FEW:
        log.warning("%s: taking its %d whole numbers for classes (or dataset.task=regression).", what, count)
        return "classification"
    log.warning("%s: taking its %d whole numbers for values (or dataset.task=classification).", what, count)
    return "regression"


def lacks_label(labels: set[str]) -> set[str]:
    """Those of a column's labels that stand for none. NA is a label among others like it, such as EU."""
    marks = {label for label in labels if label.lower() in NO_LABEL}
    others = labels - marks - {""}
    if all(re.fullmatch("[A-Z]{2,4}", label) for label in others) and not others & {"YES", "TRUE"}:
        marks.discard("NA")
    return marks


def class_labels(splits: Sequence[np.ndarray], sources: Sequence[str]) -> list[np.ndarray]:
    """The training file's labels and any test file's, as integers where that loses nothing, else as text."""
    distinct, places = zip(*(np.unique(y, return_inverse=True) for y in splits), strict=True)
    spelled = [[str(int(v) if isinstance(v, bool) else v) for v in y.tolist()] for y in distinct]
    if all(_WHOLE.fullmatch(name) for name in set(spelled[0])):
        spelled = [[str(int(float(v))) if _WHOLE.fullmatch(v) else v for v in y] for y in spelled]
        dtype: type = np.int64
    else:
        dtype = object
    classes = sorted(set(spelled[0]))
    if len(classes) < 2:
        raise Refusal(
            f"{sources[0]} has one class only, {listed(classes)}. Check dataset.target, or add examples "
            "of another."
        )
    for source, y in zip(sources[1:], spelled[1:], strict=True):
        if unknown := sorted(set(y) - set(classes)):
            raise Refusal(
                f"{source} (dataset.test_path) has classes that the training data lacks: {listed(unknown)}. "
                f"The training classes are {listed(classes)}."
            )
    warn_of_twins(classes, sources[0])
    return [np.array(y, object).astype(dtype)[own] for y, own in zip(spelled, places, strict=True)]


def warn_of_twins(names: Iterable[str], what: str) -> None:
    alike = defaultdict(list)
    for name in names:
        alike[folded(name).rstrip(".")].append(name)
    if twins := [name for group in alike.values() if len(group) > 1 for name in group]:
        log.warning("%s: %s look alike, and are kept apart. Edit them if they are one.", what, listed(twins))
