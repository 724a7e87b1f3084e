"""Studies of regularizers: by the metric that they are for, on their suite, and on a repeated text."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import SMALL, TINY_MODEL, TUTORIAL, command, trained, write_words

import learnlab
from learnlab.api.compare import planned
from learnlab.config.arguments import parse_arguments
from learnlab.errors import Refusal
from learnlab.report.learning_curve import learning_curve
from learnlab.report.records import read_trials

ROBUST = f"{SMALL} optimizer=adam metric=robust_accuracy monitor.robustness.eps=0.15 budget=6 seeds=3"


@pytest.mark.long
def test_tuned_for_robustness_adversarial_training_is_best_and_the_trade_off_is_shown():
    line = f"regularizers=[l2,adversarial] {ROBUST} train.epochs=300"
    line += " model.hidden=[32] optimizer.b1=0.9 optimizer.b2=0.99"
    line += " +methods.adversarial.regularizer.adversarial.steps=2"
    result = command(f"compare {line} confirming_seeds=2 dataset.normalize=none hydra.run.dir=c")
    assert result.returncode == 0 and "test accuracy (%)" in result.stdout, result.stderr
    table = pd.read_csv("c/comparison.csv").set_index("method")
    assert table["verdict"]["adversarial"] == "best" and table["difference"]["l2"] < -0.1
    first = [
        learnlab.load(f"c/{run}").results["test_accuracy"] for run in pd.read_csv("c/repeats.csv")["run"]
    ]
    assert table["test_accuracy"].mean() == pytest.approx(np.mean(first), abs=0.02)
    assert (table["test_accuracy"] > table["mean"] + 0.05).all()
    assert command("report run=c").returncode == 0 and list(Path("c/report").rglob("*trade-off.pdf"))


@pytest.mark.parametrize(
    "own", ["+methods.l2.monitor.robustness.eps=0.01", "+monitor.robustness.search.eps={low:0.01,high:0.1}"]
)
def test_no_method_chooses_the_attack(own):
    with pytest.raises(Refusal, match="no method may set or tune"):
        learnlab.compare(f"regularizers=[l2,none] {ROBUST} {own}".split(), quiet=True)


def test_a_comparison_says_what_a_regularizer_is_for(caplog):
    for more, count in ((ROBUST, 0), (SMALL, 1)):
        words = f"regularizers=[none,adversarial] {more} hydra.run.dir=c".split()
        planned(parse_arguments(words).compose_command("compare"))
        assert caplog.text.count("give metric=robust_accuracy") == count


@pytest.mark.long
def test_the_suites_results_still_hold(mnist):
    result = command("compare suite=regularizers hydra.run.dir=c")
    assert result.returncode == 0 and not trained("c"), result.stderr
    assert "left out there: adversarial, cutout, input_gradient, mixup." in result.stdout
    table = pd.read_csv("c/comparison.csv").set_index(["workload", "method"])
    assert table["verdict"]["robust_mlp"][["adversarial", "weight_decay"]].tolist() == ["best", "worse"]
    assert table["test_accuracy"]["robust_mlp"].between(0.8, 1).all()


@pytest.mark.long
def test_a_file_for_images_is_ranked_on_them_and_left_out_on_a_text():
    write_words(Path("words.txt"))
    text = ["dataset=corpus", "dataset.path=words.txt", *TINY_MODEL.split()]
    workloads = {"images": SMALL.split(), "text": {"overrides": text, "optional_regularizers": True}}
    Path("plan.yaml").write_text(yaml.safe_dump({"workloads": workloads}))
    files = f"regularizers=[[{TUTORIAL}/cutmix.py,{TUTORIAL}/decov.py]]"
    result = command(
        f"compare plan=plan.yaml {files} optimizer=adam train.steps=8 budget=1 seeds=2 hydra.run.dir=c"
    )
    assert "cannot act on text, and are left out there: cutmix." in result.stdout, result.stderr
    table = pd.read_csv("c/comparison.csv").set_index("workload")
    assert set(table["method"]) == {"cutmix+decov"} and table["tuned"].str.contains("decov.weight").all()
    assert table["tuned"].str.contains("cutmix.alpha").to_dict() == {"images": True, "text": False}


@pytest.mark.long
def test_the_repeated_ladders_results_hold_and_follow_from_their_runs(mnist):
    table = learnlab.scale(["ladder=repeated", "hydra.run.dir=s"], quiet=True).set_index(["method", "epochs"])
    assert not trained("s") and table["verdict"]["weight_decay", 96] == "better"
    runs = pd.read_csv("s/repeats.csv").query("rung == 'e96'")
    assert runs["tokens"].nunique() == 1  # the reference gets more text, and no more steps
    curve = np.log(runs.query("method == 'none'").groupby("length")["loss"].mean())[::-1]
    worth = np.exp(np.interp(np.log(table["loss"]["weight_decay", 96]), curve, np.log(curve.index)))
    assert table["speedup"]["weight_decay", 96] == pytest.approx(worth, rel=0.1)
    assert command("report run=s").returncode == 0 and "data efficiency" in Path("s/report.html").read_text()


@pytest.mark.long
def test_a_ladder_gives_its_reference_more_text_and_tunes_every_rung():
    write_words(Path("words.txt"))
    text = f"dataset=corpus dataset.path=words.txt {TINY_MODEL} dataset.limit=8"
    ladder = {
        "overrides": [*text.split(), "train.batch_size=4"],
        "rungs": {"few": ["train.epochs=4"], "many": ["train.epochs=8"]},
        "methods": {"plain": ["optimizer=sgd"], "smooth": ["optimizer=sgd", "regularizer=label_smoothing"]},
    } | {"repeats_text": True, "reference": "plain", "lengths": [2], "budget": 1, "seeds": 2}
    Path("conf/ladder").mkdir(parents=True)
    Path("conf/ladder/own.yaml").write_text(yaml.safe_dump(ladder))
    words = ["ladder=own", "--config-dir", "conf", "hydra.run.dir=s"]
    with pytest.raises(Refusal, match="The reference needs 8,000,000 training examples"):
        learnlab.scale([*words, "ladder.lengths=[1000000]"], quiet=True)
    assert learnlab.scale(words, quiet=True)["epochs"].tolist() == [4, 8, 4, 8]
    for row in pd.read_csv("s/repeats.csv").itertuples():
        record = json.loads(Path("s", row.run, "run.json").read_text())
        assert record["problem"]["examples"]["train"] == 8 * row.length
        assert record["steps"] == {"few": 8, "many": 16}[row.rung]
    assert Path("s/workloads/many/tuning/smooth/searches.json").is_file()


@pytest.mark.long
def test_a_sweep_over_the_number_of_examples_has_a_learning_curve_with_bounds():
    line = "-m dataset.limit=64,100000 model=linear dataset.positive=[0] train.steps=30 hydra.sweep.dir=s"
    learnlab.train(line.split(), quiet=True)
    assert command("eval run=s analysis=bound analysis.sign_steps=0").returncode == 0
    curve, run = learning_curve(read_trials(Path("s"))), learnlab.load("s/1")
    assert list(curve.index) == [64, run.record["problem"]["examples"]["train"]]
    assert curve["test error"].iloc[1] == 1 - run.results["test_accuracy"]
    assert (curve["Rademacher margin bound"] > curve["test error"]).all()
    assert command("report run=s").returncode == 0 and list(Path("s/report").rglob("*learning-curve.pdf"))
