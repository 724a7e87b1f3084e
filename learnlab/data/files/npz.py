"""`dataset=npz`: arrays that NumPy saved, or a sparse matrix that SciPy did."""

import logging
import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from learnlab.data.copies import copied_rows
from learnlab.data.dataset import Encoding, Stored
from learnlab.data.files.numerals import LARGEST
from learnlab.data.files.user import UserFiles
from learnlab.data.reader import Reading, listed
from learnlab.data.sparse import SparseMatrix, is_sparse, stored_bytes
from learnlab.errors import Refusal

log = logging.getLogger(__name__)

Arrays = dict[str, Any]  # a sparse matrix is among them as x
_OF_SCIPY = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array")


class NamedArray(Encoding):
    """Arrays need no encoding. This remembers which one holds the inputs."""

    kind: ClassVar[str] = "npz"
    input: str

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def new_inputs(self, source: Any, reading: Reading) -> np.ndarray:
        return source


class Npz(UserFiles):
    input: str | None = None
    target: str | None = None
    labels_path: str | None = None
    test_labels_path: str | None = None
    own_validation: bool = False  # whether the file has that split. Composing a config sets it.

    def read(self) -> Stored:
        sources = self.sources()
        files = [(path, read_arrays(path, reading)) for path, reading in sources]
        source, reading = str(sources[0][0]), sources[0][1]
        self._add_labels(files, reading)
        if self._use == "unlabelled" and self.target is None and not _find(files[0][1], ["y", "y_train"]):
            named = NamedArray(input=self.input or "x")
            xs = [_inputs(input_array(path, arrays, named.input), str(path)) for path, arrays in files]
            xs, pixel_max = _in_units(xs, source, reading)
            return self.unlabelled(xs, lambda train: named)._replace(pixel_max=pixel_max)
        picked = [self._pick(*files[0], "train")]
        path, arrays = files[-1]
        if len(files) > 1 or (_find(arrays, ["x_test"]) and (self.input, self.target) == (None, None)):
            picked.append(self._pick(path, arrays, "test"))
        has_test = len(picked) > 1
        if self.own_validation:
            name = next((own for own in ("valid", "validation") if _find(files[0][1], [f"x_{own}"])), "val")
            picked.append(self._pick(*files[0], name))
        if unused := sorted(set(files[0][1]) - {name for _, _, *names in picked for name in names}):
            log.warning("%s: not using the arrays %s.", source, listed(unused))
        xs = [_inputs(arrays[x], f"{path}, array {x!r}") for path, arrays, x, _ in picked]
        labels = [f"{path}, array {y!r}" for path, _, _, y in picked]
        ys = [_targets(p[1][p[3]], len(x), what) for p, x, what in zip(picked, xs, labels, strict=True)]
        for x, kind in zip(xs[1:], ["test", "validation"][not has_test :], strict=False):
            if x.shape[1:] != xs[0].shape[1:]:
                raise Refusal(
                    f"{path}: a {kind} input has shape {x.shape[1:]}, and a training input {xs[0].shape[1:]}."
                )
        xs, pixel_max = _in_units(xs, source, reading)
        stored = self.labelled(xs, ys, labels, lambda train: NamedArray(input=picked[0][2]))
        if not has_test:
            stored = stored._replace(test=None, val=stored.test)
        is_grouped = self.groups_copies and bool(self.validation or not has_test)
        groups = copied_rows(xs[0], stored.train.y, source) if is_grouped else None
        return stored._replace(pixel_max=pixel_max, groups=groups)

    def _add_labels(self, files: list[tuple[Path, Arrays]], reading: Reading) -> None:
        if self.test_labels_path and len(files) < 2:
            raise Refusal("dataset.test_labels_path applies to dataset.test_path, which is not set.")
        for (path, arrays), key in zip(files, ("labels_path", "test_labels_path"), strict=False):
            if name := getattr(self, key):
                if not Path(name).expanduser().is_file():
                    raise Refusal(f"dataset.{key}={name} is not a file.")
                found = read_arrays(Path(name).expanduser(), reading)
                if len(found) != 1:
                    raise Refusal(f"dataset.{key}={name} must hold one array, and holds {listed(found)}.")
                (arrays[self.target or "y"],) = found.values()
            elif list(arrays) == ["x"] and is_sparse(arrays["x"]) and self._use != "unlabelled":
                raise Refusal(
                    f"{path} holds a matrix and no labels. Save those with numpy.save, and give "
                    f"dataset.{key}."
                )

    def _pick(self, path: Path, arrays: Arrays, split: str) -> tuple[Path, Arrays, str, str]:
        names = []
        for key, given, letter in (("input", self.input, "x"), ("target", self.target, "y")):
            wanted = (
                [given] if given else [f"{letter}_{split}", letter][: 2 if split in ("train", "test") else 1]
            )
            if (name := _find(arrays, wanted)) is None:
                raise Refusal(
                    f"{path} has no array named {' or '.join(wanted)}. Set dataset.{key} to one of "
                    f"{listed(arrays)}."
                )
            names.append(name)
        return path, arrays, names[0], names[1]


