"""CIFAR-10 and CIFAR-100 (Krizhevsky), from the binary archives, which need no unpickling."""

import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np

from learnlab.data.builtin.official import OfficialDataset
from learnlab.data.dataset import Split, Stored

_PIXELS = 3 * 32 * 32


class Cifar10(OfficialDataset):
    tfds_name = "cifar10"
    files: ClassVar = {"cifar-10-binary.tar.gz": None}
    train_members: ClassVar[tuple[str, ...]] = tuple(f"data_batch_{i}.bin" for i in range(1, 6))
    test_members: ClassVar[tuple[str, ...]] = ("test_batch.bin",)
    label_bytes: ClassVar[int] = 1

    def decode(self, paths: Mapping[str, Path]) -> Stored:
        (path,) = paths.values()
        with tarfile.open(path) as archive:
            members = {
                PurePosixPath(member.name).name: file.read()
                for member in archive
                if (file := archive.extractfile(member))
            }

        def split(names: tuple[str, ...]) -> Split:
            content = np.frombuffer(b"".join(members[name] for name in names), np.uint8)
            records = content.reshape(-1, self.label_bytes + _PIXELS)
            planes = records[:, self.label_bytes :].reshape(-1, 3, 32, 32)
            return Split(np.ascontiguousarray(planes.transpose(0, 2, 3, 1)), records[:, self.label_bytes - 1])

        return Stored(split(self.train_members), split(self.test_members), pixel_max=255)


class Cifar100(Cifar10):
    tfds_name = "cifar100"
    files: ClassVar = {"cifar-100-binary.tar.gz": None}
    train_members = ("train.bin",)
    test_members = ("test.bin",)
    label_bytes = 2  # the coarse label, then the fine one, which is the target
