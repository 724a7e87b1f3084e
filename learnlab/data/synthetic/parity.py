"""Uniform inputs of -1 and +1, labelled by the product of a hidden choice of `bits` of them.

A depth-2 network of `bits` threshold units computes it, yet gradient methods fail on all but a few bits.
"""

import numpy as np

from learnlab.data.synthetic.base import Generated, Rule
from learnlab.errors import Refusal
from learnlab.settings import Count


class Parity(Generated):
    bits: Count

    @property
    def rule_size(self) -> int:
        return 1

    def inputs(self, rng: np.random.RandomState, count: int) -> np.ndarray:
        return np.where(rng.random_sample((count, self.dim)) < 0.5, -1, 1)

    def rule(self, rng: np.random.RandomState) -> Rule:
        if self.bits > self.dim:
            raise Refusal(f"dataset.bits={self.bits} exceeds dataset.dim={self.dim}. Lower it.")
        chosen = rng.permutation(self.dim)[: self.bits]
        return lambda x: x[:, chosen].prod(axis=1)
