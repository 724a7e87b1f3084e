import math

import numpy as np
import pytest
from scipy.special import expit

from learnlab import Refusal
from learnlab.theory.networks import Affine, Network
from learnlab.theory.sigmoid import chebyshev_network, interpolant, to_squares

# For each reach, the degree, hidden layers and hidden units at errors of 1e-2, 1e-4, 1e-6 and 1e-8.
SIZES = {
    1: [(1, 0, 0), (5, 3, 17), (7, 3, 20), (9, 4, 35)],
    2: [(3, 2, 8), (7, 3, 20), (11, 4, 38), (15, 4, 44)],
    4: [(5, 3, 17), (13, 4, 41), (19, 5, 74), (25, 5, 83)],
    8: [(11, 4, 38), (23, 5, 80), (35, 6, 146), (47, 6, 164)],
    16: [(21, 5, 77), (45, 6, 161), (69, 7, 293), (93, 7, 329)],
}
Z = np.linspace(-1, 1, 2001)[:, None]


def sigmoid_network(widths, norm):
    rng = np.random.default_rng(0)
    rows = [rng.normal(size=(widths[k + 1], widths[k] + 1)) for k in range(len(widths) - 1)]
    return Network([Affine.from_rows(norm * w / abs(w).sum(axis=1, keepdims=True)) for w in rows], "sigmoid")


@pytest.mark.parametrize("reach", SIZES)
def test_one_neuron(reach):
    for error, expected in zip([1e-2, 1e-4, 1e-6, 1e-8], SIZES[reach], strict=True):
        coefficients = interpolant(reach, error)
        network = chebyshev_network(coefficients)
        assert (len(coefficients) - 1, network.depth - 1, network.hidden_units) == expected
        assert abs(network(Z) - expit(reach * Z)).max() <= error
        assert abs(expected[0] - math.log(1 / error) / math.asinh(math.pi / reach)) < 3


@pytest.mark.parametrize("degree", [1, 2, 3, 8, 13])
def test_the_layers_compute_chebyshev_polynomials(degree):
    network = chebyshev_network(np.eye(degree + 1)[degree])
    np.testing.assert_allclose(network(Z), np.cos(degree * np.arccos(Z)), atol=1e-12)


@pytest.mark.parametrize(("norm", "units"), [(4, 38), (8, 83)])  # degrees 11 and 25
def test_whole_networks(norm, units):
    network = sigmoid_network([10, 10, 10, 1], norm)
    squares = to_squares(network, 1e-3)
    x = np.random.default_rng(1).uniform(-1, 1, (500, 10))
    x = np.vstack([x, np.sign(x), np.sign(network.layers[0].kernel.T)])
    assert squares.activation == "square"
    assert squares.hidden_units == 20 * units
    assert 1e-6 < abs(squares(x) - network(x)).max() <= 1e-3


@pytest.mark.parametrize(
    ("widths", "norm", "error"), [([3, 2], 5, 1e-3), ([3, 4, 2], 0.3, 0.1), ([2, 3, 1, 4, 2], 6, 1e-7)]
)
def test_other_shapes(widths, norm, error):
    network, x = sigmoid_network(widths, norm), np.random.default_rng(1).uniform(-1, 1, (200, widths[0]))
    assert abs(to_squares(network, error)(x) - network(x)).max() <= error


def test_the_polynomial_explodes_outside_its_interval():
    assert abs(chebyshev_network(interpolant(8, 3e-5))([[1.5]])) > 1e5


def test_a_network_trained_in_the_l1_ball_converts(train):
    run = train(
        "dataset=parity dataset.dim=4 dataset.bits=1 dataset.rows=256 model.hidden=[5] "
        "model.activation=sigmoid optimizer=momentum regularizer=l1_ball regularizer.l1_ball.radius=4"
    )
    x = np.random.default_rng(0).uniform(-1, 1, (100, 4))
    squares = to_squares(Network.from_mlp(run.params, "sigmoid"), 1e-3)
    assert squares.hidden_units <= 5 * 38
    np.testing.assert_allclose(squares(x), run.scores(x), atol=1e-3)


@pytest.mark.parametrize(
    ("widths", "norm", "error", "message"),
    [
        ([2, 2, 1], 4, 0, "positive"),
        ([2, 2, 1], 4, 1e-14, "Allow more error"),
        ([2, 2, 1], np.nan, 1e-3, "not all finite"),
        ([2, 2, 1], 1000, 1e-3, "degree above"),
        ([2, 2000, 1], 4, 1e-3, "weights, and the limit"),
    ],
)
def test_refusals(widths, norm, error, message):
    with pytest.raises(Refusal, match=message):
        to_squares(sigmoid_network(widths, norm), error)
