"""The workload that a user's file defines: its batches, and its metrics on each split."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.data.own_splits import SPLITS
from learnlab.interfaces import Metric, Metrics, ModelState, Params, Roles, Workload
from learnlab.interfaces.passes import model_pass
from learnlab.interfaces.workload import spread
from learnlab.workloads.from_file.backend import Backend

DRAWN_BATCHES = 8  # in each split, where examples are drawn
_DRAW = 2**21  # folded into a step's key, so that the batch is independent of the loss's own random numbers


class FileWorkload(Workload):
    """Its batches are rows, which the backend turns into the user's examples."""

    backend: Backend
    drawn_batch_size: int | None  # None if the file has `data`
    state: ModelState = None  # the engine supplies it, through `with_state`

    @property
    def runs_on_host(self) -> bool:
        return self.backend.runs_on_host

    @property
    def draws_examples(self) -> bool:
        return self.drawn_batch_size is not None

    @property
    def keeps_start(self) -> bool:
        return True

    @property
    def checksum(self) -> str:
        return self.backend.checksum

    @property
    def size(self) -> int:
        return self.drawn_batch_size or self._sizes["train"]

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(self._sizes)

    def logged_metrics(self) -> tuple[Metric, ...]:
        return (*(self.backend.metrics if "val" in self.splits else ()), *super().logged_metrics())

    def parameter_shapes(self) -> Params:
        return self.backend.shapes

    def roles(self) -> Roles:
        return self.backend.roles

    def init(self, key: Array) -> Params:
        return self.backend.init(key)[0]

    def init_state(self, key: Array) -> ModelState:
        return self.backend.init(key)[1]

    def with_state(self, state: ModelState) -> Self:
        return replace(self, state=state)

    def batch(self, rows: Array | None) -> Array:
        return jnp.arange(self.size, dtype=jnp.int32) if rows is None else rows

    def step_batch(self, rows: Array | None, key: Array) -> Array:
        """The seeds of training's draws are not negative, and those of evaluation's are."""
        if not self.draws_examples:
            return self.batch(rows)
        return self.batch(None) + jax.random.randint(jax.random.fold_in(key, _DRAW), (), 0, 2**30, jnp.int32)

    def loss(self, params: Params, batch: Array, key: Array) -> Array:
        return model_pass(self.backend.loss(self.data, params, self.state, batch, key), len(batch))

    def next_state(self, params: Params, batch: Array, key: Array) -> ModelState:
        """Under gradient accumulation it moves with each micro-batch, as it would in a plain loop."""
        move = functools.partial(self.backend.next_state, self.data, params)
        if (count := self.micro_batches_in(batch)) == 1:
            return move(self.state, batch, key)
        size = -(-len(batch) // count)
        whole = len(batch) // size * size

        def moved(state: ModelState, own: tuple[Array, Any]) -> tuple[ModelState, None]:
            return move(state, own[0], jax.random.fold_in(key, own[1])), None

        state = jax.lax.scan(
            moved, self.state, (batch[:whole].reshape(-1, size), jnp.arange(0, whole, size))
        )[0]
        return moved(state, (batch[whole:], whole))[0] if whole < len(batch) else state

    def measure(self, params: Params) -> Metrics:
        found = self._scored(params, "train") | self._scored(params, "val")
        return {**found, "objective": found["train_loss"] + self.penalty(params)}

    def test(self, params: Params) -> Metrics:
        return {**self._scored(params, "test")}

    def export(self, params: Params) -> dict[str, Any]:
        return {"params": params, "statistics": self.state}

    def restored(self, arrays: Mapping[str, np.ndarray]) -> tuple[Params, ModelState]:
        """The parameters and the state, from the arrays of `export` as a checkpoint names them."""
        shapes = {"params": self.backend.shapes, "statistics": self.backend.state_shapes}
        found = jax.tree.map_with_path(
            lambda path, _: arrays[jax.tree_util.keystr(path, simple=True, separator="/")], shapes
        )
        return found["params"], found["statistics"]

    def describe(self) -> dict[str, Any]:
        return {"examples": self._sizes}

    def without_gradient(self) -> set[int]:
        return self.backend.without_gradient()

    def host_error(self) -> Exception | None:
        return self.backend.host_error()

    @property
    def _sizes(self) -> dict[str, int]:
        drawn = dict.fromkeys(SPLITS, DRAWN_BATCHES * self.backend.evaluation_batch_size)
        return self.backend.splits.sizes if self.backend.splits else drawn

    def _scored(self, params: Params, split: str) -> dict[str, Array]:
        """Its random numbers are the same for every method, seed and step."""
        if split not in self._sizes:
            return {}
        measured = spread(self._sizes[split], self.eval_examples if split == "train" else None)
        rows = measured.step * jnp.arange(len(measured), dtype=jnp.int32)
        if self.draws_examples:
            rows = -1 - SPLITS.index(split) - len(SPLITS) * rows
        size, key = (
            self.backend.evaluation_batch_size,
            jax.random.key(SPLITS.index(split), impl="threefry2x32"),
        )
        whole = len(rows) // size * size
        stacks = [own for own in (rows[:whole].reshape(-1, size), rows[None, whole:]) if own.size]
        parts = [
            self.backend.scores(self.data, params, self.state, split, own, jax.random.split(part, len(own)))
            for own, part in zip(stacks, jax.random.split(key), strict=False)
        ]
        shares = np.concatenate([np.full(len(own), own.shape[1] / len(rows)) for own in stacks])

        def combined(metric: Metric) -> Array:
            values = jnp.concatenate([part[metric.name] for part in parts])
            return (values * shares).sum() if metric.combine == "mean" else getattr(values, metric.combine)()

        return {metric.column(split): combined(metric) for metric in self.backend.metrics}


def file_workload_of(problem: object) -> FileWorkload | None:
    """The capability of having a module of the user's own. None if a problem lacks it."""
    return problem if isinstance(problem, FileWorkload) else None
