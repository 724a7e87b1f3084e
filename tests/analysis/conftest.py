import functools
import itertools

import pytest

import learnlab
from learnlab.api import evaluate as eval_api
from learnlab.report import curves


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """One run for each line of overrides, which tests share and must not change."""

    @functools.cache
    def run(line):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(curves, "plot_run", lambda *args: None)
            folder = tmp_path_factory.mktemp("run")
            return learnlab.train([*line.split(), f"hydra.run.dir={folder}"], quiet=True)

    return run


@pytest.fixture
def mlp(trained):
    return trained("model.hidden=[16,16] dataset.limit=600 optimizer=adam optimizer.lr=0.01 train.epochs=20")


@pytest.fixture
def linear(trained):
    """A binary logistic regression in float64, on inputs as they are."""
    return trained(
        "model=linear dataset.positive=[0,1,2,3,4] dataset.normalize=none regularizer=l2 optimizer=adam "
        "optimizer.lr=0.05 train.precision=float64"
    )


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Evaluate into a fresh folder. Pictures are slow, so they are drawn only when asked for."""
    numbers = itertools.count()

    def run(subject, line="", draw=False, **options):
        options.setdefault("output", tmp_path / f"eval{next(numbers)}")
        with monkeypatch.context() as patch:
            if not draw:
                patch.setattr(eval_api, "draw", lambda *args: None)
            return learnlab.evaluate(subject, line.split(), quiet=True, **options)

    return run