def read_arrays(path: Path, reading: Reading) -> Arrays:
    """The arrays of an .npz file, or the one array of an .npy file, as x."""
    try:
        if not zipfile.is_zipfile(path):
            reading.require_room_for_arrays(path.stat().st_size, f"Reading {path}")
            return {"x": np.array(np.lib.format.open_memmap(path, mode="r"))}
        with np.load(path, allow_pickle=False) as content:
            reading.require_room_for_arrays(
                sum(e.file_size for e in content.zip.infolist()), f"Reading {path}"
            )
            if {"format", "shape", "data"} <= content.keys():
                others = {name: np.asarray(content[name]) for name in content if name not in _OF_SCIPY}
                return {"x": _sparse_matrix(path, content["shape"], reading)} | others
            return {name: np.asarray(content[name]) for name in content}
    except Refusal:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise Refusal(
            f"{path} cannot be read: {str(error).rstrip('.')}. Save arrays of numbers or str with "
            "numpy.savez; objects would need allow_pickle, which can run code."
        ) from error


def _sparse_matrix(path: Path, shape: np.ndarray, reading: Reading) -> SparseMatrix:
    from scipy import sparse

    if shape.shape != (2,) or not shape.all():
        raise Refusal(
            f"{path} holds a sparse array of shape {tuple(shape.tolist())}. It needs a row per example."
        )
    what = f"{path}: {shape[0]:,} rows of {shape[1]:,} features"
    reading.require_room_for_arrays(stored_bytes(int(shape[0]), 0, 8) + 8 * int(shape[1]), what)
    try:
        matrix = sparse.load_npz(path)  # which never unpickles
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except (ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise Refusal(f"{path} is not a sound sparse matrix: {str(error).rstrip('.')}.") from error
    if matrix.dtype.kind not in "biuf":
        raise Refusal(f"{path} holds {matrix.dtype}, and inputs must be real numbers.")
    return SparseMatrix.of(matrix)


def input_array(path: Path, arrays: Arrays, name: str) -> Any:
    found = _find(arrays, ["x", "x_test", name]) or (next(iter(arrays)) if len(arrays) == 1 else None)
    if found is None:
        raise Refusal(f"{path} needs an array named {name}, and holds {listed(arrays)}.")
    if len(arrays) > 1:
        log.warning("%s: predicting for the array %r.", path, found)
    return arrays[found]


def _find(arrays: Arrays, wanted: Sequence[str]) -> str | None:
    names = {name.lower(): name for name in arrays} | {name: name for name in arrays}
    return next(filter(None, (names.get(name) or names.get(name.lower()) for name in wanted)), None)


def _inputs(x: Any, what: str) -> Any:
    if isinstance(x, SparseMatrix):
        if not max(x.values.max(), -x.values.min()) <= LARGEST:
            row = x.owners[np.argmin((np.abs(x.values) <= LARGEST).all(axis=1))]
            raise Refusal(f"{what}: the example at index {row} has a missing, infinite or too large value.")
        return x
    if x.dtype.kind not in "biuf" or not 1 <= x.ndim <= 4 or not x.size:
        raise Refusal(
            f"{what} (dataset.input) holds {x.dtype} in the shape {x.shape}. It must hold numbers: "
            "(examples, features), or (examples, height, width) with or without channels."
        )
    if x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[3] > 4:
        raise Refusal(f"{what} has shape {x.shape}. Put the channels last: x.transpose(0, 2, 3, 1).")
    _require_finite(x, what)
    return x[..., None] if x.ndim in (1, 3) else x


def _targets(y: np.ndarray, count: int, what: str) -> np.ndarray:
    if y.shape not in ((count,), (count, 1)) or y.dtype.kind not in "biufUS":
        raise Refusal(
            f"{what} (dataset.target) holds {y.dtype} in the shape {y.shape}. It needs one label or value "
            f"for each of {count:,} examples; for one-hot rows, save y.argmax(axis=1)."
        )
    if y.dtype.kind in "US":
        return np.char.decode(y.ravel(), "utf-8", "backslashreplace") if y.dtype.kind == "S" else y.ravel()
    _require_finite(y, what)
    return y.ravel()


def _require_finite(array: np.ndarray, what: str) -> None:
    if array.dtype.kind == "f":
        good = (np.abs(array) <= np.float32(LARGEST)).reshape(len(array), -1).all(axis=1)
        for row in np.flatnonzero(~good)[:1]:
            raise Refusal(f"{what}: the example at index {row} has a missing, infinite or too large value.")


def _in_units(xs: list[np.ndarray], source: str, reading: Reading) -> tuple[list[np.ndarray], int | None]:
    """Images become bytes or stay in [0, 1]. Anything else becomes floats of the same value."""

    def are_bytes(x: np.ndarray) -> bool:
        return x.dtype == np.uint8 or (x.min() >= 0 and 1 < x.max() <= 255 and np.array_equal(x, np.round(x)))

    if any(map(is_sparse, xs)):
        if not all(map(is_sparse, xs)):
            raise Refusal(f"{source}: only one of the training and test inputs is sparse. Save both alike.")
        return xs, None
    is_image = xs[0].ndim == 4
    if is_image and len({are_bytes(x) for x in xs}) > 1:
        raise Refusal(
            f"{source}: only one of the training and test images run from 0 to 255. Scale both alike."
        )
    if is_image and are_bytes(xs[0]):
        if xs[0].dtype != np.uint8:
            log.warning("%s: taking the whole numbers for pixels from 0 to 255.", source)
        return [x.astype(np.uint8, copy=False) for x in xs], 255
    dtype = np.result_type(np.float32, *xs)
    reading.require_room_for_arrays(
        dtype.itemsize * sum(math.prod(x.shape) for x in xs), f"{source} as {dtype}"
    )
    in_range = is_image and xs[0].min() >= 0 and xs[0].max() <= 1
    return [x.astype(dtype, copy=False) for x in xs], 255 if in_range else None
