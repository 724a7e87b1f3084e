"""Regularizers beside each other, on a user's model, and in a comparison."""

from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from support import SMALL, TUTORIAL, command, trial_of

import learnlab
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Regularizer
from learnlab.regularizers.mixup import Mixup

KEY = jax.random.key(0)


class TwoPasses(Regularizer):
    fixed: bool

    def example_penalty(self, batch, model, key):
        model = model.with_fixed_masks() if self.fixed else model
        return jnp.square(model.scores(batch.x + 0) - model.scores(batch.x + 0)).mean(-1)


class Halves(Regularizer):
    def perturb(self, batch, model, key):
        x = batch.x.at[:, 4:].set(jnp.roll(batch.x, 1, 0)[:, 4:])
        return batch._replace(x=x, blend=(jnp.roll(batch.y, 1), jnp.full(len(x), 0.5)))


def loss_with(line, *more):
    problem = trial_of(f"{SMALL} {line}").problem
    problem = replace(problem, regularizers=(*problem.regularizers, *more))
    return float(problem.loss(problem.init(KEY), problem.batch(jnp.arange(16)), KEY))


def test_each_call_of_the_model_draws_its_own_mask():
    plain, fixed, free = (
        loss_with("regularizer=dropout", *more)
        for more in ((), [TwoPasses(fixed=True)], [TwoPasses(fixed=False)])
    )
    assert plain == pytest.approx(fixed) and free > plain + 0.05


def test_each_label_keeps_its_share_of_the_pixels_through_several_blends():
    pure = Batch(
        jnp.eye(6)[:, None, :].repeat(8, axis=1), jnp.arange(6), jnp.arange(6)
    )  # a pixel shows its class
    batch = Halves().perturb(pure, None, KEY)
    for number in range(2):
        batch = Mixup(alpha=1.0).perturb(batch, None, jax.random.key(number))
    labels = sum(share[:, None] * jax.nn.one_hot(y, 6) for y, share in batch.weighted_labels())
    np.testing.assert_allclose(labels, batch.x.mean(axis=1), atol=1e-6)


def test_overwriting_an_earlier_blend_is_refused():
    with pytest.raises(Refusal, match=r"halves replaces the labels.*batch\.blended"):
        loss_with("regularizer=mixup", Halves())


def test_dropout_is_refused_on_a_model_that_shows_it_no_layer():
    Path("model").mkdir()
    Path("model/plain.yaml").write_text("_target_: plain.Plain")
    Path("plain.py").write_text(
        "from flax import nnx\nfrom learnlab.interfaces import Model\n"
        "class Module(nnx.Module):\n"
        "    def __init__(self, rngs): \n"
        "        self.a, self.b = nnx.Linear(64, 8, rngs=rngs), nnx.Linear(8, 10, rngs=rngs)\n"
        "    def __call__(self, x): return self.b(nnx.relu(self.a(x.reshape(len(x), -1))))\n"
        "class Plain(Model):\n    def module(self, schema, rngs): return Module(rngs)\n"
    )
    line = "train model=plain --config-dir . train.steps=1 regularizer=dropout"
    refused = command(line)
    assert refused.returncode == 2 and "`hidden`" in refused.stderr
    assert command(f"{line} regularizer.dropout.rate=0").returncode == 0


def test_a_smoothed_loss_is_trained_on_and_not_reported(train):
    line = "model=linear train.steps=50 optimizer=adam optimizer.lr=0.1 dataset.test=0 dataset.validation=0"
    plain, run = train(line), train(f"{line} loss=smoothed loss.amount=0.5 --config-dir {TUTORIAL}")
    x, y = load_digits(return_X_y=True)
    cross_entropy = -log_softmax(run.scores(x), axis=1)[np.arange(len(y)), y].mean()
    assert run.results["train_loss"] == pytest.approx(cross_entropy, rel=1e-4)
    assert cross_entropy > plain.results["train_loss"] + 0.4


@pytest.mark.long
def test_a_method_adds_to_its_workloads_regularizers_and_reports_its_loss():
    Path("plan.yaml").write_text(
        "workloads: {noisy: [regularizer=noise, optimizer=adam]}\n"
        "methods: {none: [regularizer=none], l2: [regularizer=l2], squared: [loss=squared]}\n"
    )
    line = f"{SMALL} plan=plan.yaml train.steps=8 budget=2 seeds=2 metric=loss hydra.run.dir=study"
    tuned = learnlab.compare(line.split(), quiet=True).set_index("method")["tuned"]
    runs = {name: learnlab.load(f"study/workloads/noisy/final/{name}/0") for name in tuned.index}
    assert {name: sorted(run.config["regularizer"]) for name, run in runs.items()} == {
        "none": ["noise"],
        "l2": ["l2", "noise"],
        "squared": ["noise"],
    }
    assert "regularizer.l2.weight" in tuned["l2"] and "noise" not in " ".join(tuned)
    assert runs["squared"].metrics["val_loss"][0] == runs["none"].metrics["val_loss"][0]
