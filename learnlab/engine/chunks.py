"""How a chunk of steps is divided among calls, and how long the next chunk is to be.

A CPU runs a chunk as one loop, whose length is an argument. A GPU would fetch that loop's condition to the
host at every step. So an accelerator runs blocks, which are loops of a fixed length, and single steps around
them. The two may round differently. A block therefore begins at a multiple of its length, and the clock never
ends a chunk inside one: which steps form blocks is the same after a resume.
"""

from collections.abc import Iterator

CHUNK_SECONDS = 0.25  # how long progress, checkpoints and signals may wait
BLOCK_STEPS = 16
BLOCK_BYTES = 2**33  # of the values that a block computes. A step of this size hides the cost of a call.


def block_length(step_bytes: int, capacity: int) -> int:
    """A power of two. `capacity` is the most steps in a chunk."""
    most = max(1, min(BLOCK_STEPS, capacity, BLOCK_BYTES // max(1, step_bytes)))
    return 1 << (most.bit_length() - 1)


def chunk_length(step: int, affordable: int, until_stop: int, block: int) -> int:
    """About `affordable` steps from `step`, ending at a stop or between two blocks."""
    end = step + max(affordable, block)
    return min(until_stop, end - end % block - step)


def calls(first: int, count: int, block: int) -> Iterator[tuple[int, int]]:
    """For each call of a chunk: how many of the chunk's steps precede it, and how many it takes."""
    done = 0
    while done < count:
        length = block if (first + done) % block == 0 and done + block <= count else 1
        yield done, length
        done += length
