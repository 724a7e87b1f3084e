"""A comparison of format 2, without its runs. Never make it again: later releases must read it as it is."""

import shutil
from pathlib import Path

import pandas as pd

import learnlab

STORED = Path(__file__).parent / "format_2" / "comparison"


def test_its_plan_gives_its_tables_again(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "comparison")
    assert learnlab.load(folder)["workload"].unique().tolist() == ["flat", "steep"]
    learnlab.resume(folder, quiet=True)
    for name in ("comparison.csv", "overall.csv", "budgets.csv"):
        stored = pd.read_csv(STORED / name)
        pd.testing.assert_frame_equal(pd.read_csv(folder / name)[stored.columns], stored, rtol=0.01)
