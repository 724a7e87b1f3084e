"""`dataset=image_folder`: a folder of images for each class."""

import contextlib
import hashlib
import logging
import math
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from learnlab.data.dataset import Stored
from learnlab.data.files.user import UserFiles
from learnlab.data.reading import Reading, listed
from learnlab.data.records import Records
from learnlab.errors import Refusal
from learnlab.settings import Auto, Count

log = logging.getLogger(__name__)

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ORIENTATION = 0x0112  # the EXIF tag, whose values from 5 to 8 exchange height and width


class ImageFolder(UserFiles):
    size: Count | tuple[Count, Count] | None = None
    channels: Literal[1, 3] | Auto = "auto"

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
        shape = self._shape(files, len(found[0]))
        if not stream:
            what, remedy = (
                f"{len(files):,} images of shape {shape}",
                "lower dataset.size, set train.stream=true",
            )
            sources[0][1].require_room(len(files) * math.prod(shape), what, remedy)
        stored = self.labelled(
            [_records(list(each), shape) if stream else read_images(list(each), shape)[0] for each in found],
            [np.array(list(each.values())) for each in found],
            [str(folder) for folder, _ in sources],
            task="classification",
        )
        return stored._replace(pixel_max=255)

    def _shape(self, files: Sequence[Path], training: int) -> tuple[int, int, int]:
        """From the files' headers alone. The first `training` of them decide the channels."""
        sizes: dict[tuple[int, ...], Path] = {}
        coloured = False
        for number, file in enumerate(files if self.size is None or self.channels == "auto" else ()):
            with _opened(file) as image:
                turned = image.format != "PNG" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
                sizes.setdefault(image.size if turned else image.size[::-1], file)
                coloured |= number < training and Image.getmodebase(image.mode) != "L"
        if self.size is None and len(sizes) > 1:
            one, other = (f"{file} is {h} by {w}" for (h, w), file in list(sizes.items())[:2])
            raise Refusal(f"{one}, and {other}. Resize all with dataset.size=N or 'dataset.size=[H,W]'.")
        height, width = height_and_width(self.size) if self.size else next(iter(sizes))
        return height, width, (3 if coloured else 1) if self.channels == "auto" else self.channels


def height_and_width(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and below it, in order of their paths. Hidden files are passed over."""
    images: list[Path] = []
    others: list[Path] = []
    for place, folders, names in os.walk(folder):
        folders[:] = filter(_is_visible, folders)
        for name in filter(_is_visible, names):
            (images if name.lower().endswith(SUFFIXES) else others).append(Path(place, name))
    if not images:
        raise Refusal(f"{folder} holds no images ({', '.join(SUFFIXES)}).")
    if others:
        log.warning("%s: passing over %s, as not images.", folder, listed(sorted(p.name for p in others)))
    return sorted(images, key=lambda path: unicodedata.normalize("NFC", path.as_posix()))


def read_images(files: Sequence[Path], shape: Sequence[int]) -> tuple[np.ndarray, int]:
    """Bytes of shape (files, height, width, channels), upright and on white; and how many were resized."""
    height, width, _ = shape
    x, resized = np.empty((len(files), *shape), np.uint8), 0
    for number, file in enumerate(files):
        with _opened(file) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):
                image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
            elif image.mode in ("I", "F"):
                raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            resized += image.size != (width, height)
            x[number] = pixels(image, shape)
    return x, resized


def pixels(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """The image stretched to (height, width, channels)."""
    image = image.convert("L" if shape[2] == 1 else "RGB")
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).reshape(shape)


def _records(files: Sequence[Path], shape: tuple[int, int, int]) -> Records:
    """The files' names and sizes stand for their content."""
    digest, names = hashlib.sha256(), [str(file) for file in files]  # a Path takes several times the memory
    for file in files:
        digest.update(os.fsencode(f"{file.name} {file.stat().st_size}\n"))
    return Records(
        (len(files), *shape),
        np.dtype(np.uint8),
        digest.hexdigest(),
        lambda rows: read_images([Path(names[row]) for row in rows], shape)[0],
    )


def _by_class(root: Path, reading: Reading) -> dict[Path, str]:
    key = "dataset.test_path" if reading.role == "test" else "dataset.path"
    entries = sorted(
        (entry for entry in root.iterdir() if _is_visible(entry.name)),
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


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Refusal(f"{file} cannot be read as an image: {error}. Replace or remove it.") from error
