"""Schedule-free AdamW (Defazio et al.). It takes gradients at one point and reports an average, x."""

from typing import Annotated

import jax.numpy as jnp
import optax
import pydantic

from learnlab.interfaces import Scalar, Tick, Unused
from learnlab.optimizers.preconditioned.adam import AdamW
from learnlab.settings import NonNegative


class ScheduleFree(AdamW):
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
        return optax.contrib.schedule_free_adamw(
            lr, b1=self.b1, b2=self.b2, eps=self.eps, weight_decay=self.weight_decay
        )
