"""Modules with state and random streams, against a plain NNX loop."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from support import OWN, assert_identical, command, flat, trial_of

import learnlab
from learnlab.errors import Refusal

DATA = "dataset.limit=96 dataset.normalize=none train.batch_size=16"
COMMON = f"{OWN} model=own {DATA} train.running_statistics=true"
MOMENTUM = "optimizer=momentum optimizer.lr=0.1 optimizer.beta=0.9"
LAYERS = ["dropout", "gru", "spectral", "batch_norm"]


def folded(*numbers):
    key = jax.random.key(0)
    for number in numbers:
        key = jax.random.fold_in(key, number)
    return key


def plain_loop(kind, model, schema, x, y):
    """One epoch on the batches and keys that docs/extending.md gives."""
    module = model.module(schema, nnx.Rngs(folded(0)))
    optimizer = nnx.Optimizer(module, optax.sgd(0.1, 0.9), wrt=nnx.Param)

    @nnx.jit
    def step(module, optimizer, x, y, key):
        if kind == "dropout":
            module.middle.rngs.key[...] = key
            module.middle.rngs.count[...] *= 0
        weights = nnx.clone(nnx.state(module, nnx.Param))
        gradient = nnx.grad(
            lambda module, told: optax.softmax_cross_entropy_with_integer_labels(
                module(x, **told, **({"train": True} if kind == "told" else {})), y
            ).mean()
        )(module, {"rngs": nnx.Rngs(key)} if kind in ("told", "sequential") else {})
        nnx.update(module, weights)  # Flax's SpectralNorm writes the normalized weights over the real ones
        optimizer.update(module, gradient)

    module.train()
    for number, rows in enumerate(np.random.RandomState([0, 2, 0]).permutation(96).reshape(-1, 16)):
        step(module, optimizer, x[rows], y[rows], folded(3, number, 2**16, 0))
        nnx.pop(module, nnx.Intermediate)
    module.eval()
    return module


@pytest.mark.parametrize("kind", [*LAYERS, "counting", "told", "sequential"])
def test_training_and_predicting_match_a_plain_loop(train, kind):
    line = f"{COMMON} model.kind={kind} {MOMENTUM} train.epochs=1"
    run, problem = train(line), trial_of(line).problem
    x, y = problem.data.train
    module = plain_loop(kind, problem.network.model, problem.schema, x, y)
    np.testing.assert_allclose(
        flat(run.params), flat(nnx.to_pure_dict(nnx.state(module, nnx.Param))), atol=2e-6
    )
    scores = module(x, rngs=nnx.Rngs(0)) if kind == "told" else module(x)
    np.testing.assert_allclose(run.scores(x), scores, atol=1e-5)
    loss = optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()
    assert run.results["train_loss"] == pytest.approx(float(loss), rel=1e-5)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.long
def test_each_passes_the_contract_suite(kind):
    result = command(f"check {OWN} model=own model.kind={kind} train.running_statistics=true")
    assert (result.returncode, result.stdout.count("ok  ")) == (0, 4), result.stdout


def test_state_resumes_from_a_folder_in_a_sweep_under_an_optimizer_that_knows_nothing_of_it(train):
    line = f"-m {COMMON} model.kind=counting optimizer=acc_sgd seed=0,1 train.width=2"
    stopped, whole = train(f"{line} train.steps=4"), train(f"{line} train.steps=9")
    learnlab.resume(stopped[0].path.parent, steps=9, trust=True, quiet=True)
    for run, expected in zip(stopped, whole, strict=True):
        assert_identical(run := learnlab.load(run.path, trust=True), expected)
        assert run.checkpoint.model["statistics/middle/calls"] == 9


def test_spectral_norm_bounds_the_layer_that_predicts(train):
    run = train(f"{COMMON} model.kind=spectral {MOMENTUM} train.epochs=5")
    assert np.linalg.norm(run.params["first"]["layer_instance"]["kernel"], 2) > 1.2
    slopes = jax.jacobian(lambda x: run.predictor(x[None])[0])(jnp.zeros((8, 8, 1))).reshape(10, 64)
    assert np.linalg.norm(np.linalg.pinv(run.params["last"]["kernel"].T) @ slopes, 2) < 1.05


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("kind=dropout", "draws random numbers"),
        ("kind=told", "draws random numbers"),
        ("kind=spectral", "state changes"),
        ("kind=batch_norm", "batch norm ties"),
        ("kind=gru", None),  # it has a stream, on which its scores do not depend
        ("rate=0", None),
    ],
)
def test_a_finite_sum_method_refuses_a_model_whose_losses_are_not_fixed(setting, reason):
    line = f"{COMMON} model.{setting} optimizer=svrg optimizer.lr=0.1"
    if reason is None:
        assert trial_of(line).period == 6
    else:
        with pytest.raises(Refusal, match=f"optimizer=svrg needs .*{reason}"):
            trial_of(line)


@pytest.mark.parametrize(("kind", "is_given"), [("hooked", True), ("told", False), ("sequential", False)])
def test_a_second_argument_gets_hidden_only_if_the_module_calls_it(kind, is_given):
    assert trial_of(f"{COMMON} model.kind={kind}").problem.network.has_hidden_layer == is_given


def test_the_optax_transformation_serves_an_nnx_optimizer():
    module, transformation = nnx.Linear(2, 1, rngs=nnx.Rngs(0)), learnlab.acc_sgd(0.1, 0.3)
    params = nnx.to_pure_dict(nnx.state(module, nnx.Param))
    optimizer, state = nnx.Optimizer(module, transformation, wrt=nnx.Param), transformation.init(params)
    for _ in range(3):  # the gradient of |w|^2 / 2 is w
        optimizer.update(module, nnx.clone(nnx.state(module, nnx.Param)))
        updates, state = transformation.update(params, state, params)
        params = optax.apply_updates(params, updates)
    for held in (optimizer, optimizer.opt_state):
        nnx.update(best := nnx.clone(module), learnlab.eval_params(held, nnx.state(module, nnx.Param)))
        np.testing.assert_allclose(best.kernel[...], state.x["kernel"], rtol=1e-6)
    assert not np.allclose(best.kernel[...], module.kernel[...])
    with pytest.raises(Refusal, match="lr must be a number, not a schedule"):
        learnlab.acc_sgd(optax.constant_schedule(0.1), 0.3)
