import jax
import numpy as np
import pytest
from support import SMALL, assert_identical, flat

from learnlab._system import memory
from learnlab.engine import device
from learnlab.engine.compile import program
from learnlab.errors import Refusal

RATES = "optimizer.c=1,4 regularizer=l2 regularizer.l2.weight=0,0.01 model.init_scale=1,0.5 seed=0,1"
LAST = "optimizer.c=4 regularizer=l2 regularizer.l2.weight=0.01 model.init_scale=0.5 seed=1"


def step_compilations(caplog, action):
    program.cache_clear()
    caplog.clear()
    jax.config.update("jax_log_compiles", True)  # for every thread
    try:
        result = action()
    finally:
        jax.config.update("jax_log_compiles", False)
    return result, sum("Compiling jit(train_step" in record.getMessage() for record in caplog.records)


@pytest.mark.parametrize("width", [1, 6, "auto"])
def test_a_sweep_compiles_once_and_a_trial_equals_the_run_alone(train, caplog, width):
    line = f"{SMALL} train.epochs=3"
    alone, once = step_compilations(caplog, lambda: train(f"{line} {LAST}"))
    trials, count = step_compilations(caplog, lambda: train(f"-m {line} {RATES} train.width={width}"))
    assert count == once == 1
    assert len({run.results["objective"] for run in trials}) == 16
    if width != 6:
        assert trials[0].record["group_size"] == (1 if width == 1 else min(8, device.cores()))
        assert_identical(trials[-1], alone)
    else:
        assert [run.record["group_size"] for run in trials] == [6] * 16  # the last piece is padded
        np.testing.assert_allclose(trials[-1].metrics["val_loss"], alone.metrics["val_loss"], rtol=1e-4)
        np.testing.assert_allclose(flat(trials[-1].params), flat(alone.params), atol=1e-5)


def test_each_static_choice_compiles_once(train, caplog):
    line = "-m dataset=quadratic train.steps=3 optimizer=sgd,adam dataset.condition=10,100 dataset.noise=0,1"
    trials, count = step_compilations(caplog, lambda: train(line))
    assert (len(trials), count) == (8, 2)


@pytest.mark.parametrize("width", [1, 3])
def test_a_diverging_trial_leaves_the_others_untouched(train, width):
    line = f"-m {SMALL} optimizer=sgd loss=squared train.epochs=3 train.width={width}"
    before, lost, after = train(f"{line} optimizer.lr=0.01,1e6,0.02")
    calm = train(f"{line} optimizer.lr=0.01,0.015,0.02")
    assert (lost.status, lost.results) == ("diverged", {})
    assert_identical(before, calm[0])
    assert_identical(after, calm[2])
    with pytest.raises(Refusal, match="diverged"):
        lost.predict(np.zeros((1, 64)))


def test_a_finite_blow_up_is_divergence_only_at_the_end(train):
    line = "dataset=quadratic dataset.noise=0 train.precision=float64 optimizer=sgd"
    assert train(f"{line} optimizer.lr=2.1").status == "diverged"
    recovered = train(f"{line} optimizer.lr=30 schedule=inverse_time")
    assert recovered.metrics["gap"].max() > 1e10
    assert (recovered.status, recovered.results["gap"] < 0.01) == ("finished", True)


def test_an_accelerator_takes_pieces_that_fit_its_memory(train, monkeypatch):
    monkeypatch.setattr(device, "is_cpu", lambda: False)
    sizes = []
    for size in (2**30, 6 * 10**5):
        monkeypatch.setattr(memory, "memory_bytes", lambda size=size: size)
        sizes.append(train(f"-m {SMALL} train.steps=2 seed=range(8)")[0].record["group_size"])
    assert sizes[0] == 8 > sizes[1] > 1


def test_a_model_too_large_is_refused_before_it_is_allocated(train):
    with pytest.raises(Refusal, match="GB, and the device has"):
        train("model.hidden=[60000,60000]")


def test_a_batch_too_large_is_refused_before_any_folder_is_made(train, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 5 * 10**6)
    with pytest.raises(Refusal, match=r"Lower train\.batch_size"):
        train("model.hidden=[2000] optimizer=gd")
    assert not any(tmp_path.iterdir())
