import numpy as np
import pandas as pd
import pytest

from learnlab.data.inputs import conform, new_inputs
from learnlab.errors import Refusal
from learnlab.interfaces import Schema

SCHEMA = Schema(task="binary", shape=(2, 2, 1), classes=(0, 1), pixel_max=16)
PIXELS = np.array([[0, 4, 8, 16], [1, 2, 3, 5]])


def read_inputs(path):
    return new_inputs(path, SCHEMA).x.reshape(-1, 4) * 16


@pytest.mark.parametrize(
    "inputs", [PIXELS, PIXELS / 16, PIXELS.astype(np.uint8).reshape(2, 2, 2), PIXELS.astype(float).tolist()]
)
def test_forms_of_the_same_images(inputs):
    np.testing.assert_array_equal(conform(inputs, SCHEMA), PIXELS.reshape(2, 2, 2, 1) / 16)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (PIXELS * 15, "from 0 to 16"),
        (PIXELS[0], "one row per example"),
        ([[0, 0, 0, 0], [0, np.nan, 0, 0]], "Example 2"),
        ([["a"] * 4], "must be numbers"),
    ],
)
def test_inputs_that_cannot_be_right(inputs, message):
    with pytest.raises(Refusal, match=message):
        conform(inputs, SCHEMA)


@pytest.mark.parametrize(
    "text",
    [
        "0,4,8,16\n1,2,3,5\n",
        "\ufeffa;b;c;d\r\n0; 4;8;16\r\n\r\n1;2;3;5\r\n;;;\r\n",
        '"0"\t"4"\t"8"\t"16"\n1\t2\t3\t5',
        pd.DataFrame(PIXELS).to_csv(index=False),
    ],
)
def test_tables_of_numbers(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_inputs(tmp_path / "x.csv"), PIXELS)


def test_broken_files(tmp_path):
    (tmp_path / "gap.csv").write_text("0,4,8,16\n1,,3,5\n")
    with pytest.raises(Refusal, match=r"gap.csv, line 2, column '2': the value is missing"):
        read_inputs(tmp_path / "gap.csv")
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with pytest.raises(Refusal, match="allow_pickle"):
        read_inputs(tmp_path / "objects.npy")
    np.savez(tmp_path / "two.npz", a=PIXELS, b=PIXELS)
    with pytest.raises(Refusal, match="an array named x"):
        read_inputs(tmp_path / "two.npz")
