import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import trial_of

from learnlab.engine.profile import profile
from learnlab.models import convolution


@pytest.mark.parametrize(("size", "stride", "count"), [(3, 1, 6), (2, 1, 5), (1, 2, 4), (3, 2, 6), (7, 2, 1)])
def test_derivatives_of_every_order_equal_those_of_xlas_convolution(monkeypatch, size, stride, count):
    monkeypatch.setattr(convolution, "BLOCK_VALUES", 2000)
    rng = np.random.default_rng(size)
    point = rng.normal(size=(count, 6, 5, 2)), rng.normal(size=(size, size, 2, 3))

    def derivatives(convolve, point):
        def value(point):
            return jnp.sum(jnp.sin(convolve(*point, stride)))

        def sharpness(point):
            return sum(jnp.sum(part**2) for part in jax.grad(value)(point))

        return jax.grad(value)(point), jax.jvp(value, (point,), (point,)), jax.grad(sharpness)(point)

    with jax.enable_x64():
        found, expected = (
            jax.tree.leaves(jax.jit(derivatives, static_argnums=0)(convolve, point))
            for convolve in (convolution._with_quick_derivatives, convolution._plain)
        )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("model", ["cnn", "resnet model.blocks=1"])
def test_our_own_models_can_step_inside_a_loop(model):
    costs = profile(trial_of(f"model={model}").signature)
    assert (costs.convolves, costs.slow_in_loops) == (True, False)
