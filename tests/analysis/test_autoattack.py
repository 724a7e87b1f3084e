import jax
import numpy as np
import pytest
from support import OWN

from learnlab.attacks import apgd, square
from learnlab.attacks.threat import Threat
from learnlab.errors import Refusal

QUICK = "analysis=autoattack analysis.limit=64 analysis.steps=30"


def test_checkpoints_and_the_dlr_loss_are_the_papers():
    assert np.flatnonzero(apgd.checkpoints(100)).tolist() == [22, 41, 57, 70, 80, 87, 93, 99]
    assert apgd.checkpoints(1).tolist() == [0, 1]
    scores, target = np.array([[1.0, 5, -2, 3, 0.5]]), np.arange(5)[None] == 2
    for scale in (1, 1000):
        assert apgd.targeted_dlr(scale * scores, np.array([1]), target)[0] == pytest.approx(-7 / (5 - 0.75))


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.05), ("l2", 0.25)])
@pytest.mark.parametrize("shape", [(6, 5, 3), (40,)])
def test_square_nears_a_linear_models_worst_case_inside_the_ball(norm, eps, shape):
    rng, grid, threat = np.random.RandomState(0), square.Grid.of(shape), Threat(norm, eps, True)
    x, w = (
        rng.uniform(0.3, 0.7, (8, np.prod(shape))).astype("f"),
        np.sin(np.arange(np.prod(shape)) / 9)[:, None],
    )
    y, key = np.ones(8), jax.random.key(0)

    def query(number, state):
        return square.advance(
            lambda z: z @ w, grid, threat, x, y, number, jax.random.fold_in(key, number), state
        )

    found = jax.lax.fori_loop(0, 3000, query, square.start(grid, threat, x, jax.random.split(key, 8)))
    order, dual = (np.inf, 1) if norm == "linf" else (2, 2)
    assert np.linalg.norm(found.x - x, order, axis=1).max() <= eps * (1 + 1e-5)
    share = ((x @ w)[:, 0] - found.margin) / (eps * np.linalg.norm(w[:, 0], dual))
    assert share.min() > (0.95 if norm == "linf" else 0.7) and share.max() < 1.001


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.06), pytest.param("l2", 0.4, marks=pytest.mark.long)])
def test_on_a_linear_model_it_finds_what_the_exact_attack_does(linear, evaluate, norm, eps):
    threat = f"analysis.norm={norm} analysis.eps={eps} analysis.limit=64 analysis.points=1"
    found, exact = (
        evaluate(linear, f"{QUICK} analysis.queries=50 {threat}"),
        evaluate(linear, f"analysis=pgd {threat}"),
    )
    assert found.examples["prediction"].equals(exact.examples["prediction"])
    assert set(found.examples["broken_by"]) == {"", "clean", "apgd_ce"} and not found.summary["warnings"]


@pytest.mark.long
def test_a_model_that_rounds_its_inputs_is_refused_by_pgd_and_broken_by_autoattack(train, evaluate):
    run = train(
        f"{OWN} model=own model.kind=rounding dataset.normalize=none optimizer=adam optimizer.lr=0.02"
    )
    threat = "analysis.eps=0.2 analysis.limit=64 analysis.points=1"
    with pytest.raises(Refusal, match="gradient vanished"):
        evaluate(run, f"analysis=pgd {threat}", trust=True)
    found = evaluate(run, f"{QUICK} analysis.queries=500 {threat}", trust=True)
    assert found.summary["clean_accuracy"] > 0.7 and found.summary["robust_accuracy"] < 0.2
    assert found.summary["broken_by_square"] == (found.examples["broken_by"] == "square").sum() > 20
    assert any("gradients may be masked" in warning for warning in found.summary["warnings"])
