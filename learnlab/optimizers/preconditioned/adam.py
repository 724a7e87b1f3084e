"""Adam (Kingma and Ba), and AdamW (Loshchilov and Hutter), whose decay is not part of the objective."""

from typing import ClassVar, Self

import optax

from learnlab.interfaces import Budget, Problem, Scalar, Schedule, Unused
from learnlab.interfaces.optimizer import entrywise_gain
from learnlab.optimizers.adapter import Adapter
from learnlab.optimizers.weight_decay import UNUSED_DECAY, UNUSED_SPARING, Decay, require_one_rate_on_spheres
from learnlab.settings import Fraction, NonNegative, Positive


class Adam(Adapter):
    update_gain = entrywise_gain

    lr: Positive
    b1: Fraction
    b2: Fraction
    eps: Positive

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.adam(lr, self.b1, self.b2, self.eps)


class DecayingAdam(Adam, inherits=True):
    """The keys of AdamW, for the methods that build on it."""

    unused_settings: ClassVar[tuple[Unused, ...]] = (UNUSED_SPARING,)

    weight_decay: NonNegative
    spare_vectors: bool = False


class AdamW(DecayingAdam, inherits=True):
    unused_settings: ClassVar[tuple[Unused, ...]] = UNUSED_DECAY

    cautious_decay: bool = False
    hyperball: bool = False

    @property
    def decay(self) -> Decay:
        return Decay(self.weight_decay, self.cautious_decay, self.hyperball, self.spare_vectors)

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        require_one_rate_on_spheres(self, self.hyperball)
        return super().prepare(problem, budget, schedule)

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.chain(
            optax.scale_by_adam(self.b1, self.b2, self.eps), self.decay.transformation(lr, self.roles)
        )
