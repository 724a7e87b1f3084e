"""The splits that the `data` of a workload's file returns: pytrees of arrays, or PyTorch's datasets."""

import functools
import hashlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from learnlab._system.generators import seeded_with
from learnlab._system.memory import require_memory
from learnlab.data import copies
from learnlab.errors import Refusal, showing_users_traceback

SPLITS = ("train", "val", "test")
SAMPLED = 64  # the examples of a PyTorch dataset by which it is known
MOST_COMPARED = 20_000  # of each split, in a search for overlap


def read_splits(data: Callable[[], Any]) -> "OwnSplits":
    with seeded_with(0):
        return OwnSplits(data())


class OwnSplits:
    """Two are equal when their checksums are."""

    def __init__(self, given: Any) -> None:
        if not isinstance(given, Mapping) or "train" not in given or not given.keys() <= set(SPLITS):
            found = (
                f"the keys {', '.join(map(str, given))}"
                if isinstance(given, Mapping)
                else type(given).__name__
            )
            raise Refusal(
                f"The workload's data returns {found}. Return a dictionary with the key train, and val and "
                "test if you have them."
            )
        self.given = {name: _checked(name, given[name]) for name in SPLITS if given.get(name) is not None}
        self.sizes = {name: len(jax.tree.leaves(own)[0]) for name, own in self.given.items()}
        self.checksum = checksum_of([self.sizes, *map(self._known_by, self.given)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnSplits) and self.checksum == other.checksum

    def __hash__(self) -> int:
        return hash(self.checksum)

    def batch(self, split: str, rows: np.ndarray) -> Any:
        """On the host. A dataset's examples are joined by its `collate_fn`, if it has one."""
        if not _is_dataset(own := self.given[split]):
            return jax.tree.map(lambda array: array.take(rows, axis=0), own)
        collate = getattr(getattr(own, "dataset", own), "collate_fn", None)
        with showing_users_traceback():
            batch = (collate or sys.modules["torch"].utils.data.default_collate)(
                [own[row] for row in rows.tolist()]
            )
        return dict(batch) if isinstance(batch, Mapping) else batch

    def arrays(self) -> dict[str, Any]:
        """Each whole split as NumPy arrays, for compiled code."""
        return {name: self._read_whole(name) if _is_dataset(own) else own for name, own in self.given.items()}

    def report_overlap(self) -> None:
        """Reading all of a PyTorch dataset is left to `learnlab check`."""
        for split, counts in () if any(map(_is_dataset, self.given.values())) else self.overlap().items():
            copies.report_overlap(split, *counts, "examples")

    def overlap(self) -> dict[str, tuple[int, int]]:
        """For each held-out split: how many of its examples are in the training split, and of how many."""
        train, held_out = set(self._fingerprints("train")), [name for name in self.given if name != "train"]
        found = {name: self._fingerprints(name) for name in held_out}
        is_chance = len(train) < min(self.sizes["train"], MOST_COMPARED) / 2  # so few are distinct
        return {
            name: (0 if is_chance else sum(map(train.__contains__, own)), len(own))
            for name, own in found.items()
        }

    def _fingerprints(self, split: str) -> list[Any]:
        rows = np.arange(min(self.sizes[split], MOST_COMPARED))
        if _is_dataset(self.given[split]):
            return [checksum_of(self._read(split, rows[row : row + 1])) for row in rows]
        leaves = jax.tree.leaves(self.given[split])
        return [hash(tuple(leaf[row].tobytes() for leaf in leaves)) for row in rows]

    def _known_by(self, split: str) -> Any:
        rows = np.unique(np.linspace(0, self.sizes[split] - 1, SAMPLED).astype(int))
        return self._read(split, rows) if _is_dataset(self.given[split]) else self.given[split]

    def _read(self, split: str, rows: np.ndarray, seed: int = 0) -> Any:
        with seeded_with(seed):
            return self.batch(split, rows)

    def _read_whole(self, split: str) -> Any:
        first = functools.partial(self._read, split, np.arange(min(SAMPLED, self.sizes[split])))
        if checksum_of(sample := first(0)) != checksum_of(first(1)):
            raise Refusal(
                f"The workload's {split} split is transformed at random, and JAX's data is read once. "
                "Move the transformation into `loss`, which can take a `key`."
            )
        each = sum(np.asarray(leaf)[0].nbytes for leaf in jax.tree.leaves(sample))
        require_memory(2 * each * self.sizes[split], f"The {split} split needs", "Take a part of it.")
        return jax.tree.map(np.asarray, self._read(split, np.arange(self.sizes[split])))


def checksum_of(tree: Any) -> str:
    """Of a pytree of arrays, tensors and plain values."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if hasattr(leaf, "detach"):
            leaf = leaf.detach().cpu()
            leaf = (
                leaf.float() if leaf.is_floating_point() and leaf.itemsize < 4 else leaf
            )  # NumPy lacks bfloat16
        if (array := np.ascontiguousarray(leaf)).dtype != object:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _is_dataset(split: Any) -> bool:
    """A map-style one, as PyTorch's loaders take."""
    is_array = hasattr(split, "__array__") or not jax.tree_util.all_leaves([split])
    return "torch" in sys.modules and not is_array and hasattr(split, "__getitem__")


def _checked(name: str, split: Any) -> Any:
    if _is_dataset(split) and hasattr(split, "__len__") and len(split):
        return split
    leaves = jax.tree.leaves(split)
    if not leaves or not all(hasattr(leaf, "__array__") and np.ndim(leaf) for leaf in leaves):
        kind = next((type(leaf).__name__ for leaf in leaves if not hasattr(leaf, "shape")), "no rows")
        raise Refusal(
            f"The workload's {name} split holds {kind}. Give arrays with a row for each example, or a "
            "PyTorch Dataset that has a length. Of a DataLoader, give its dataset."
        )
    split = jax.tree.map(
        lambda leaf: np.asarray(leaf.detach().cpu() if hasattr(leaf, "detach") else leaf), split
    )
    lengths = sorted({len(leaf) for leaf in jax.tree.leaves(split)})
    if len(lengths) > 1 or not lengths[0] or any(leaf.dtype.kind in "OSU" for leaf in jax.tree.leaves(split)):
        raise Refusal(
            f"The arrays of the workload's {name} split have {' and '.join(map(str, lengths))} rows. "
            "Each must hold numbers, in one row for each example."
        )
    return split
