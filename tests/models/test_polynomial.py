import jax
import numpy as np
import pytest

from learnlab.interfaces import Schema
from learnlab.lectures.geco.polynomial import Polynomial
from learnlab.models.network import make_network

SCHEMA = Schema(task="multiclass", shape=(2, 2, 1), classes=(0, 1, 2), pixel_max=255)


@pytest.mark.parametrize("depth", [2, 3])
def test_is_its_polynomial_and_needs_only_squares(depth):
    network = make_network(Polynomial(depth=depth, width=5, init_scale=1.0), SCHEMA, "float32")
    rng, shapes = np.random.default_rng(0), jax.eval_shape(network.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype("f"), shapes)
    x = rng.normal(size=(7, 4)).astype("f")

    def times(p, q):
        return ((p + q) ** 2 - (p - q) ** 2) / 4

    u, *rest = (x @ factor["kernel"] + factor.get("bias", 0) for factor in params["factors"].values())
    units = times(times(u, rest[0]), times(rest[1], 1)) if rest else u**2
    expected = x @ params["affine"]["kernel"] + params["affine"]["bias"] + units @ params["output"]["kernel"]
    np.testing.assert_allclose(network.scores(params, {}, x.reshape(7, 2, 2, 1)), expected, atol=1e-3)


@pytest.mark.parametrize("depth", [2, 3])
def test_the_default_optimizer_learns_a_parity_of_its_degree(train, depth):
    line = f"model=polynomial model.depth={depth} dataset=parity dataset.dim=8 dataset.rows=4000"
    assert train(f"{line} dataset.bits={depth} model.init_scale=1").results["test_accuracy"] == 1
