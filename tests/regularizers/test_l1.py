import jax
import numpy as np
import optax
import pytest
from sklearn.linear_model import Lasso
from support import flat

from learnlab import Refusal
from learnlab.data.synthetic.teacher import Teacher
from learnlab.regularizers.l1 import L1
from learnlab.regularizers.l1_ball import L1Ball

LINEAR = (
    "dataset=teacher dataset.dim=10 dataset.units=3 dataset.rows=200 dataset.validation=0 model=linear "
    "train.batch_size=full train.precision=float64 train.steps=2000 train.eval_every=2000"
)


@pytest.fixture(scope="module")
def lasso():
    """The bias and weights that minimize the risk + 0.1 |w|_1, and that risk."""
    teacher = Teacher(kind="relu", units=3, dim=10, rows=200, test_rows=1, data_seed=0, random_labels=False)
    x, y = teacher.read().train
    x = np.column_stack([np.ones(200), x])
    w = Lasso(0.1, fit_intercept=False, tol=1e-14).fit(x, y).coef_
    assert 1 < np.count_nonzero(w) < 10
    return w, np.mean((x @ w - y) ** 2) / 2


def test_l1_covers_every_parameter_and_leaves_zeros_alone():
    value, gradient = jax.value_and_grad(L1(weight=0.5).penalty)({"b": -3.0, "w": np.array([2.0, 0.0])})
    assert value == 2.5
    assert flat(gradient).tolist() == [-0.5, 0.5, 0]


def test_l1_approaches_the_lasso(train, lasso):
    run = train(f"{LINEAR} optimizer=gd schedule=cosine regularizer=l1 regularizer.l1.weight=0.1")
    np.testing.assert_allclose(flat(run.params), lasso[0], atol=1e-4)
    assert run.results["objective"] == pytest.approx(lasso[1] + 0.1 * abs(lasso[0]).sum(), abs=1e-6)


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov"])
def test_the_ball_of_the_lassos_norm_gives_the_lasso(train, lasso, method):
    radius = abs(lasso[0]).sum()
    run = train(f"{LINEAR} optimizer={method} regularizer=l1_ball regularizer.l1_ball.radius={radius}")
    np.testing.assert_allclose(flat(run.params), lasso[0], atol=1e-9)
    np.testing.assert_array_equal(flat(run.params) == 0, lasso[0] == 0)


@pytest.mark.parametrize("radius", [1e-9, 0.5, 15.0, 1e3])
def test_each_neuron_is_projected_as_optax_does_it(radius):
    rng = np.random.default_rng(0)
    layer = {"kernel": rng.normal(size=(3, 3, 2, 6)).astype("f"), "bias": rng.normal(size=6).astype("f")}
    layer["kernel"][..., 0], layer["kernel"][..., 1] = 0, 1  # zeros, and ties
    found = L1Ball(radius=radius).project({"block": {0: layer}, "norm": {"scale": 9.0, "bias": 9.0}})
    expected = jax.vmap(lambda w: optax.projections.projection_l1_ball(w, radius), -1, -1)(layer)
    np.testing.assert_allclose(flat(found["block"]), flat(expected), atol=1e-6)
    assert found["norm"] == {"scale": 9.0, "bias": 9.0}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"regularizer=l1_ball optimizer={name}", "constraint") for name in ("adam", "acc_sgd", "muon")),
        ("regularizer=l1_ball optimizer=sgd dataset=quadratic", "has no examples"),
        ("regularizer=l1 dataset=quadratic", "has no examples"),
    ],
)
def test_refusals(train, line, message):
    with pytest.raises(Refusal, match=message):
        train(line)
