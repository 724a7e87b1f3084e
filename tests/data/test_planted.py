import itertools

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from learnlab import Refusal
from learnlab.data.synthetic.halfspaces import Halfspaces
from learnlab.data.synthetic.parity import Parity
from learnlab.data.synthetic.teacher import Teacher

COMMON = {"rows": 4000, "test_rows": 1000, "dim": 6, "data_seed": 0, "random_labels": False}
KINDS = [(Teacher, {"kind": "square", "units": 3}), (Parity, {"bits": 3}), (Halfspaces, {"count": 2})]


def read(cls, **settings):
    return cls(**COMMON | settings).read()


@pytest.mark.parametrize(("kind", "degree"), [("square", 2), ("cubic", 3)])
def test_polynomial_teachers_have_their_degree_on_the_sphere(kind, degree):
    train, test, task, *_ = read(Teacher, kind=kind, units=3)
    assert task == "regression"
    np.testing.assert_allclose(np.linalg.norm(train.x, axis=1), 1, atol=1e-6)

    def error(degree):
        seen, unseen = (PolynomialFeatures(degree).fit_transform(s.x.astype(float)) for s in (train, test))
        return np.mean((unseen @ np.linalg.lstsq(seen, train.y)[0] - test.y) ** 2) / test.y.var()

    assert error(degree) < 1e-12
    assert error(degree - 1) > 0.01


def test_a_relu_teacher_of_one_unit_is_a_standardized_ramp():
    x, y = read(Teacher, kind="relu", units=1).train
    np.testing.assert_allclose([y.mean(), y.var()], [0, 1], atol=1e-12)
    np.testing.assert_allclose(np.cov(x.T), np.eye(6), atol=0.08)
    values, counts = np.unique(y, return_counts=True)
    rise = y - values[counts.argmax()]
    w = np.linalg.lstsq(x[rise != 0].astype(float), abs(rise[rise != 0]))[0]
    np.testing.assert_allclose(np.maximum(x @ w, 0), abs(rise), atol=1e-9)


def test_a_teacher_splits_into_equal_classes():
    assert read(Teacher, kind="relu", units=4, task="classification").train.y.sum() == 0


def test_parity_is_the_product_of_exactly_one_subset():
    train, test, *_ = read(Parity, bits=3)
    x, y = np.r_[train.x, test.x], np.r_[train.y, test.y]
    assert set(x.ravel()) == {-1, 1}
    subsets = [list(s) for size in range(7) for s in itertools.combinations(range(6), size)]
    assert [len(s) for s in subsets if np.array_equal(x[:, s].prod(axis=1), y)] == [3]


@pytest.mark.parametrize("count", [1, 2, 6])
def test_halfspaces_are_balanced_and_their_positives_convex(count):
    dataset = Halfspaces(**COMMON, count=count)
    x, y = dataset.read().train
    assert abs(y.mean()) < 0.05
    rule, positives = dataset.rule(np.random.RandomState([0, 0])), x[y > 0]
    assert (rule((positives[1:] + positives[:-1]) / 2) > 0).all()


@pytest.mark.parametrize(("cls", "own"), KINDS)
def test_random_labels_keep_the_inputs_and_lose_the_rule(cls, own):
    real, random = read(cls, **own), read(cls, **own, random_labels=True)
    for one, other in zip(real[:2], random[:2], strict=True):
        np.testing.assert_array_equal(one.x, other.x)
        assert abs(np.corrcoef(one.y, other.y)[0, 1]) < 0.1
    assert sorted([*real.train.y, *real.test.y]) == sorted([*random.train.y, *random.test.y])


@pytest.mark.parametrize(("cls", "own"), KINDS)
def test_more_rows_keep_the_rule_and_another_seed_does_not(cls, own):
    few, many = read(cls, **own, rows=100), read(cls, **own)
    np.testing.assert_array_equal(few.train.x, many.train.x[:100])
    np.testing.assert_array_equal(few.test.y, many.test.y)
    assert not np.array_equal(few.test.y, read(cls, **own, data_seed=1).test.y)


def test_a_network_generalizes_from_halfspaces_and_not_from_random_labels(train):
    line = "-m dataset=halfspaces model.hidden=[32] optimizer=adam optimizer.lr=0.01"
    real, random = train(f"{line} dataset.random_labels=false,true")
    assert real.results["test_accuracy"] > 0.95
    assert random.results["train_accuracy"] < 0.65
    assert abs(random.results["test_accuracy"] - 0.5) < 0.03


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset=parity dataset.bits=31", "exceeds dataset.dim"),
        ("dataset=halfspaces dataset.count=31", "do not fit"),
        ("dataset=teacher dataset.rows=1000000000", "Lower dataset.rows"),
        ("dataset=teacher dataset.units=1000000000", "the limit is"),
    ],
)
def test_refusals(train, line, message):
    with pytest.raises(Refusal, match=message):
        train(line)
