"""optimizer.lyapunov=true, and the rate bounds by Monte Carlo over a sweep's seeds."""

import numpy as np
import pytest
from support import assert_identical

import learnlab
from learnlab.theory import rates

LINE = "dataset=quadratic optimizer.lr=auto optimizer.lyapunov=true train.precision=float64"
SPECTRUM = np.geomspace(1 / 300, 1, 10)
MU, GAP, DISTANCE = SPECTRUM[0], SPECTRUM.sum() / 2, 10**0.5
STEPS = np.arange(0, 401, 20)
SEEDS = 32


def means(train, line):
    runs = train(f"-m {LINE} {line} train.steps=400 train.eval_every=20 seed=range({SEEDS})")
    assert runs[0].record["group_size"] == SEEDS
    found = sum(run.metrics for run in runs) / SEEDS
    assert found["lyapunov"][0] == pytest.approx(found["bound"][0])
    assert (found["lyapunov"][1:] <= found["bound"][1:]).all()
    return found


def test_sgd_meets_its_bound(train):
    found = means(train, "optimizer=sgd schedule=strongly_convex dataset.noise=0.1")
    np.testing.assert_allclose(found["bound"], 1 / (MU**2 / (0.01 + MU * 10) * STEPS + 1 / 10))


def test_acc_sgd_meets_its_bounds(train):
    found = means(train, "optimizer=acc_sgd optimizer.c=1 dataset.noise=3")
    general = rates.acc_sgd(np.arange(1, 401) ** -0.75, 20.0, 3.0)
    np.testing.assert_allclose(found["gap_bound"], [GAP, *general[STEPS[1:] - 1]])
    assert (found["gap"][1:] <= found["gap_bound"][1:]).all()
    assert (found["gap"][1:] <= rates.acc_sgd_decaying(STEPS[1:], 1.0, 20.0, 3.0)).all()
    assert found["lyapunov"].iloc[-1] > found["lyapunov"][0]  # so the bound needs its noise term


def test_acc_sgd_strong_meets_its_bound(train):
    found = means(train, "optimizer=acc_sgd_strong dataset.noise=0.01")
    closed = rates.acc_sgd_strong(STEPS, 1.0, MU, GAP + MU / 2 * 10, 0.01)
    warming = STEPS < 109
    np.testing.assert_allclose(found["bound"][warming], closed[warming])
    np.testing.assert_allclose(found["bound"][~warming], 0.9 * closed[~warming], rtol=0.111)
    assert (found["gap"] <= found["lyapunov"]).all()


def test_gradient_descent_meets_its_bound(train):
    found = train(f"{LINE} optimizer=gd dataset.noise=0 train.steps=400 train.eval_every=20").metrics
    np.testing.assert_allclose(found["lyapunov"], (1 - SPECTRUM) ** (2 * STEPS[:, None]) @ SPECTRUM / 2)
    np.testing.assert_allclose(found["bound"], [GAP, *(10 / (2 * STEPS[1:]))])
    assert (found["lyapunov"][1:] < found["bound"][1:]).all()


def test_the_logged_value_is_that_of_the_golden_iterates_and_resumes(train):
    line = f"{LINE} dataset.eigenvalues=[1,3] dataset.noise=0 optimizer.lr=0.25 optimizer.alpha=0"
    line += " optimizer.t0=0.5"
    run = train(f"{line} train.steps=2")
    expected = [0.25 * 2 + 2 * 2, 0.375 + 2 * 0.625, 2.25 * 0.1640625 + 2 * (0.46875**2 + 0.03125**2)]
    np.testing.assert_allclose(run.metrics["lyapunov"], expected)
    np.testing.assert_allclose(run.metrics["bound"], expected[0])
    assert_identical(learnlab.resume(train(f"{line} train.steps=1").path, steps=2, quiet=True), run)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer.lyapunov=true", "smoothness L, which is not known"),
        (f"{LINE} optimizer.lr=2", "at most 1/L = 1"),
        (f"{LINE} optimizer=acc_sgd_strong optimizer.mu=0.1", "optimizer.mu=0.1 to be at most"),
        (f"{LINE} optimizer=acc_sgd_strong dataset.eigenvalues=[0,1]", "Add regularizer=l2"),
        (f"{LINE} optimizer=sgd", "Set schedule=strongly_convex"),
        (f"{LINE} optimizer=gd dataset.noise=0 schedule=cosine", "Set schedule=strongly_convex"),
        (f"{LINE} optimizer=sgd schedule=strongly_convex schedule.mu=0.1", "schedule.mu=0.1 to be at most"),
        (f"{LINE} optimizer=sgd schedule=strongly_convex optimizer.lr=1 dataset.noise=1", "at this noise"),
    ],
)
def test_refusals(train, line, message):
    with pytest.raises(learnlab.Refusal, match=message):
        train(line)
