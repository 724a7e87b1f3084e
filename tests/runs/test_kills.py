"""A sweep that is killed at random moments ends as an undisturbed one does."""

import json
import random
import subprocess
import time

import pandas as pd
import pytest
from support import LEARNLAB, SMALL, assert_identical, contents

import learnlab
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder

INTERVAL = 100
LINE = (
    f"-m {SMALL} regularizer=dropout train.steps=600 train.eval_every=30 train.checkpoint_every={INTERVAL} "
    "optimizer.c=1,4 train.width=auto,2"
)


def newest_change(folder):
    return max((path.stat().st_mtime_ns for path in folder.glob("*/run.json")), default=0)


def kill_at_random(words, folder, rng):
    """Starting up takes longer than training, so the clock starts when the first trial does."""
    before = newest_change(folder)
    with subprocess.Popen([*LEARNLAB, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while newest_change(folder) == before:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.6))
        process.kill()


@pytest.mark.parametrize(("kills", "seeds"), [(3, 3), pytest.param(50, 40, marks=pytest.mark.slow)])
def test_random_kills(train, tmp_path, kills, seeds):
    line, folder, rng = f"{LINE} seed=range({seeds})", tmp_path / "killed", random.Random(0)
    expected = train(line, tmp_path / "calm")
    words, finished, saved, midway = ["train", *line.split(), f"hydra.sweep.dir={folder}"], {}, {}, 0
    for _ in range(kills):
        kill_at_random(words, folder, rng)
        words = ["resume", f"run={folder}"]
        midway += any(folder.glob("*/checkpoints/.draft*"))
        for record in folder.glob("*/run.json"):
            trial = record.parent
            if json.loads(record.read_text())["status"] == "finished":
                finished.setdefault(trial, contents(trial))
            elif len(history := RunFolder(trial).history()):
                step = found.position.step if (found := checkpoints.latest(trial)) else 0
                assert step >= max(saved.get(trial, 0), history["step"].max() - INTERVAL)
                saved[trial] = step
    print(f"{midway} of {kills} kills left a checkpoint half written; {len(finished)} trials had finished.")
    learnlab.resume(folder, quiet=True)
    assert all(contents(trial) == before for trial, before in finished.items())
    for number, run in enumerate(expected):
        assert_identical(learnlab.load(folder / str(number)), run)
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{name}/summary.csv") for name in ("killed", "calm")))
