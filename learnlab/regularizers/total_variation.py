"""The total variation of the loss: weight |u|_dual for each example's input gradient u.

To first order it is adversarial training in `norm` with eps = weight: the dual of linf is l1, and that of l2
is l2. The methods are those of input_gradient.py, and each estimates the dual norm itself, unscaled.
"""

from jax import Array

from learnlab.attacks.threat import Norm
from learnlab.interfaces import Batch, Probe
from learnlab.regularizers.input_gradient import InputGradient, unused_difference


class TotalVariation(InputGradient):
    option = "total_variation"
    unused_settings = (unused_difference(option),)

    norm: Norm

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Array:
        return self.weight * self.slope(batch, model, self.norm)
