import numpy as np
import pytest

from learnlab.data.builtin.digits import Digits
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.data.normalization import fit_normalizer
from learnlab.errors import Refusal


class Numbered(Dataset):
    def read(self):
        return Stored(Split(np.arange(100.0)[:, None], np.array(["no", "yes"] * 50)))


def rows(split):
    return set(split.x[:, 0])


def test_splits_are_disjoint_and_follow_their_own_seed_alone():
    train, val, test, *_ = Numbered().load().splits
    assert [len(rows(split)) for split in (train, val, test)] == [72, 8, 20]
    assert len(rows(train) | rows(val) | rows(test)) == 100
    limited = Numbered(limit=10).load().splits
    assert rows(limited.train) < rows(train)
    assert (rows(limited.val), rows(limited.test)) == (rows(val), rows(test))
    assert rows(Numbered(validation=0).load().splits.test) == rows(test)
    assert rows(Numbered(split_seed=1).load().splits.test) != rows(test)
    assert Numbered().load().checksum == Numbered().load().checksum != Numbered(split_seed=1).load().checksum


def test_two_classes_become_signs():
    data = Numbered().load()
    assert (data.schema.task, data.schema.classes, data.schema.outputs) == ("binary", ("no", "yes"), 1)
    np.testing.assert_array_equal(data.splits.train.y, 2 * (data.splits.train.x[:, 0] % 2) - 1)
    digits, signs = Digits().load().splits.train.y, Digits(positive=(3, 8)).load().splits.train.y
    np.testing.assert_array_equal(signs == 1, np.isin(digits, (3, 8)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"positive": (11,)}, "11, which is not a class"),
        ({"positive": tuple(range(10))}, "leave out others"),
        ({"limit": 1}, "one class only"),
        ({"validation": 0.9999}, "leaves none"),
        ({"task": "regression", "positive": 1}, "task is regression"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(Refusal, match=message):
        Digits(**settings).load()


def test_normalization_is_by_channel_or_column_and_from_training_data():
    rng = np.random.default_rng(0)
    images = rng.integers(0, (256, 100, 10), (700, 9, 9, 3), np.uint8)
    fitted = fit_normalizer("standard", images)
    np.testing.assert_allclose(fitted.mean, (images / 255).mean(axis=(0, 1, 2)))
    np.testing.assert_allclose(fitted.scale, (images / 255).std(axis=(0, 1, 2)))

    table = np.column_stack([1e9 + rng.normal(size=50), np.full(50, 0.1)])
    np.testing.assert_allclose(fit_normalizer("standard", table).scale, [table[:, 0].std(), 1])

    splits = Numbered().load().splits
    np.testing.assert_allclose(splits.normalizer.mean, splits.train.x.mean(axis=0))

    unit = fit_normalizer("unit_norm", table)(np.array([[3.0, 4.0], [0.0, 0.0]]))
    np.testing.assert_allclose(unit, [[0.6, 0.8], [0, 0]], rtol=1e-6)
