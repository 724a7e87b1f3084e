"""Adversarial training (Madry et al.): the loss is taken at an attacked point, which is held constant.

    x <- project(x + step eps d),    d = sign(u) for linf and u / |u| for l2,    u = grad_x loss

One step from the example itself is FGSM. Images stay in [0, 1]. Each step costs an input gradient.
"""

from dataclasses import replace
from typing import Self

import jax
from jax import Array

from learnlab._system import hardware
from learnlab.attacks.threat import Norm, Steps, Threat, is_boxed, require_raw_units, step_length
from learnlab.interfaces import Batch, Probe, Regularizer, Schema
from learnlab.interfaces.needs import REAL_INPUTS
from learnlab.settings import NonNegative, PositiveOrAuto

MOST_UNROLLED = 10  # steps; compiling takes longer with each


class Adversarial(Regularizer):
    stage = 40  # on augmented and mixed examples, while they are still in the inputs' range
    requires = (REAL_INPUTS,)
    aims_at = "robust_accuracy"

    eps: NonNegative
    norm: Norm
    steps: Steps
    step: PositiveOrAuto
    random_start: bool

    def prepare(self, schema: Schema | None) -> Self:
        if schema is not None:
            require_raw_units("regularizer.adversarial.eps", self.eps, self.norm, schema)
        return replace(super().prepare(schema), step=step_length(self.step, self.steps))

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        model, threat = model.with_fixed_masks(), Threat(self.norm, self.eps, is_boxed(model.schema))

        def ascend(x: Array, _: None) -> tuple[Array, None]:
            gradient = jax.grad(lambda x: model.losses(batch._replace(x=x)).sum())(x)
            return threat.step(batch.x, x, jax.lax.stop_gradient(gradient), self.step), None

        start = threat.draw(batch.x, key) if self.random_start else batch.x
        # On the CPU, XLA runs a convolution's input gradient about 3 times slower inside a loop.
        unroll = hardware.platform() == "cpu" and batch.x.ndim == 4 and self.steps <= MOST_UNROLLED
        return batch._replace(x=jax.lax.scan(ascend, start, length=self.steps, unroll=unroll)[0])
