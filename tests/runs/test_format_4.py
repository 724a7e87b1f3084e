"""An adaptively tuned comparison and a scaling study, without their runs. Never make them again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import learnlab

STORED = Path(__file__).parent / "format_4" / "comparison"


@pytest.mark.long
def test_it_opens_and_its_plan_gives_its_tables_again():
    folder = shutil.copytree(STORED, Path("comparison"))
    stored = learnlab.load(folder)
    assert stored["tuning_gain"].notna().all()
    pd.testing.assert_frame_equal(learnlab.resume(folder, quiet=True)[["method"]], stored[["method"]])
    assert list(learnlab.load(folder)["mean"]) == pytest.approx(list(stored["mean"]), rel=0.01)


@pytest.mark.long
def test_a_scaling_study_opens_and_its_plan_gives_its_table_again():
    folder = shutil.copytree(STORED.with_name("scaling"), Path("scaling"))
    stored = learnlab.load(folder)
    assert list(stored["rung"]) == ["a", "b"] * 2
    assert list(learnlab.resume(folder, quiet=True)["loss"]) == pytest.approx(list(stored["loss"]), rel=0.02)
