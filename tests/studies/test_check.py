import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TUTORIAL, command, flat, trial_of

import learnlab
from learnlab.api.check import findings
from learnlab.config.arguments import parse_arguments
from learnlab.errors import Refusal


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", [place for place in sys.path if not place.endswith("tutorial")])
    sys.modules.pop("sarah", None)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("sarah", None)


def altered(old, new):
    folder = Path(shutil.copytree(TUTORIAL, "mine", ignore=shutil.ignore_patterns("__pycache__")))
    source = (folder / "sarah.py").read_text()
    assert old in source
    (folder / "sarah.py").write_text(source.replace(old, new))
    return folder


@pytest.mark.long
def test_the_tutorials_method_passes():
    passing = command(["check", "optimizer=sarah", "--config-dir", TUTORIAL])
    assert (passing.returncode, passing.stdout.count("ok  ")) == (0, 4)


@pytest.mark.parametrize(
    ("old", "new", "clause", "detail"),
    [
        ("State(w, state.w, v)", "State(w, state.w, optax.tree.cast(v, 'float32'))", "shape", "state.v"),
        ("-self.lr, v", "-self.lr if self.lr < 1 else -1, v", "shape", "traced value"),
        ("-self.lr, v", "self.lr, v", "progress", "sign"),
        ("-self.lr, v", "-self.lr * (1 + __import__('random').random() / 9), v", "resumes", "differs"),
    ],
)
def test_says_what_broke(old, new, clause, detail):
    arguments = parse_arguments(["optimizer=sarah", "--config-dir", str(altered(old, new))])
    first = next(finding for finding in findings(arguments) if not finding.passed)
    assert clause in first.clause
    assert detail in first.detail


@pytest.mark.long
def test_the_tutorials_method_matches_numpy_and_enters_a_comparison(train):
    line = f"--config-dir {TUTORIAL} dataset=least_squares dataset.rows=12"
    line += " model.bias=false train.precision=float64"
    run = train(f"{line} optimizer=sarah train.batch_size=6 train.epochs=1")
    x, y = trial_of(line).problem.data.train
    rows = np.random.RandomState([0, 2, 0]).permutation(12)[6:]
    v = -x.T @ y / 12
    w = -0.1 * v
    np.testing.assert_allclose(flat(run.params), w - 0.1 * (v + x[rows].T @ x[rows] @ w / 6))

    words = f"{line} optimizers=[sarah,sgd] metric=gap train.batch_size=2 train.epochs=9 budget=2 seeds=2"
    table = learnlab.compare([*words.split(), "tuning_seeds=1", "hydra.run.dir=both"], quiet=True)
    assert table["grad_evals"].tolist() == [108, 108]
    assert learnlab.load("both/final/sarah/0").record["steps"] == 18  # a third of SGD's
    with pytest.raises(Refusal, match="trust=true"):
        learnlab.resume("both")


def test_a_run_is_not_resumed_with_changed_code(train):
    folder = altered("Two gradients", "Two gradients")
    run = train(f"--config-dir {folder} optimizer=sarah dataset=quadratic train.steps=2")
    with (folder / "sarah.py").open("a") as file:
        file.write("CHANGED = True\n")
    with pytest.raises(Refusal, match="other code"):
        learnlab.resume(run.path, steps=4, trust=True)
