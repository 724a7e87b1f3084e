"""CIFAR-10 and CIFAR-100 (Krizhevsky), from the binary or the Python archives, which may be unpacked.

Nothing is unpickled: the pixels and labels of a Python archive are read as literals from its opcodes.
"""

import itertools
import pickletools
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np

from learnlab._system.files import data_folder
from learnlab.data.builtin.download import file_checksum
from learnlab.data.builtin.official import OfficialDataset
from learnlab.data.cache import cached
from learnlab.data.dataset import Split, Stored
from learnlab.errors import Refusal

_PIXELS = 3 * 32 * 32


class Cifar10(OfficialDataset):
    tfds_name = "cifar10"
    files: ClassVar = {"cifar-10-binary.tar.gz": None}
    train_members: ClassVar[tuple[str, ...]] = tuple(f"data_batch_{i}.bin" for i in range(1, 6))
    test_members: ClassVar[tuple[str, ...]] = ("test_batch.bin",)
    label_bytes: ClassVar[int] = 1
    python_archive: ClassVar = "cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"  # and its MD5
    python_labels: ClassVar[str] = "labels"
    # The archives' folders, with the start of each member's checksum, as MXNet and torchvision list them.
    folders: ClassVar = {
        "cifar-10-batches-bin": (".bin", "sha1", "aadd24ac c0ba65cc 1dd00a74 aab85764 26e2849e 67eb016d"),
        "cifar-10-batches-py": ("", "md5", "c99cafc1 d4bba439 54ebc095 634d1841 482c414d 40351d58"),
    }

    def read(self) -> Stored:
        found = None if self._local_files() else next(self._other_forms(), None)
        if found is None:
            return super().read()
        algorithm, checksums = found
        for path, checksum in checksums.items():
            if not path.is_file() or not file_checksum(path, algorithm).startswith(checksum):
                fault = "its checksum differs" if path.is_file() else "it is missing"
                raise Refusal(f"{path} is not the official {self.tfds_name} file: {fault}. Replace it.")
        return cached(self.tfds_name, lambda: self.decode({p.name: p for p in checksums}), checksums.values())

    def _other_forms(self) -> Iterator[tuple[str, dict[Path, str]]]:
        """The user's Python archive and unpacked folders: for each, a hash algorithm and its files' sums."""
        root, (archive, checksum) = data_folder(), self.python_archive
        for place in (root / self.tfds_name, root) if root else ():
            if (place / archive).is_file():
                yield "md5", {place / archive: checksum}
            for name, (suffix, algorithm, checksums) in self.folders.items():
                members = (*self.train_members, *self.test_members)
                paths = [(place / name / member).with_suffix(suffix) for member in members]
                if any(map(Path.is_file, paths)):
                    yield algorithm, dict(zip(paths, checksums.split(), strict=True))

    def decode(self, paths: Mapping[str, Path]) -> Stored:
        """Take one archive, or its members."""
        if len(paths) > 1:
            members = {name: path.read_bytes() for name, path in paths.items()}
        else:
            with tarfile.open(next(iter(paths.values()))) as archive:
                members = {
                    PurePosixPath(member.name).name: file.read()
                    for member in archive
                    if (file := archive.extractfile(member))
                }

        def batch(name: str) -> tuple[np.ndarray, np.ndarray]:
            if name not in members:
                return _from_pickle(members[name.removesuffix(".bin")], self.python_labels)
            records = np.frombuffer(members[name], np.uint8).reshape(-1, self.label_bytes + _PIXELS)
            return records[:, self.label_bytes :], records[:, self.label_bytes - 1]

        def split(names: tuple[str, ...]) -> Split:
            pixels, labels = map(np.concatenate, zip(*map(batch, names), strict=True))
            return Split(np.ascontiguousarray(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)), labels)

        return Stored(split(self.train_members), split(self.test_members), pixel_max=255)


class Cifar100(Cifar10):
    tfds_name = "cifar100"
    files: ClassVar = {"cifar-100-binary.tar.gz": None}
    train_members = ("train.bin",)
    test_members = ("test.bin",)
    label_bytes = 2  # the coarse label, then the fine one, which is the target
    python_archive: ClassVar = "cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"
    python_labels = "fine_labels"
    folders: ClassVar = {
        "cifar-100-binary": (".bin", "sha1", "e207cd2e 8fb6623e"),
        "cifar-100-python": ("", "md5", "16019d7e f0ef6b0a"),
    }


def _from_pickle(content: bytes, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The pixels are the longest string, and the labels are the integers that follow their key."""
    literals = [
        value
        for opcode, value, _ in pickletools.genops(content)
        if "STRING" in opcode.name or "INT" in opcode.name
    ]
    pixels = max((value for value in literals if isinstance(value, str)), key=len).encode("latin-1")
    labels = itertools.islice(literals, first := literals.index(key) + 1, first + len(pixels) // _PIXELS)
    return np.frombuffer(pixels, np.uint8).reshape(-1, _PIXELS), np.fromiter(labels, np.uint8)
