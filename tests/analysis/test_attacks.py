from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from learnlab.analysis.fgsm import Fgsm
from learnlab.analysis.robustness import Attacked
from learnlab.analysis.subject import Subject
from learnlab.data.builtin.digits import Digits
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted


def lowest(w, x, eps, norm):
    """The least of w.z over the ball about x within [0, 1]^d, from the optimality conditions."""
    if norm == "linf":
        return w @ np.clip(x - eps * np.sign(w), 0, 1)
    t = optimize.brentq(lambda t: np.linalg.norm(np.clip(x - t * w, 0, 1) - x) - eps, 0, 1e3)
    return w @ np.clip(x - t * w, 0, 1)


@pytest.mark.parametrize(
    ("name", "norm", "eps"), [("pgd", "linf", 0.03), ("fgsm", "linf", 0.03), ("pgd", "l2", 0.2)]
)
def test_a_binary_linear_models_worst_case_is_reached(linear, evaluate, name, norm, eps):
    found = evaluate(linear, f"analysis={name} analysis.norm={norm} analysis.eps={eps} analysis.points=2")
    xs, ys = Digits(positive=(0, 1, 2, 3, 4)).load().splits.test
    w, b = linear.params["output"]["kernel"][:, 0], linear.params["output"]["bias"][0]
    half, worst = (
        np.array(
            [
                lowest(y * w, x.ravel().astype(float), radius, norm) + y * b
                for x, y in zip(xs, ys, strict=True)
            ]
        )
        for radius in (eps / 2, eps)
    )
    summary, table = found.summary, found.examples
    attacked = table["clean_margin"] > 0
    np.testing.assert_allclose(
        table["margin"][attacked], worst[attacked], atol=1e-9 if norm == "linf" else 1e-3
    )
    np.testing.assert_allclose(table["distance"][attacked], eps)
    assert summary["curve"]["accuracy"] == [
        linear.results["test_accuracy"],
        np.mean(half > 0),
        np.mean(worst > 0),
    ]
    assert summary["robust_accuracy"] == np.mean(table["label"] == table["prediction"]) == np.mean(worst > 0)
    assert 0.3 < summary["robust_accuracy"] < summary["clean_accuracy"] - 0.1
    assert summary.get("losses_used") == (["margin"] if name == "pgd" else None)
    assert summary["warnings"] == []


@pytest.mark.long
def test_so_is_that_of_a_linear_model_with_ten_classes_and_standardized_inputs(trained, evaluate):
    run = trained("model=linear optimizer=adam optimizer.lr=0.01")
    found = evaluate(run, "analysis=pgd analysis.eps=0.08 analysis.points=1", draw=True)
    splits = Digits().load().splits
    w = run.params["output"]["kernel"].T / splits.normalizer.scale
    b = run.params["output"]["bias"] - w.sum(axis=1) * splits.normalizer.mean
    worst = np.array(
        [
            min(lowest(w[y] - w[k], x.ravel(), 0.08, "linf") + b[y] - b[k] for k in range(10) if k != y)
            for x, y in zip(*splits.test, strict=True)
        ]
    )
    assert 0.2 < found.summary["robust_accuracy"] == np.mean(worst > 0) < 0.9
    np.testing.assert_allclose(found.examples["margin"][worst > 0], worst[worst > 0], atol=1e-4)
    assert {path.name for path in found.path.glob("*.png")} == {"pgd.png", "sheet.png"}


@pytest.mark.long
def test_more_runs_only_lower_the_margins_and_limit_changes_no_example(mlp, evaluate):
    line = "analysis=pgd analysis.eps=0.06 analysis.points=1 analysis.steps=3 analysis.targets=0"
    one, more, fewer = (
        evaluate(mlp, f"{line} {extra}").examples["margin"]
        for extra in ("analysis.restarts=1", "analysis.restarts=4", "analysis.restarts=4 analysis.limit=50")
    )
    assert np.all(more <= one + 1e-5)
    assert np.any(more < one - 1e-3)
    np.testing.assert_allclose(fewer, more[:50], atol=1e-4)


class Rounded(Fitted):
    inner: Fitted

    def __call__(self, x):
        return self.inner(jnp.round(4 * x) / 4)


def test_masked_gradients_are_refused_and_a_broken_constraint_is_caught(mlp, monkeypatch):
    subject, attack = Subject(mlp, False), Fgsm(eps=0.1, norm="linf", points=1, split="test", limit=None)
    subject.predictor = replace(
        subject.predictor, fitted=Rounded(params=None, inner=subject.predictor.fitted)
    )
    with pytest.raises(Refusal, match=r"gradient vanished for (3\d\d) of the \1 .*analysis=autoattack"):
        attack(subject)

    for cheat in (lambda x: (x + 0.101).clip(0, 1), lambda x: x - 0.05):

        def attacker(self, subject, split, cheat=cheat):
            return lambda rows, eps: Attacked(cheat(split.x[rows]), rows < 0, 0)

        monkeypatch.setattr(Fgsm, "attacker", attacker)
        with pytest.raises(RuntimeError, match="left the linf ball"):
            attack(subject)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analysis=pgd analysis.eps=8", "pixels run from 0 to 1"),
        ("analysis=pgd analysis.norm=l1", "'linf' or 'l2'"),
        ("analysis=pgd analysis.losses=[]", r"analysis\.losses"),
        ("analysis=certify analysis.samples=9", "at least 10"),
        ("analysis=landscape analysis.points=20", "multiple of 4"),
        ("analysis=implicit_regularizer analysis.transformation=cutout analysis.strength=3", "less than 1"),
        ("analysis=implicit_regularizer analysis.transformation=noise analysis.norm=l2", "fgsm only"),
    ],
)
def test_refusals(mlp, evaluate, tmp_path, line, message):
    with pytest.raises(Refusal, match=message):
        evaluate(mlp, line)
    assert not any(tmp_path.iterdir())


@pytest.mark.long
def test_on_a_cnn_one_full_step_is_fgsm_and_permuted_minima_are_equal(trained, evaluate):
    run = trained(
        "model=cnn model.channels=[4] model.hidden=[8] dataset.limit=256 optimizer=adam optimizer.lr=0.02"
    )
    common = "analysis.eps=0.03 analysis.points=1 analysis.limit=40"
    single = "analysis.steps=1 analysis.restarts=1 analysis.targets=0 analysis.losses=[cross_entropy]"
    fgsm, pgd = (evaluate(run, f"analysis={name} {common}").examples for name in ("fgsm", f"pgd {single}"))
    np.testing.assert_allclose(pgd["margin"], fgsm["margin"], atol=1e-4)
    assert np.mean(pgd["margin"] < pgd["clean_margin"]) > 0.5
    plane = evaluate(run, "analysis=landscape analysis.points=5").summary["permutation_plane"]["objective"]
    assert [plane[1][1], plane[3][1], plane[1][3]] == pytest.approx([run.results["objective"]] * 3, rel=1e-3)
