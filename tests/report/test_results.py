import contextlib

import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from learnlab.report import curves, sweep_curves
from learnlab.report.terminal import results
from learnlab.runs.sweep import Ranking, Summary

RANKING = Ranking("val_accuracy", maximize=True)

TABLE = pd.DataFrame(
    {
        "trial": range(4),
        "status": ["finished", "diverged", "finished", "finished"],
        "name": ["[bold]$\\a$", "[bold]$\\a$", "steady", "steady"],
        "seed": [0, 1, 0, 1],
        "val_accuracy": [0.9, None, 0.8, 0.7],
        "test_accuracy": [0.1, None, 0.99, 0.98],
    }
)


def test_selection_sees_validation_only_and_counts_a_diverged_seed_against_its_setting(capsys, tmp_path):
    results.print_sweep(Summary(TABLE, ["name", "seed"], RANKING), tmp_path)
    text = capsys.readouterr().out
    assert "Best trial by val_accuracy: 0 (name=[bold]$\\a$, seed=0" in text
    assert text.count("[bold]") == 2
    assert "Best mean over seeds: name=steady, val_accuracy=75.00%" in text
    assert "99.00%" not in text


@pytest.mark.parametrize("swept", [["name", "seed"], ["seed"], []])
def test_a_sweep_is_drawn_whatever_its_values_spell(tmp_path, swept):
    history = pd.concat([TABLE.assign(step=step) for step in (0, 1)], ignore_index=True)
    sweep_curves.plot_sweep(Summary(TABLE, swept, RANKING), history, tmp_path / "curves.png")
    width, height = Image.open(tmp_path / "curves.png").size
    assert round(width / height / 1.3) == (2 if swept else 1)


def test_a_users_metric_has_a_column_in_the_table_of_splits(capsys, tmp_path):
    metrics = {"train_loss": 1.0, "val_loss": 2.0, "train_l2_error": 0.25, "val_l2_error": 0.5}
    metrics |= {"val_auc": 0.75, "objective": 1.5}
    record = {"status": "finished", "step": 4, "metrics": metrics, "environment": {"device": "cpu"}}
    results.print_run(record | {"trivial": {}, "resolved": {}, "seconds": {}}, tmp_path)
    heading, _, train, val, others = map(str.split, capsys.readouterr().out.splitlines()[:5])
    assert heading == ["loss", "l2", "error", "AUC"]
    assert (train, val, others) == (["train", "1", "0.25"], ["val", "2", "0.5", "0.75"], ["objective=1.5"])


def test_the_splits_of_a_users_metric_share_a_panel():
    columns = ["train_loss", "val_loss", "train_hits", "val_auc", "val_hits", "hits"]
    history = pd.DataFrame({"step": [0, 1]} | {name: [n + 1.0] * 2 for n, name in enumerate(columns)})
    figure = Figure()
    curves.draw_run(lambda count: contextlib.nullcontext(figure.subplots(count)), history, "step")
    drawn = [(ax.get_ylabel(), [line.get_ydata()[0] for line in ax.lines]) for ax in figure.axes]
    assert drawn == [("loss", [1, 2]), ("hits", [3, 5]), ("validation AUC", [4]), ("hits", [6])]
