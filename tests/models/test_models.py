import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.signal import correlate
from support import SMALL

from learnlab.data.builtin.digits import Digits
from learnlab.interfaces import Schema
from learnlab.models.cnn import Cnn, _averages
from learnlab.models.mlp import Mlp
from learnlab.models.network import make_network
from learnlab.models.resnet import ResNet

SCHEMA = Schema(task="multiclass", shape=(7, 6, 2), classes=(0, 1, 2), pixel_max=255)
X = np.random.default_rng(0).normal(size=(5, 7, 6, 2)).astype("f")
NUMPY_ACTIVATIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "clamped_relu": lambda z: np.minimum(np.maximum(z, 0), 1),
    "square": lambda z: z * z,
}


def random_network(model):
    network = make_network(model, SCHEMA, "float32")
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(network.init, jax.random.key(0))
    return network, jax.tree.map(lambda leaf: 0.3 * rng.normal(size=leaf.shape).astype("f"), shapes)


def affine(layer, x):
    return x.reshape(len(x), -1) @ layer["kernel"] + layer["bias"]


@pytest.mark.parametrize("name", NUMPY_ACTIVATIONS)
def test_mlp_matches_numpy(name):
    network, params = random_network(Mlp(hidden=(4,), activation=name, init_scale=1.0))
    expected = affine(params["layers"][1], NUMPY_ACTIVATIONS[name](affine(params["layers"][0], X)))
    np.testing.assert_allclose(network.scores(params, {}, X), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("pool", "reduce"), [("average", np.mean), ("max", np.max)])
def test_cnn_matches_scipy(pool, reduce):
    model = Cnn(channels=(3,), kernel=3, pool=pool, hidden=(), activation="relu", init_scale=1.0)
    network, params = random_network(model)
    layer, padded = params["convolutions"][0], np.pad(X, ((0, 0), (1, 1), (1, 1), (0, 0)))
    maps = np.concatenate([correlate(padded, layer["kernel"][None, ..., c], "valid") for c in range(3)], -1)
    maps = np.maximum(maps + layer["bias"], 0)
    pooled = reduce([maps[:, i:6:2, j::2] for i in (0, 1) for j in (0, 1)], axis=0)
    expected = affine(params["head"]["layers"][0], pooled)
    np.testing.assert_allclose(network.scores(params, {}, X), expected, rtol=1e-4, atol=1e-5)


def test_average_pooling_has_the_same_values_under_differentiation_and_the_right_derivatives():
    windows = np.random.default_rng(0).normal(size=(2, 3, 2, 4, 2, 5))
    with jax.enable_x64():
        check_grads(lambda w: _averages(w**2) ** 2, (windows,), order=2, eps=1e-6)


def test_batch_norm_predicts_each_example_alone_with_the_statistics_it_measured():
    network, params = random_network(ResNet(channels=(3, 4), blocks=1))
    statistics = jax.jit(network.statistics)(params, X)
    scores = jax.jit(network.scores)
    in_training = jax.jit(lambda: network.train_scores(params, X, lambda a: a))()
    np.testing.assert_allclose(scores(params, statistics, X), in_training, atol=1e-5)
    np.testing.assert_allclose(scores(params, statistics, X[:1]), in_training[:1], atol=1e-5)


@pytest.mark.parametrize(
    "line",
    [
        "model=linear",
        "model=cnn model.channels=[8] model.hidden=[] optimizer=muon",
        "model=resnet model.channels=[8,16] model.blocks=1 train.batch_size=32 train.epochs=4",
        f"{SMALL} train.precision=bfloat16",
        f"{SMALL} loss=hinge",
    ],
)
def test_trains_and_the_saved_model_has_the_reported_accuracy(train, line):
    run = train(f"train.epochs=10 {line}")
    assert run.results["test_accuracy"] > 0.85
    test = Digits().load().splits.test
    assert np.mean(run.predict(test.x) == test.y) == run.results["test_accuracy"]


def test_precisions_differ_by_their_rounding_alone(train):
    runs = train(f"-m {SMALL} train.steps=8 train.precision=float64,float32,bfloat16")
    exact, single, half = (run.results["objective"] for run in runs)
    assert 0 < abs(single - exact) < 1e-5 < abs(half - exact) < 5e-2
    assert [run.params["layers"]["0"]["bias"].dtype for run in runs] == ["float64", "float32", "float32"]
    assert not jax.config.jax_enable_x64
