from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import assert_identical, flat, options, trial_of

import learnlab
from learnlab.analysis.subject import Subject
from learnlab.errors import Refusal
from learnlab.lectures.bounds import posterior
from learnlab.lectures.bounds.inequalities import bernstein_upper, kl_upper, pac_bayes

LINE = "posterior=gaussian dataset=halfspaces dataset.count=1 dataset.dim=4 dataset.rows=400"
LINE += " dataset.validation=0"
LINE += (
    " dataset.normalize=none model=linear optimizer=adam optimizer.lr=0.1 train.batch_size=50 train.steps=400"
)
LEARNT = "posterior.prior_examples=0.5 posterior.prior_steps=0.5"
CERTIFY = "analysis=pac_bayes analysis.draws=2000"


def distribution(run):
    """The means and the deviations, each as the bias and then the kernel."""
    subject = Subject(run, False)
    params = subject.job.trial.parts.optimizer.params(subject.state())
    return (
        subject.problem,
        params,
        flat(subject.problem.means(params)),
        flat(subject.problem.deviations(params)),
    )


def randomized_error(mean, deviation, x, y):
    """Exactly: a linear model's score is Gaussian."""
    x = np.column_stack([np.ones(len(x)), x])
    return stats.norm.cdf(-y * (x @ mean) / np.sqrt(x**2 @ deviation**2)).mean()


def test_the_inequalities():
    assert kl_upper(0, 0.1) == pytest.approx(1 - np.exp(-0.1))
    p = kl_upper(0.1, 0.02)
    assert p > 0.1 and stats.entropy([0.1, 0.9], [p, 1 - p]) == pytest.approx(0.02)
    assert pac_bayes(0.1, 5, 1000, 0.05) == kl_upper(0.1, (5 + np.log(2 * 1000**0.5 / 0.05)) / 1000)
    samples = np.random.default_rng(0).binomial(8, 0.05, (500, 300)) / 8
    uppers = np.array([bernstein_upper(values, 0.2) for values in samples])
    assert np.mean(uppers < 0.05) <= 0.2 and uppers.mean() < 0.085


def test_the_certificate_of_a_linear_model_is_that_of_its_closed_forms(trained, evaluate):
    run = trained(LINE)
    summary, (problem, _, mean, deviation) = evaluate(run, CERTIFY, draw=True).summary, distribution(run)
    exact = randomized_error(mean, deviation, *problem.data.train)
    assert summary["train_error"] == pytest.approx(exact, abs=0.005) and summary["train_error_high"] > exact
    best = sum(
        np.sum(np.log(np.sqrt(np.mean(m**2 + s**2)) / s))
        for m, s in ((mean[:1], deviation[:1]), (mean[1:], deviation[1:]))
    )
    assert best - 1e-3 <= summary["kl"] <= best + 0.01 and run.results["kl"] == pytest.approx(best, rel=1e-3)
    assert summary["grid_cost"] == pytest.approx(2 * np.log(1000))
    assert summary["bound"] == pytest.approx(
        pac_bayes(summary["train_error_high"], summary["kl"] + summary["grid_cost"], 400, 0.04)
    )
    assert summary["test_error"] < summary["holdout_bound"] < summary["bound"] < 0.25
    assert evaluate(run, f"{CERTIFY} analysis.trials=1000").summary["bound"] > summary["bound"] + 0.01
    np.testing.assert_allclose(flat(run.params), mean, rtol=1e-6)


@pytest.mark.long
def test_the_other_analyses_see_the_mean_network(trained, evaluate):
    run = trained(f"{LINE} regularizer=l2 monitor=auc")
    for line in ("landscape analysis.points=5", "gradient_variance", "bound", "fgsm", "implicit_regularizer"):
        assert evaluate(run, f"analysis={line}").values
    assert evaluate(run).summary["accuracy"] == run.results["test_accuracy"]


def test_random_labels_are_certified_no_better_than_chance(train, evaluate):
    summary = evaluate(train(f"{LINE} dataset.random_labels=true"), CERTIFY).summary
    assert summary["bound"] >= 0.5 and summary["vacuous"]


