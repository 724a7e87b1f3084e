"""Muon (Jordan et al.): momentum, orthogonalized by Newton-Schulz steps.

    M <- beta M + (1 - beta) G;   O = NewtonSchulz(beta M + (1 - beta) G)
    W <- W - lr (sqrt(max(1, fan-out / fan-in)) O + weight_decay W)

It moves each weight as a (fan-in, fan-out) matrix, by its role's axes, and stacked layers one by one. Vectors
such as biases move by AdamW, at `adam_lr`, which follows the schedule in proportion. With `matrices` hidden,
so do embeddings and the head. `auto` is hidden for a model with an embedding, and else all.

`variant` optax is optax.contrib.muon's form: both terms of the momentum are corrected for their bias, and the
rest moves by NAdam.
"""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Budget, Params, Precision, Problem, Role, Scalar, Schedule, Unused
from learnlab.interfaces.optimizer import entrywise_gain
from learnlab.optimizers.adapter import Adapter
from learnlab.optimizers.preconditioned.newton_schulz import Coefficients, Iterations, orthogonalized, table
from learnlab.optimizers.weight_decay import UNUSED_HYPERBALL, Decay, require_one_rate_on_spheres
from learnlab.settings import Fraction, NonNegative, Positive

UNUSED_WITHOUT_MATRICES = Unused(
    tuple(f"optimizer.{name}" for name in ("lr", "beta", "weight_decay", "ns_steps", "coefficients")),
    "there are no matrices for it, and the rest moves by Adam at optimizer.adam_lr",
    lambda self, problem, budget: not any(self._moves(problem)),
)


class Muon(Adapter):
    unused_settings: ClassVar[tuple[Unused, ...]] = (
        UNUSED_HYPERBALL,
        Unused(
            ("optimizer.matrices",),
            "there is no embedding and no head",
            lambda self, problem, budget: all(
                role.name in ("hidden", "vector") for role in jax.tree.leaves(problem.roles())
            ),
        ),
        Unused(
            ("optimizer.adam_lr",),
            "it moves vectors such as biases, and there are none",
            lambda self, problem, budget: all(self._moves(problem)),
        ),
        UNUSED_WITHOUT_MATRICES,
        Unused(
            ("optimizer.cautious_decay",),
            "there is no weight decay",
            lambda self, *_: not self.weight_decay and not self.adam_weight_decay,
        ),
    )

    lr: Positive
    beta: Fraction
    weight_decay: NonNegative
    ns_steps: Iterations
    adam_lr: Positive
    matrices: Literal["auto", "hidden", "all"] = "auto"
    coefficients: Coefficients = "jordan"
    cautious_decay: bool = False
    hyperball: bool = False
    adam_b1: Fraction = 0.9
    adam_b2: Fraction = 0.95
    adam_eps: Positive = 1e-10
    adam_weight_decay: NonNegative = 0.0
    variant: Literal["reference", "optax"] = "reference"
    _precision: Precision = "float32"

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        require_one_rate_on_spheres(self, self.hyperball)
        has_embedding = any(role.name == "embedding" for role in jax.tree.leaves(problem.roles()))
        automatic: Any = "hidden" if has_embedding else "all"
        matrices = automatic if self.matrices == "auto" else self.matrices
        return replace(self, matrices=matrices, _precision=problem.precision)

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        labels = jax.tree.map(lambda role: "muon" if self._orthogonalizes(role) else "adam", self.roles)
        own, others = (self._roles_labelled(labels, label) for label in ("muon", "adam"))
        muon = optax.chain(
            self._orthogonalized_momentum(own),
            self.after_orthogonalizing(own),
            optax.stateless(lambda updates, _: jax.tree.map(scaled_for_shape, updates, own)),
            Decay(self.weight_decay, self.cautious_decay, self.hyperball).transformation(lr, own),
        )
        adam_lr = self.adam_lr * lr / self.lr
        adam = optax.chain(
            optax.scale_by_adam(self.adam_b1, self.adam_b2, self.adam_eps, nesterov=self.variant == "optax"),
            Decay(self.adam_weight_decay, self.cautious_decay).transformation(adam_lr, others),
        )
        return optax.partition({"muon": muon, "adam": adam}, labels)

    def update_gain(self, role: Role, fan_in: int, fan_out: int) -> float | None:
        is_orthogonal = self._orthogonalizes(role) and role.name != "embedding"  # whose input is one row
        return shape_factor(fan_in, fan_out) if is_orthogonal else entrywise_gain(self, role, fan_in, fan_out)

    def after_orthogonalizing(self, roles: Any) -> optax.GradientTransformation:
        """For a subclass, which may change the orthogonalized matrices that have these roles."""
        return optax.identity()

    def _orthogonalized_momentum(self, roles: Any) -> optax.GradientTransformation:
        """Its state is optax's, which holds the coefficients: one row, or one for each iteration."""

        def init(params: Params) -> optax.contrib.MuonState:
            rows = jnp.asarray(table(self.coefficients, self.ns_steps))
            coefficients = rows[0] if self.coefficients == "jordan" else rows
            count = jnp.zeros((), jnp.int32)
            return optax.contrib.MuonState(count, optax.tree.zeros_like(params), coefficients)

        def update(gradient: Params, state: Any, params: Params = None) -> tuple[Params, Any]:
            count, momentum = state.count + 1, optax.tree.update_moment(gradient, state.mu, self.beta, 1)
            terms = momentum, gradient
            if self.variant == "optax":
                correct = optax.tree.bias_correction
                terms = correct(momentum, self.beta, count + 1), correct(gradient, self.beta, count)
            ahead = jax.tree.map(lambda m, g: self.beta * m + (1 - self.beta) * g, *terms)
            coefficients = jnp.broadcast_to(state.ns_coeffs, (self.ns_steps, 3))
            directions = orthogonalized(ahead, roles, coefficients, self._precision)
            return directions, state._replace(count=count, mu=momentum)

        return optax.GradientTransformation(init, update)

    def _roles_labelled(self, labels: Any, label: str) -> Any:
        """The roles, masked as `optax.partition` masks the parameters."""
        return jax.tree.map(
            lambda role, own: role if own == label else optax.MaskedNode(), self.roles, labels
        )

    def _moves(self, problem: Problem) -> list[bool]:
        return list(map(self._orthogonalizes, jax.tree.leaves(problem.roles())))

    def _orthogonalizes(self, role: Role) -> bool:
        return role.is_matrix if self.matrices == "all" else role.name == "hidden"


def scaled_for_shape(update: Array, role: Role) -> Array:
    return shape_factor(*role.matrix_shape(update.shape)[-2:]) * update


def shape_factor(fan_in: int, fan_out: int) -> float:
    """Gives a layer that widens an update of the same size for each output as a square one has."""
    return max(1, fan_out / fan_in) ** 0.5
