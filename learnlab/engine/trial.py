"""One trial, and its division into what is compiled in and what is passed in."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from learnlab.engine import device
from learnlab.engine.sharding import Shard
from learnlab.errors import Refusal, suggest
from learnlab.interfaces import (
    Budget,
    Fetched,
    Metric,
    Monitor,
    Optimizer,
    Schedule,
    Workload,
    storage_dtype,
)
from learnlab.interfaces.metric import LOSS

CHUNK_ROWS = 2**16  # example numbers sent to the device with one chunk
CHUNK_BYTES = 2**22  # the same for streamed examples, unless one batch is more
CHUNK_STEPS = 64  # within those limits, a chunk has room for an epoch or this many steps


class Watch(NamedTuple):
    """A trial's monitors, and what they are shown."""

    monitors: tuple[Monitor, ...]
    sample: int | None  # the number of training examples; None if there are none
    sizes: tuple[int, ...]  # how many of them each monitor that fills `measure` sees
    block: int  # the most of them that are differentiated at once
    period: int | None  # the optimizer's

    def filling(self, slot: str) -> list[Monitor]:
        return [monitor for monitor in self.monitors if monitor.fills(slot)]


class MovingAverage(NamedTuple):
    """Of the iterates, each weighted by the decay to the power of its age. The start has no weight."""

    log_decay: Any

    def share(self, step: Any) -> Any:
        """That of the iterate which the step of this number has made."""
        return jnp.expm1(self.log_decay) / jnp.expm1((step + 1) * self.log_decay)


class UniformAverage(NamedTuple):
    """Stochastic weight averaging (SWA). Until it begins, the average is the latest iterate."""

    first_step: Any

    def share(self, step: Any) -> Any:
        return 1 / jnp.maximum(step + 1 - self.first_step, 1)


class Parts(NamedTuple):
    problem: Workload
    optimizer: Optimizer
    schedule: Schedule
    seed: Any
    average: Any = None  # a MovingAverage or a UniformAverage
    watch: Watch | None = None


class Signature(NamedTuple):
    """All that compiled code depends on. Trials with equal signatures share a program."""

    structure: Any  # of Parts, without the problem's data
    fixed: tuple[Hashable, ...]  # its leaves, with None for each traced one
    traced: tuple[jax.ShapeDtypeStruct, ...]
    data_structure: Any
    data: tuple[Hashable, ...]  # the data's leaves, with a ShapeDtypeStruct for each array
    precision: Any
    batch_size: int | None
    capacity: int  # the most steps in a chunk
    example: Fetched | None  # the shapes of one, where they are streamed
    deterministic: bool = False  # whether an accelerator must give the same bits each time

    def join(self, arrays: Sequence[Any], traced: Sequence[Any]) -> Parts:
        """Put the data's arrays and a trial's traced values back in their places."""
        data, values = iter(arrays), iter(traced)
        parts = self.structure.unflatten(next(values) if leaf is None else leaf for leaf in self.fixed)
        leaves = (next(data) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf for leaf in self.data)
        return parts._replace(problem=replace(parts.problem, data=self.data_structure.unflatten(leaves)))

    @property
    def arrays(self) -> list[jax.ShapeDtypeStruct]:
        return [leaf for leaf in self.data if isinstance(leaf, jax.ShapeDtypeStruct)]


