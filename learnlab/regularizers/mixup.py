"""Mixup (Zhang et al.): each example is blended with another of its batch, and its loss with that one's.

    x = (1 - s) x_i + s x_j,    loss = (1 - s) loss(x, y_i) + s loss(x, y_j),    s ~ Beta(alpha, alpha)

For cross-entropy that is the loss on the blended one-hot label, and for the squared loss it differs from the
loss on the blended value by a constant. Each example draws its own s.
"""

import jax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Probe, Regularizer
from learnlab.interfaces.needs import REAL_INPUTS
from learnlab.settings import Positive


class Mixup(Regularizer):
    stage = 30
    requires = (REAL_INPUTS,)

    alpha: Positive

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        count = len(batch.y)
        if count < 2:
            raise Refusal(
                "regularizer=mixup blends the examples of a batch. Set train.batch_size to 2 or more."
            )
        first, second = jax.random.split(key)
        partner = jax.random.permutation(first, count)
        share = jax.random.beta(second, self.alpha, self.alpha, (count,), batch.x.dtype)
        x = batch.x + share.reshape(count, *[1] * (batch.x.ndim - 1)) * (batch.x[partner] - batch.x)
        return batch.blended(x, partner, share)
