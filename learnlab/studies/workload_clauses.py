"""What `learnlab check` asks of a workload's file, besides the contract of any run."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from learnlab.data.own_splits import read_splits
from learnlab.engine.device import computing_in
from learnlab.engine.group import TrialGroup
from learnlab.engine.trial import Trial
from learnlab.errors import Broken
from learnlab.models.structure import first_key
from learnlab.workloads.from_file.workload import FileWorkload

STEPS = 5  # that it trains before looking: a LoRA starts with gradients that are 0
NAMED = 3  # the most parameters in a message


class WorkloadClauses:
    def __init__(self, trial: Trial, workload: FileWorkload) -> None:
        self._workload, self._backend = workload, workload.backend
        self._group = TrialGroup.started(trial).run(STEPS)
        self._rows = np.arange(trial.step_examples, dtype=np.int32)

    def by_name(self) -> dict[str, Callable[[], str]]:
        return {
            "depends on the parameters": self.depends_on_parameters,
            "depends on the batch": self.depends_on_batch,
            "keeps its splits apart": self.keeps_splits_apart,
            "draws from the seed alone": self.draws_from_seed,
            "has finite metrics": self.has_finite_metrics,
        }

    def depends_on_parameters(self) -> str:
        gradients = jax.tree.leaves_with_path(self._gradient(self._rows)[1])
        names = [
            jax.tree_util.keystr(path, simple=True, separator=".") for path, own in gradients if not own.any()
        ]
        if len(names) == len(gradients):
            raise Broken("every gradient is 0. Look for an argmax, a comparison or a stopped gradient.")
        shown = ", ".join(names[:NAMED]) + ", ..." * (len(names) > NAMED)
        return f"{len(gradients) - len(names)} of {len(gradients)} arrays" + (
            f", and not {shown}" if names else ""
        )

    def depends_on_batch(self) -> str:
        others = (
            self._rows + 1
            if self._workload.draws_examples
            else np.full_like(self._rows, self._workload.size - 1)
        )
        first, second = (float(self._gradient(rows)[0]) for rows in (self._rows, others))
        if first == second:
            raise Broken(f"the loss is {first:.4g} on two different batches. Compute it from `batch`.")
        return f"the loss is {first:.4g} on one and {second:.4g} on another"

    def keeps_splits_apart(self) -> str:
        if not (splits := self._backend.splits):
            return "each is drawn from seeds of its own"
        for name, (shared, total) in splits.overlap().items():
            if shared:
                raise Broken(f"{shared:,} of {total:,} examples of {name} are in train too.")
        return ", ".join(f"{name} has {size:,}" for name, size in splits.sizes.items())

    def draws_from_seed(self) -> str:
        remedy = "Draw from `key` or `rngs` in JAX, and from the global generator in PyTorch."
        if self._backend.splits and read_splits(self._backend.functions.data) != self._backend.splits:
            raise Broken(f"data gives other examples each time it is called. {remedy}")
        results = [jax.tree.leaves(self._gradient(self._rows, fresh=True)) for _ in range(2)]
        if not all(map(functools.partial(np.allclose, rtol=1e-4, equal_nan=True), *results)):
            raise Broken(f"two calls with one seed and one batch give different gradients. {remedy}")
        if self._backend.has_fixed_noise:
            raise Broken(
                f"the loss draws from a key of its own, and so the same numbers at each step. {remedy}"
            )
        return "two calls agree"

    def has_finite_metrics(self) -> str:
        metrics = self._group.evaluate()[0].metrics
        if names := [name for name, value in metrics.items() if not np.isfinite(value)]:
            raise Broken(f"{names[0]} is {metrics[names[0]]} after {self._group.step} steps.")
        return ", ".join(metric.name for metric in self._backend.metrics)

    def _gradient(self, rows: np.ndarray, fresh: bool = False) -> Any:
        """At the trained weights; or at those of a `fresh` call of `model`."""
        with computing_in(self._workload.precision):
            start = self._backend.new_start(first_key()) if fresh else self._trained
            return jax.device_get(self._compiled(self._backend.arrays, *start, rows, first_key()))

    @functools.cached_property
    def _compiled(self) -> Any:
        return jax.jit(jax.value_and_grad(self._backend.loss, argnums=1))

    @functools.cached_property
    def _trained(self) -> Any:
        return self._workload.restored(
            {name: own[0] for name, own in self._group.snapshot()["model"].items()}
        )
