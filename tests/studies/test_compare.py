from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import command, contents

import learnlab
from learnlab.errors import Refusal
from learnlab.runs import checkpoints

QUADRATIC = "dataset=quadratic dataset.noise=0.1 train.steps=50 budget=4 seeds=4"


def compare(line, folder="study"):
    return learnlab.compare([*line.split(), f"hydra.run.dir={folder}"], quiet=True).set_index("method")


def test_the_command_and_its_protocol():
    crippled = "+methods.sgd.optimizer.search.lr.low=1e-5 +methods.sgd.optimizer.search.lr.high=1e-4"
    result = command(f"compare optimizers=[sgd,acc_sgd,momentum] {QUADRATIC} {crippled} hydra.run.dir=study")
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith("39 trials of 50 gradient evaluations")
    assert "optimizer.lr chosen at the edge" in result.stdout
    table = learnlab.load("study").set_index("method")
    assert (table["verdict"].iloc[0], table["verdict"]["sgd"]) == ("best", "worse")
    assert set(table["grad_evals"]) == {50}
    for name in table.index:
        tuning, final = (pd.read_csv(f"study/{stage}/{name}/summary.csv") for stage in ("tuning", "final"))
        assert (set(tuning["seed"]), set(final["seed"])) == ({0, 1}, {2, 3, 4, 5})
        best = tuning.groupby("optimizer.lr")["objective"].mean().idxmin()
        assert f"optimizer.lr={best}" in table["settings"][name]
        assert table["mean"][name] == pytest.approx(final["objective"].mean())

    # A trial's overrides, given to `train`, make that trial; and only the baselines took the schedule.
    for name, schedule in (("momentum", "Cosine"), ("acc_sgd", "Constant")):
        trial = learnlab.load(f"study/final/{name}/0")
        words = [line[2:] for line in (trial.path / ".hydra/overrides.yaml").read_text().splitlines()]
        assert trial.config.schedule._target_.endswith(schedule)
        assert learnlab.train(words, quiet=True).results["gap"] == pytest.approx(
            trial.results["gap"], rel=1e-4
        )


def test_test_labels_change_no_selection():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4))
    y = (x[:, 0] + rng.normal(size=300) > 0).astype(int)
    np.savez("train.npz", x=x[:200], y=y[:200])
    tables = []
    for name, labels in (("true", y[200:]), ("flipped", 1 - y[200:])):
        np.savez(f"{name}.npz", x=x[200:], y=labels)
        data = f"dataset=npz dataset.path=train.npz dataset.test_path={name}.npz dataset.validation=0.3"
        line = f"regularizers=[none,l2] optimizer=sgd model=linear {data} train.epochs=3 train.batch_size=8"
        tables.append(compare(f"{line} budget=4 seeds=2 tuning_seeds=1", name).sort_index())
    true, flipped = tables
    assert "regularizer.l2.weight" in true["settings"]["l2"]
    assert true["settings"].tolist() == flipped["settings"].tolist()
    np.testing.assert_allclose(true["mean"], 1 - flipped["mean"])


def test_the_same_method_twice_ties_and_divergence_counts_as_no_training():
    line = f"optimizers=[sgd,gd,nesterov] {QUADRATIC} +methods.nesterov.optimizer.lr=100"
    table = compare(line)
    assert table["verdict"].tolist() == ["best", "no detectable difference", "worse"]
    lost = table.loc["nesterov"]
    assert (lost["diverged"], lost["tuning_diverged"], lost["settings"]) == (4, 2, "")
    assert lost["mean"] == pytest.approx(1.0633, abs=1e-4)


def test_a_killed_comparison_resumes_to_the_same_table(monkeypatch):
    line, publish, calls = f"optimizers=[sgd,adam] {QUADRATIC}", checkpoints._publish, iter(range(10**6))

    def mortal(*args):
        if next(calls) == 17:
            raise SystemExit
        publish(*args)

    monkeypatch.setattr(checkpoints, "_publish", mortal)
    with pytest.raises(SystemExit):
        compare(line)
    done = contents(Path("study/tuning/sgd/0"))
    resumed = learnlab.resume("study", quiet=True).set_index("method")
    pd.testing.assert_frame_equal(resumed, compare(line, "whole"), check_exact=True)
    pd.testing.assert_frame_equal(resumed, compare(line.replace("sgd,adam", "adam,sgd")), check_exact=True)
    assert done
    assert contents(Path("study/tuning/sgd/0")) == done
    with pytest.raises(Refusal, match="another comparison: budget"):
        compare(f"{line} budget=5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "two or more"),
        ("optimizers=[sgd,sgd]", "two or more"),
        ("optimizers=[sgd,adm]", "Did you mean adam"),
        ("optimizers=[sgd,adam] seeds=1", "seeds=1"),
        ("optimizers=[sgd,adam] +budgte=1", "budgte"),
        ("optimizers=[sgd,adam] budget=100000", "the limit"),
        ("optimizers=[sgd,adam] dataset.validation=0", "needs validation data"),
        ("optimizers=[sgd,adam] metric=gap", "optimum is known"),
        ("optimizers=[sgd,adam] +methods.adma.seed=1", "not one of the methods"),
        ("optimizers=[sgd,adam] +methods.adam.optimizer.search.lr.low=5", "low < high"),
        ("optimizers=[sgd,adam] +methods.adam.dataset.split_seed=5", "same data"),
        ("optimizers=[sgd,sdca]", "needs a positive l2"),
        ("regularizers=[none,l2] metric=objective", "one objective"),
    ],
)
def test_refusals(tmp_path, line, message):
    with pytest.raises(Refusal, match=message):
        compare(line)
    assert not any(tmp_path.iterdir())
