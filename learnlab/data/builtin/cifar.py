"""CIFAR-10 and CIFAR-100 (Krizhevsky), from the binary archives, or from a Python archive that the user has.

Nothing is unpickled: the pixels and labels of a Python archive are read as literals from its opcodes.
"""

import itertools
import pickletools
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np

from learnlab.data.builtin.download import file_checksum
from learnlab.data.builtin.official import OfficialDataset
from learnlab.data.cache import cached
from learnlab.data.dataset import Split, Stored
from learnlab.errors import Refusal
from learnlab.files import data_folder

_PIXELS = 3 * 32 * 32


class Cifar10(OfficialDataset):
    tfds_name = "cifar10"
    files: ClassVar = {"cifar-10-binary.tar.gz": None}
    train_members: ClassVar[tuple[str, ...]] = tuple(f"data_batch_{i}.bin" for i in range(1, 6))
    test_members: ClassVar[tuple[str, ...]] = ("test_batch.bin",)
    label_bytes: ClassVar[int] = 1
    python_archive: ClassVar = "cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"  # and its MD5
    python_labels: ClassVar[str] = "labels"

    def read(self) -> Stored:
        (name, checksum), root = self.python_archive, data_folder()
        places = [folder / name for folder in (root / self.tfds_name, root)] if root else []
        if self._local_files() or not (path := next(filter(Path.is_file, places), None)):
            return super().read()
        if file_checksum(path, "md5") != checksum:
            raise Refusal(f"{path} is not the official {name}: its checksum differs. Replace it, or move it.")
        return cached(self.tfds_name, lambda: self.decode({name: path}), [checksum])

    def decode(self, paths: Mapping[str, Path]) -> Stored:
        (path,) = paths.values()
        with tarfile.open(path) as archive:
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