@dataclass(frozen=True, eq=False)
class Trial:
    parts: Parts
    budget: Budget
    eval_every: int
    checkpoint_every: int | None  # None leaves it to the clock
    width: int | Literal["auto"]
    shard: Shard | Literal["auto"] = "none"
    metric: str = "auto"  # train.metric
    keeps_best: bool = False  # whether the model is the one with the best `watched` score, or the last
    guards_start: bool = False  # whether the validation loss must improve by two standard errors
    patience: int | None = None  # evaluations without a better `watched` score, after which it ends
    loss_scale: float = 1.0  # by which losses are multiplied as they are reported
    deterministic: bool = False  # train.deterministic
    debugs: bool = False  # train.debug

    @property
    def problem(self) -> Workload:
        return self.parts.problem

    @functools.cached_property
    def metrics(self) -> dict[str, Metric]:
        """Those that the workload and the monitors declare, by name."""
        monitored = (one.metrics for one in (self.parts.watch.monitors if self.parts.watch else ()))
        return {one.name: one for one in itertools.chain(self.problem.logged_metrics(), *monitored)}

    def metric_named(self, name: str, key: str) -> Metric:
        """Refuse, as the value of this config key, a name that the trial does not log."""
        if name not in self.metrics or (self.metrics[name].per_split and "val" not in self.problem.splits):
            advice = (
                "" if "val" in self.problem.splits else " Most need validation data: see dataset.validation."
            )
            raise Refusal(f"{key}={name} is not a metric of this run. {suggest(name, self.metrics)}{advice}")
        return self.metrics[name]

    @property
    def ranked_by(self) -> Metric:
        return self.metrics.get(self.metric) or next(iter(self.metrics.values()))

    @property
    def watched(self) -> Metric:
        """By which the best model is kept and patience is counted."""
        return LOSS if self.metric == "auto" else self.metrics[self.metric]

    @property
    def runs_on_host(self) -> bool:
        """Whether its optimizer or its workload does."""
        return self.parts.optimizer.runs_on_host or self.problem.runs_on_host

    @property
    def period(self) -> int | None:
        return self.parts.optimizer.period(self.budget)

    @property
    def stable_until(self) -> int | None:
        """The step at which a checkpoint is kept, from which the run can be extended or branched."""
        return self.parts.schedule.stable_until()

    @property
    def step_examples(self) -> int:
        """The examples in a batch. A gradient that comes from no examples counts as one."""
        return self.budget.batch_size or self.problem.size or 1

    @property
    def step_tokens(self) -> int:
        """The tokens in a language model's batch. Otherwise 0."""
        return (self.problem.example_tokens or 0) * self.step_examples

    @functools.cached_property
    def traced(self) -> list[np.ndarray]:
        """The seed and every real-valued setting."""
        return [np.asarray(leaf, self._dtype(leaf)) for leaf in self._flat[0] if _is_traced(leaf)]

    @functools.cached_property
    def signature(self) -> Signature:
        leaves, structure = self._flat
        data, data_structure = jax.tree.flatten(self.problem.data)
        batch_size = self.budget.batch_size
        rows = CHUNK_BYTES // self.example_bytes if self._example else CHUNK_ROWS
        steps = max(self.budget.steps_per_epoch, CHUNK_STEPS)
        full_batches = max(1, min(CHUNK_ROWS, 2**28 // (self.problem.size or 1)))  # or a tally could overflow
        return Signature(
            structure=structure,
            fixed=tuple(None if _is_traced(leaf) else leaf for leaf in leaves),
            traced=tuple(self._shape(leaf) for leaf in self.traced),
            data_structure=data_structure,
            data=tuple(self._shape(leaf) if _is_traced(leaf) else leaf for leaf in data),
            precision=self.problem.precision,
            batch_size=batch_size,
            capacity=min(steps, max(1, rows // batch_size)) if batch_size else full_batches,
            example=self._example,
            deterministic=self.deterministic and not device.is_cpu(),
        )

    @property
    def example_bytes(self) -> int:
        return sum(leaf.size * leaf.dtype.itemsize for leaf in self._example or ())

    def arrays(self) -> list[np.ndarray]:
        """The data's arrays, on the host."""
        leaves = jax.tree.leaves(self.problem.data)
        return [np.asarray(leaf, self._dtype(leaf)) for leaf in leaves if _is_traced(leaf)]

    def evaluates_at(self, step: int) -> bool:
        return step % self.eval_every == 0 or step == self.budget.steps

    def same_path(self, other: "Trial") -> bool:
        """Whether two trials on the same data take the same steps, for as long as both run."""
        return self.signature == other.signature and all(map(np.array_equal, self.traced, other.traced))

    @functools.cached_property
    def _example(self) -> Fetched | None:
        if not (streamed := self.problem.streamed):
            return None
        none = np.zeros(0, np.int32)
        parts = (*streamed.read("train", none), none)
        return Fetched(*(jax.ShapeDtypeStruct(part.shape[1:], self._dtype(part)) for part in parts))

    @functools.cached_property
    def _flat(self) -> tuple[list[Any], Any]:
        parts = self.parts._replace(problem=replace(self.problem, data=None), seed=np.uint32(self.parts.seed))
        return jax.tree.flatten(parts)

    def _dtype(self, leaf: Any) -> np.dtype:
        dtype = np.result_type(leaf)
        if dtype.kind == "f":
            return storage_dtype(self.problem.precision)
        return np.dtype(np.int32) if dtype == np.int64 else dtype

    def _shape(self, leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(np.shape(leaf), self._dtype(leaf))


def _is_traced(leaf: Any) -> bool:
    return isinstance(leaf, float | np.ndarray | np.number | jax.Array)
