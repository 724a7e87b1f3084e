"""The metrics by which regularizers are judged, and their test beds."""

from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from scipy import ndimage, special
from sklearn import calibration, metrics
from support import SMALL, flat, trial_of

import learnlab
from learnlab.errors import Refusal
from learnlab.interfaces import Model
from learnlab.monitors.balanced_accuracy import BalancedAccuracy
from learnlab.monitors.calibration import Calibration
from learnlab.monitors.corruptions import corrupted


@pytest.mark.parametrize("outputs", [1, 3, 10])
def test_ece_nll_and_balanced_accuracy_are_those_of_scikit_learn(outputs):
    rng = np.random.default_rng(outputs)
    scores = 2 * rng.normal(size=(500, outputs)) + np.arange(outputs) / 3 + 1
    chances = special.softmax(scores, axis=1) if outputs > 1 else special.expit(scores * [-1, 1])
    labels = (np.sqrt(chances) * rng.random(chances.shape)).argmax(axis=1)
    y, answers = labels if outputs > 1 else 2 * labels - 1, chances.argmax(axis=1)
    accuracies, confidences = calibration.calibration_curve(answers == labels, chances.max(axis=1), n_bins=15)
    counts = np.histogram(chances.max(axis=1), np.linspace(0, 1, 16))[0]
    expected = {
        "ece": np.average(np.abs(accuracies - confidences), weights=counts[counts > 0]),
        "nll": metrics.log_loss(labels, chances),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, answers),
    }
    assert Calibration(bins=15).score(scores, y) | BalancedAccuracy().score(scores, y) == pytest.approx(
        expected
    )


def inputs_of(line, split):
    x, y = getattr(trial_of(line).problem.data, split)
    return np.asarray(x, float), np.asarray(y)


def test_robust_accuracy_of_a_linear_model_is_exact_and_can_choose_the_model(train):
    line = "model=linear dataset.positive=[0,1,2,3,4] dataset.normalize=none optimizer=adam optimizer.lr=0.05"
    run = train(
        f"{line} train.epochs=4 train.metric=robust_accuracy monitor.robustness.eps=0.05 train.keep=best"
    )
    w, bias = (np.ravel(run.params["output"][name]) for name in ("kernel", "bias"))
    for split in ("val", "test"):
        x, y = inputs_of(line, split)
        worst = np.clip(x.reshape(len(x), -1) - 0.05 * y[:, None] * np.sign(w), 0, 1)
        assert run.results[f"{split}_robust_accuracy"] == pytest.approx(np.mean(y * (worst @ w + bias) > 0))
    assert run.results["val_robust_accuracy"] == run.metrics["val_robust_accuracy"].max() > 0.5


class Masking(Model):
    """Its inputs have no gradient."""

    def module(self, schema, rngs):
        return nnx.Sequential(
            lambda x: jax.lax.stop_gradient(x).reshape(len(x), -1), nnx.Linear(64, 10, rngs=rngs)
        )


@pytest.mark.long
def test_masked_gradients_fool_the_validation_attack_and_not_the_test_attack():
    words = ["optimizer=adam", "optimizer.lr=0.03", "monitor=robustness", "monitor.robustness.eps=0.2"]
    masked = ["~model", f"+model._target_={__name__}.Masking"]
    found = learnlab.train([*words, *masked], quiet=True).results
    assert found["val_robust_accuracy"] > 0.6 and found["test_robust_accuracy"] < 0.15


def test_corrupted_accuracy_is_the_mean_over_corruptions(train):
    run = train(f"{SMALL} monitor=corruptions monitor.corruptions.severity=5")
    x, y = inputs_of(SMALL, "test")
    images = corrupted(x.astype("float32"), 5.0, jax.random.key(7))
    mean = np.mean([run.predict(np.asarray(own)) == y for own in images.values()])
    assert run.results["test_corrupted_accuracy"] == pytest.approx(mean, abs=0.02)
    assert mean < run.results["test_accuracy"] - 0.05
    blurred = ndimage.gaussian_filter(x, (0, 0.4, 0.4, 0))
    np.testing.assert_allclose(images["blur"][:, 2:-2, 2:-2], blurred[:, 2:-2, 2:-2], atol=1e-5)


@pytest.mark.parametrize("task", ["", "dataset.positive=[3,4,5]"])
def test_label_noise_moves_training_labels_alone_and_counts_those_memorized(train, task):
    line = f"{task} dataset.limit=200 optimizer=adam optimizer.lr=0.01 train.epochs=20"
    noisy = f"{line} dataset.label_noise=0.3"
    (x, clean), (_, y) = inputs_of(line, "train"), inputs_of(noisy, "train")
    assert (y != clean).sum() == 60 and set(y) == set(clean)
    assert all(np.array_equal(inputs_of(line, own)[1], inputs_of(noisy, own)[1]) for own in ("val", "test"))
    run, problem = train(noisy), trial_of(noisy).problem
    scores = problem.predictor(run.params)(x.astype("float32"))
    answers = np.sign(scores[:, 0]) if task else scores.argmax(axis=1)
    assert run.results["train_memorized"] == pytest.approx(np.mean((answers == y)[y != clean]))
    assert run.results["train_memorized"] > run.metrics["train_memorized"].min()


def test_label_noise_needs_classes_and_its_default_changes_nothing(train):
    with pytest.raises(Refusal, match="one class for each example"):
        train("dataset=least_squares dataset.label_noise=0.1")
    assert train(f"{SMALL} dataset.label_noise=0").config.dataset == train(SMALL).config.dataset


def test_a_uniform_average_is_the_mean_of_the_last_iterates(train):
    line = f"{SMALL} optimizer=sgd train.precision=float64"
    iterates = [flat(train(f"{line} train.steps={steps}").params) for steps in (4, 5, 6)]
    run = train(f"{line} train.steps=6 train.average=uniform train.average_start=0.5")
    np.testing.assert_allclose(flat(run.params), np.mean(iterates, axis=0), atol=1e-12)
    with pytest.raises(Refusal, match="uniform"):
        learnlab.resume(run.path, steps=12, quiet=True)


@pytest.mark.parametrize(("name", "has_test"), [("val", True), ("valid", False)])
def test_an_npz_files_validation_split_is_used(name, has_test):
    rng, sizes = np.random.default_rng(0), {"train": 50, name: 7} | ({"test": 9} if has_test else {})
    arrays = {f"X_{own}": rng.normal(size=(count, 3)) for own, count in sizes.items()}
    arrays |= {f"y_{own}": np.arange(count) % 3 for own, count in sizes.items()}
    np.savez(path := Path("own.npz"), **arrays)
    line = f"dataset=npz dataset.path={path}"
    assert trial_of(line).problem.sizes == {
        "train": 50 if has_test else 40,
        "val": 7,
        "test": 9 if has_test else 10,
    }
    x, y = inputs_of(line, "val")
    assert np.allclose(x, arrays[f"X_{name}"]) and np.array_equal(y, arrays[f"y_{name}"])
    assert trial_of(f"{line} dataset.validation=0.2").problem.sizes["val"] == (10 if has_test else 8)
