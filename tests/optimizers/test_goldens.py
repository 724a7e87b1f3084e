"""Golden trajectories on f(x) = (x1^2 + 3 x2^2) / 2 from (1, 1), with L = 4 and mu = 1. Rows are x_n, v_n."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import learnlab
from learnlab.runs import checkpoints

CURVATURES = np.array([1.0, 3.0])
QUADRATIC = "dataset=quadratic dataset.eigenvalues=[1,3] dataset.noise=0 train.precision=float64"

GOLDENS = {
    "constant": (
        "acc_sgd",
        {"c": 0.5, "alpha": 0, "t0": 0.5},
        """+0.750000000000 +0.250000000000 +0.750000000000 +0.250000000000
           +0.562500000000 +0.062500000000 +0.468750000000 -0.031250000000
           +0.386718750000 +0.003906250000 +0.210937500000 -0.054687500000
           +0.237304687500 -0.004882812500 +0.013183593750 -0.018066406250
           +0.121948242188 -0.002319335938 -0.108764648438 +0.002807617188""",
    ),
    "decaying": (
        "acc_sgd",
        {"c": 0.5},
        """+0.750000000000 +0.250000000000 +0.875000000000 +0.625000000000
           +0.717875635882 +0.293458737956 +0.775061742660 +0.436673395012
           +0.661114118573 +0.238370863104 +0.692268241290 +0.317841418175
           +0.611093006099 +0.192463646822 +0.621557192292 +0.234957553735
           +0.567559233119 +0.156634159785 +0.559963597537 +0.174131378519""",
    ),
    "plateau": (
        "acc_sgd",
        {"c": 0.5 * 2**0.75},
        """+0.750000000000 +0.250000000000 +0.875000000000 +0.625000000000
           +0.656250000000 +0.156250000000 +0.656250000000 +0.156250000000
           +0.535206665033 +0.069790475023 +0.490554508263 +0.037896077331
           +0.442081724675 +0.032361098889 +0.361940459501 -0.005504067851
           +0.368116363424 +0.013968575655 +0.260407307587 -0.021729916055""",
    ),
    "strong, constant": (
        "acc_sgd_strong",
        {"mu": 1, "warmup": 100},
        """+0.750000000000 +0.250000000000 +0.500000000000 -0.500000000000
           +0.500000000000 +0.000000000000 +0.250000000000 -0.250000000000
           +0.312500000000 -0.020833333333 +0.125000000000 -0.041666666667
           +0.187500000000 -0.006944444444 +0.062500000000 +0.006944444444
           +0.109375000000 -0.000578703704 +0.031250000000 +0.005787037037""",
    ),
    "strong, decaying": (
        "acc_sgd_strong",
        {"mu": 1, "warmup": 1},
        """+0.750000000000 +0.250000000000 +0.500000000000 -0.500000000000
           +0.500000000000 +0.000000000000 +0.250000000000 -0.250000000000
           +0.342857142857 -0.028571428571 +0.150000000000 -0.092857142857
           +0.245535714286 -0.022321428571 +0.100000000000 -0.032142857143
           +0.182738095238 -0.014002267574 +0.071428571429 -0.008956916100""",
    ),
}


def golden(case):
    name, settings, text = GOLDENS[case]
    return name, {"lr": 0.25} | settings, np.array(text.split(), float).reshape(5, 4)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("case", GOLDENS)
def test_through_the_runner(train, case):
    name, settings, rows = golden(case)
    overrides = " ".join(f"optimizer.{key}={value}" for key, value in settings.items())
    runs = train(f"-m {QUADRATIC} optimizer={name} {overrides} train.steps=1,2,3,4,5")
    assert_close([run.params for run in runs], rows[:, :2])
    assert_close([checkpoints.latest(run.path).state["v"] for run in runs], rows[:, 2:])
    assert_close(runs[-1].metrics["gap"], [2.0, *(rows[:, :2] ** 2 @ CURVATURES / 2)])


@pytest.mark.parametrize("case", GOLDENS)
def test_through_optax(case):
    name, settings, rows = golden(case)
    with jax.enable_x64(True):
        method = getattr(learnlab, name)(**settings)
        params = jnp.ones(2)
        state = method.init(params)
        for row in rows:
            updates, state = jax.jit(method.update)(CURVATURES * params, state, params)
            params = optax.apply_updates(params, updates)
            assert_close([*learnlab.eval_params(state, params), *state.v], row)


@pytest.mark.parametrize(("setting", "case"), [("null", "constant"), ("1", "strong, constant")])
def test_nesterov_has_the_constant_step_iterates(train, setting, case):
    run = train(f"{QUADRATIC} optimizer=nesterov optimizer.lr=0.25 optimizer.mu={setting} train.steps=5")
    rows = golden(case)[2]
    assert_close(run.params, rows[-1, :2])
    assert_close(run.metrics["gap"][1:], rows[:, :2] ** 2 @ CURVATURES / 2)
