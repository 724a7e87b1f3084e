"""A run, a sweep or a comparison that is killed at random moments ends as an undisturbed one does."""

import contextlib
import json
import random
import subprocess
import time

import pytest
from support import LEARNLAB, SMALL, assert_resumes_to, contents

import learnlab
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder

INTERVAL = 100
COMMON = f"{SMALL} regularizer=dropout train.eval_every=30 train.checkpoint_every={INTERVAL}"
# Each is long enough to outlast its kills.
SWEEP = "train -m train.steps=600 optimizer.c=1,4 train.width=auto,2 seed=range({})"
RUN = "train train.steps=30000"
COMPARISON = "compare train.steps=900 optimizers=[acc_sgd,momentum] budget=3 seeds=6"


def newest_change(folder):
    with contextlib.suppress(FileNotFoundError):  # a trial's folder has just become a row
        return max((path.stat().st_mtime_ns for path in records(folder)), default=0)
    return None


def records(folder):
    """A search of the whole tree would meet checkpoints as they are being renamed."""
    places = (".", "[0-9]*", "pilot/*", "*/*/[0-9]*")
    return [path for place in places for path in folder.glob(f"{place}/run.json")]


def kill_at_random(words, folder, rng):
    """Starting up takes longer than training, so the clock starts when the first trial does."""
    before = newest_change(folder)
    with subprocess.Popen([*LEARNLAB, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while (newest_change(folder) or 0) <= before:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.6))
        assert process.poll() is None
        process.kill()


@pytest.mark.parametrize(
    ("line", "kills"),
    [
        pytest.param(SWEEP.format(3), 3, id="short sweep", marks=pytest.mark.long),
        pytest.param(f"{RUN} train.steps=8000", 2, id="short run", marks=pytest.mark.long),
        pytest.param(f"{COMPARISON} budget=2 seeds=2", 2, id="short comparison", marks=pytest.mark.long),
        pytest.param(SWEEP.format(40), 50, id="sweep", marks=pytest.mark.slow),
        pytest.param(RUN, 10, id="run", marks=pytest.mark.slow),
        pytest.param(COMPARISON, 15, id="comparison", marks=pytest.mark.slow),
    ],
)
def test_random_kills(tmp_path, line, kills):
    words, folder, rng = f"{line} {COMMON}".split(), tmp_path / "killed", random.Random(0)
    getattr(learnlab, words[0])([*words[1:], "hydra.run.dir=calm"], quiet=True)
    words, finished, saved, midway = [*words, f"hydra.run.dir={folder}"], {}, {}, 0
    for _ in range(kills):
        kill_at_random(words, folder, rng)
        words = ["resume", f"run={folder}"]
        midway += any(folder.rglob(".draft*"))
        for record in records(folder):
            trial = record.parent
            if json.loads(record.read_text())["status"] in ("finished", "diverged", "collapsed"):
                if not {"tuning", "replicates"} & set(trial.relative_to(folder).parts):  # those become rows
                    finished.setdefault(trial, contents(trial))
            elif len(history := RunFolder(trial).history()):
                step = found.position.step if (found := checkpoints.latest(trial)) else 0
                assert step >= max(saved.get(trial, 0), history["step"].max() - INTERVAL)
                saved[trial] = step
    print(f"{midway} of {kills} kills left a checkpoint half written; {len(finished)} trials had finished.")
    assert_resumes_to(folder, tmp_path / "calm")
    assert all(contents(trial) == before for trial, before in finished.items())
