"""The fast gradient method (Goodfellow et al.): a step of length eps up the cross-entropy, then clipping."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.analysis.robustness import Attack, Attacked, Attacker
from learnlab.analysis.streaming import bound, each
from learnlab.analysis.subject import Subject
from learnlab.attacks.search import Aim, is_flat
from learnlab.attacks.threat import is_boxed, steepest
from learnlab.data.dataset import Split
from learnlab.interfaces import Batch
from learnlab.workloads.predictor import Predictor


class Fgsm(Attack):
    def attacker(self, subject: Subject, split: Split) -> Attacker:
        def direction(predictor: Predictor, batch: Batch) -> tuple[Array, Array]:
            aim = Aim(batch.y[:, None] != jnp.arange(subject.schema.outputs), jnp.array(True))
            gradient = jax.grad(lambda x: aim(predictor(x), batch.y).sum())(batch.x)
            return steepest(gradient, self.norm), is_flat(gradient)

        directions, flat = each(bound(direction, subject.predictor), split, subject.dtype)

        def attack(rows: np.ndarray, eps: float) -> Attacked:
            x = split.x[rows] + float(eps) * directions[rows]
            spent = len(split.y) if eps == self.eps else 0  # one gradient serves every radius
            return Attacked(x.clip(0, 1) if is_boxed(subject.schema) else x, flat[rows], spent)

        return attack
