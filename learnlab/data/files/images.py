"""Decodes image files as a viewer shows them: upright, and on white where they are transparent."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from learnlab.errors import Refusal

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
DEEP = 65535  # the brightest value of a 16-bit pixel

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ORIENTATION = 0x0112  # the EXIF tag
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # as Pillow makes grey
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


@contextlib.contextmanager
def opened(file: Path) -> Iterator[Any]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Refusal(f"{file} cannot be read as an image: {error}. Replace or remove it.") from error


def upright_size(image: Any) -> tuple[int, int]:
    """Height and width. Pillow has turned a TIFF's already."""
    return image.size if image.format != "TIFF" and is_turned(image) else image.size[::-1]


def is_turned(image: Any) -> bool:
    """Whether its EXIF orientation exchanges height and width."""
    return image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)


def is_deep(image: Any) -> bool:
    """Whether an image that is not yet decoded has over 8 bits that can be read."""
    return _is_deep_grey(image) or any(re.search("RGB[AX]?;16", str(tile.args)) for tile in image.tile)


def read_images(files: Sequence[Path], shape: Sequence[int], deep: bool = False) -> tuple[np.ndarray, int]:
    """Bytes, or if `deep` floats in [0, 1], with a row a file; and how many images were resized."""
    x, resized = np.empty((len(files), *shape), np.float32 if deep else np.uint8), 0
    for number, file in enumerate(files):
        with opened(file) as stored:
            if deep and is_deep(stored):
                values = _deep_values(stored, file)
                x[number], size = _deep_pixels(values, shape), values.shape[1::-1]
            else:
                image = _in_bytes(stored)
                x[number], size = pixels(image, shape) / 255 if deep else pixels(image, shape), image.size
            resized += size != (shape[1], shape[0])
    return x, resized


def pixels(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """The image stretched to (height, width, channels)."""
    return _stretched(image.convert("L" if shape[2] == 1 else "RGB"), shape).reshape(shape)


def _stretched(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _is_deep_grey(image: Any) -> bool:
    return image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")


def _in_bytes(stored: Any) -> Image.Image:
    image = ImageOps.exif_transpose(stored)
    if _is_deep_grey(stored):
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _deep_values(stored: Any, file: Path) -> np.ndarray:
    """In [0, 1], with one channel or three."""
    values = np.asarray(ImageOps.exif_transpose(stored), np.float32)
    if values.ndim == 2:
        return values[..., None] / DEEP
    # Of a colour Pillow keeps the high byte alone. Told the other byte order, it keeps the low one.
    with opened(file) as again:
        again.tile = [tile._replace(args=_in_other_order(tile.args)) for tile in again.tile]
        values = (256 * values + np.asarray(ImageOps.exif_transpose(again))) / DEEP
    opacity = values[..., 3:] if values.shape[2] == 4 else 1
    return values[..., :3] * opacity + (1 - opacity)


def _in_other_order(decoding: Any) -> Any:
    if isinstance(decoding, tuple):
        return _in_other_order(decoding[0]), *decoding[1:]
    return decoding[:-1] + _OTHER_BYTE[decoding[-1]]


def _deep_pixels(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if values.shape[2] > shape[2]:
        values = (values @ _LUMA)[..., None]
    return np.dstack([_stretched(Image.fromarray(plane), shape) for plane in np.moveaxis(values, 2, 0)])
