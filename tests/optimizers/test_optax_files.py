"""Each optimizer and wrapper of optax and optax.contrib, in a user's file, against a plain optax loop."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from plain_loops import NETWORK, start_and_batches
from support import SMALL, flat

from learnlab.errors import Refusal
from learnlab.optimizers.first_order.by_name import factories
from learnlab.studies.search import search_space

PROBLEM, STEPS = f"{NETWORK} train.precision=float64", 12
FREE = "optax.contrib.schedule_free_adamw(lr)"
BODIES = {
    name: f"optax.{'' if hasattr(optax, name) else 'contrib.'}{name}(lr{', key=0' * (name == 'noisy_sgd')})"
    for name in factories()
} | {
    "lookahead": "optax.lookahead(optax.adam(lr), 5, 0.5)",
    "mechanize": "optax.contrib.mechanize(optax.adam(lr))",
    "schedule_free": "optax.contrib.schedule_free(optax.rmsprop(lr), lr)",
    "sam": "optax.contrib.sam(optax.adam(lr), optax.sgd(0.05))",
    "opaque_sam": "optax.contrib.sam(optax.adam(lr), optax.sgd(0.05), opaque_mode=True)",
    "multi_steps": "optax.MultiSteps(optax.adam(lr), 3)",
    "plateau": "optax.chain(optax.adam(lr), optax.contrib.reduce_on_plateau(patience=1))",
    "backtracking": "optax.chain(optax.sgd(100 * lr), optax.scale_by_backtracking_linesearch(9))",
    "dpsgd": "optax.contrib.dpsgd(lr, 1.0, 0.1, 0)",
}
AWKWARD = ("lbfgs", "lookahead", "opaque_sam", "sophia", "schedule_free_sgd", "dpsgd")


def write(body):
    header = "import jax, optax\nfrom learnlab.optimizers.accelerated.transformations import acc_sgd\n"
    Path("mine.py").write_text(f"{header}def mine(lr=0.01, *, roles=None): return {body}")
    return runpy.run_path("mine.py")["mine"]


def loss(params, x, y):
    for number, (bias, kernel) in enumerate(zip(params[::2], params[1::2], strict=True)):
        x = (jnp.tanh(x) if number else x) @ kernel + bias
    return optax.softmax_cross_entropy_with_integer_labels(x, y).mean()


def plain_loop(name, made, params, batches):
    """As optax's documentation has each used."""

    @jax.jit
    def step(params, state, x, y):
        def objective(own):
            return loss(own, x, y)

        value, grad = jax.value_and_grad(objective)(getattr(params, "fast", params))
        searching = {"value": value, "grad": grad, "value_fn": objective}
        extras = {
            **dict.fromkeys(("lbfgs", "backtracking"), searching),
            **{name: {"value": value} for name in ("polyak_sgd", "momo", "momo_adam", "plateau")},
            "sophia": {"obj_fn": objective},
            "opaque_sam": {"grad_fn": lambda own, _: jax.grad(objective)(own)},
        }
        updates, state = made.update(grad, state, params, **extras.get(name, {}))
        return optax.apply_updates(params, updates), state

    params = optax.LookaheadParams.init_synced(params) if name == "lookahead" else params
    key = jax.random.fold_in(jax.random.key(0), 1)  # a random optimizer follows the run's seed
    state = jax.tree.map(lambda own: key if jnp.asarray(own).dtype == key.dtype else own, made.init(params))
    for x, y in batches:
        params, state = step(params, state, x, y)
    if name.startswith("schedule_free"):
        return optax.contrib.schedule_free_eval_params(state, params)
    return getattr(params, "slow", params)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.long if name in AWKWARD else pytest.mark.slow) for name in BODIES],
)
def test_it_follows_a_plain_loop(train, name):
    make, line = write(BODIES[name]), f"{PROBLEM} train.steps={STEPS} optimizer=mine.py"
    if name == "dpsgd":
        with pytest.raises(Refusal, match="each example's gradient"):
            train(line)
        return
    start, batches = start_and_batches(PROBLEM, STEPS)
    with jax.enable_x64(True):
        expected = flat(plain_loop(name, make(), list(map(jnp.asarray, start)), batches))
    moved = np.linalg.norm(expected - flat(start))
    assert np.linalg.norm(flat(train(line).params) - expected) <= 1e-5 * moved != 0


@pytest.mark.parametrize("inner", [FREE, "acc_sgd(lr, 1.0)"])
@pytest.mark.parametrize(
    "wrapper",
    [
        "optax.chain(optax.clip_by_global_norm(1e9), {0})",
        "optax.partition({{'hidden': {0}, 'head': {0}, 'vector': {0}}}, roles)",
        "optax.apply_if_finite(optax.flatten({0}), 3)",
    ],
    ids=["chain", "partition", "flatten"],
)
def test_the_evaluation_iterate_is_found_inside_a_wrapper(train, inner, wrapper):
    line, runs = f"{SMALL} train.steps=16 optimizer=mine.py optimizer.lr=0.1", []
    line += " optimizer.lr_scale.head=0.3" * (inner == FREE and "flatten" not in wrapper)
    for body in (inner, wrapper.format(inner)):
        write(body)
        runs.append(flat(train(line).params))
    np.testing.assert_allclose(*runs, atol=1e-5)


def test_a_method_that_covers_some_roles_leaves_the_others_as_they_are(train):
    write(f"optax.partition({{'hidden': optax.sgd(0), 'head': {FREE}, 'vector': optax.sgd(0)}}, roles)")
    early, late = (train(f"{SMALL} train.steps={steps} optimizer=mine.py").params for steps in (1, 9))
    assert np.count_nonzero(flat(early) != flat(late)) == 16 * 10


@pytest.mark.parametrize(
    ("argument", "low", "high"),
    [("b1=0.995", 0.5, 0.995), ("momentum=0", 0, 0.99), ("b2=0.8", 0.8, 0.999), ("weight_decay=0.0", 0, 1)],
)
def test_the_inferred_range_holds_the_default(argument, low, high):
    from learnlab.optimizers.from_file.loader import option

    Path("mine.py").write_text(f"def mine(lr, {argument}, beta=10.0, betas=(0.3, 0.9999)): ...")
    found = search_space({"optimizer": option(Path("mine.py").absolute(), None)})
    space = {key.removeprefix("optimizer."): span for key, span in found.items()}
    span = space[argument.partition("=")[0]]
    assert (span.value(0), span.value(1)) == (low, high) and "beta" not in space
    assert space["beta1"].low == 0.3 and space["beta2"].high == 0.9999
    if "decay" in argument:
        assert 0.02 < span.value(0.5) < 0.04  # and it is still a log scale
