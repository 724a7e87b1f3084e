"""Tokens, masked targets and whole numbers, from a user's dataset to the predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from support import OWN, TUTORIAL, command, flat, trial_of

import learnlab
from learnlab.errors import Refusal

TAGGING = f"--config-dir {TUTORIAL} dataset=repeats model=tagger optimizer=adam optimizer.lr=0.02"


@pytest.mark.long
def test_the_manuals_model_dataset_and_loss_learn_and_predict(train):
    line = f"{TAGGING} loss=smoothed train.epochs=8"
    run, (x, y) = train(line), trial_of(line).problem.data.test
    assert x.dtype == np.int32 and run.results["test_accuracy"] > 0.97
    counted, logs = x != 0, log_softmax(run.scores(x), axis=-1)
    labels = np.eye(3)[y[counted]]  # the reported loss is not smoothed
    assert run.results["test_loss"] == pytest.approx(-(labels * logs[counted]).sum(axis=1).mean(), rel=1e-5)
    assert run.results["test_accuracy"] == np.mean(logs.argmax(axis=-1)[counted] == y[counted])

    np.savetxt("new.csv", [[1, 2, 1, 1, 3, 0, 0, 0, 0, 0]], fmt="%d", delimiter=",")
    assert command(f"predict run={run.path} input=new.csv output=p.csv trust=true").returncode == 0
    assert pd.read_csv("p.csv").iloc[0, :5].tolist() == ["new", "new", "second", "often", "new"]
    with pytest.raises(Refusal, match="whole numbers from 0 to 4"):
        run.predict(np.full((1, 10), 5))
    with pytest.raises(Refusal, match="analysis=pgd needs inputs that are real numbers"):
        learnlab.evaluate(run, ["analysis=pgd"], trust=True)


@pytest.mark.long
def test_a_batch_of_all_examples_has_the_objective_as_its_loss_and_streaming_changes_nothing(train):
    line = f"{TAGGING} model.dropout=0 dataset.rows=90 train.batch_size=16 train.steps=5"
    resident, streamed = train(line), train(f"{line} train.stream=true")
    np.testing.assert_allclose(flat(streamed.params), flat(resident.params), atol=1e-6)
    assert streamed.results == pytest.approx(resident.results, rel=1e-5)
    problem = trial_of(line).problem
    x, y = problem.data.train
    loss = problem.criterion(resident.scores(x), y).mean()
    assert loss == pytest.approx(resident.results["objective"], rel=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TAGGING} model=mlp", "model=mlp needs inputs that are real numbers"),
        (f"{TAGGING} regularizer=noise", "regularizer=noise needs inputs that are real numbers"),
        (f"--config-dir {TUTORIAL} dataset=repeats model=svm", "model=svm needs inputs that are real"),
        (f"{OWN} dataset=arrays dataset.labels=one_hot", "needs one target per example, and these have 10"),
        (f"{OWN} dataset=arrays dataset.labels=deep", r"targets have shape \(1797, 1, 1\)"),
        (f"{OWN} dataset=arrays dataset.labels=few", "1,797 inputs and 1,796 targets"),
        (f"{OWN} model=own model.kind=narrow", r"returns logits of shape \(2, 8\). The loss needs \(2, 10\)"),
        (f"{OWN} dataset=least_squares loss._target_=own_parts.Broadcasting", r"returns shape \(2, 2\)"),
    ],
)
def test_what_does_not_fit_is_refused_before_a_folder_is_made(train, tmp_path, line, message):
    with pytest.raises(Refusal, match=message):
        train(line)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "keys",
    ["dtype=uint8", "dtype=int32", "labels=column", "pixel_max=16", "dtype=uint16 dataset.pixel_max=16"],
)
def test_what_is_trained_is_what_predicts(train, keys):
    run = train(f"{OWN} dataset=arrays dataset.{keys} model=linear")
    x, y = load_digits(return_X_y=True)
    for given in (x, x.astype(np.uint8)):
        assert np.mean(run.predict(given) == y) == run.results["train_accuracy"] > 0.9


def test_resuming_records_the_units_of_an_earlier_run_on_bytes(train):
    run = train(f"{OWN} dataset=arrays model=linear")
    x = load_digits().data
    right, record = run.predict(x), run.path / "run.json"
    text = record.read_text().replace('"divisor": 255', '"positions": null').replace("has_encoding", "x")
    record.write_text(text.replace('"format": 3', '"format": 1'))
    with pytest.raises(Refusal, match="does not record whether its dataset was of uint8"):
        learnlab.load(run.path).predict(x)
    np.testing.assert_array_equal(learnlab.resume(run.path, trust=True, quiet=True).predict(x), right)
