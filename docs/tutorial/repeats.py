"""Sequences of random tokens, of various lengths. A label says how often its token has come before."""

import numpy as np

from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.settings import Count

SYMBOLS, PADDING = 4, 0


class Repeats(Dataset):
    rows: Count
    length: Count

    def read(self) -> Stored:
        rng = np.random.RandomState(0)
        tokens = rng.randint(1, 1 + SYMBOLS, (self.rows, self.length))
        earlier = np.tril(tokens[:, :, None] == tokens[:, None, :], -1).sum(axis=2)
        labels = np.array(["new", "second", "often"])[np.minimum(earlier, 2)]
        is_padding = np.arange(self.length) >= rng.randint(1, 1 + self.length, (self.rows, 1))
        x, y = np.where(is_padding, PADDING, tokens), np.ma.masked_array(labels, is_padding)
        return Stored(Split(x, y), vocabulary=1 + SYMBOLS)
