"""A workload with no labels: a Gaussian's mean and scale, fitted to draws from N(mean, 0.5^2)."""

import jax
import jax.numpy as jnp

from learnlab.interfaces import Metric
from learnlab.workloads.drawn import Drawn


class Density(Drawn):
    metrics = (Metric("likelihood", maximize=True), Metric("surprise", combine="max"))
    mean: float

    def init(self, key):
        return {"mean": jnp.zeros(()), "log_scale": jnp.zeros(())}

    def draw(self, key, size):
        return self.mean + 0.5 * jax.random.normal(key, (size,))

    def losses(self, params, batch):
        return -jax.scipy.stats.norm.logpdf(batch, params["mean"], jnp.exp(params["log_scale"]))

    def batch_loss(self, params, batch, key):
        return self.losses(params, batch).mean()

    def score(self, params, batch):
        losses = self.losses(params, batch)
        return {"likelihood": jnp.exp(-losses).mean(), "surprise": losses.max()}
