"""The examples of each step: sampled on the host, and for a streamed dataset prefetched by Grain."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from learnlab.engine import device
from learnlab.engine.sharding import Placement, held_here
from learnlab.engine.trial import Trial
from learnlab.interfaces import Fetched, Stream, Streamed

PREFETCH_BYTES = 2**30


class BatchSampler:
    """An epoch's rows depend on the seed and the epoch's number alone, so resuming needs no saved state.

    They are drawn on the host: that is far quicker than a device's sort, and the same on every device.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._lead = trials[0]
        self._seeds = [trial.parts.seed for trial in trials]
        self._optimizers = {trial.parts.seed: trial.parts.optimizer for trial in trials}
        self._epoch = functools.lru_cache(maxsize=len(self._optimizers))(self._draw)

    def rows(self, first: int, count: int, capacity: int) -> np.ndarray:
        """The rows of `count` steps from `first`, padded to shape (trials, capacity, batch size)."""
        budget = self._lead.budget
        rows = np.zeros((len(self._seeds), capacity, budget.batch_size or 0), np.int32)
        done = 0
        while done < count:
            epoch, offset = divmod(first + done, budget.steps_per_epoch)
            length = min(count - done, budget.steps_per_epoch - offset)
            for slot, seed in enumerate(self._seeds):
                rows[slot, done : done + length] = self._epoch(seed, epoch)[offset : offset + length]
            done += length
        return rows

    def _draw(self, seed: int, epoch: int) -> np.ndarray:
        rng = np.random.RandomState([seed, Stream.BATCHES, epoch])
        return self._optimizers[seed].draw(
            rng, self._lead.problem.size or 0, self._lead.budget.batch_size or 0
        )


class StreamLoader:
    """A step's examples are a function of its number, so resuming needs no saved state."""

    def __init__(self, trials: Sequence[Trial], problem: Streamed, placement: Placement) -> None:
        self._lead, self._batches, self._problem = trials[0], BatchSampler(trials), problem
        self._shape = len(trials), 1, self._lead.budget.batch_size or 1
        self._mine = held_here(self._shape, placement.by_example)
        self._drawing = threading.Lock()
        self._steps: Iterator[Fetched] | None = None

    def rows(self, first: int, count: int, capacity: int) -> Fetched:
        """Like `BatchSampler.rows`, with the examples themselves. Each call must continue the one before."""
        if self._steps is None:
            self._steps = self._prefetched(self._step, first, self._lead.budget.steps)
        steps = list(itertools.islice(self._steps, count))
        return jax.tree.map(
            lambda *parts: np.concatenate(parts, axis=1), *steps, *steps[:1] * (capacity - count)
        )

    def sizes(self, splits: Sequence[str]) -> dict[str, int]:
        """How many examples are measured, in those splits that exist."""
        return {
            split: len(self._problem.measured_rows(split)) for split in splits if split in self._problem.sizes
        }

    def blocks(self, split: str) -> Iterator[Fetched]:
        """A split's measured examples, in the shape of one step's. The row -1 marks padding."""
        measured, block = self._problem.measured_rows(split), self._shape[2]
        size = len(measured)

        def read(number: int) -> Fetched:
            rows = np.arange(number * block, (number + 1) * block, dtype=np.int32)
            rows = np.where(rows < size, rows * measured.step, -1)
            return self._fetch(split, np.broadcast_to(rows, self._shape))

        return self._prefetched(read, 0, -(-size // block))

    def _step(self, number: int) -> Fetched:
        with self._drawing:
            rows = self._batches.rows(number, 1, 1)
        return self._fetch("train", rows)

    def _fetch(self, split: str, rows: np.ndarray) -> Fetched:
        """Read each row once, however many trials want it, and only if this host's devices do."""
        # Rows past either end are padding, which is read as the nearest real one.
        wanted = np.where(self._mine, rows, rows[self._mine][0]).clip(0, self._problem.sizes[split] - 1)
        distinct, where = np.unique(wanted, return_inverse=True)
        x, y = self._problem.read(split, distinct)
        example = self._lead.signature.example
        assert example
        return Fetched(x.astype(example.x.dtype, copy=False)[where], y.astype(example.y.dtype)[where], rows)

    def _prefetched(self, read: Callable[[int], Fetched], start: int, stop: int) -> Iterator[Any]:
        import grain

        affordable = max(1, PREFETCH_BYTES // (self._mine.size * self._lead.example_bytes))
        threads = min(device.cores(), affordable)
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=min(4 * threads, affordable))
        return iter(grain.MapDataset.range(start, stop).map(read).to_iter_dataset(options))
