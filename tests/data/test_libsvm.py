import numpy as np
import pytest

from learnlab.data.files.libsvm import Libsvm
from learnlab.errors import Refusal

CLEAN = "+1 1:0.1 3:2\n-1 2:-1\n"


def load(path, **keys):
    return Libsvm(**{"path": path, "validation": 0, "test": 0} | keys).load()


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeff# note\r\n1\t1:.1  3:2 # more\r\n\r\n-1.0 2:-1", "1 0:0.1 2:2\n-1 1:-1\n"]
)
def test_forms_of_the_same_rows(write, text):
    data = load(write(text, "data"))
    x, y = data.splits.train
    assert (x.tolist(), y.tolist(), data.schema.classes) == ([[0, -1, 0], [0.1, 0, 2]], [-1, 1], (-1, 1))


def test_other_files_take_the_training_width(write, encode, caplog):
    data = load(write(CLEAN, "data"), test_path=write("-1 2:5\n", "test"), test=None)
    assert data.splits.test.x.tolist() == [[0, 5, 0]]
    assert encode(data, write("1:4\n7 3:1 2000000000:1\n", "new")).tolist() == [[4, 0, 0], [0, 0, 1]]
    assert "new, line 2: passing over 1 values" in caplog.text
    with pytest.raises(Refusal, match=r"new, line 1, has the index 0.*dataset.first_index=0"):
        encode(data, write("0:4\n", "new"))
    assert encode(load("data", first_index=0), "new").tolist() == [[4, 0, 0, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 999999999:1", "dataset.max_index"),
        ("1 99999999999999999999:1", "index is too large"),
        ("1 3:1 2:1", "rising"),
        ("1 2:nan", "missing"),
        ("1 2:1,5", "1,5"),
        ("spam 2:1", "numeric label"),
    ],
)
def test_a_broken_line_is_named(write, line, message):
    with pytest.raises(Refusal, match=f"data, line 4.*{message}"):
        load(write(f"{CLEAN}\n{line}\n{CLEAN}", "data"))


def test_dense_rows_must_fit(write):
    with pytest.raises(Refusal, match=r"dataset.max_gb"):
        load(write("1 100000:1\n-1 1:1\n" * 6000, "data"), sparse=False)


def test_a9a_and_its_narrower_test_file(real_file):
    data = Libsvm(
        path=real_file("libsvm/a9a"), test_path=real_file("libsvm/a9a.t"), validation=0, sparse=False
    ).load()
    assert (data.splits.train.x.shape, data.splits.test.x.shape) == ((32561, 123), (16281, 123))
    first = [1, 6, 17, 21, 35, 42, 54, 62, 71, 73, 74, 76, 80, 83]
    assert (np.flatnonzero(data.splits.test.x[0]) + 1).tolist() == first
