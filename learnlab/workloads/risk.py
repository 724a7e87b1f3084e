"""The empirical risk of a model on labelled examples."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.data.dataset import STATISTICS_EXAMPLES, Data
from learnlab.data.normalization import raw_inputs
from learnlab.data.records import Records
from learnlab.data.targets import count_targets
from learnlab.errors import Refusal
from learnlab.interfaces import (
    Batch,
    Declaring,
    Loss,
    Model,
    ModelState,
    Params,
    Precision,
    Probe,
    Problem,
    Regularizer,
    storage_dtype,
)
from learnlab.interfaces.passes import PASSES_PER_GRADIENT, model_pass
from learnlab.interfaces.roles import Role, Roles
from learnlab.losses import KNOWN_LOSSES, PerPosition
from learnlab.models.features import noting_features
from learnlab.models.layers import Hidden, unchanged
from learnlab.models.linear import Linear
from learnlab.models.mup import Widening, widening
from learnlab.models.network import FittedNetwork, PureNetwork, make_network
from learnlab.workloads.examples import OnExamples

START_VALUES = 2**23  # the most input values to which a start is fitted, unless that is under 1,000 examples
MODEL_STREAMS = 2**16  # folded into a step's key for the model; regularizers have the numbers from 0


class _OfRegularizer(Loss):
    regularizer: Regularizer

    def __call__(self, scores: Array, y: Array) -> Array:
        return self.regularizer.loss(scores, y)

    def soft(self, scores: Array, labels: Array) -> Array:
        return self(scores, labels) if self.regularizer.takes_distributions else super().soft(scores, labels)


class _Pass(NamedTuple):
    scores: Array
    noted: list[Array]  # the inputs of each call of the head

    def features(self) -> Array:
        if not self.noted:
            raise Refusal("This model's head is no nnx.Linear, so a regularizer cannot have its features.")
        return jnp.concatenate(self.noted).reshape(*self.scores.shape[:-1], -1).astype(self.scores.dtype)


class EmpiricalRisk(OnExamples):
    network: PureNetwork
    state: ModelState = None  # the engine supplies it, through `with_state`
    start: Params = None  # see Model.start
    start_state: ModelState = None  # the model's own, with train.init_from
    roles_by_shape: bool = False  # train.roles
    widening: Widening | None = None  # under muP, away from the base size

    @property
    def parts(self) -> tuple[Declaring, ...]:
        return (*self.regularizers, self.network.model)

    @property
    def is_linear(self) -> bool:
        return type(self.network.model) is Linear

    @property
    def keeps_start(self) -> bool:
        return bool(self.start)

    @property
    def draws_weights(self) -> bool:
        """Whether each step has another random network."""
        return False

    @property
    def parameters(self) -> int:
        return self.network.parameters

    @property
    def example_flops(self) -> int | None:
        """The entries of sparse rows decide theirs."""
        return None if self.sparse_batches else PASSES_PER_GRADIENT * self.network.graph.behaviour.flops

    def of_one_network(self) -> "EmpiricalRisk":
        """With a network's weights as its parameters, if they are something else."""
        return self

    def init(self, key: Array) -> Params:
        params = self.network.init(key)
        params = self.widening.initial(params) if self.widening else params
        return params | {name: own for name, own in (self.start or {}).items() if name in params}

    def parameter_shapes(self) -> Params:
        return self.network.graph.params

    def init_state(self, key: Array) -> ModelState:
        return self.start_state or self.network.init_state(key)

    def roles(self) -> Roles:
        roles = self.network.graph.roles
        return (
            jax.tree.map(Role.without_layer, roles, self.network.graph.params)
            if self.roles_by_shape
            else roles
        )

    def with_state(self, state: ModelState) -> Self:
        return replace(self, state=state)

    def next_state(self, params: Params, batch: Batch, key: Array) -> ModelState:
        if not self.network.graph.behaviour.changes_state:
            return self.state
        batch = self._perturbed(batch, self._probe(params, key, itertools.count(1)), key)
        x, own = self.data.normalizer(batch.x), jax.random.fold_in(key, MODEL_STREAMS)
        return self.network.next_state(params, x, self._hidden(key), self.state, own)

    def losses(self, params: Params, batch: Batch, key: Array) -> Array:
        """One training loss an example, with the regularizers' slots applied in order."""
        with jax.debug_infs(False):  # for train.debug: masks, softmax and max pooling use -inf on purpose
            calls = itertools.count(1)
            batch = self._perturbed(batch, self._probe(params, key, calls), key)
            model = self._probe(params, key, calls, batch.x)
            total = model.with_fixed_masks().losses(batch)
            for regularizer, own in self._keyed(key, slot=2):
                total += regularizer.example_penalty(batch, model, own)
        return total

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        return self.losses(params, batch, key).mean()

    def scores(self, params: Params, x: Array) -> Array:
        """The model's outputs in training, on raw inputs, with no regularizer acting."""
        return self.network.train_scores(params, self.data.normalizer(x), unchanged, self.state)

    def fitted(self, params: Params) -> FittedNetwork:
        statistics = self.state or {}
        if self.network.graph.measures_statistics:
            statistics = self.network.statistics(
                params, self.data.normalizer(self._first_inputs()), self.state
            )
        return FittedNetwork(network=self.network, params=params, statistics=statistics)

    def blank_gradient(self, regularizers: tuple[Regularizer, ...], count: int, key: Array) -> Params:
        """The gradient under these regularizers at weights and inputs of zero. Tracing it checks them."""
        schema, real = self.schema, storage_dtype(self.precision)
        x = jnp.zeros((count, *schema.shape), "int32" if schema.vocabulary else real)
        y = jnp.zeros((count, *schema.score_shape[:-1]), "int32" if schema.classifies else real)
        params = optax.tree.zeros_like(jax.eval_shape(self.init, key))
        own = replace(self, regularizers=regularizers, state=self.network.init_state(key))
        return jax.grad(own.loss)(params, Batch(x, y, jnp.arange(count)), key)

    def _probe(self, params: Params, key: Array, calls: Iterator[int], inputs: Array | None = None) -> Probe:
        """`calls` numbers the passes that draw their own random numbers. That on `inputs` is made once."""
        is_random, _ = (
            self.network.graph.behaviour.is_random,
            self.network.graph.roles,
        )  # traced outside a pass

        def forward(x: Array, key: Array) -> _Pass:
            own = jax.random.fold_in(key, MODEL_STREAMS) if is_random else None
            with noting_features() as noted:
                scores = self.network.train_scores(
                    params, self.data.normalizer(x), self._hidden(key), self.state, own
                )
            return _Pass(scores, noted)

        known = None if inputs is None else forward(inputs, key)

        def with_fixed_masks(x: Array) -> _Pass:
            return known if known and x is inputs else forward(x, key)

        def with_own_masks(x: Array) -> _Pass:
            if not is_random and not any(one.fills("hidden") for one in self.regularizers):
                return with_fixed_masks(x)
            return forward(x, jax.random.fold_in(key, MODEL_STREAMS + next(calls)))

        def probe(run: Callable[[Array], _Pass], training_pass: Probe | None = None) -> Probe:
            def features(x: Array) -> Array:
                own = run(x)
                return own.features() if own is known else model_pass(own.features(), len(x))

            return Probe(
                lambda x: run(x).scores,
                lambda batch: self._training_losses(run(batch.x).scores, batch),
                self.schema,
                self.data.normalizer.mean,
                training_pass,
                features,
                params,
            )

        return probe(with_own_masks, probe(with_fixed_masks))

    def _training_losses(self, scores: Array, batch: Batch) -> Array:
        criterion = self.criterion
        for one in (one for one in self.regularizers if one.fills("loss")):
            own = _OfRegularizer(regularizer=one)
            criterion = replace(criterion, inner=own) if isinstance(criterion, PerPosition) else own
            if one.takes_distributions and batch.blend and self.schema.classifies:
                batch = batch._replace(soft=batch.distribution(self.schema.outputs, scores.dtype))
        return criterion.blended(scores, batch)

    def _perturbed(self, batch: Batch, model: Probe, key: Array) -> Batch:
        for regularizer, own in self._keyed(key, slot=0):
            changed = regularizer.perturb(batch, model, own)
            if (
                batch.blend
                and not regularizer.takes_distributions
                and changed.blend is not batch.blend
                and len(changed.blend or ()) <= len(batch.blend)
            ):
                raise Refusal(
                    f"regularizer={regularizer.option_name()} replaces the labels that another regularizer "
                    "has blended. Return `batch.blended(x, partner, share)` there, which keeps them."
                )
            if batch.soft is not None and changed.blend is not batch.blend:
                raise Refusal(
                    f"regularizer={regularizer.option_name()} sets `blend` after a file has changed the "
                    "labels. Return `batch.blended(x, partner, share)` there, which keeps them."
                )
            batch = jax.lax.stop_gradient(changed)
        return batch

    def _hidden(self, key: Array) -> Hidden:
        """For one call of the model."""
        layers, keyed = itertools.count(), self._keyed(key, slot=1)

        def hidden(activations: Array) -> Array:
            layer = next(layers)
            for regularizer, own in keyed:
                activations = regularizer.hidden(activations, jax.random.fold_in(own, layer))
            return activations

        return hidden

    def _keyed(self, key: Array, slot: int) -> list[tuple[Regularizer, Array]]:
        """Each regularizer with its key for `perturb`, `hidden` or `example_penalty`: slot 0, 1 or 2."""
        return [
            (regularizer, jax.random.split(jax.random.fold_in(key, number), 3)[slot])
            for number, regularizer in enumerate(self.regularizers)
        ]

    def _first_inputs(self) -> Array:
        return self.batch(jnp.arange(min(self.size, STATISTICS_EXAMPLES))).x


