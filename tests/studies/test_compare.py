import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import command, trained

import learnlab
from learnlab.api.runner import Runner
from learnlab.cli.compare import conclude
from learnlab.errors import Refusal
from learnlab.runs import sweep

QUADRATIC = "dataset=quadratic dataset.noise=0.1 train.steps=50 budget=4 seeds=4"


def compare(line, folder="study"):
    return learnlab.compare([*line.split(), f"hydra.run.dir={folder}"], quiet=True).set_index("method")


@pytest.mark.long
def test_the_command_and_its_protocol():
    crippled = "+methods.sgd.optimizer.search.lr.low=1e-5 +methods.sgd.optimizer.search.lr.high=1e-4"
    line = f"optimizers=[sgd,acc_sgd,momentum] {QUADRATIC} tuner=random {crippled}"
    result = command(f"compare {line} hydra.run.dir=study")
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith("87 trials of 50 gradient evaluations")
    assert "Widen the range: raise optimizer.search.lr.high." in result.stdout
    assert "Fixed: optimizer=Momentum optimizer.nesterov=false schedule=Cosine" in result.stdout
    table = learnlab.load("study").set_index("method")
    assert (table["verdict"].iloc[0], table["verdict"]["sgd"]) == ("best", "worse")
    assert set(table["grad_evals"]) == {50}
    for name in table.index:
        tuning, final = (pd.read_csv(f"study/{stage}/{name}/summary.csv") for stage in ("tuning", "final"))
        assert (list(tuning["seed"].unique()), list(final["seed"])) == ([0, 2, 4, 6], [1, 3, 5, 7])
        assert tuning["optimizer.lr"].nunique() == 16  # no repeat has another's candidates
        best = tuning.loc[tuning.groupby("seed")["objective"].idxmin(), "optimizer.lr"]
        assert list(best) == list(final["optimizer.lr"])
        assert any(f"optimizer.lr={lr}" in table["settings"][name] for lr in best)
        confirming = pd.concat([final, pd.read_csv(f"study/replicates/{name}/summary.csv")])
        assert confirming["seed"].nunique() == 12 and not {*confirming["seed"]} & {*tuning["seed"]}
        scores = confirming.groupby("optimizer.lr", sort=False)["objective"].mean()
        np.testing.assert_allclose(pd.read_csv("study/repeats.csv").query("method == @name")["score"], scores)
        assert table["mean"][name] == pytest.approx(scores.mean())

    # A trial's overrides, given to `train`, make that trial; and only the baselines took the schedule.
    for name, schedule in (("momentum", "cosine"), ("acc_sgd", "constant")):
        trial = learnlab.load(f"study/final/{name}/0")
        words = [line[2:] for line in (trial.path / ".hydra/overrides.yaml").read_text().splitlines()]
        assert trial.config.schedule._target_ == schedule
        assert learnlab.train(words, quiet=True).results["gap"] == pytest.approx(
            trial.results["gap"], rel=1e-4
        )


@pytest.mark.long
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
        tables.append(compare(f"{line} budget=10 seeds=2 tuning_seeds=1", name).sort_index())
    true, flipped = tables
    assert "regularizer.l2.weight" in true["settings"]["l2"]
    assert true["settings"].tolist() == flipped["settings"].tolist()
    np.testing.assert_allclose(true["mean"], 1 - flipped["mean"])


@pytest.mark.long
def test_the_same_method_twice_ties_and_divergence_counts_as_no_training():
    line = f"optimizers=[sgd,gd,nesterov] {QUADRATIC} +methods.nesterov.optimizer.lr=100"
    table = compare(line)
    assert table["verdict"].tolist() == ["best", "no detectable difference", "worse"]
    lost = table.loc["nesterov"]
    assert (lost["diverged"], lost["tuning_diverged"], lost["settings"]) == (4, 4, "")
    assert lost["mean"] == pytest.approx(1.0633, abs=1e-4)


@pytest.mark.long
def test_a_killed_comparison_resumes_to_the_same_table(monkeypatch):
    line, write, calls = (
        f"optimizers=[sgd,adam] {QUADRATIC} budget=10 seeds=2",
        sweep.write_rows,
        iter(range(99)),
    )

    def mortal(*args):
        write(*args)
        if next(calls) == 2:  # in the second round, with one method's rows written and all the folders left
            raise SystemExit

    monkeypatch.setattr(sweep, "write_rows", mortal)
    with pytest.raises(SystemExit):
        compare(line)
    done = trained("study/tuning/sgd")
    resumed = learnlab.resume("study", quiet=True).set_index("method")
    pd.testing.assert_frame_equal(resumed, compare(line, "whole"), check_exact=True)
    pd.testing.assert_frame_equal(resumed, compare(line.replace("sgd,adam", "adam,sgd")), check_exact=True)
    assert len(done) == 20 and trained("study/tuning/sgd") == done
    assert not list(Path("study/tuning").glob("*/[0-9]*"))


def test_tuning_once_chooses_one_setting_on_the_mean_of_its_seeds():
    table = compare(f"optimizers=[sgd,gd] {QUADRATIC} tuning=once tuner=random")
    tuning, final = (pd.read_csv(f"study/{stage}/sgd/summary.csv") for stage in ("tuning", "final"))
    assert (set(tuning["seed"]), list(final["seed"])) == ({0, 1}, [2, 3, 4, 5])
    best = tuning.groupby("optimizer.lr")["objective"].mean().idxmin()
    assert table["settings"]["sgd"] == f"optimizer.lr={best}"


