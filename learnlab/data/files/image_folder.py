"""`dataset=image_folder`: a folder of images for each class."""

import hashlib
import logging
import math
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from learnlab.data.cache import scanned
from learnlab.data.dataset import Stored
from learnlab.data.files.images import DEEP, SUFFIXES, is_deep, opened, read_images, upright_size
from learnlab.data.files.user import UserFiles
from learnlab.data.folders import is_users_own, user_files
from learnlab.data.reader import Reading, listed
from learnlab.data.records import Records, digest
from learnlab.errors import Refusal
from learnlab.settings import Auto, Count

log = logging.getLogger(__name__)


class ImageFolder(UserFiles):
    size: Count | tuple[Count, Count] | None = None
    channels: Literal[1, 3] | Auto = "auto"
    hash_content: bool = True  # whether streamed files are identified by it, or by their names and sizes

    _is_deep, _size_of = staticmethod(is_deep), staticmethod(upright_size)

    def read(self) -> Stored:
        return self._stored(stream=False)

    def open(self) -> Stored:
        return self._stored(stream=True)

    def _stored(self, stream: bool) -> Stored:
        if self.task == "regression":
            raise Refusal("The folders of dataset=image_folder are classes. Leave dataset.task=auto.")
        sources = self.sources(folders=True)
        found = [_by_class(folder, reading) for folder, reading in sources]
        files = [file for each in found for file in each]
        shape, deep = self._format(files, len(found[0]))
        if not stream:
            what, remedy = (
                f"{len(files):,} images of shape {shape}",
                "lower dataset.size, set train.stream=true",
            )
            sources[0][1].require_room_for_arrays(
                (4 if deep else 1) * len(files) * math.prod(shape), what, remedy
            )
        stored = self.labelled(
            [
                self._records(list(each), shape, deep) if stream else read_images(list(each), shape, deep)[0]
                for each in found
            ],
            [np.array(list(each.values())) for each in found],
            [str(folder) for folder, _ in sources],
            task="classification",
        )
        return stored._replace(pixel_max=DEEP if deep else 255)

    def _records(self, files: Sequence[Path], shape: tuple[int, int, int], deep: bool) -> Records:
        names = [str(file) for file in files]  # a Path takes several times the memory
        layout = (len(files), *shape), np.dtype(np.float32 if deep else np.uint8)

        def read(rows: np.ndarray) -> np.ndarray:
            return read_images([Path(names[row]) for row in rows], shape, deep)[0]

        if self.hash_content:
            digests = scanned(files, "images", lambda: [digest(file.read_bytes()) for file in files])
            return Records.hashed(*layout, digests, read)
        listing = "".join(f"{file.name} {file.stat().st_size}\n" for file in files)
        return Records(*layout, hashlib.sha256(os.fsencode(listing)).hexdigest(), read)

    def _format(self, files: Sequence[Path], training: int) -> tuple[tuple[int, int, int], bool]:
        """The shape, and whether pixels have over 8 bits. The first `training` files decide the colours."""
        sizes: dict[tuple[int, ...], Path] = {}
        coloured = deep = False
        for number, file in enumerate(files):
            with opened(file) as image:
                coloured |= number < training and Image.getmodebase(image.mode) != "L"
                deep |= number < training and self._is_deep(image)
                if self.size is None:
                    sizes.setdefault(self._size_of(image), file)
        if self.size is None and len(sizes) > 1:
            one, other = (f"{file} is {h} by {w}" for (h, w), file in list(sizes.items())[:2])
            raise Refusal(f"{one}, and {other}. Resize all with dataset.size=N or 'dataset.size=[H,W]'.")
        height, width = height_and_width(self.size) if self.size else next(iter(sizes))
        return (height, width, (3 if coloured else 1) if self.channels == "auto" else self.channels), deep


def height_and_width(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and below it, in order of their paths."""
    images: list[Path] = []
    others: list[Path] = []
    for path in user_files(folder):
        (images if path.name.lower().endswith(SUFFIXES) else others).append(path)
    if not images:
        raise Refusal(f"{folder} holds no images ({', '.join(SUFFIXES)}).")
    if others:
        log.warning("%s: passing over %s, as not images.", folder, listed(sorted(p.name for p in others)))
    return sorted(images, key=lambda path: unicodedata.normalize("NFC", path.as_posix()))


def _by_class(root: Path, reading: Reading) -> dict[Path, str]:
    key = "dataset.test_path" if reading.role == "test" else "dataset.path"
    entries = sorted(
        (entry for entry in root.iterdir() if is_users_own(entry)),
        key=lambda entry: unicodedata.normalize("NFC", entry.name),
    )
    folders = [entry for entry in entries if entry.is_dir()]
    loose = [entry.name for entry in entries if entry.is_file() and entry.suffix.lower() in SUFFIXES]
    if loose or not folders:
        held = f"images of no class: {listed(loose)}" if loose else "no folders"
        raise Refusal(f"{key}={root} holds {held}. It needs one folder of images for each class.")
    for folder in folders:
        if folder.name.lower() in ("train", "training") and any(e.is_dir() for e in folder.iterdir()):
            raise Refusal(
                f"{key}={root} holds splits, not classes. Set dataset.path={folder}, and "
                "dataset.test_path to the test folder."
            )
    return {
        file: unicodedata.normalize("NFC", folder.name) for folder in folders for file in find_images(folder)
    }
