"""Runs a trial's monitors. They have programs of their own, so training compiles as it does without them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.engine.evaluate import by_trial
from learnlab.engine.loader import StreamLoader
from learnlab.engine.sharding import Placement, on_host, place
from learnlab.engine.step import (
    Arrays,
    Rows,
    StepFunctions,
    Traced,
    TrainState,
    key_of,
    reported_params,
    tick_at,
)
from learnlab.engine.trial import Signature, Trial, Watch
from learnlab.errors import Refusal
from learnlab.interfaces import Fetched, Labelled, Metrics, Params, Stream, Streamed, View
from learnlab.interfaces.workload import spread

_OWN_COLUMNS = {"step", "epoch", "grad_evals", "seconds", "step_size", "tokens", "objective", "gap"}
_OWN_COLUMNS |= {f"{split}_{kind}" for split in ("train", "val", "test") for kind in ("loss", "accuracy")}


class MonitorFunctions(NamedTuple):
    """Like `StepFunctions`."""

    signature: Signature

    def observe(
        self, arrays: Arrays, traced: Traced, state: TrainState, sample: Rows, step: Array
    ) -> Metrics:
        parts = StepFunctions(self.signature).parts(arrays, traced, state)
        problem, optimizer, watch = parts.problem, parts.optimizer, cast(Watch, parts.watch)
        tick, batch_size = tick_at(parts, step), self.signature.batch_size

        def stepped() -> Params:
            own = state.optimizer
            if optimizer.runs_on_host:  # compiled code cannot take its step
                return jax.tree.map(lambda leaf: jnp.full_like(leaf, jnp.nan), optimizer.params(own))
            if watch.period:
                refreshed = optimizer.refresh(problem, own, tick.key)[0]
                own = jax.lax.cond(step % watch.period == 0, lambda: refreshed, lambda: own)
            batch = problem.batch(_thinned(sample, watch.sample, batch_size) if batch_size else None)
            return optimizer.params(optimizer.scaled_step(problem, own, batch, tick)[0])

        rate = getattr(optimizer, "lr", None)
        found: Metrics = {}
        for monitor, count in zip(watch.filling("measure"), watch.sizes, strict=True):
            view = View(
                problem=replace(problem.with_true_gradient(), micro_batches=-(-count // watch.block)),
                params=optimizer.params(state.optimizer),
                sample=problem.batch(_thinned(sample, watch.sample, count)),
                key=key_of(parts.seed, Stream.MONITOR),
                lr=None if rate is None else tick.step_size(rate),
                stepped=stepped,
                initial=lambda: problem.init(key_of(parts.seed, Stream.MODEL)),
            )
            columns = monitor.measure(view)
            _require_columns(monitor.option_name(), columns, found)
            found |= columns
        return found

    def val_scores(self, arrays: Arrays, traced: Traced, state: TrainState) -> Array:
        return self._scores(arrays, traced, state, "val")

    def test_scores(self, arrays: Arrays, traced: Traced, state: TrainState) -> Array:
        return self._scores(arrays, traced, state, "test")

    def val_metrics(self, arrays: Arrays, traced: Traced, state: TrainState) -> Metrics:
        return self._metrics(arrays, traced, state, "val")

    def test_metrics(self, arrays: Arrays, traced: Traced, state: TrainState) -> Metrics:
        return self._metrics(arrays, traced, state, "test")

    def block_scores(self, arrays: Arrays, traced: Traced, model: dict[str, Any], examples: Fetched) -> Array:
        problem = cast(Streamed, self.signature.join(arrays, traced).problem)
        return problem.block_scores(model, jax.tree.map(lambda chunk: chunk[0], examples))

    def sample_shape(self, watch: Watch) -> Any:
        """That of `observe`'s argument."""
        row = self.signature.example or jax.ShapeDtypeStruct((), jnp.int32)
        return watch.sample and jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((watch.sample, *leaf.shape), leaf.dtype), row
        )

    def _metrics(self, arrays: Arrays, traced: Traced, state: TrainState, split: str) -> Metrics:
        parts, found = StepFunctions(self.signature).parts(arrays, traced, state), Metrics()
        for monitor in cast(Watch, parts.watch).filling("evaluate"):
            named = monitor.evaluate(parts.problem, reported_params(parts, state), split).items()
            columns = {f"{split}_{name}": value for name, value in named}
            _require_columns(monitor.option_name(), columns, found)
            found |= columns
        return found

    def _scores(self, arrays: Arrays, traced: Traced, state: TrainState, split: str) -> Array:
        parts = StepFunctions(self.signature).parts(arrays, traced, state)
        return cast(Labelled, parts.problem).split_scores(reported_params(parts, state), split)


