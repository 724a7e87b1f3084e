"""Sparse inputs, from the file to the prediction."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from support import command, flat, trial_of

import learnlab
from learnlab.data.files import libsvm
from learnlab.data.files.text import Text, words
from learnlab.data.normalization import fit_normalizer
from learnlab.data.sparse import SparseMatrix
from learnlab.errors import Refusal


def matrix(rows=60, width=200, seed=0):
    """With an empty row, a long one and a constant column."""
    rng = np.random.RandomState(seed)
    x = rng.rand(rows, width) * (rng.rand(rows, width) < 0.04)
    x[1, :70], x[:, 5], x[2], x[0, -1] = rng.rand(70), 0.3, 0, 1
    return x.round(3)


@pytest.fixture
def file():
    x = matrix()
    dump_svmlight_file(x, np.arange(len(x)) % 3, "rows.svm", zero_based=False)
    return "dataset=libsvm dataset.path=rows.svm"


@pytest.mark.parametrize("kind", ["none", "standard", "unit_norm"])
def test_products_of_normalized_rows_are_those_of_dense_ones(kind):
    dense, rng = matrix(), np.random.RandomState(1)
    dense[2, 5] = 0.3 * (kind == "standard")
    x, rows = SparseMatrix.of(sparse.coo_array(dense)), np.array([2, 1, 1, 59])
    normalizer, expected = fit_normalizer(kind, x), fit_normalizer(kind, dense).on_host(dense)
    w, r = rng.randn(200, 3), rng.randn(3, 60)
    np.testing.assert_array_equal(np.asarray(x[rows]), dense[rows])
    np.testing.assert_allclose(normalizer.squared_lengths(x), np.sum(expected**2, axis=1), atol=1e-9)
    with jax.enable_x64(True):
        whole, batch = (normalizer(jax.device_put(own)) for own in (x, x.take(rows)))
        np.testing.assert_array_equal(x.take(rows).dense(), dense[rows])
        np.testing.assert_allclose(whole @ w, expected @ w, atol=1e-9)
        np.testing.assert_allclose(r @ whole, r @ expected, atol=1e-9)
        np.testing.assert_allclose(batch @ w, expected[rows] @ w, atol=1e-9)
        np.testing.assert_allclose(r[:, :4] @ batch, r[:, :4] @ expected[rows], atol=1e-9)


@pytest.mark.parametrize(
    "line",
    [
        "model=linear optimizer=adam dataset.normalize=standard regularizer=l2",
        "model.hidden=[8] train.batch_size=8",
        pytest.param("model.hidden=[8] train.batch_size=8 regularizer=noise", marks=pytest.mark.long),
        "model=naive_bayes model.kind=gaussian",
        pytest.param("model=naive_bayes model.kind=bernoulli", marks=pytest.mark.long),
        pytest.param("model=naive_bayes model.kind=bernoulli model.threshold=-1", marks=pytest.mark.long),
        pytest.param("model=naive_bayes model.kind=multinomial", marks=pytest.mark.long),
        pytest.param("model=kernel_ridge", marks=pytest.mark.long),
        pytest.param("model=pca", marks=pytest.mark.long),
        pytest.param("model=linear optimizer=lbfgs regularizer=l2 train.epochs=3", marks=pytest.mark.long),
        pytest.param("model=linear train.batch_size=8 train.stream=true", marks=pytest.mark.long),
        pytest.param(
            "model=linear train.batch_size=8 train.accumulate=2 monitor=[auc,norms]", marks=pytest.mark.long
        ),
    ],
)
def test_sparse_and_dense_runs_agree(train, file, line):
    one, other = (
        train(f"{file} {line} train.precision=float64 dataset.sparse={s}") for s in ("auto", "false")
    )
    assert one.encoding.sparse and not other.encoding.sparse
    assert one.results == pytest.approx(other.results, rel=1e-5, abs=1e-9)
    new = matrix(seed=1)
    np.testing.assert_allclose(one.scores(sparse.csc_array(new)), other.scores(new), rtol=1e-5, atol=1e-8)
    np.testing.assert_array_equal(one.inputs("rows.svm").x, other.inputs("rows.svm").x)


def test_the_svm_reaches_the_same_objective_without_a_square_matrix(train, file):
    line = f"{file} model=svm model.tolerance=1e-5 regularizer.l2.weight=1e-2"
    one, other = (train(f"{line} dataset.sparse={choice}").results for choice in ("true", "false"))
    assert one["duality_gap"] <= 1e-5
    assert one["objective"] == pytest.approx(other["objective"], rel=2e-5)


def test_a_million_features_are_never_dense(train):
    Path("wide").write_text("".join(f"{i % 2} {1 + i % 2}:1 {1_000_000 - i}:1\n" for i in range(5000)))
    run = train("dataset=libsvm dataset.path=wide model=linear optimizer=sgd train.epochs=1")
    assert run.results["test_accuracy"] == 1
    assert command(f"predict run={run.path} input=wide output=answers.csv").returncode == 0
    assert pd.read_csv("answers.csv")["prediction"].tolist() == [0, 1] * 2500
    assert learnlab.evaluate(run, [], quiet=True).summary["accuracy"] == 1
    with pytest.raises(Refusal, match=r"5,000 dense rows of 1,000,000 features.* 80.0 GB"):
        run.inputs("wide")
    with pytest.raises(Refusal, match=r"shape \(1, 7\)"):
        run.predict(sparse.csr_array((1, 7)))


def test_a_file_is_read_in_blocks_of_any_width(file, monkeypatch):
    whole = trial_of(f"{file} model=linear").problem.data.train.x
    monkeypatch.setattr(libsvm, "BLOCK_CHARACTERS", 500)
    assert trial_of(f"{file} model=linear").problem.data.train.x.checksum() == whole.checksum()
    Path("rows.svm").write_text(Path("rows.svm").read_text() + "\n1,2 3:1\n")
    with pytest.raises(Refusal, match="multi-label file: line 62"):
        trial_of(file)


@pytest.mark.long
def test_categories_stay_sparse_beside_numbers_far_from_zero(train):
    rng = np.random.RandomState(0)
    table = pd.DataFrame(
        {"shop": rng.randint(90, size=400), "time": 1.7e9 + rng.rand(400), "gap": rng.rand(400)}
    )
    table = table.assign(y=table["time"] - 1.7e9 + table["shop"] % 2, shop="s" + table["shop"].astype(str))
    table.loc[::7, "gap"] = np.nan
    table.to_csv("t.csv", index=False)
    one, other = (
        train(f"dataset=csv dataset.path=t.csv train.steps=9 dataset.sparse={s}") for s in ("auto", "false")
    )
    assert one.encoding.sparse and one.results["test_r2"] > 0.8
    np.testing.assert_allclose(one.predict("t.csv"), other.predict("t.csv"), atol=1e-3)


def test_tfidf_and_word_pairs_are_scikit_learns(write):
    rng = np.random.RandomState(0)
    messages = [" ".join(rng.choice(["win", "cash", "see", "you", "now"], 6)) for _ in range(30)]
    path = write("text,label\n" + "".join(f"{text},{n % 2}\n" for n, text in enumerate(messages)))
    data = Text(path=path, features="tfidf", word_pairs=True, sparse=True, validation=0, test=0).load()
    peer = TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 2))
    expected = peer.fit_transform(messages).toarray()[np.random.RandomState(0).permutation(30)]
    assert list(data.encoding["words"]) == peer.get_feature_names_out().tolist()
    np.testing.assert_allclose(np.asarray(data.splits.train.x), expected, atol=1e-6)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix])
def test_scipys_npz_gives_what_the_libsvm_file_does(train, file, form):
    sparse.save_npz("x.npz", form(matrix()))
    np.save("y.npy", np.arange(60) % 3)
    line = "model=linear optimizer=sgd train.epochs=2"
    with pytest.raises(Refusal, match=r"dataset.labels_path"):
        train(f"dataset=npz dataset.path=x.npz {line}")
    run = train(f"dataset=npz dataset.path=x.npz dataset.labels_path=y.npy {line}")
    np.testing.assert_array_equal(flat(run.params), flat(train(f"{file} {line}").params))
    np.testing.assert_allclose(run.scores("x.npz"), run.scores(matrix()), atol=1e-6)


@pytest.mark.parametrize(
    ("part", "value", "message"), [("indices", 999, "not a sound"), ("data", np.nan, "index 0 has a missing")]
)
def test_a_broken_matrix_is_refused(part, value, message):
    x = sparse.csr_array(matrix())
    getattr(x, part)[0] = value
    np.savez(
        "x.npz",
        format="csr",
        shape=x.shape,
        data=x.data,
        indices=x.indices,
        indptr=x.indptr,
        y=np.arange(60) % 2,
    )
    with pytest.raises(Refusal, match=message):
        trial_of("dataset=npz dataset.path=x.npz")


def test_the_limit_counts_copies(file):
    size = 60 * 200 * 8
    trial_of(f"{file} dataset.sparse=false dataset.max_gb={4.1 * size / 1e9}")
    with pytest.raises(Refusal, match="with copies"):
        trial_of(f"{file} dataset.sparse=false dataset.max_gb={2 * size / 1e9}")
