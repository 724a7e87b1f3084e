"""Generated rows in the shape of RCV1: unit length, with columns drawn by Zipf's law."""

import numpy as np
from scipy import sparse


def generate(rows: int, features: int, entries: float, seed: int = 0) -> tuple[sparse.csr_array, np.ndarray]:
    """Rows vary in length about `entries`, as documents do. A noisy linear rule gives the labels."""
    rng = np.random.RandomState(seed)
    cumulative, places = np.cumsum(1 / np.arange(1, features + 1)), rng.permutation(features).astype(np.int32)

    def block(count: int, draws: float) -> sparse.csr_array:
        ends = np.concatenate([[0], np.cumsum(np.ceil(draws * rng.lognormal(-0.125, 0.5, count)))]).astype(
            np.int32
        )
        columns = places[np.searchsorted(cumulative, cumulative[-1] * rng.rand(ends[-1]))]
        x = sparse.csr_array((rng.exponential(size=ends[-1]), columns, ends), (count, features))
        x.sum_duplicates()
        x.data /= np.repeat(np.sqrt(np.add.reduceat(x.data**2, x.indptr[:-1])), np.diff(x.indptr))
        return x

    draws = entries
    for _ in range(4):  # a column that is drawn twice is one entry
        draws *= entries * 5000 / block(5000, draws).nnz
    x = sparse.vstack([block(min(50_000, rows - first), draws) for first in range(0, rows, 50_000)], "csr")
    scores = x @ rng.normal(size=features)
    return x, np.where(scores - np.median(scores) + 0.3 * scores.std() * rng.normal(size=rows) > 0, 1, -1)