def risk_of(problem: object) -> EmpiricalRisk | None:
    """The capability of being a finite sum of losses on a network's logits. None if a problem lacks it."""
    return problem if isinstance(problem, EmpiricalRisk) else None


def is_validated_network(problem: Problem) -> bool:
    """Whether it has validation examples, and a model that is trained and not linear."""
    risk = risk_of(problem)
    return bool(risk and risk.data.val is not None and type(risk.network.model) is not Linear)


def empirical_risk(
    data: Data,
    model: Model,
    loss: Loss,
    regularizers: tuple[Regularizer, ...],
    precision: Precision,
    running_statistics: bool = False,
    roles_by_shape: bool = False,
) -> EmpiricalRisk:
    network = make_network(model, data.schema, precision, running_statistics)
    criterion, y = loss.prepare(data.schema), data.splits.train.y
    regularizers = tuple(regularizer.prepare(data.schema) for regularizer in regularizers)
    replacing = [_OfRegularizer(regularizer=one) for one in regularizers if one.fills("loss")]
    if len(replacing) > 1:
        raise Refusal("Two regularizers each replace the training loss. Leave one out.")
    for one in (criterion, *(own for own in replacing if not own.regularizer.takes_distributions)):
        _require_one_loss_each(one, data.schema.outputs, y.dtype.kind == "f")
    if data.schema.positions:
        criterion = PerPosition(inner=criterion, targets=count_targets(y) / len(y))
    risk = EmpiricalRisk(
        data=data.splits,
        schema=data.schema,
        network=network,
        criterion=criterion,
        regularizers=regularizers,
        precision=precision,
        bytes_per_token=data.text.bytes_per_token if data.text else None,
        start=_start(data, model) or None,
        roles_by_shape=roles_by_shape,
        widening=widening(model, network.graph, data.schema) if model.mup_growth.base_width else None,
    )
    return replace(risk, regularizers=tuple(one.with_roles(risk.roles()) for one in risk.regularizers))


