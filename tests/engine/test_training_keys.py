"""Clipping, accumulation, the weight average, early stopping, a borrowed start and the newer schedules."""

from pathlib import Path

import jax
import numpy as np
import pytest
from support import SMALL, assert_identical, flat, trial_of

import learnlab
from learnlab.errors import Refusal

CURVATURES = np.array([0.1, 0.7, 2.0])
QUADRATIC = "dataset=quadratic dataset.eigenvalues=[0.1,0.7,2] dataset.noise=0 train.precision=float64"
OVERFITTING = f"{SMALL} dataset.limit=40 train.batch_size=20 optimizer=adam train.eval_every=5"


def iterates(steps, rate=lambda k: 0.1, clip=np.inf):
    xs = [np.ones(3)]
    for k in range(steps):
        g = CURVATURES * xs[-1]
        xs.append(xs[-1] - rate(k) * g * min(1, clip / np.linalg.norm(g)))
    return np.array(xs[1:])


CASES = {
    "train.clip=1.2": iterates(20, clip=1.2)[-1],
    "train.average=0.8": np.average(iterates(20), axis=0, weights=0.8 ** np.arange(20)[::-1]),
    "schedule=linear schedule.warmup_fraction=0.2": iterates(
        20, lambda k: 0.1 * min((k + 1) / 4, 1, (20 - k) / 16)
    )[-1],
    "schedule=wsd schedule.warmup=4 schedule.decay_fraction=0.25": iterates(
        20, lambda k: 0.1 * min((k + 1) / 4, 1, (20 - k) / 5)
    )[-1],
}


@pytest.mark.parametrize("line", CASES)
def test_matches_numpy(train, line):
    run = train(f"{QUADRATIC} optimizer=sgd optimizer.lr=0.1 train.steps=20 {line}")
    np.testing.assert_allclose(run.params, CASES[line], rtol=1e-9)
    assert run.results["objective"] == pytest.approx(CURVATURES @ CASES[line] ** 2 / 2)


def test_accumulating_changes_no_gradient_and_differentiating_the_objective_clips_it_too():
    def gradients(keys):
        problem, key = trial_of(f"{SMALL} regularizer=l2 {keys}").problem, jax.random.key(0)
        params, batch = problem.init(key), problem.batch(np.arange(32))
        both = jax.jit(
            lambda w: [problem.gradient(w, batch, key), jax.value_and_grad(problem.objective)(w, batch, key)]
        )
        return [np.append(value, flat(gradient)) for value, gradient in both(params)]

    plain = gradients("")[0]
    np.testing.assert_allclose(gradients("train.accumulate=5"), [plain] * 2, atol=1e-6)
    clipped = np.append(plain[0], 0.01 * plain[1:] / np.linalg.norm(plain[1:]))
    np.testing.assert_allclose(
        gradients("train.accumulate=4 train.clip=0.01"), [clipped] * 2, rtol=1e-4, atol=1e-8
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer=saga optimizer.lr=0.1 train.clip=1", "makes its gradients itself"),
        ("optimizer=lbfgs train.batch_size=full train.clip=1", "searches along a line"),
        ("optimizer=sam regularizer=sam", "Leave one of them out"),
        ("train.accumulate=33", "counts all the examples of a step"),
        ("train.patience=2 dataset.validation=0", "needs validation"),
        ("optimizer=adaboost dataset.positive=[0] train.steps=256 train.average=0.9", "cannot be averaged"),
        ("train.init_from=nowhere", "holds no run.json"),
        ("optimizer=sgd schedule=wsd schedule.warmup_fraction=0.9", "leaves less than"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(f"{SMALL} {line}")


@pytest.mark.long
def test_each_trial_stops_when_its_own_patience_ends_and_resumes_to_the_same_stop(train):
    line = f"{OVERFITTING} train.patience=3 train.keep=best train.average=0.5"
    runs = train(f"-m {line} train.steps=500 optimizer.lr=0.03,0.1 train.width=2")
    for run in runs:
        losses = run.metrics["val_loss"]
        assert run.record["stopped_early"] and losses.idxmin() == len(losses) - 4
        assert (run.results["kept_step"], run.results["val_loss"]) == (5 * losses.idxmin(), losses.min())
    assert runs[0].record["step"] != runs[1].record["step"]
    whole = train(f"{line} optimizer.lr=0.03 train.steps=500")
    cut = train(f"{line} optimizer.lr=0.03 train.steps={whole.record['step'] - 7}")
    assert_identical(learnlab.resume(cut.path, steps=500, quiet=True), whole)
    assert_identical(learnlab.resume(cut.path, steps=900, quiet=True), whole)


@pytest.mark.long
def test_a_run_starts_where_another_ended(train):
    first = train(f"{SMALL} train.steps=9", Path("first").absolute())
    line = f"{SMALL} train.init_from=first optimizer=adam seed=3"
    second = train(f"{line} train.steps=2")
    assert second.metrics["val_loss"][0] == first.results["val_loss"]
    assert second.config.train.init_from == str(first.path)
    for keys, message in {"model.hidden=[8]": "same model keys", "dataset.positive=[0]": "task"}.items():
        with pytest.raises(Refusal, match=message):
            trial_of(f"{line} {keys}")
    learnlab.resume(first.path, steps=12, quiet=True)
    with pytest.raises(Refusal, match="starting weights"):
        learnlab.resume(second.path, steps=4, quiet=True)


def test_a_preset_takes_another_optimizer():
    assert (
        type(trial_of("experiment=mnist_cnn dataset=digits optimizer=acc_sgd").parts.schedule).__name__
        == "Constant"
    )
