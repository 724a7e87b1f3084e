"""A workload's file in JAX: what it trains, what is refused, and the commands that take it."""

import re
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from flax import nnx
from support import TUTORIAL, assert_identical, command, trained, trial_of

import learnlab
from learnlab.engine.loader import BatchSampler
from learnlab.engine.step import key_of
from learnlab.errors import Refusal
from learnlab.interfaces import Stream

WAVE = (TUTORIAL / "wave.py").read_text()
TABLE = """
import jax, jax.numpy as jnp, numpy as np
from flax import nnx

def model(rngs, width=8):
    hidden = nnx.Linear(3, width, use_bias=False, rngs=rngs), nnx.BatchNorm(width, momentum=0.9, rngs=rngs)
    return nnx.Sequential(*hidden, nnx.relu, nnx.Linear(width, 1, rngs=rngs))

def data():
    x = np.random.RandomState(0).normal(size=(700, 3))
    y = np.sin(x.sum(1))
    return {"train": (x[:100], y[:100]), "val": (x[100:400], y[100:400]), "test": (x[400:], y[400:])}

def loss(model, batch):
    return (model(batch[0])[:, 0] - batch[1]) ** 2

def metrics(model, batch):
    return {"hits": jnp.sign(model(batch[0])[:, 0]) == jnp.sign(batch[1])}
"""


def write(source, name="mine.py"):
    Path(name).write_text(source)
    return f"workload={name}"


def test_it_follows_a_plain_optax_loop(train):
    words = f"{write(TABLE)} train.batch_size=20 train.steps=20 optimizer.lr=0.01 seed=2"
    run, own = train(words), runpy.run_path("mine.py")
    module, data = own["model"](nnx.Rngs(jax.random.fold_in(key_of(2, Stream.MODEL), 1))), own["data"]()
    optimizer = nnx.Optimizer(module, optax.adamw(0.01, weight_decay=0.01), wrt=nnx.Param)

    @nnx.jit
    def step(module, optimizer, batch):
        optimizer.update(module, nnx.grad(lambda module: own["loss"](module, batch).mean())(module))

    for rows in BatchSampler([trial_of(words)]).rows(0, 20, 20)[0]:
        step(module, optimizer, [array[rows] for array in data["train"]])
    module.eval()
    assert run.results["test_loss"] == pytest.approx(
        own["loss"](module, data["test"]).mean().item(), abs=1e-5
    )
    assert run.results["val_hits"] == pytest.approx(
        own["metrics"](module, data["val"])["hits"].mean().item(), abs=1e-6
    )
    x = data["test"][0]
    np.testing.assert_allclose(learnlab.load(run.path, trust=True).module(x), module(x), atol=1e-5)
    with pytest.raises(Refusal, match="trust=true"):
        _ = learnlab.load(run.path).module


def test_dropout_resumes_exactly_and_is_off_in_evaluation(train):
    words = write(TABLE.replace("nnx.relu,", "nnx.relu, nnx.Dropout(0.5, rngs=rngs),"))
    whole = train(words := f"{words} train.batch_size=20 train.epochs=4")
    assert_identical(
        learnlab.resume(train(f"{words} train.epochs=2").path, epochs=4, trust=True, quiet=True), whole
    )
    without = train(
        words.replace(
            "workload=mine.py", write(Path("mine.py").read_text().replace("0.5,", "0.0,"), "other.py")
        )
    )
    assert whole.metrics["val_loss"][0] == without.metrics["val_loss"][0] and whole.results != without.results


def test_validation_draws_are_the_same_for_every_seed_and_batch_size(train):
    words = f"{write(WAVE + 'def metrics(batch): return dict(x=batch)')} train.steps=2"
    one, other = train(words).results, train(f"{words} seed=1 train.batch_size=3").results
    assert one["val_x"] == other["val_x"] != one["test_x"] != one["train_x"]


def test_the_head_of_a_pinn_is_its_last_layer():
    roles = trial_of(write(WAVE.replace(" + model(jnp.zeros((1, 1)))[0, 0] ** 2", ""))).problem.roles()[
        "layers"
    ]
    assert (roles[0]["kernel"].name, roles[2]["kernel"].name) == ("hidden", "head")


@pytest.mark.long
def test_a_lora_trains_and_keeps_its_adapters_alone(train, mnist):
    run = train("workload=lora train.steps=20")
    assert all("lora_" in name for name in run.checkpoint.model) and len(run.checkpoint.model) == 16
    assert run.results["val_loss"] < run.metrics["val_loss"][0] < 4  # untrained weights give 4.85


def test_a_run_that_ends_above_its_start_has_not_finished(train):
    run = train(f"{write(WAVE)} optimizer.lr=0.3 train.steps=1")
    assert run.status in ("collapsed", "diverged") and run.metrics["objective"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("more", "words", "message"),
    [
        ("del batch", "", "must define the functions model, loss, and either data or batch"),
        ("", "workload.widht=3", "Did you mean workload.width"),
        ("", "dataset=digits", "takes the place of dataset, model and loss"),
        ("", "optimizer=svrg", "has no examples with logits"),
        ("", "optimizer=gd", "draws its examples|draws new ones"),
        ("def loss(model, x): pass", "", "an argument `x`, which learnlab cannot give"),
        ("def batch(key, size, width=3): pass", "", "has the defaults 32 and 3"),
        ("def model(rngs): return {}", "", "model returns a dict"),
        ("def loss(model, batch): return batch.mean()", "", "no gradient"),
        ("def loss(model, batch): return model(batch) - batch[:, 0]", "", r"returns the shape \(8, 8\)"),
        ("def batch(size): return jnp.ones((size, 1))", "", "same examples each time"),
        (
            "import numpy\ndef batch(size): return numpy.random.rand(size, 1)",
            "",
            "random numbers outside JAX",
        ),
        ("def metrics(model, batch): return {'loss': 1.0}", "", "a name that learnlab logs"),
        ("METRIC = 'eror'", "", "Did you mean error"),
        ("del batch\ndef data(): return {'train': (jnp.ones(3), jnp.ones(4))}", "", "have 3 and 4 rows"),
        ("del batch\ndef data(): return {'train': 1, 'valid': 1}", "", "the keys train, valid"),
        (
            "def loss(model, batch):\n  return model(batch) @ batch",
            "",
            r'mine.py", line \d+, in loss\n.*@ batch',
        ),
    ],
)
def test_a_mistake_is_refused_by_name(train, more, words, message):
    with pytest.raises(Refusal, match=message):
        train(f"{write(WAVE + more)} {words}")


