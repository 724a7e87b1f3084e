"""A sweep of format 3, a comparison of format 5 and its exported suite. Never make them again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import trained

import learnlab

STORED = Path(__file__).parent / "format_5"

pytestmark = pytest.mark.long


def test_the_sweep_resumes():
    learnlab.resume(shutil.copytree(STORED / "sweep", Path("sweep")), steps=8, quiet=True)
    run = learnlab.load("sweep/1")
    assert run.record["ranked_by"] == "val_loss"
    assert run.results == pytest.approx(json.loads((STORED / "expected.json").read_text()), rel=1e-3)


def test_the_comparisons_rows_give_its_tables_again():
    folder = shutil.copytree(STORED / "comparison", Path("comparison"))
    before = trained(folder)
    (folder / "comparison.csv").unlink()
    table, stored = learnlab.resume(folder, quiet=True), learnlab.load(STORED / "comparison")
    pd.testing.assert_frame_equal(table[stored.columns], stored, rtol=1e-4)
    assert trained(folder) == before and learnlab.load(folder / "tuning/sgd")["trial"].nunique() == 18


def test_the_suite_gives_the_comparisons_table_and_trains_nothing():
    table = learnlab.compare(
        ["suite=old", "--config-dir", str(STORED / "conf"), "hydra.run.dir=c"], quiet=True
    )
    columns = ["method", "mean", "settings", "maximize"]
    pd.testing.assert_frame_equal(table[columns], learnlab.load(STORED / "comparison")[columns], rtol=1e-4)
    assert not trained("c")
