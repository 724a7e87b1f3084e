import numpy as np
import pandas as pd
import pytest

from learnlab.data.files.text import Text, words
from learnlab.errors import Refusal

LABELS = ["ham", "spam", "ham", "spam"]
MESSAGES = ['"See you, Zoë', "WIN win cash", 'NA you"', "cash; you"]
FRAME = pd.DataFrame({"kind": LABELS, "body": MESSAGES})
TABS = "".join(f"{label}\t{message}\n" for label, message in zip(LABELS, MESSAGES, strict=True))
WORDS = ("cash", "na", "see", "win", "you", "zoë")
COUNTS = np.array([[0, 0, 1, 0, 1, 1], [1, 0, 0, 2, 0, 0], [0, 1, 0, 0, 1, 0], [1, 0, 0, 0, 1, 0]])
ORDER = np.random.RandomState(0).permutation(4)


def load(path, **keys):
    return Text(**{"path": path, "validation": 0, "test": 0} | keys).load()


@pytest.mark.parametrize(
    "text",
    [
        TABS,
        "\ufeffMessages\r\n\r\nlabel\ttext\r\n" + TABS.replace("\n", "\r\n"),
        FRAME.to_csv(index=False),
        FRAME.to_csv(index=False, header=False),
        FRAME[["body", "kind"]].to_csv(index=False, sep=";"),
        FRAME.replace("WIN win", "WIN\nwin", regex=True).to_csv(index=False, sep="\t"),
    ],
)
def test_forms_of_the_same_messages(write, encode, text):
    data = load(write(text), features="counts")
    assert (data.encoding["words"], data.schema.classes) == (WORDS, ("ham", "spam"))
    np.testing.assert_array_equal(data.splits.train.x, COUNTS[ORDER])
    np.testing.assert_array_equal(data.splits.train.y, np.array([-1, 1, -1, 1])[ORDER])
    np.testing.assert_array_equal(encode(data, "data.csv"), COUNTS)


@pytest.mark.parametrize("training", [TABS, FRAME.to_csv(index=False)])
def test_new_messages(write, encode, training):
    data = load(write(training))
    for source in (
        MESSAGES,
        FRAME,
        FRAME["body"],
        write("\n".join(MESSAGES), "lines.txt"),
        write(TABS, "labelled"),
        write(FRAME[["body", "kind"]].to_csv(index=False, header=False), "swapped.csv"),
        write(FRAME[["body"]].to_csv(index=False, header=["Text"]), "named.csv"),
        write(FRAME[["body"]].to_csv(index=False, header=False), "bare.csv"),
    ):
        np.testing.assert_array_equal(encode(data, source), COUNTS > 0)
    assert not encode(data, ["unheard of", ""]).any()
    with pytest.raises(Refusal, match="put it in a list"):
        encode(data, "win cash " * 100)
    with pytest.raises(Refusal, match=r"lacks a column|cannot be matched"):
        encode(data, write("id,day,sms\n1,2,win\n2,2,cash\n"))
    with pytest.raises(Refusal, match="Message 2"):
        encode(data, ["win", None])


def test_the_vocabulary_is_capped_and_from_the_training_split(write):
    assert load(write(TABS), vocabulary=2).encoding["words"] == ("cash", "you")
    data = load(write("".join(f"{i % 2}\tw{i}\n" for i in range(10))), test=0.3)
    assert data.schema.shape == (7,)
    assert not data.splits.test.x.any()
    with pytest.raises(Refusal, match=r"lower dataset.vocabulary"):
        load(write("".join(f"{i % 2}\tw{i}\n" for i in range(500))), max_gb=1e-4)


def test_words_in_other_scripts():
    assert words("STRASSE Straße, हिन्दी 你好ok") == ["strasse", "strasse", "हिन्दी", "你", "好", "ok"]


def test_the_sms_collection(real_file, encode):
    path = real_file("sms/SMSSpamCollection")
    data = Text(path=path).load()
    y = np.concatenate([split.y for split in data.splits[:3]])
    assert (len(y), np.sum(y == 1), data.schema.classes) == (5574, 747, ("ham", "spam"))
    assert len(encode(data, path)) == 5574