@pytest.mark.long
def test_the_evidence_never_reaches_a_learnt_prior(train, evaluate):
    rng = np.random.RandomState(0)
    x, evidence = rng.randn(200, 3), np.random.RandomState(0).permutation(200)[100:]
    line = "posterior=gaussian dataset=npz dataset.normalize=none dataset.validation=0 dataset.test=0"
    line += " model.hidden=[4]"
    line += f" optimizer=prodigy train.clip=0.1 train.batch_size=20 train.steps=200 schedule=cosine {LEARNT}"
    found = []
    for name in ("true", "changed"):
        np.savez(f"{name}.npz", x=x, y=x[:, 0] > 0)
        run = train(f"{line} dataset.path={name}.npz")
        found.append(distribution(run))
        x[evidence] = rng.randn(100, 3)
    np.testing.assert_array_equal(*(flat(params["frame"]) for _, params, *_ in found))
    assert not np.array_equal(found[0][2], found[1][2])
    summary = evaluate(run, CERTIFY).summary
    assert (summary["examples"], summary["prior_examples"], summary["grid_cost"]) == (100, 100, 0)
    assert summary["kl"] == pytest.approx(run.results["kl"], abs=1e-2)
    for step in Path(run.path, "checkpoints").iterdir():
        step.rename(step.with_name(f".lost-{step.name}"))
    assert_identical(learnlab.resume(run.path, quiet=True), train(f"{line} dataset.path=changed.npz"))


def write_images(name, evidence_shift):
    """80 images, of which the 40 that come last after the split's shuffle are the evidence."""
    x, evidence = (
        np.random.RandomState(1).randint(100, size=(80, 4, 4, 1)),
        np.random.RandomState(0).permutation(80)[40:],
    )
    y = x[:, 0, 0, 0] > 50
    x[evidence], y[evidence] = x[evidence] + evidence_shift, y[evidence] ^ bool(evidence_shift)
    np.savez(name, x=x.astype(np.uint8), y=y)
    line = f"posterior=gaussian dataset=npz dataset.path={name} dataset.normalize=none dataset.validation=0"
    return f"{line} dataset.test=0 model.hidden=[4] optimizer=adam train.batch_size=10 train.steps=8 {LEARNT}"


@pytest.mark.long
@pytest.mark.parametrize("regularizer", options("regularizer"))
def test_no_regularizer_carries_the_evidence_to_the_prior(train, regularizer):
    lines = [f"{write_images(f'{shift}.npz', shift)} regularizer={regularizer}" for shift in (0, 150)]
    if regularizer == "l1_ball":
        with pytest.raises(Refusal, match="constraint"):
            train(f"{lines[0]} optimizer=sgd")
        return
    (_, one, one_mean, _), (_, other, other_mean, _) = (distribution(train(line)) for line in lines)
    np.testing.assert_array_equal(flat(one["frame"]), flat(other["frame"]))
    assert not np.array_equal(one_mean, other_mean)


@pytest.mark.long
def test_a_stored_run_whose_prior_saw_the_evidence_is_not_certified(train, evaluate, monkeypatch):
    line = write_images("a.npz", 150)
    whole = trial_of(f"{line} posterior.prior_examples=0 posterior.prior_steps=0").problem.data.normalizer
    with monkeypatch.context() as patch:  # as version 0.1 trained
        patch.setattr(posterior, "fit_normalizer", lambda *args: whole)
        leaky, sound = (train(f"{line} regularizer={name}") for name in ("cutout", "l2"))
    with pytest.raises(Refusal, match="prior has seen the evidence"):
        evaluate(leaky, CERTIFY)
    assert evaluate(sound, CERTIFY).summary["prior_examples"] == 40


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset.normalize=standard", "standardizing has seen"),
        ("posterior.prior_examples=0.5", "both"),
        ("optimizer=saga", "draws new weights"),
        ("train.average=0.9", "none of"),
        ("monitor=norms", "monitors of predictions"),
    ],
)
def test_what_would_spoil_a_certificate_is_refused(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(f"{LINE} {line}")


def test_batch_norm_and_a_run_with_one_network_are_refused(linear, evaluate):
    with pytest.raises(Refusal, match="batch norm"):
        trial_of("posterior=gaussian model=resnet dataset.normalize=none")
    with pytest.raises(Refusal, match="posterior=gaussian"):
        evaluate(linear, CERTIFY)


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["", LEARNT])
def test_the_bound_fails_no_more_often_than_delta(train, evaluate, prior):
    """Each data seed has a rule of its own, and 100,000 test examples give the true error to 0.001."""
    slack = []
    for seed in range(30):
        run = train(f"{LINE} {prior} dataset.rows=100 dataset.test_rows=100000 dataset.data_seed={seed}")
        problem, _, mean, deviation = distribution(run)
        bound = evaluate(run, f"{CERTIFY} analysis.delta=0.2").summary["bound"]
        slack.append(bound - randomized_error(mean, deviation, *problem.data.test))
    print(
        f"{np.sum(np.array(slack) < 0)} of 30 failed; the slack ran from {min(slack):.3f} to {max(slack):.3f}"
    )
    assert np.mean(np.array(slack) < 0) <= 0.2 and max(slack) < 0.5


@pytest.mark.long
def test_a_trial_of_a_sweep_pays_for_the_others(train, evaluate):
    runs = train(f"-m {LINE} optimizer=muon seed=0,1,2 train.width=3")
    assert evaluate(runs[1], CERTIFY).summary["trials"] == 3
