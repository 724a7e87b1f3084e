import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from learnlab.data.files.image_folder import ImageFolder
from learnlab.data.files.images import read_images
from learnlab.errors import Refusal


def save(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **options)
    return Path(name)


def load(**keys):
    return ImageFolder(**{"path": "pets", "validation": 0, "test": 0} | keys).load()


@pytest.fixture(autouse=True)
def pets(offline_in_an_empty_folder):
    save("pets/cat/1.png", np.full((2, 3), 10, np.uint8))
    save("pets/dog/more/2.PNG", np.full((2, 3), 200, np.uint8))


def test_a_runs_pictures_are_no_class(write):
    save("pets/outputs/2026-01-01/10-00-00/curves.png", np.zeros((2, 3), np.uint8))
    write("{}", "pets/outputs/2026-01-01/10-00-00/run.json")
    assert load().schema.classes == ("cat", "dog")


def test_folders_are_classes(write, encode, caplog):
    write("", "pets/cat/._1.png")
    write("", "pets/cat/notes.txt")
    data = load()
    assert (data.schema.classes, data.schema.shape) == (("cat", "dog"), (2, 3, 1))
    assert dict(zip(data.splits.train.y, data.splits.train.x[:, 0, 0, 0], strict=True)) == {-1: 10, 1: 200}
    assert "notes.txt" in caplog.text
    for source in ("pets", ["pets/cat/1.png", "pets/dog/more/2.PNG"]):
        assert (encode(data, source)[:, 0, 0, 0] * 255).tolist() == [10, 200]


def test_sizes_and_colours():
    save("pets/cat/big.png", np.zeros((4, 4, 3), np.uint8))
    with pytest.raises(Refusal, match=r"big.png is 4 by 4.*dataset.size"):
        load()
    assert load(size=(5, 2)).schema.shape == (5, 2, 3)
    assert load(size=2, channels=1).schema.shape == (2, 2, 1)
    with pytest.raises(Refusal, match=r"lower dataset.size"):
        load(size=100_000)


def test_images_are_read_as_a_viewer_shows_them():
    upright = np.array([[0, 50, 100], [150, 200, 255]], np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [
        save("turned.png", np.rot90(upright), exif=exif),
        save("deep.png", upright.astype(np.uint16) * 257),
        save("clear.png", np.dstack([0 * upright, 255 - upright])),
    ]
    x, resized = read_images(files, (2, 3, 1))
    assert not resized
    np.testing.assert_array_equal(x[..., 0], [upright] * 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pets/cat/broken.jpg", "broken.jpg cannot be read"),
        ("pets/loose.png", "no class: 'loose.png'"),
        ("pets/bird/notes.txt", "bird holds no images"),
        ("pets/train/cat/1.png", "dataset.test_path"),
    ],
)
def test_refusals(write, name, message):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write("", name)
    with pytest.raises(Refusal, match=message):
        load()


def png_of_16_bit_colours(values):
    """Pillow writes none."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "grey.pgm", "colour.png"])
def test_16_bit_pixels_keep_every_bit(encode, name, stream):
    values = 30_000 + np.arange(18, dtype=np.uint16).reshape(2, 3, 3)
    values = values if "colour" in name else values[..., :1]
    for label in "ab":
        (path := Path("deep", label, name)).parent.mkdir(parents=True)
        if "colour" in name:
            path.write_bytes(png_of_16_bit_colours(values))
        else:
            Image.fromarray(values[..., 0]).save(path)
    data = ImageFolder(path="deep", test=0, validation=0).load(stream)
    x = data.splits.train.x.read(np.arange(2)) if stream else data.splits.train.x
    for found in (x, encode(data, "deep"), encode(data, np.array([values] * 2))):
        np.testing.assert_array_equal(np.round(found * 65535.0), [values] * 2)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_a_turned_image_is_sized_upright(suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    for label in "ab":
        save(f"turned/{label}/1.{suffix}", np.zeros((8, 24), np.uint8), exif=exif)
    assert ImageFolder(path="turned", test=0, validation=0).load().schema.shape[:2] == (24, 8)
