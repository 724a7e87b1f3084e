"""Padding, filler and masks in token files are no data."""

from pathlib import Path

import numpy as np
import pytest

from learnlab.data.tokens import padding, shards
from learnlab.data.tokens.pretokenized import Tokens
from learnlab.errors import Refusal

RNG = np.random.RandomState(0)
ROWS = [np.r_[1, RNG.randint(64, size=RNG.randint(4, 31)), 3] for _ in range(300)]  # 0 and 2 are data too
IDS = np.concatenate(ROWS)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in (padding, shards):
        monkeypatch.setattr(module, "BLOCK_TOKENS", 3000)


def read(path, **keys):
    """The ids of all splits in order, which must be the same whether or not they are streamed."""
    dataset, found = Tokens(path=path, vocabulary=64, context=8, validation=0.1, test=0.1, **keys), []
    for split in dataset.load(stream=True).splits[:3]:
        x, y = (part.read(np.arange(len(part))) for part in split)
        found += [*([] if found else x[0, :1]), *y[y >= 0]]
    assert [int(own) for split in dataset.load().splits[:3] for own in split.ids[1:]] == found[1:]
    return found


def padded(rows, value, is_left=False):
    widths = [(32 - len(row), 0) if is_left else (0, 32 - len(row)) for row in rows]
    return np.array([np.pad(row, own, constant_values=value) for row, own in zip(rows, widths, strict=True)])


@pytest.mark.parametrize("filler", [0, 2, 65535])
def test_filler_at_the_end_of_shards_is_left_out(filler, caplog):
    Path("shards").mkdir()
    for number, rows in enumerate((ROWS[:200], ROWS[200:], [[filler]])):
        ids = np.concatenate(rows)
        np.save(f"shards/{number}.npy", np.pad(ids, (0, 9000 - len(ids)), constant_values=filler))
    assert read("shards") == IDS.tolist()
    assert f"Leaving out {27_000 - len(IDS):,} tokens" in caplog.text
    with pytest.raises(Refusal, match="nothing but padding or filler"):
        read("shards/2.npy")


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize(("value", "is_left"), [(0, False), (2, True), (-100, False)])
def test_the_padding_of_rows_is_left_out(value, is_left, is_flat):
    rows = padded(ROWS, value, is_left)
    np.save("rows.npy", rows.ravel() if is_flat else rows)
    assert read("rows.npy") == IDS.tolist()


@pytest.mark.parametrize("prefix", ["", "train_"])
def test_a_tokenizers_outputs_are_one_dataset_with_its_mask(prefix):
    """The rows are padded with their own last token, which only the mask can tell from the padding."""
    Path("set").mkdir()
    mask = padded([np.ones(len(row), int) for row in ROWS], 0)
    arrays = {"input_ids": padded(ROWS, 3), "attention_mask": mask > 0, "token_type_ids": 0 * mask}
    for name, array in (arrays | {"labels": np.where(mask, arrays["input_ids"], -100)}).items():
        np.save(f"set/{prefix}{name}.npy", array)
    for path in ("set", "set/*.npy", f"set/{prefix}input_ids.npy"):
        assert read(path) == IDS.tolist()
    np.save(f"set/{prefix}attention_mask.npy", mask[1:])
    with pytest.raises(Refusal, match=r"attention_mask\.npy has 9,568 values"):
        read("set")


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 40)])
def test_an_id_that_repeats_throughout_is_data(shape):
    """As spaces do in indented code."""
    ids = np.concatenate([np.r_[[32] * (4 * RNG.randint(5)), row] for row in ROWS]).astype(int)[:6000]
    ids[-1] = 3
    np.save("code.npy", ids.reshape(shape))
    assert read("code.npy") == ids.tolist()
