"""Each method through the runner, against its recurrence written plainly in NumPy."""

import numpy as np
import pytest
from hydra.types import RunMode
from support import SMALL, flat

import learnlab
from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import run_spec
from learnlab.optimizers.first_order.by_name import factories
from learnlab.training.execution import prepare

CURVATURES = np.array([0.1, 0.7, 2.0])
QUADRATIC = "dataset=quadratic dataset.eigenvalues=[0.1,0.7,2] dataset.noise=0 train.precision=float64"
STEPS = 25


def momentum(beta, nesterov, rate=lambda k: 0.1):
    x, m = np.ones(3), 0
    for k in range(STEPS):
        g = CURVATURES * x
        m = beta * m + g
        x = x - rate(k) * (g + beta * m if nesterov else m)
    return x


def adam(decay=0.0, l2=0.0):
    x, m, v = np.ones(3), 0, 0
    for k in range(1, STEPS + 1):
        g = (CURVATURES + l2) * x
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        x = x - 0.1 * (m / (1 - 0.9**k) / (np.sqrt(v / (1 - 0.999**k)) + 1e-8) + decay * x)
    return x


def schedule_free(warmup):
    x, z, v, weights = np.ones(3), np.ones(3), 0, 0
    for k in range(1, STEPS + 1):
        lr = 0.1 * min(1, k / warmup)
        g = CURVATURES * (0.9 * x + 0.1 * z)
        v = 0.999 * v + 0.001 * g**2
        z = z - lr * g / (np.sqrt(v / (1 - 0.999**k)) + 1e-8)
        weights += lr**2
        x = x + lr**2 / weights * (z - x)
    return x


def cosine(k):
    return 0.1 * (k + 1) / 5 if k < 5 else 0.01 + 0.09 * (1 + np.cos(np.pi * (k - 5) / 20)) / 2


CASES = {
    "optimizer=gd": (1 - 0.1 * CURVATURES) ** STEPS,
    "optimizer=sgd regularizer=l2 regularizer.l2.weight=0.5": (1 - 0.1 * (CURVATURES + 0.5)) ** STEPS,
    "optimizer=momentum optimizer.beta=0.8": momentum(0.8, False),
    "optimizer=momentum optimizer.nesterov=true": momentum(0.9, True),
    "optimizer=momentum schedule=cosine schedule.warmup=5 schedule.floor=0.1": momentum(0.9, False, cosine),
    "optimizer=sgd schedule=inverse_time": momentum(0, False, lambda k: 0.1 / (k + 1)),
    "optimizer=sgd schedule=inverse_sqrt schedule.timescale=4": momentum(
        0, False, lambda k: 0.2 / (k + 4) ** 0.5
    ),
    "optimizer=sgd schedule=strongly_convex": momentum(0, False, lambda k: 1 / (0.1 * k + 10)),
    "optimizer=adam regularizer=l2 regularizer.l2.weight=0.3": adam(l2=0.3),
    "optimizer=adamw optimizer.weight_decay=0.3": adam(decay=0.3),
    "optimizer=schedule_free optimizer.warmup=4": schedule_free(4),
    "optimizer=optax optimizer.name=schedule_free_adamw": schedule_free(1),
    "optimizer=optax optimizer.name=sgd +optimizer.args.momentum=0.8": momentum(0.8, False),
}


@pytest.mark.parametrize("line", CASES)
def test_matches_numpy(train, line):
    run = train(f"{QUADRATIC} train.steps={STEPS} {line} optimizer.lr=0.1")
    np.testing.assert_allclose(run.params, CASES[line], rtol=1e-9)
    assert run.metrics["grad_evals"].tolist() == list(range(STEPS + 1))


def test_muon_moves_a_matrix_along_its_orthogonalized_gradient(train):
    line = "model=linear model.bias=false train.batch_size=full train.steps=1 train.precision=float64"
    gradient = -train(f"{line} optimizer=gd optimizer.lr=1").params["output"]["kernel"]
    u, singular, vt = np.linalg.svd(gradient / np.linalg.norm(gradient), full_matrices=False)
    for _ in range(5):  # a Newton-Schulz step acts on the singular values alone
        singular = 3.4445 * singular - 4.7750 * singular**3 + 2.0315 * singular**5
    moved = train(f"{line} optimizer=muon").params["output"]["kernel"]
    np.testing.assert_allclose(moved, -0.02 * (u * singular) @ vt, atol=1e-7)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("optimizer=acc_sgd optimizer.c=13.454", 2.05e-6),  # a plateau of 32 steps
        ("optimizer=acc_sgd_strong", 4.95e-7),
        ("optimizer=nesterov optimizer.mu=auto", 1.45e-6),
        ("optimizer=sgd schedule=strongly_convex", 6.87e-4),
    ],
)
def test_mean_gap_on_the_noisy_quadratic_is_the_exact_expectation(train, line, expected):
    """The expected values come from the recursion of the iterates' mean and covariance."""
    runs = train(f"-m dataset=quadratic {line} optimizer.lr=auto train.eval_every=300 seed=range(64)")
    gaps = np.array([run.results["gap"] for run in runs])
    error = gaps.std(ddof=1) / 8
    assert error < 0.1 * expected
    assert abs(gaps.mean() - expected) < 4 * error + 0.005 * expected


def test_automatic_warmup(train):
    line = "-m dataset=quadratic optimizer=acc_sgd_strong optimizer.lr=auto train.steps=1"
    runs = train(f"{line} dataset.noise=1e-3,1e-2,1e-1,1")
    assert [run.record["resolved"]["optimizer.warmup"] for run in runs] == [186, 109, 28, 0]


def test_every_optax_optimizer_traces_in_the_runner():
    overrides = f"{SMALL} optimizer=optax optimizer.name=sgd".split()
    request = run_spec(parse_arguments([]).loader().load_configuration("train", overrides, RunMode.RUN))
    assert {"adam", "lion", "lbfgs", "prodigy", "dog", "polyak_sgd", "sophia"} <= set(factories())
    for name in factories():
        config = request.config | {"optimizer": request.config["optimizer"] | {"name": name}}
        assert len(prepare([request._replace(config=config)]).plans) == 1


def test_a_line_search_is_charged_for_its_gradients(train):
    run = train(f"{QUADRATIC} optimizer=optax optimizer.name=lbfgs optimizer.lr=1 train.steps=12")
    assert run.results["gap"] < 1e-12
    assert run.metrics["grad_evals"].iloc[-1] >= 24


def test_a_random_optax_optimizer_follows_the_seed_and_resumes(train):
    line = f"{QUADRATIC} optimizer=optax optimizer.name=noisy_sgd +optimizer.args.eta=0.1"
    first, second = train(f"-m {line} train.steps=6 seed=0,1 train.width=1")
    assert not np.allclose(first.params, second.params)
    resumed = learnlab.resume(train(f"{line} train.steps=3").path, steps=6, quiet=True)
    np.testing.assert_array_equal(flat(resumed.params), flat(first.params))
