from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from learnlab.data.files.image_folder import ImageFolder, read_images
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
