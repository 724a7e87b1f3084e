"""Folders that `results=FILE` wrote, in format 1. Never make them again."""

import shutil
from pathlib import Path

import pytest
from support import command

import learnlab
from learnlab.errors import Damage

STORED = Path(__file__).parent / "results_1"


@pytest.mark.long
def test_they_open_and_are_reported():
    shutil.copytree(STORED, "both")
    assert list(learnlab.load("both/compare")["method"]) == ["mine", "base", "twin"]
    assert list(learnlab.load("both/scale")["speedup"][3:]) == pytest.approx([1.8, 1.4, 1.1], rel=0.01)
    assert command("report run=both").returncode == 0
    page = Path("both/report.html").read_text()
    assert "it fades as the model grows" in page and "base ranks 2 of 3" in page


def test_a_table_that_lost_a_row_is_named():
    table = shutil.copytree(STORED / "scale", Path("s")) / "trends.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(Damage, match=r"trends\.csv is damaged"):
        learnlab.load("s")
