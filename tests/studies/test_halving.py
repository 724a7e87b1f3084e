from pathlib import Path

import pandas as pd
import pytest
from support import command, trained

import learnlab
from learnlab.errors import Refusal
from learnlab.studies.plan import Settings
from learnlab.studies.tuning.tuner import stages

LINE = "optimizers=[sgd,acc_sgd] dataset=quadratic dataset.noise=0.1 train.steps=160 seeds=2 halving=true"


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(1, [(1, 1)]), (2, [(2, 1)]), (5, [(5, 4), (2, 1)]), (16, [(16, 16), (4, 4), (2, 1)])],
)
def test_stages(budget, expected):
    keys = {"tuning": "each", "tuning_seeds": 1, "seeds": 2, "first_seed": 0, "level": 0.9, "reference": None}
    assert stages(Settings(budget=budget, tuner="random", halving=True, **keys)) == expected


@pytest.mark.long
def test_each_rung_goes_on_with_the_best_at_equal_cost():
    result = command(f"compare {LINE} budget=12 hydra.run.dir=study")
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith(f"{len(trained('study'))} trials")
    for name in ("sgd", "acc_sgd"):
        stages = [
            learnlab.load(f"study/{stage}/{name}") for stage in ("halving/16", "halving/4", "tuning", "final")
        ]
        ends = [rows.groupby("trial").last() for rows in stages]
        assert [(len(own), *set(own["grad_evals"])) for own in ends] == [
            (24, 10),
            (6, 40),
            (4, 160),
            (2, 160),
        ]
        for earlier, later, count in zip(ends, ends[1:], (3, 2, 1), strict=False):
            best = earlier.sort_values("objective").groupby("seed").head(count)
            assert set(best["optimizer.lr"]) == set(later["optimizer.lr"])
    table = learnlab.load("study")
    assert "0 of" in command("resume run=study").stderr
    pd.testing.assert_frame_equal(learnlab.load("study"), table)
    assert command("report run=study").returncode == 0
    assert (
        "halving is True there"
        in command(f"compare {LINE} budget=12 halving=false hydra.run.dir=study").stderr
    )


def test_a_run_too_short_to_divide_is_refused_before_any_is_trained():
    line = "optimizers=[sgd,svrg] model=linear regularizer=l2 train.epochs=3 halving=true hydra.run.dir=study"
    with pytest.raises(Refusal, match="less than one round of svrg"):
        learnlab.compare([*line.split(), "train.optimum=false"], quiet=True)
    assert not Path("study").exists()