def _start(data: Data, model: Model) -> Params:
    """The trials of a sweep share it."""

    def examples() -> tuple[np.ndarray, np.ndarray]:
        x, y = data.splits.train
        rows = np.arange(min(len(y), max(1000, START_VALUES // math.prod(data.schema.shape))))
        with jax.enable_x64(True):
            stored = x.read(rows) if isinstance(x, Records) else x[rows]
            inputs = np.asarray(data.splits.normalizer(raw_inputs(stored, np.float64)))
        return inputs, y.read(rows) if isinstance(y, Records) else y[rows]

    return data.remembered(("start", model), lambda: model.start(data.schema, examples))


def _require_one_loss_each(criterion: Loss, outputs: int, is_real: bool) -> None:
    """A mean, or a matrix made by broadcasting, would train without an error and measure something else."""
    if type(criterion) in KNOWN_LOSSES:
        return
    count = outputs + 1  # unlike any other axis
    scores = jax.ShapeDtypeStruct((count, outputs), jnp.float32)
    y = jax.ShapeDtypeStruct((count,), jnp.float32 if is_real else jnp.int32)
    name, given = (
        "The training loss" if isinstance(criterion, _OfRegularizer) else f"loss={criterion.option_name()}",
        f"outputs of shape {scores.shape} and targets of shape {y.shape}",
    )
    try:
        shape = jax.eval_shape(lambda *arguments: criterion(*arguments), scores, y).shape
    except (TypeError, ValueError) as error:
        raise Refusal(f"{name} cannot take {given}: {str(error).splitlines()[0]}") from error
    if shape != y.shape:
        raise Refusal(f"For {given}, {name} returns shape {shape}. Return one loss per example.")