class MonitorRunner:
    """The host's side. `call` runs a compiled function by name. `feed` is None unless data is streamed."""

    def __init__(
        self,
        call: Callable[..., Any],
        trials: Sequence[Trial],
        feed: StreamLoader | None,
        placement: Placement,
    ) -> None:
        self._call, self._trials, self._feed, self._placement = call, trials, feed, placement
        self._watch, self._problem = cast(Watch, trials[0].parts.watch), trials[0].problem
        self._sample: Any = None

    def measure(self, state: TrainState, steps: np.ndarray) -> list[dict[str, float]]:
        """Each trial's columns. `steps` has the number that each has taken."""
        scored = self.score(state, "val")
        if not self._watch.filling("measure"):
            return scored
        if self._sample is None and self._watch.sample:
            self._sample = place(self._read_sample(), self._placement.by_trial)
        # After the last step, a schedule may have no step left to give.
        steps = np.minimum(steps, self._trials[0].budget.steps - 1).astype(jnp.result_type(int))
        found = self._call("observe", state, self._sample, place(steps, self._placement.by_trial))
        return [a | b for a, b in zip(scored, by_trial(found, len(self._trials)), strict=True)]

    def score(self, state: TrainState, split: str) -> list[dict[str, float]]:
        """Each trial's metrics of its predictions on a split."""
        problem = self._problem.labelled
        found: list[dict[str, float]] = [{} for _ in self._trials]
        if not problem or split not in problem.sizes:
            return found
        if self._watch.filling("evaluate"):
            found = by_trial(self._call(f"{split}_metrics", state), len(self._trials))
        if not self._watch.filling("score"):
            return found
        y, scores = problem.split_targets(split), self._scores(state, split)
        for trial, own, metrics in zip(self._trials, scores, found, strict=True):
            for monitor in cast(Watch, trial.parts.watch).filling("score"):
                named = monitor.score(own[: len(y)].astype(np.float64), y).items()
                columns = {f"{split}_{name}": float(value) for name, value in named}
                _require_columns(monitor.option_name(), columns, metrics)
                metrics.update(columns)
        return found

    def _scores(self, state: TrainState, split: str) -> np.ndarray:
        if self._feed is None:
            return on_host(self._call(f"{split}_scores", state))
        model, placed = self._call("export", state), self._placement.by_example
        blocks = (
            self._call("block_scores", model, place(block, placed)) for block in self._feed.blocks(split)
        )
        return np.concatenate(list(map(on_host, blocks)), axis=1)

    def _read_sample(self) -> Any:
        rows = np.array(spread(self._problem.size or 0, self._watch.sample), np.int32)
        sample: Any = rows
        if streamed := self._problem.streamed:
            sample = Fetched(*streamed.read("train", rows), rows)
        shapes = MonitorFunctions(self._trials[0].signature).sample_shape(self._watch)
        return jax.tree.map(
            lambda one, like: np.stack([one.astype(like.dtype)] * len(self._trials)), sample, shapes
        )


def _thinned(sample: Rows, size: int | None, count: int) -> Any:
    """`count` of a sample's `size` examples, evenly spaced."""
    rows = spread(size or 1, count)
    return jax.tree.map(lambda leaf: leaf[: rows.stop : rows.step], sample)


def _require_columns(monitor: str, columns: dict[str, Any], earlier: dict[str, Any]) -> None:
    for name, value in columns.items():
        if name in _OWN_COLUMNS or name in earlier:
            raise Refusal(f"monitor={monitor} logs {name}, which metrics.csv has already. Rename it.")
        if any(np.ndim(leaf) for leaf in jax.tree.leaves(value)):
            raise Refusal(f"monitor={monitor} gives an array for {name}. A column holds one number.")
