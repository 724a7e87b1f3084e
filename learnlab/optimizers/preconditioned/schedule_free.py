"""Schedule-free AdamW (Defazio et al.). It takes gradients at one point and reports an average, x."""

from typing import Annotated

import jax.numpy as jnp
import optax
import pydantic

from learnlab.interfaces import Scalar, Tick, Unused
from learnlab.optimizers.preconditioned.adam import DecayingAdam
from learnlab.optimizers.weight_decay import decay_mask
from learnlab.settings import NonNegative


class ScheduleFree(DecayingAdam, inherits=True):
    scheduled = False
    warmup_setting = "warmup"
    unused_settings = (
        Unused(
            ("optimizer.warmup",),
            "it counts steps, and is less than one",
            lambda self, *_: 0 < self.warmup < 1,
        ),
    )

    b1: Annotated[float, pydantic.Field(gt=0, lt=1)]  # x is recovered by dividing by it
    warmup: NonNegative

    def step_size(self, tick: Tick) -> Scalar:
        return self.lr * jnp.minimum(1, (tick.step + 1) / jnp.maximum(self.warmup, 1))

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        without_momentum = optax.chain(
            optax.scale_by_rms(self.b2, self.eps, eps_in_sqrt=False, bias_correction=True),
            optax.add_decayed_weights(self.weight_decay, decay_mask(self.spare_vectors, self.roles)),
            optax.scale_by_learning_rate(lr),
        )
        return optax.contrib.schedule_free(without_momentum, lr, self.b1)
