"""The engine counts the passes through the model, whoever makes them."""

from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from support import SMALL

from learnlab.engine.cost import counted
from learnlab.interfaces.passes import model_pass
from learnlab.models.flops import matmul_flops


def loss(w):
    return jnp.sum(model_pass(jnp.sin(w), 6) ** 2)


def halved_until_small(w):
    return jax.lax.while_loop(lambda w: loss(w) > 0.01, lambda w: w / 2 + 0 * jax.grad(loss)(w), w)


def every_third(w):
    def turn(w, number):
        return jax.lax.cond(number % 3 == 0, jax.jit(jax.grad(loss)), lambda w: w, w), number

    return jax.lax.scan(turn, w, jnp.arange(7))


@pytest.mark.parametrize(
    ("function", "cost"),
    [
        (loss, 2),
        (jax.grad(loss), 6),
        (lambda w: jax.value_and_grad(loss)(w)[0], 2),  # the gradient is never used
        (jax.grad(lambda w: model_pass(w, 6).sum()), 6),
        (lambda w: jax.vmap(jax.grad(loss))(w + jnp.arange(5.0)[:, None]), 30),
        (lambda w: jax.lax.fori_loop(0, 4, lambda _, w: jax.grad(loss)(w), w), 24),
        (halved_until_small, 4 * 6 + 5 * 2),
        (every_third, 3 * 6),
        (lambda w: jax.checkpoint(halved_until_small)(w), 4 * 6 + 5 * 2),
    ],
)
def test_a_forward_pass_is_a_third_of_a_gradient(function, cost):
    w = jnp.ones(1)
    result, found = jax.jit(lambda w: counted(lambda: function(w)))(w)
    assert found == pytest.approx(cost)
    assert jax.tree.all(jax.tree.map(jnp.allclose, result, function(w)))


def test_trials_side_by_side_are_charged_apart():
    costs = jax.vmap(lambda w: counted(lambda: halved_until_small(w))[1])(jnp.array([[0.05], [0.15], [1.0]]))
    assert costs.tolist() == pytest.approx([2, 10, 34])


REGULARIZERS = """
import jax, jax.numpy as jnp
from learnlab.interfaces import Regularizer

class Searching(Regularizer):
    def perturb(self, batch, model, key):
        def ascend(x):
            return x + 0.01 * jnp.sign(jax.grad(lambda x: model.losses(batch._replace(x=x)).sum())(x))
        return batch._replace(x=ascend(ascend(ascend(batch.x))))

class Consistent(Regularizer):
    def example_penalty(self, batch, model, key):
        return jnp.square(model.scores(batch.x) - jax.lax.stop_gradient(model.scores(1 - batch.x))).mean(-1)

class Moved(Consistent):
    def example_penalty(self, batch, model, key):
        return super().example_penalty(batch._replace(x=batch.x / 2), model, key)
"""


# Without dropout, a call on the batch itself is the training pass.
@pytest.mark.parametrize(
    ("name", "cost"),
    [("Searching", 32 * 4), ("Consistent", 32 + round(32 / 3)), ("Moved", 64 + round(32 / 3))],
)
def test_a_regularizer_that_declares_nothing_is_charged(train, name, cost):
    Path("own.py").write_text(REGULARIZERS)
    run = train(f"{SMALL} train.steps=5 --config-dir . +regularizer.own._target_=own.{name}")
    assert run.metrics["grad_evals"].iloc[-1] == 5 * cost


def test_a_line_search_in_a_file_is_charged_as_optax_counts_it(train):
    Path("mine.py").write_text("import optax\ndef mine(lr=1.0): return optax.lbfgs(lr)")
    run = train(f"{SMALL} optimizer=mine.py train.steps=1 optimizer.lr=50")
    from learnlab.runs import checkpoints

    (tried,) = [
        own for name, own in checkpoints.latest(run.path).state.items() if "num_linesearch_steps" in name
    ]
    assert tried > 1 and run.metrics["grad_evals"].iloc[-1] == 32 * (1 + tried)


def test_flops_count_ragged_dots_and_each_scanned_layer():
    x, experts = jnp.ones((6, 4)), jnp.ones((5, 3, 4, 4))

    def layers(x):
        return jax.lax.scan(
            lambda x, own: (jax.lax.ragged_dot(x, own, jnp.array([1, 2, 3])), None), x, experts
        )

    assert matmul_flops(jax.make_jaxpr(layers)(x).jaxpr) == 5 * 2 * 6 * 4 * 4