def write_data(test_labels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    np.savez("train.npz", x=x[:150], y=x[:150, 0])
    np.savez("test.npz", x=x[150:], y=test_labels(x[150:, 0]))
    return (
        "dataset=npz dataset.path=train.npz dataset.test_path=test.npz dataset.task=regression model=linear "
        "train.batch_size=full train.steps=30 train.optimum=false budget=1 seeds=3"
    )


@pytest.mark.long
def test_a_method_that_diverged_never_leads_and_is_scored_on_the_test_split(capsys):
    # On this test file, learning anything does harm, so the untrained model has the least loss.
    line = f"optimizers=[gd,sgd] {write_data(lambda y: -3 * y)} +methods.gd.optimizer.lr=1e9"
    table = compare(f"{line} +methods.sgd.optimizer.lr=0.5")
    assert table["verdict"].to_dict() == {"sgd": "best", "gd": "diverged"}
    assert table["mean"]["gd"] == pytest.approx(np.mean(np.load("test.npz")["y"] ** 2) / 2, rel=1e-5)
    assert table["mean"]["gd"] < table["mean"]["sgd"] and np.isnan(table["grad_evals_to_target"]["gd"])
    against = compare(f"{line} +methods.sgd.optimizer.lr=0.5 reference=gd")
    assert against["verdict"].to_dict() == {"sgd": "reference failed", "gd": "reference"}

    table = compare(f"{line} +methods.sgd.optimizer.lr=1e9", "lost")
    assert set(table["verdict"]) == {"diverged"} and table["difference"].isna().all()
    with pytest.raises(SystemExit, match="1"):
        conclude(table)
    assert "no leader" in capsys.readouterr().err


def test_a_data_file_that_changes_between_stages_is_caught(monkeypatch):
    line, stage = f"optimizers=[gd,sgd] {write_data(lambda y: y)}", Runner.train

    def then_change(*args):
        stage(*args)
        write_data(lambda y: y + 1)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "train", then_change)
        with pytest.raises(Refusal, match="data has changed while the comparison ran"):
            compare(line)
    assert not Path("study/tuning").exists()
    with pytest.raises(Refusal, match=r"data has changed since .*pilot"):
        learnlab.resume("study", quiet=True)
    write_data(lambda y: y)
    assert learnlab.resume("study", quiet=True)["verdict"][0] == "best"


@pytest.mark.long
def test_the_calibration_script_finds_the_worse_methods_and_few_false_alarms(tmp_path):
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/calibration.py")
    words = ["dataset=quadratic", "dataset.noise=0.3", "metric=gap", "budget=8"]
    table = script["verdicts"](0, tmp_path / "runs", words, comparisons=2, shorter=0.05)
    assert table["short_found"].all() and not table["copy_found"].any()
    assert table["first"].nunique() == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name the methods"),
        ("optimizers=[sgd,sgd]", "each once"),
        ("optimizers=[sgd,adm]", "Did you mean adam"),
        ("optimizers=[sgd,adam] seeds=1", "seeds=1"),
        ("optimizers=[sgd,adam] tuner=adaptive halving=true", "use tuner=random"),
        ("optimizers=[sgd,adam] seconds=1 grad_evals=100", "not both"),
        ("optimizers=[sgd,adam] +methods.adam.optimizer.search.lr.expands=[up]", "ends of the range"),
        ("optimizers=[sgd,adam] +budgte=1", "budgte"),
        ("optimizers=[sgd,adam] budget=100000", "the limit"),
        ("optimizers=[sgd,adam] dataset.validation=0", "needs validation data"),
        ("optimizers=[sgd,adam] metric=gap", "optimum is known"),
        ("optimizers=[sgd,adam] +methods.adma.seed=1", "not one of the methods"),
        ("optimizers=[sgd,adam] +methods.adam.optimizer.search.lr.low=5", "low < high"),
        ("optimizers=[sgd,adam] +methods.adam.dataset.split_seed=5", "same data"),
        ("optimizers=[sgd,sdca]", "needs a positive l2"),
        ("regularizers=[none,l2] metric=objective", "one objective"),
        ("optimizers=[sgd] +methods.svm=[model\\=svm] metric=loss", "define it differently"),
        ("optimizers=[sgd,adam] dataset=quadratic +methods.sgd.dataset.noise=0", "same data"),
        ("optimizers=[sgd,adam] schedule.warmup=0.1", "warmup_fraction=0.1"),
        ("optimizers=[sgd,adam] ++optimizer.b11=0.5", "optimizer.b11 is not a setting of any"),
        ("optimizers=[sgd,adam] reference=adma", "Did you mean adam"),
        ("optimizers=[sgd,adam] workloads=[digit_mlp]", "Did you mean digits_mlp"),
        ("optimizers=[sgd,adam] target={mnist:0.9}", "not a workload here"),
        ("optimizers=[sgd,adam] +train.search.epochs={low:1,high:9}", "cannot be searched"),
    ],
)
def test_refusals(tmp_path, line, message):
    with pytest.raises(Refusal, match=message):
        compare(line)
    assert not any(tmp_path.iterdir())
