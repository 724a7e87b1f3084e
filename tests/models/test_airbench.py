import os

import jax
import numpy as np
import pytest
from support import process, trial_of

import learnlab

LINE = "model=airbench model.channels=[8,8] dataset.limit=512"


def test_its_first_layer_whitens_patches_and_gets_no_gradient():
    problem, key = trial_of(LINE).problem, jax.random.key(0)
    params, batch = problem.init(key), problem.batch(None)
    x = problem.data.normalizer(batch.x)
    axes = ("NHWC", "HWIO", "NHWC")
    out = jax.lax.conv_general_dilated(
        x, params["whitening"]["kernel"], (1, 1), "VALID", dimension_numbers=axes
    )
    rows = np.reshape(out, (-1, 8))
    np.testing.assert_allclose(rows.T @ rows / len(rows), np.kron([[1, -1], [-1, 1]], np.eye(4)), atol=0.02)
    gradient = jax.grad(problem.loss)(params, batch, key)["whitening"]
    assert not gradient["kernel"].any() and gradient["bias"].any()


def test_flips_are_averaged_in_evaluation_alone():
    plain, averaging = (trial_of(f"{LINE} model.average_flips={own}").problem for own in ("false", "true"))
    params, x = plain.init(jax.random.key(0)), plain.batch(np.arange(8)).x
    expected = (plain.predictor(params)(x) + plain.predictor(params)(x[:, :, ::-1])) / 2
    found = averaging.predictor(params)
    np.testing.assert_allclose(averaging.scores(params, x), plain.scores(params, x), atol=1e-6)
    np.testing.assert_allclose(found(x), expected, atol=1e-5)


@pytest.mark.long
def test_the_cifar_recipe_learns_the_digits(train):
    line = "experiment=cifar10_fast dataset=digits model.channels=[16,32] model.average_flips=false"
    line += " regularizer.augment.flip=0 regularizer.augment.shift=0 train.batch_size=128 train.epochs=4"
    assert train(line).results["test_accuracy"] > 0.95


@pytest.mark.slow
def test_the_cifar_recipe_reaches_93_5_percent():
    unhurried = os.environ | {"XLA_FLAGS": ""}
    result = process("train experiment=cifar10_fast hydra.run.dir=run", timeout=7200, env=unhurried)
    assert result.returncode == 0 and learnlab.load("run").results["test_accuracy"] >= 0.935, result.stderr
