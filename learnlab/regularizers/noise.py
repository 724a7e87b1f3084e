"""Gaussian noise on the raw inputs: x + sigma N(0, I), unclipped, as randomized smoothing draws it."""

import jax
from jax import Array

from learnlab.interfaces import Batch, Probe, Regularizer
from learnlab.interfaces.needs import REAL_INPUTS
from learnlab.settings import NonNegative


class Noise(Regularizer):
    stage = 50
    requires = (REAL_INPUTS,)

    sigma: NonNegative

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        return batch._replace(x=batch.x + self.sigma * jax.random.normal(key, batch.x.shape, batch.x.dtype))
