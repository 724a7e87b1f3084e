import jax
import numpy as np
import pytest
from scipy.special import logsumexp
from support import flat, trial_of

import learnlab
from learnlab.errors import Refusal
from learnlab.lectures.boosting.selfieboost import judge, rival_margins
from learnlab.runs import checkpoints

SMALL = "model.hidden=[16] dataset.limit=400 train.precision=float64 optimizer.round_steps=20"
BINARY = f"{SMALL} dataset.positive=[0,1,2,3,4]"


def verdict(before, after, rule="exact"):
    with jax.enable_x64(True):
        return jax.tree.map(float, judge(np.array(before)[:, None], np.array(after)[:, None], rule))


def test_a_round_is_least_squares_on_frozen_targets():
    rng = np.random.default_rng(0)
    f, g, y = rng.normal(size=9), rng.normal(size=9), rng.choice([-1, 1], 9)
    weights = np.exp(-y * f) / np.exp(-y * f).sum()
    found = verdict(y * f, y * g)
    assert found.surrogate == pytest.approx(weights @ (g - f - y) ** 2 / 2 - 0.5)
    assert found.edge == pytest.approx(np.log(np.exp(-y * f).sum() / np.exp(-y * g).sum()))

    margins = rng.uniform(0.1, 2, 9)  # of a perfect network, added at its best scale
    scale = weights @ margins / (weights @ margins**2)
    assert verdict(y * f, y * f + scale * margins).surrogate == pytest.approx(
        -scale * (weights @ margins) / 2
    )


def test_a_low_surrogate_does_not_lower_the_potential():
    swapped = verdict([-4.0, -14.0], [-23.0, -13.0])
    assert swapped.surrogate == pytest.approx(-0.49092, abs=1e-5)
    assert not swapped.accepted
    assert verdict([-4.0, -14.0], [-23.0, -13.0], "lecture").accepted

    before = -np.log([0.9, 0.1])
    bounded = verdict(before, before + np.array([0.19, -1]))
    assert (bounded.surrogate, bounded.edge) == pytest.approx((-0.004755, -0.015963), abs=1e-6)
    assert not verdict([1.0, 2.0], [np.nan, 3.0]).accepted


def test_the_corrected_surrogate_bound():
    rng = np.random.default_rng(1)
    for before, u in zip(rng.normal(size=(100, 4)), rng.uniform(-1, 2, (100, 4)), strict=True):
        found, weights = verdict(before, before + u), np.exp(-before - logsumexp(-before))
        assert -found.edge <= found.surrogate + (np.e - 2.5) * weights @ np.minimum(u, 0) ** 2


def test_two_classes_give_the_binary_margins():
    scores, y = np.array([[0.0, 2.0], [0.0, -3.0]]), np.array([0, 0])
    np.testing.assert_array_equal(rival_margins(scores, y), rival_margins(scores[:, 1:], 2 * y - 1))


@pytest.mark.parametrize("task", [BINARY, SMALL], ids=["binary", "multiclass"])
def test_selfieboost_bound_is_the_potential_and_holds_in_every_round(train, task):
    line = f"optimizer=selfieboost {task} optimizer.lr=1 optimizer.warmup_lr=0.1 optimizer.warmup_epochs=3"
    run = train(f"{line} train.steps=440")
    rounds = run.metrics[2:]  # from the end of the warm-up
    assert rounds["round"].tolist() == list(range(21))
    assert all(1 - rounds["train_accuracy"] <= rounds["bound"])
    assert all(rounds["bound"].diff()[1:] <= 0)
    assert rounds["bound"].iloc[-1] < rounds["bound"].iloc[0] / 2
    assert run.metrics["grad_evals"].iloc[-1] == 440 * 32 + 21 * round(400 / 3)

    rejected = (rounds["accepted"] == 0) & (rounds["round"] > 0)
    assert 0 < rejected.sum() < 20
    assert all(rounds["train_loss"].diff()[rejected] == 0)
    assert all((rounds["step_size"].shift(-1) / rounds["step_size"])[rejected].dropna() == 0.5)

    x, y = trial_of(line).problem.data.train
    scores = run.scores(x)
    own = scores[np.arange(400), y][:, None] if scores.shape[1] > 1 else 0
    potential = np.exp(scores - own).sum() - 400 if scores.shape[1] > 1 else np.exp(-y * scores[:, 0]).sum()
    assert rounds["bound"].iloc[-1] == pytest.approx(potential / 400, rel=1e-9)


def test_adaboost_identities(train):
    line = f"optimizer=adaboost {BINARY} optimizer.max_rounds=8 train.steps=140"
    run, (x, y) = train(line), trial_of(line).problem.data.train
    errors = 0.5 - run.metrics["edge"][1:]
    before = run.scores(x)[:, 0]
    assert run.metrics["bound"].iloc[-1] == pytest.approx(np.exp(-y * before).mean(), rel=1e-12)
    np.testing.assert_allclose(run.metrics["bound"][1:], np.cumprod(2 * np.sqrt(errors * (1 - errors))))
    assert all(1 - run.metrics["train_accuracy"] <= run.metrics["bound"])
    assert all(run.metrics["bound"] <= np.exp(-2 * (run.metrics["edge"] ** 2).cumsum()))

    after = learnlab.resume(run.path, steps=160, quiet=True).scores(x)[:, 0]
    weights = np.exp(-y * after) / np.exp(-y * after).sum()
    assert weights[np.sign(after - before) != y].sum() == pytest.approx(0.5)


def test_adaboost_returns_a_perfect_learner_alone(train):
    line = "optimizer=adaboost dataset.positive=0 dataset.limit=60 model.hidden=[16] optimizer.round_steps=60"
    run = train(f"{line} optimizer.max_rounds=3 train.steps=180")
    assert run.metrics["bound"].tolist() == [1, pytest.approx(0.256, abs=0.01), 0, 0]
    assert run.params["votes"].tolist() == [0, 1, 0]
    assert np.isfinite(flat(checkpoints.latest(run.path).state)).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer=adaboost", "needs two classes"),
        ("optimizer=adaboost dataset.positive=0 train.steps=99999", "Raise optimizer.max_rounds"),
        ("optimizer=selfieboost dataset=least_squares", "task is regression"),
        ("optimizer=selfieboost train.steps=9", "do not fill one round"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(line)


def test_adaboost_trains_in_bfloat16(train):
    line = "optimizer=adaboost model=linear dataset.positive=[0] optimizer.round_steps=16 train.steps=48"
    assert train(f"{line} train.precision=bfloat16").results["test_accuracy"] > 0.95


def test_leaving_the_zero_of_max_margin_is_no_collapse(train):
    line = "dataset=halfspaces dataset.random_labels=true model=linear loss=max_margin optimizer=adaboost"
    run = train(f"{line} optimizer.round_steps=2 train.steps=6")
    assert run.metrics["objective"][0] == 0 < run.results["objective"]
    assert run.status == "finished" and "no better than" in run.record["warning"]
