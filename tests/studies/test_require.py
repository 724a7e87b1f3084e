"""What a program reads of a study: the exit status under `require`, verdict.json, and memory."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import command

import learnlab
from learnlab.studies import verdict_file

SMALL = "dataset=quadratic dataset.noise=0.1 train.steps=50 budget=2 seeds=3 hydra.run.dir=study"
FILE = "import optax\n\ndef {name}(learning_rate):\n    return optax.sgd(learning_rate)\n"
TIE = "no detectable difference"


def stored():
    return json.loads(Path("study/verdict.json").read_text())


@pytest.mark.long
def test_the_exit_status_follows_the_verdict_and_a_resume_keeps_it():
    """Momentum is held to a learning rate at which it hardly moves, and the file is SGD itself."""
    Path("mine.py").write_text(FILE.format(name="mine"))
    fixed = "+methods.momentum.optimizer.lr=1e-6 +methods.sgd.optimizer.lr=0.3 +methods.mine.optimizer.lr=0.3"
    line = f"compare optimizers=[sgd,momentum,mine.py] {SMALL} {fixed}"

    result = command(f"{line} require=better")
    assert result.returncode == 3 and f"mine against sgd: {TIE}" in result.stderr
    assert (stored()["reference"], stored()["unmet"]) == ("mine", [f"mine against sgd: {TIE}"])
    table, rows = learnlab.load("study"), pd.DataFrame(stored()["verdicts"])
    pd.testing.assert_frame_equal(rows, table[rows.columns], check_dtype=False)
    assert {"verdict", "mean", "ci_low", "ci_high", "ratio_low", "settings"} <= set(rows)
    assert command("resume run=study trust=true").returncode == 3
    with pytest.raises(learnlab.UnmetRequirement, match="require=better is not met"):
        learnlab.compare([*line.split()[1:], "require=better", "reference=sgd"], quiet=True)

    assert command(f"{line} require=not_worse").returncode == 0
    assert command(f"{line} require=better reference=momentum").returncode == 0
    assert (stored()["require"], stored()["unmet"]) == ("better", [])


@pytest.mark.parametrize(
    ("require", "own", "verdicts", "unmet"),
    [
        ("better", "b", ("reference", "better", "worse"), []),
        ("better", "bc", ("reference", "better", TIE), [f"c against a on w: {TIE}"]),
        ("better", "b", ("reference", "reference failed", TIE), ["b against a on w: reference failed"]),
        ("not_worse", "bc", ("reference", "reference failed", TIE), []),
        ("not_worse", "b", ("reference", "diverged", TIE), ["b against a on w: diverged"]),
        (
            "not_worse",
            "b",
            ("reference", "better; failed check", TIE),
            ["b against a on w: better; failed check"],
        ),
        ("better", "a", ("reference", "worse", "worse; failed check"), []),
        ("better", "a", ("reference", "worse", "collapsed"), ["a against c on w: its rival failed"]),
        ("not_worse", "a", ("reference", "diverged", "better"), ["a against c on w: worse"]),
        ("not_worse", "a", ("reference; failed check", TIE, TIE), ["a on w: reference; failed check"]),
    ],
)
def test_which_verdicts_meet_a_requirement(require, own, verdicts, unmet):
    question = verdict_file.Question(0.95, "a", require, list(own))
    table = pd.DataFrame({"workload": "w", "method": list("abc"), "verdict": verdicts, "failed": 0})
    assert verdict_file.content(question, table, None)["unmet"] == unmet
    if own == "a":
        failed = verdict_file.content(question, table.assign(failed=[1, 0, 0]), None)
        assert "a on w: a confirming run failed" in failed["unmet"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizers=[sgd,adam] require=better", "Give reference=NAME, of sgd, adam"),
        ("optimizers=[sgd] require=better", "a method of yours and another one"),
        ("optimizers=[sgd,adam] require=best", "not_worse"),
    ],
)
def test_a_requirement_that_cannot_be_judged_is_refused_before_training(line, message):
    result = command(f"compare {line} {SMALL}")
    assert result.returncode == 2 and message in result.stderr
    assert not Path("study").exists()


@pytest.mark.long
def test_one_method_alone_gives_its_settings_and_its_interval():
    result = command(f"compare optimizers=[sgd] {SMALL}")
    assert result.returncode == 0 and "sgd is the only method" in result.stdout
    (row,), scores = stored()["verdicts"], pd.read_csv("study/repeats.csv")["score"]
    assert row["verdict"] == "not compared" and row["settings"].startswith("optimizer.lr=")
    assert row["ci_high"] == pytest.approx(scores.mean() + 4.302653 * scores.std() / 3**0.5)
    assert command("report run=study").returncode == 0


@pytest.mark.long
def test_every_method_has_its_memory_and_step_time():
    pytest.importorskip("torch")
    Path("theirs.py").write_text(
        "import torch\n\ndef theirs(params, lr=0.01):\n    return torch.optim.Adam(params, lr=lr)\n"
    )
    line = "optimizers=[sgd,momentum,adam,theirs.py] model=linear train.steps=10 budget=1 seeds=2"
    table = learnlab.compare([*line.split(), "hydra.run.dir=study"], quiet=True).set_index("method")
    weights = 4 * (64 * 10 + 10)
    for method, copies in {"sgd": 0, "momentum": 1, "adam": 2, "theirs": 2}.items():
        assert table["state_bytes"][method] == pytest.approx(copies * weights, abs=32)  # and its counters
        assert (1 + copies) * weights < table["peak_bytes"][method] < 100 * weights
    timings = pd.read_csv("study/timings.csv", index_col="method")
    assert (timings["step_seconds"] > 0).all() and list(timings.index[timings["on_host"]]) == ["theirs"]
