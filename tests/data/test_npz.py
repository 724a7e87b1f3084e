import numpy as np
import pytest

from learnlab.data.files.npz import Npz
from learnlab.data.normalization import raw_inputs
from learnlab.errors import Refusal

X = np.arange(24, dtype=np.uint8).reshape(4, 6)
Y = np.array([0, 1, 0, 1])
ORDER = np.random.RandomState(0).permutation(4)


def load(arrays, **keys):
    np.savez("data.npz", **arrays)
    return Npz(**{"path": "data.npz", "validation": 0, "test": 0} | keys).load()


def test_bytes_in_a_table_are_not_pixels(encode):
    data = load({"Features": X, "names": np.array([b"a", b"b"] * 2)}, input="features", target="names")
    np.testing.assert_array_equal(raw_inputs(data.splits.train.x, np.float64), X[ORDER])
    assert data.schema.classes == ("a", "b")
    np.testing.assert_array_equal(encode(data, "data.npz"), X)


@pytest.mark.parametrize("x", [X, X.astype(int), X / 255])
def test_images_with_a_test_split(encode, x):
    x = x.reshape(4, 2, 3)
    data = load({"x_train": x, "y_train": Y[:, None] * 1.0, "x_test": x[:1], "y_test": Y[:1]}, test=None)
    assert (data.schema.shape, data.schema.pixel_max, data.schema.classes) == ((2, 3, 1), 255, (0, 1))
    for found in (raw_inputs(data.splits.test.x, np.float64), encode(data, "data.npz")):
        np.testing.assert_allclose(found.ravel(), X[0] / 255)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "y": Y}, "dataset.input to one of 'a', 'y'"),
        ({"x": X, "y": Y[:3]}, "each of 4 examples"),
        ({"x": X, "y": np.eye(2)[Y]}, "argmax"),
        ({"x": X, "y": Y.astype(object)}, "allow_pickle"),
        ({"x": np.where(X == 13, np.nan, X), "y": Y}, "index 2"),
        ({"x": np.zeros((4, 3, 8, 8)), "y": Y}, "channels last"),
        ({"x": X, "y": 0 * Y}, "one class only"),
        ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, "a test input has shape"),
    ],
)
def test_refusals(arrays, message):
    with pytest.raises(Refusal, match=f"data.npz.*{message}"):
        load(arrays)


def test_a_file_that_is_not_arrays(write):
    with pytest.raises(Refusal, match=r"data.npz cannot be read"):
        Npz(path=write("1,2,3\n4,5,6\n", "data.npz")).load()
