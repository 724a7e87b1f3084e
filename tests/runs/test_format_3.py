"""Folders that version 0.2.0 wrote: runs and sweeps of format 2, and a comparison of format 3.

Never make them again: later releases must read them as they are.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from support import command

import learnlab

STORED = Path(__file__).parent / "format_3"

pytestmark = pytest.mark.long


def test_a_sweep_and_its_run_predict_resume_and_report():
    shutil.copytree(STORED, "stored")
    expected, run = json.loads(Path("stored/expected.json").read_text()), learnlab.load("stored/sweep/1")
    assert run.record["format"] == 2
    np.testing.assert_allclose(run.scores(load_digits().data[:1])[0], expected["logits"], atol=1e-4)
    learnlab.resume("stored/sweep", steps=8, quiet=True)
    assert learnlab.load(run.path).results == pytest.approx(expected["longer"], rel=1e-3)
    assert command("report run=stored/sweep").returncode == 0


def test_a_comparisons_plan_gives_its_tables_again():
    folder = shutil.copytree(STORED / "comparison", Path("comparison"))
    learnlab.resume(folder, quiet=True)
    stored = pd.read_csv(STORED / "comparison/comparison.csv")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "comparison.csv")[stored.columns], stored, rtol=0.01)


def test_a_pytorch_optimizers_checkpoint_resumes():
    pytest.importorskip("torch")
    shutil.copytree(STORED.with_name("format_2_pytorch"), ".", dirs_exist_ok=True)
    config = Path("run/.hydra/config.yaml")
    config.write_text(config.read_text().replace("theirs.py", str(Path("theirs.py").absolute())))
    resumed = learnlab.resume("run", steps=8, trust=True, quiet=True)
    assert resumed.results == pytest.approx(json.loads(Path("expected.json").read_text()), rel=1e-5)