@pytest.mark.long
@pytest.mark.parametrize(
    ("source", "clause"),
    [
        (TABLE, None),
        (TABLE.replace("x[400:], y[400:]", "x[50:], y[50:]"), "keeps its splits apart"),
        (TABLE.replace("RandomState(0)", "default_rng()"), "draws from the seed alone"),
        (WAVE + "def loss(model, batch): return model(jnp.ones((1, 1))) ** 2", "depends on the batch"),
        (WAVE + "def loss(model, batch): return 0 * model(batch) + batch", "depends on the parameters"),
        (WAVE + "def metrics(batch): return {'log': jnp.log(-batch)}", "has finite metrics"),
        (
            WAVE
            + "def loss(model, batch): return (model(batch) - jax.random.normal(jax.random.key(0))) ** 2",
            "draws from the seed alone",
        ),
    ],
    ids=range(7),
)
def test_check(source, clause):
    result = command(f"check {write(source)}")
    assert result.returncode == bool(clause), result.stdout + result.stderr
    assert f"FAILED  {clause}" in result.stdout or not clause


@pytest.mark.long
def test_an_edit_retrains_a_comparison_and_a_comment_does_not():
    words = (
        "compare workloads=[wave.py] optimizers=[adamw,sgd] budget=2 seeds=2 train.steps=20 hydra.run.dir=c"
    )
    write(WAVE, "wave.py")
    assert command(words).returncode == 0 and set(pd.read_csv("c/comparison.csv")["workload"]) == {"wave"}
    before, scores = trained("c"), pd.read_csv("c/comparison.csv")["mean"]
    write(f"# A comment.\n{WAVE}", "wave.py")
    assert command(words).returncode == 0 and trained("c") == before
    write(WAVE.replace("nnx.tanh", "jnp.sin"), "wave.py")
    assert command(words).returncode == 0 and not set(scores) & set(pd.read_csv("c/comparison.csv")["mean"])
    assert command("report run=c").returncode == 0


@pytest.mark.long
def test_a_metric_that_opposes_the_loss_is_not_minimized_by_default():
    words = "optimizers=[adamw] budget=8 seeds=2 train.batch_size=20 train.epochs=10 metric=hits"
    result = command(f"compare {write(TABLE)} {words}")
    assert result.returncode == 2 and 'MAXIMIZE = ["hits"]' in result.stderr
    assert (
        learnlab.compare([write(TABLE + "MAXIMIZE = ['hits']"), *words.split()], quiet=True)["mean"][0] > 0.8
    )


@pytest.mark.long
def test_a_ladder_sets_its_keys():
    Path("conf/ladder").mkdir(parents=True)
    shutil.copy(TUTORIAL / "wave.py", ".")
    Path("conf/ladder/mine.yaml").write_text(
        "overrides: [workload=wave.py, train.steps=40]\nlengths: [0.5, 1, 2]\n"
        "rungs: {narrow: [workload.width=4], wide: [workload.width=16]}\nmethods: {adamw: [optimizer=adamw]}"
    )
    result = command("scale ladder=mine optimizers=[sgd] budget=2 seeds=2 --config-dir conf hydra.run.dir=s")
    assert result.returncode == 0, result.stderr
    assert sorted(set(pd.read_csv("s/scaling.csv")["parameters"])) == [3 * 4 + 1, 3 * 16 + 1]
    assert command("report run=s").returncode == 0


def test_a_built_in_workload_trains_by_name(train):
    run = train("workload=least_squares train.steps=3")
    assert (run.config.dataset._target_, run.record["step"]) == ("least_squares", 3)
    assert train("workload=diffusion train.epochs=1").record["step"] < 30  # its own length is 600 steps
    for optimizer, decay in (("", None), ("optimizer=sgd", None), ("optimizer=adamw", 0)):
        convex = train(f"workload=quick_convex train.epochs=1 {optimizer}")
        assert convex.config.optimizer.get("weight_decay") == decay
    with pytest.raises(Refusal, match="Did you mean least_squares"):
        train("workload=least_square")
    with pytest.raises(Refusal, match="one workload by name"):
        train(f"-m workload=least_squares,{TUTORIAL / 'wave.py'}")


@pytest.mark.long
def test_a_sweep_ranks_each_workload_by_itself():
    Path("low.py").write_text(TABLE)
    Path("high.py").write_text(TABLE.replace("** 2", "** 2 + 100"))
    grid = "workload=low.py,high.py optimizer=adamw optimizer.lr=1e-6,0.03 train.steps=60"
    result = command(f"train -m {grid} hydra.sweep.dir=s")
    assert re.findall(r"Best trial by val_loss: (\d)", result.stdout) == ["1", "3"]
    assert command("report run=s").returncode == 0
    winners = re.findall(r"The best of 2 settings is (.*?)\. ", Path("s/report.html").read_text())
    assert winners == [f"workload={name}.py, optimizer.lr=0.03" for name in ("low", "high")]
