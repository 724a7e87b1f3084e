"""Losses on logits f. A binary task has one logit and labels y of -1 and +1."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Loss, Schema, has_target
from learnlab.interfaces.needs import CLASSES, ONE_OUTPUT


class Automatic(Loss):
    """Stands for the usual loss of the task."""

    def prepare(self, schema: Schema) -> Loss:
        return {"multiclass": CrossEntropy(), "binary": Logistic(), "regression": Squared()}[schema.task]

    def __call__(self, scores: Array, y: Array) -> Array:
        raise TypeError("loss=auto must be prepared for a task before it is evaluated.")


class Squared(Loss):
    """|f - y|^2 / 2, with y one-hot for a multiclass task."""

    curvature = (1.0, 1.0)

    def __call__(self, scores: Array, y: Array) -> Array:
        outputs = scores.shape[1]
        target = y[:, None] if outputs == 1 else jax.nn.one_hot(y, outputs, dtype=scores.dtype)
        return jnp.sum((scores - target) ** 2, axis=1) / 2


class ClassificationLoss(Loss):
    requires = (CLASSES,)


class CrossEntropy(ClassificationLoss):
    """logsumexp(f) - f_y. On a binary task that is the logistic loss."""

    curvature = (0.0, 0.5)

    def prepare(self, schema: Schema) -> Loss:
        if schema.task != "binary":
            return super().prepare(schema)
        if type(self).__call__ is not CrossEntropy.__call__:
            raise Refusal(
                f"loss={self.option_name()} changes cross-entropy, and a binary task has one score. Override "
                "`prepare` to say which loss it is there."
            )
        return Logistic()

    def __call__(self, scores: Array, y: Array) -> Array:
        return -jnp.sum(jax.nn.log_softmax(scores), axis=1, where=_is_label(scores, y))

    def soft(self, scores: Array, labels: Array) -> Array:
        if type(self) is not CrossEntropy:
            return super().soft(scores, labels)
        return -jnp.sum(labels * jax.nn.log_softmax(scores), axis=1)


class Logistic(ClassificationLoss):
    """log(1 + exp(-y f))."""

    requires = (ONE_OUTPUT,)
    curvature = (0.0, 0.25)

    def __call__(self, scores: Array, y: Array) -> Array:
        return jax.nn.softplus(-margins(scores, y))


class Hinge(ClassificationLoss):
    """max(0, 1 - margin): the Crammer-Singer form for several classes."""

    def __call__(self, scores: Array, y: Array) -> Array:
        return jax.nn.relu(1 - margins(scores, y))


class MaxMargin(ClassificationLoss):
    """max_i f_i - f_y. It does not bound the 0-1 loss, and constant logits minimize it."""

    def __call__(self, scores: Array, y: Array) -> Array:
        return jnp.maximum(0, -margins(scores, y))


# Those whose units are known, and which are never negative. A subclass of one may be anything.
KNOWN_LOSSES = (Automatic, Squared, CrossEntropy, Logistic, Hinge, MaxMargin)


class PerPosition(Loss):
    """An example's loss is the sum of another over its unmasked positions, divided by `targets`.

    That is their mean number in a training example. So the mean over the training examples is the mean over
    their targets, and an example's loss does not depend on its batch.
    """

    inner: Loss
    targets: float

    def __call__(self, scores: Array, y: Array) -> Array:
        return over_positions(self.inner, scores, y) / self.targets

    def soft(self, scores: Array, labels: Array) -> Array:
        values = self.inner.soft(*(own.reshape(-1, own.shape[-1]) for own in (scores, labels)))
        return jnp.sum(values.reshape(labels.shape[:2]), axis=1, where=labels.any(axis=2)) / self.targets


def over_positions(function: Callable[[Array, Array], Array], scores: Array, y: Array) -> Array:
    """For each example, the sum over its unmasked positions of a function of logits and targets."""
    counted = has_target(y)
    # What is masked out is replaced, so that a NaN there cannot reach the gradient.
    scores, y = jnp.where(counted[..., None], scores, 0), jnp.where(counted, y, 1)
    values = function(scores.reshape(y.size, -1), y.reshape(-1))
    return jnp.sum(values.reshape(y.shape), axis=1, where=counted)


def margins(scores: Array, y: Array) -> Array:
    """y f for a binary task; otherwise the label's score less the best other one."""
    if scores.shape[1] == 1:
        return y * scores[:, 0]
    own = _is_label(scores, y)
    return jnp.sum(scores, axis=1, where=own) - jnp.max(scores, axis=1, where=~own, initial=-jnp.inf)


def correct(scores: Array, y: Array) -> Array:
    """Whether each example is classified correctly. Ties go to the lowest class; a binary 0 or NaN errs."""
    if scores.shape[1] == 1:
        return margins(scores, y) > 0
    return (jnp.argmax(scores, axis=1) == y) & ~jnp.isnan(scores).any(axis=1)


def predicted(scores: Any) -> Any:
    """Each example's class, by its number from 0. It takes NumPy's arrays as well as JAX's."""
    return (scores[..., 0] > 0).astype(int) if scores.shape[-1] == 1 else scores.argmax(axis=-1)


def _is_label(scores: Array, y: Array) -> Array:
    return y[:, None] == jnp.arange(scores.shape[1])
