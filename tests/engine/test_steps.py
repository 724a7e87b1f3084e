from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import flat

from learnlab.data.builtin.digits import Digits
from learnlab.engine import device
from learnlab.engine import group as groups
from learnlab.engine.compile import program
from learnlab.engine.group import TrialGroup
from learnlab.engine.profile import profile
from learnlab.engine.trial import Parts, Trial
from learnlab.interfaces import Budget, Info, Optimizer
from learnlab.losses import Automatic
from learnlab.models import convolution
from learnlab.models.linear import Linear
from learnlab.schedules import Constant
from learnlab.workloads.risk import empirical_risk


class Seen(NamedTuple):
    params: dict
    visits: jnp.ndarray
    refreshes: jnp.ndarray


class Spy(Optimizer):
    def init(self, problem, params, key):
        return Seen(params, jnp.zeros(problem.size, int), jnp.zeros((), int))

    def step(self, problem, state, batch, tick):
        return state._replace(visits=state.visits.at[batch.rows].add(1)), Info(0.0, 0.5, gradients=2)

    def params(self, state):
        return state.params

    def period(self, budget):
        return 4

    def refresh(self, problem, state, key):
        return state._replace(refreshes=state.refreshes + 1), 1 / 3

    def measure(self, problem, state):
        return {"refreshes": state.refreshes}


def spy_on(size, steps, seed=0):
    problem = empirical_risk(Digits(limit=size).load(), Linear(bias=True), Automatic(), (), "float32")
    trial = Trial(Parts(problem, Spy(), Constant(), seed), Budget(steps, 10, size // 10), 100, None, 1)
    group = TrialGroup([trial], trial.arrays())
    group.start()
    while not group.finished:
        group.advance()
    return group.snapshot()["state"]["visits"][0], group.evaluate()[0].row


@pytest.mark.parametrize("chunk_seconds", [0, 10])
def test_epochs_visit_each_example_once_and_all_work_is_charged(monkeypatch, chunk_seconds):
    monkeypatch.setattr(groups, "CHUNK_SECONDS", chunk_seconds)
    visits, row = spy_on(30, 9)
    np.testing.assert_array_equal(visits, 3)
    assert (row["epoch"], row["refreshes"], row["step_size"]) == (3, 3, 0.5)
    assert row["grad_evals"] == 9 * 2 * 10 + 3 * 10


def test_the_examples_left_over_change_with_the_epoch_and_the_seed():
    visits = spy_on(35, 60)[0]
    assert 10 < visits.min() < visits.max() <= 20
    assert not np.array_equal(visits, spy_on(35, 60, seed=1)[0])


def test_slow_convolutions_step_outside_the_loop_on_a_cpu_with_the_same_result(train, monkeypatch, caplog):
    monkeypatch.setattr(convolution, "_with_quick_derivatives", convolution._plain)  # as in a user's model
    line = "model=cnn model.channels=[4] model.hidden=[] dataset.limit=64 train.batch_size=16 train.steps=6"
    runs = []
    for is_cpu, compiled in ((True, "jit(train_step)"), (False, "jit(train_block)")):
        monkeypatch.setattr(device, "is_cpu", lambda is_cpu=is_cpu: is_cpu)
        program.cache_clear()
        profile.cache_clear()
        with jax.log_compiles():
            runs.append(train(line))
        assert compiled in caplog.text
    program.cache_clear()
    profile.cache_clear()
    np.testing.assert_allclose(flat(runs[0].params), flat(runs[1].params), atol=1e-6)
