"""Cutout (DeVries and Taylor): a random square of each image is filled with the training mean.

Its centre is uniform over the image, and the borders clip it.
"""

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Batch, Probe, Regularizer
from learnlab.interfaces.needs import IMAGES, REAL_INPUTS
from learnlab.settings import Fraction


class Cutout(Regularizer):
    stage = 20
    requires = (IMAGES, REAL_INPUTS)

    size: Fraction  # the square's side, as a share of the image's shorter one

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        count, height, width, _ = batch.x.shape
        centres = jax.random.uniform(key, (2, count, 1), batch.x.dtype)
        rows, columns = (
            jnp.abs(jnp.arange(side) + 0.5 - centre * side) < self.size * min(height, width) / 2
            for side, centre in zip((height, width), centres, strict=True)
        )
        inside = rows[:, :, None, None] & columns[:, None, :, None]
        return batch._replace(x=jnp.where(inside, model.mean.astype(batch.x.dtype), batch.x))
