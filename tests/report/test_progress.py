"""The plain lines of progress, on a clock that the tests set."""

import types

import pytest

from learnlab.report.terminal import progress
from learnlab.workloads import iterations


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(progress, "TICK_SECONDS", 3600)
    return clock


def test_progress_gives_loss_speed_and_time_left(capsys, clock):
    with progress.ProgressDisplay() as display:
        display.begin(1, 1001)
        display.advance(1, 9.0)
        clock.now += 2
        display.advance(100, 0.25)
    assert capsys.readouterr().err.splitlines()[-1] == "step 101/1001  loss 0.25  50 steps/s  0:00:18 left"


def test_a_long_compilation_or_fit_shows_that_it_is_alive(capsys, clock):
    with progress.ProgressDisplay() as display:
        display.begin(1, 1)
        for second in range(1, 26):
            clock.now += 1
            if second == 15:
                display.skip(0)
                display._note(iterations.Iteration("residual", 100, 1, 0, 7, 0.25, 0.001))
            display.tick()
    assert capsys.readouterr().err.splitlines() == [
        "compiling  0:00:10 elapsed",
        "step 0/1  iteration 7/100  residual 2.50e-01, to reach 0.001  0:00:20 elapsed",
    ]


@pytest.mark.parametrize("model", ["svm", "kernel_ridge", "kmeans"])
def test_a_large_fit_tells_of_its_iterations(train, monkeypatch, model):
    for name in ("LARGE_PASS", "LARGE_FIT", "BETWEEN_MESSAGES"):
        monkeypatch.setattr(iterations, name, 1)
    heard = []
    with iterations.listening(heard.append):
        run = train(f"model={model} dataset.limit=203" + " model.centres=50" * (model == "kernel_ridge"))
    assert {one.done for one in heard} >= set(range(1, int(run.results["iterations"]))) != set()
    assert all(one.value > one.target for one in heard)
