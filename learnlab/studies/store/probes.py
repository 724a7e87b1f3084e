"""Probes: runs of a few steps, whose scores show whether a method or a workload still computes what it did.

A config cannot show that, since the code behind it may change, here or in a library. A checksum of the code
would, but it would also change with every comment. Probes are compared within a tolerance, because
processors round differently.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from learnlab.config.components import Load
from learnlab.config.plain import Config, identity
from learnlab.config.spec import RunSpec
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.engine.device import compilation_cache, computing_in
from learnlab.engine.group import TrialGroup
from learnlab.engine.trial import Trial
from learnlab.interfaces import Model, Schema
from learnlab.optimizers.mup import UnderMup
from learnlab.studies.plan import Method
from learnlab.studies.search import Candidate
from learnlab.training.jobs import Job, make_jobs

TOLERANCE = 2e-5  # relative. Rounding moves the probes of suite=quick by less than 1e-6.
_SCORES = ("grad_evals", "objective", "gap", "val_loss", "test_loss")
TIMINGS = 50
_TOKENS, _CLASSES = 4, 5


class ToyData(Dataset):
    """Pairs of tokens with random labels."""

    def read(self) -> Stored:
        rng = np.random.RandomState(0)
        return Stored(
            Split(rng.randint(_TOKENS, size=(64, 2)), rng.randint(_CLASSES, size=64)), vocabulary=_TOKENS
        )


class ToyModel(Model):
    """Has each kind of array that methods treat apart: an embedding, a kernel, a vector, an output layer."""

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _ToyModule(rngs)


class _ToyModule(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        # Each matrix is within one of square. With a factor of lower rank, rounding would steer SOAP.
        rng = np.random.RandomState(1)

        def drawn(*shape: int) -> Array:
            return jnp.asarray(rng.standard_normal(shape) / 2, jnp.float32)

        self.embed = nnx.Embed(_TOKENS, 3, embedding_init=lambda key, shape, dtype: drawn(*shape), rngs=rngs)
        self.kernel, self.bias = nnx.Param(drawn(2, 3, 5)), nnx.Param(drawn(5))
        self.output = nnx.Param(drawn(5, _CLASSES))

    def __call__(self, tokens: Array) -> Array:
        hidden = jnp.einsum("npc,pch->nh", self.embed(tokens), self.kernel[...]) + self.bias[...]
        return jnp.tanh(hidden) @ self.output[...]


def on_toy_problem(config: Config) -> Config:
    """A config's optimizer and schedule, with `ToyData` and `ToyModel`."""
    batch_size = "full" if config["train"]["batch_size"] == "full" else 16
    train = {"epochs": None, "batch_size": batch_size, "eval_examples": None, "parameterization": "standard"}
    return config | {
        "workload": None,
        "dataset": {"_target_": f"{__name__}.ToyData", "validation": 0.0, "test": 0.0},
        "model": {"_target_": f"{__name__}.ToyModel"},
        "loss": {"_target_": "auto"},
        "regularizer": {},
        "monitor": None,
        "train": config["train"] | train,
    }


class Probes:
    """Runs each probe once, however many baselines share it."""

    def __init__(self, load: Load) -> None:
        self._load, self._found = load, dict[str, tuple[Job, list[float]]]()
        self._seconds: dict[str, float] = {}

    def of_workload(self, method: Method) -> tuple[Job, list[float]]:
        """Plain SGD on the data, model, loss and regularizers of this method's config."""
        plain = {
            "optimizer": {"_target_": "sgd", "lr": 0.05},
            "schedule": {"_target_": "constant"},
            "train": method.config["train"] | {"steps": 8, "eval_every": 8, "limit_lr": False},
        }
        return self._run(RunSpec(Path(), method.config | plain, []))

    def step_seconds(self, method: Method) -> float:
        """The least time that a step of the workload's probe takes here."""
        job = self.of_workload(method)[0]
        if (key := identity(job.spec.config)) not in self._seconds:
            with compilation_cache(), computing_in(job.trial.problem.precision):
                arrays = jax.device_put(job.trial.arrays())
                self._seconds[key] = min(_timed_step(job.trial, arrays) for _ in range(TIMINGS))
        return self._seconds[key]

    def of_method(self, method: Method, settings: Candidate) -> list[float]:
        """The method's optimizer and schedule on a toy problem, for long enough that its steps decay."""
        values = settings | {"train.steps": 120, "train.eval_every": 24}
        toy = dataclasses.replace(method, config=on_toy_problem(method.config))
        return self._run(toy.spec(values))[1]

    def mup_factors(self, method: Method, settings: Candidate) -> list[float]:
        """By which muP multiplies each of the model's arrays and gradients under this method."""
        optimizer = make_jobs([method.spec(settings)], self._load)[0].trial.parts.optimizer
        return (
            [*optimizer.factors.weights, *optimizer.factors.gradients, *optimizer.factors.norms]
            if isinstance(optimizer, UnderMup)
            else []
        )

    @compilation_cache()
    def _run(self, spec: RunSpec) -> tuple[Job, list[float]]:
        if (key := identity(spec.config)) not in self._found:
            job = make_jobs([spec], self._load)[0]
            scores = [float(found[name]) for found in evaluations(job) for name in _SCORES if name in found]
            self._found[key] = job, scores
        return self._found[key]


def evaluations(job: Job) -> Iterator[dict[str, float]]:
    """Train with no folder. Yield the metrics of each evaluation, and then those of the test."""
    group = TrialGroup.started(job.trial)
    while not group.finished:
        group.advance()
        if job.trial.evaluates_at(group.step):
            yield group.evaluate()[0].row
    yield from group.test()


def _timed_step(trial: Trial, arrays: list[Array]) -> float:
    group = TrialGroup([trial], arrays)
    group.start()
    before = group.position(0).seconds["train"]
    group.take_steps(trial.budget.steps)
    return (group.position(0).seconds["train"] - before) / group.step


def probe_settings(method: Method) -> Candidate:
    """The middle of each range, at which a setting such as weight decay has an effect."""
    spans = method.dimensions.items()
    own = {key: span.value(0.5) for key, span in spans if key.startswith(("optimizer.", "schedule."))}
    return {key: value for key, value in own.items() if not key.startswith("optimizer.lr_scale.")}


def agree(stored: list[float], found: list[float]) -> bool:
    return len(stored) == len(found) and np.allclose(found, stored, rtol=TOLERANCE, atol=0)
