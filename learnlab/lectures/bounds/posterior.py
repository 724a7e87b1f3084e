"""A Gaussian distribution over a network's weights, trained on a PAC-Bayes bound.

Each weight is centre + unit * (mean + exp(log_deviation) * noise), where the unit is one number for each
array. A step draws one network, and lowers Catoni's form of the bound,

    (1 - exp(-tilt L - c)) / (1 - exp(-tilt)),    c = (KL + log(2 sqrt(n) / delta)) / n

whose least value over the tilt is the inverse of the binary KL. L is the batch's mean of 1 - exp(-loss), a
smooth stand-in for the error. The prior is Gaussian about the centre. If it sees no data the centre is zero,
and each array has the variance that makes the KL least; `analysis=pac_bayes` pays for that choice.
"""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.data.dataset import Split
from learnlab.data.normalization import fit_normalizer
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Metrics, Params, Scalar
from learnlab.interfaces.roles import Role, Roles
from learnlab.models.network import FittedNetwork
from learnlab.settings import Component, Fraction, Positive
from learnlab.workloads.predictor import Predictor
from learnlab.workloads.risk import EmpiricalRisk

DELTA = 0.05  # in the objective. The certificate has its own.
EMPTY_UNIT = 0.1  # of an array that starts at zero, such as a bias
FINE = 0.1  # about a learnt prior the unit is this share of its deviation, so that steps keep the KL small


class Distribution(Component):
    """The settings of `posterior=gaussian`."""

    deviation: Positive  # at the start, as a multiple of the size of each array's first weights
    prior_examples: Fraction  # the share of the training examples from which the prior's centre is learnt
    prior_steps: Fraction  # the share of the steps that are spent on that
    spread: Positive | None = None  # the root mean square to which a batch's logits are scaled for the loss


class Frame(NamedTuple):
    """What the distribution's parameters are measured from."""

    centre: Params
    unit: Params
    is_first_stage: Any  # whether the prior's centre is being learnt


