import pandas as pd
import pytest
from PIL import Image

from learnlab.report import sweep_curves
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
