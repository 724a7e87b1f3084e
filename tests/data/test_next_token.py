"""A user's dataset of token ids, as a language model's data."""

from pathlib import Path

import numpy as np
import pytest

from learnlab.errors import Refusal

SOURCE = """
import numpy as np
from learnlab.data.dataset import Dataset, Split, Stored

class Ids(Dataset):
    def read(self):
        ids = np.random.RandomState(0).randint(62, size=(100, 9)) * 8
        return Stored(Split(ids[:, :-1], %s), %s)
"""
LINE = "--config-dir own dataset=ids model=transformer model.layers=1 model.width=8 model.heads=1"


def write_dataset(targets, keys):
    Path("own/dataset").mkdir(parents=True)
    Path("own/ids.py").write_text(SOURCE % (targets, keys))
    Path("own/dataset/ids.yaml").write_text("_target_: ids.Ids")


@pytest.mark.parametrize(
    ("targets", "keys"),
    [
        ("ids[:, 1:]", "vocabulary=512, next_token=True"),
        ("ids[:, 1:]", "vocabulary=512"),
        ("np.ma.masked_less(ids[:, 1:], 80)", "vocabulary=512"),
        ("ids[:, :0:-1]", "vocabulary=512, next_token=True"),
    ],
)
def test_the_head_has_an_output_for_each_id(train, targets, keys):
    write_dataset(targets, keys)
    run = train(f"{LINE} train.steps=1 optimizer=sgd optimizer.lr=1e-9")
    x = np.full((1, 8), 511)
    assert run.scores(x).shape == (1, 8, 512)
    assert run.predict(x).tolist() == run.scores(x).argmax(axis=2).tolist()
    assert run.results["val_perplexity"] == pytest.approx(512, rel=0.05)


def test_other_targets_are_still_classes(train):
    write_dataset("ids[:, :-1] % 3", "vocabulary=512")
    assert train(f"{LINE} train.steps=1").scores(np.zeros((1, 8), int)).shape == (1, 8, 3)


@pytest.mark.parametrize(
    ("targets", "keys", "message"),
    [
        ("ids[:, 1:] + 100", "vocabulary=512, next_token=True", "a token id from 0 to 511"),
        ("ids[:, 1:]", "next_token=True", "must also give `vocabulary`"),
    ],
)
def test_targets_that_are_no_token_ids_are_refused(train, targets, keys, message):
    write_dataset(targets, keys)
    with pytest.raises(Refusal, match=message):
        train(LINE)