class PosteriorRisk(EmpiricalRisk):
    """An optimizer moves `mean`, `log_deviation` and `tilt`. The reported parameters have `frame` too."""

    posterior: Distribution
    unseen: int  # the last so many training examples are evidence. The prior sees the others.
    frame: Frame | None = None  # the optimizer supplies it

    @classmethod
    def of(
        cls, risk: EmpiricalRisk, posterior: Distribution, encoding: dict[str, Any] | None
    ) -> "PosteriorRisk":
        if leak := _leak(risk, encoding):
            raise Refusal(f"posterior=gaussian cannot be certified: {leak}")
        if not risk.schema.classifies or risk.schema.positions:
            raise Refusal("posterior=gaussian bounds a classifier's error, with one label an example.")
        seen = int(posterior.prior_examples * risk.size)
        if bool(seen) != bool(posterior.prior_steps):
            raise Refusal(
                "A learnt prior needs some of both posterior.prior_examples and posterior.prior_steps."
            )
        own = {field.name: getattr(risk, field.name) for field in fields(risk)}
        if seen:  # regularizers such as dropout read the inputs' mean, which must not carry the evidence
            normalizer = fit_normalizer(risk.data.normalizer.kind, risk.data.train.x[:seen])
            own["data"] = risk.data._replace(normalizer=normalizer)
        return cls(**own, posterior=posterior, unseen=risk.size - seen)

    @property
    def learns_prior(self) -> bool:
        return self.unseen < self.size

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def draws_weights(self) -> bool:
        return True

    def init(self, key: Array) -> Params:
        weights = self.network.init(key)
        sizes = jax.tree.map(lambda w: jnp.sqrt(jnp.mean(w**2)), weights)
        unit = jax.tree.map(lambda size: jnp.where(size > 0, size, EMPTY_UNIT), sizes)
        frame = Frame(optax.tree.zeros_like(weights), unit, jnp.asarray(self.learns_prior))
        return self._about(frame, jax.tree.map(jnp.divide, weights, unit), self.posterior.deviation)

    def about_its_mean(self, params: Params) -> Params:
        """The same distribution, as a prior and as the start of a posterior."""
        unit = optax.tree.scale(FINE * self.posterior.deviation, params["frame"].unit)
        frame = Frame(self.means(params), unit, jnp.asarray(False))
        return self._about(frame, optax.tree.zeros_like(params["mean"]), 1 / FINE)

    def parameter_shapes(self) -> Params:
        shapes = self.network.graph.params
        return {"mean": shapes, "log_deviation": shapes, "tilt": jax.ShapeDtypeStruct((), jnp.float32)}

    def roles(self) -> Roles:
        """The deviations are no hidden weights: they act on no activations."""
        means = super().roles()
        deviations = jax.tree.map(
            lambda own: replace(own, name="head") if own.name == "hidden" else own, means
        )
        return {"mean": means, "log_deviation": deviations, "tilt": Role("vector")}

    def means(self, params: Params) -> Params:
        centre, unit, _ = self._frame(params)
        return jax.tree.map(lambda c, u, mean: c + u * mean, centre, unit, params["mean"])

    def deviations(self, params: Params) -> Params:
        _, unit, is_first_stage = self._frame(params)
        return jax.tree.map(
            lambda u, own: u * jnp.where(is_first_stage, self.posterior.deviation, jnp.exp(own)),
            unit,
            params["log_deviation"],
        )

    def draw(self, params: Params, key: Array) -> Params:
        """One network's weights."""
        means = self.means(params)
        noise = optax.tree.random_like(key, means)
        return jax.tree.map(lambda mean, size, z: mean + size * z, means, self.deviations(params), noise)

    def drawn(self, params: Params, key: Array) -> Predictor:
        return self._predictor(super().fitted(self.draw(params, key)))

    def examples(self, split: str, rows: Array) -> Batch:
        return self._take(getattr(self.data, split), rows)

    def _take(self, split: Split, rows: Array | None) -> Batch:
        """While the prior is learnt, an optimizer that asks for other training rows gets the prior's."""
        if self.learns_prior and self.frame is not None and split is self.data.train:
            rows = jnp.arange(self.size) if rows is None else rows
            rows = jnp.where(self.frame.is_first_stage, rows % (self.size - self.unseen), rows)
        return super()._take(split, rows)

    def kl(self, params: Params) -> Array:
        def of_array(mean: Array, log_deviation: Array) -> Array:
            second = mean**2 + jnp.exp(2 * log_deviation)
            variance = 1 / FINE**2 if self.learns_prior else second.mean()
            return jnp.sum(second / variance - 1 + jnp.log(variance) - 2 * log_deviation) / 2

        total = optax.tree.sum(jax.tree.map(of_array, params["mean"], params["log_deviation"]))
        return jnp.where(self._frame(params).is_first_stage, 0, total)

    def losses(self, params: Params, batch: Batch, key: Array) -> Array:
        own, others = jax.random.split(key)
        return super().losses(self.draw(params, own), batch, others)

    def _training_losses(self, scores: Array, batch: Batch) -> Array:
        return super()._training_losses(self._rescaled(scores), batch)

    def _rescaled(self, scores: Array) -> Array:
        """To the batch's spread of `posterior.spread`, which changes no prediction."""
        if self.posterior.spread is None:
            return scores
        centred = scores - scores.mean(axis=1, keepdims=True) if scores.shape[1] > 1 else scores
        return scores * self.posterior.spread * jax.lax.rsqrt(jnp.mean(centred**2) + 1e-12)

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        losses = self.losses(params, batch, key)
        is_first_stage = self._frame(params).is_first_stage
        return jnp.where(is_first_stage, losses.mean(), self._bound(params, _errors(losses).mean()))

    def penalty(self, params: Params) -> Scalar:
        return super().penalty(self.means(params))

    def fitted(self, params: Params) -> FittedNetwork:
        """The network at the distribution's mean, which is not the predictor that is certified."""
        return super().fitted(self.means(params))

    def measure(self, params: Params) -> Metrics:
        """`objective` is the bound on the stand-in, as one fixed draw estimates it."""
        drawn, rows = self.drawn(params, jax.random.key(0)), self.measured_rows("train")
        total = self.total(
            lambda batch: _errors(self.criterion(self._rescaled(drawn(batch.x)), batch.y)),
            self.data.train,
            rows,
        )
        objective = self._bound(params, total / len(rows)) + self.penalty(params)
        return super().measure(params) | {"objective": objective, "kl": self.kl(params)}

    def _bound(self, params: Params, error: Array) -> Array:
        tilt, n = jnp.exp(params["tilt"]), self.unseen
        complexity = (self.kl(params) + math.log(2 * math.sqrt(n) / DELTA)) / n
        return jnp.expm1(-tilt * error - complexity) / jnp.expm1(-tilt)

    def _frame(self, params: Params) -> Frame:
        return params.get("frame", self.frame)

    def _about(self, frame: Frame, mean: Params, deviation: Scalar) -> Params:
        log_deviation = jax.tree.map(lambda leaf: jnp.full_like(leaf, jnp.log(deviation)), mean)
        tilt = jnp.zeros((), optax.tree.dtype(mean))
        return {"mean": mean, "log_deviation": log_deviation, "tilt": tilt, "frame": frame}

    def of_one_network(self) -> EmpiricalRisk:
        return EmpiricalRisk(**{field.name: getattr(self, field.name) for field in fields(EmpiricalRisk)})


def _errors(losses: Array) -> Array:
    return -jnp.expm1(-losses)


def _leak(risk: EmpiricalRisk, encoding: dict[str, Any] | None) -> str | None:
    """What, beside the posterior, has seen the examples that are to be evidence."""
    if risk.data.normalizer.kind == "standard":
        return "standardizing has seen every training example. Set dataset.normalize=none or unit_norm."
    if (encoding or {}).get("kind") in ("csv", "text"):
        return (
            "categories, fill values and words come from every example. Give fixed features, as dataset=npz."
        )
    if risk.network.has_statistics or risk.network.graph.behaviour.changes_state:
        return "the model keeps statistics of the examples, as batch norm does. Choose one that does not."
    if risk.start is not None:
        return "the model starts from fitted weights. Turn model.linear_start or model.pretrained off."
    return None
