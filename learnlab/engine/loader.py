"""The examples of each step: sampled on the host, and for a streamed dataset prefetched by threads."""

import functools
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from learnlab.engine import device
from learnlab.engine.sharding import Placement, held_here
from learnlab.engine.trial import Trial
from learnlab.interfaces import Fetched, Stream, Streamed

PREFETCH_BYTES = 2**30
MOST_SHUFFLED = 2**22  # examples whose order is held in memory, if the dataset is unbounded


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

    def _draw(self, seed: int, epoch: int) -> "np.ndarray | LazyShuffle":
        rng = np.random.RandomState([seed, Stream.BATCHES, epoch])
        optimizer, problem = self._optimizers[seed], self._lead.problem
        size, batch_size = problem.size or 0, self._lead.budget.batch_size or 0
        is_huge = problem.streamed and problem.streamed.is_unbounded and size > MOST_SHUFFLED
        if is_huge and not optimizer.fills("draw"):
            return LazyShuffle(rng, size, batch_size)
        return optimizer.draw(rng, size, batch_size)


class LazyShuffle:
    """An epoch's rows in random order, computed for the steps that are asked for.

    A Feistel network permutes the numbers below a power of four. Applying it again to those that land
    beyond `size` restricts it to a permutation of the rows.
    """

    ROUNDS = 8

    def __init__(self, rng: np.random.RandomState, size: int, batch_size: int) -> None:
        self._size, self._batch_size = size, batch_size
        self._bits = -(-(size - 1).bit_length() // 2)  # in each half
        self._keys = rng.randint(2**63, size=(self.ROUNDS, 2), dtype=np.uint64)

    def __getitem__(self, steps: slice) -> np.ndarray:
        first, end = (step * self._batch_size for step in (steps.start, steps.stop))
        rows = self._permuted(np.arange(first, end, dtype=np.uint64))
        while (beyond := rows >= self._size).any():
            rows[beyond] = self._permuted(rows[beyond])
        return rows.astype(np.int64).reshape(-1, self._batch_size)

    def _permuted(self, numbers: np.ndarray) -> np.ndarray:
        left, right = numbers >> self._bits, numbers & ((1 << self._bits) - 1)
        for offset, factor in self._keys:
            mixed = (right + offset) * (factor | 1)
            mixed = (mixed ^ (mixed >> 32)) * (offset | 1)
            left, right = right, left ^ (mixed >> (64 - self._bits))
        return (left << self._bits) | right


class StreamLoader:
    """A step's examples are a function of its number, so resuming needs no saved state."""

    def __init__(self, trials: Sequence[Trial], problem: Streamed, placement: Placement) -> None:
        self._lead, self._batches, self._problem = trials[0], BatchSampler(trials), problem
        self._shape = len(trials), 1, self._lead.budget.batch_size or 1
        self._mine = held_here(self._shape, placement.by_example)
        self._drawing = threading.Lock()
        self._steps: Iterator[Fetched] | None = None
        self._next = 0  # the step that `_steps` yields next

    def rows(self, first: int, count: int, capacity: int) -> Fetched:
        """Like `BatchSampler.rows`, with the examples themselves. It reads ahead of the last call."""
        if self._steps is None or first != self._next:
            self._steps = self._prefetched(self._step, first, self._lead.budget.steps)
        self._next = first + count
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
        """Yield `read` of each number in order, while threads read the next ones."""
        affordable = max(1, PREFETCH_BYTES // (self._mine.size * self._lead.example_bytes))
        threads, pending = min(device.cores(), affordable), deque[Future[Fetched]]()
        pool = ThreadPoolExecutor(threads, "prefetch")
        try:
            for number in range(start, stop):
                pending.append(pool.submit(read, number))
                if len(pending) > min(4 * threads, affordable):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
