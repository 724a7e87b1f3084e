"""The contract of a model that brings its own solver, and the two adapters that let the engine run it.

To the engine a fit is a run of one step, so it is compiled, swept, saved and resumed like any other.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.data.dataset import Data, Use
from learnlab.data.sparse import flat, is_sparse
from learnlab.errors import Refusal
from learnlab.interfaces import (
    Batch,
    Context,
    Declaring,
    Fitted,
    Info,
    Loss,
    Metrics,
    Need,
    Optimizer,
    Params,
    Precision,
    Regularizer,
    Scalar,
    Schema,
    Tick,
    storage_dtype,
)
from learnlab.interfaces.needs import ONE_TARGET, REAL_INPUTS
from learnlab.losses import Squared
from learnlab.workloads.examples import OnExamples
from learnlab.workloads.predictor import Predictor


class Solution(NamedTuple):
    params: dict[str, Array]  # all that predicting needs
    passes: int | Array  # over the training examples
    squared_norm: Scalar = 0.0  # what the l2 penalty weighs
    report: Metrics | None = None  # how the solver ended


class Solver(Declaring, ABC):
    requires: ClassVar[tuple[Need, ...]] = (REAL_INPUTS, ONE_TARGET)
    penalty: ClassVar[Literal["required", "optional", "none"]] = "none"  # of regularizer=l2
    raw: ClassVar[bool] = False  # whether it works on inputs that are not normalized
    needs_labels: ClassVar[bool] = True

    @property
    def use(self) -> Use:
        return "raw" if self.raw else "linear" if self.needs_labels else "unlabelled"

    def prepare(self, problem: "Fitting") -> Self:
        """On the host: replace `auto` settings, or refuse the task or its size."""
        return self

    @abstractmethod
    def fit(self, problem: "Fitting", key: Array) -> Solution: ...

    @abstractmethod
    def fitted(self, params: Params) -> Fitted:
        """The model that these parameters make. It may not depend on what `prepare` found."""

    def schema(self, given: Schema) -> Schema:
        """What the model answers, where that is not the dataset's labels."""
        return given

    def criterion(self, schema: Schema) -> Loss:
        return Squared()

    def takes_sparse(self) -> bool:
        """Whether `fit` and the fitted model multiply by sparse inputs. If not, `inputs` makes them dense."""
        return False

    def losses(self, problem: "Fitting", fitted: Any, x: Array, y: Array, scores: Array) -> Array:
        """One loss per example, from normalized inputs."""
        return problem.criterion(scores, y)

    def problem(self, data: Data, regularizers: tuple[Regularizer, ...], precision: Precision) -> "Fitting":
        self.check_needs(f"model={self.option_name()}", Context(data.schema))
        if precision == "bfloat16":
            raise Refusal("This model's solver needs train.precision=float32 or float64.")
        if not all(regularizer.is_l2 and self.penalty != "none" for regularizer in regularizers):
            raise Refusal(f"This model takes no regularizer{'' if self.penalty == 'none' else ' but l2'}.")
        splits = data.splits
        if self.raw:
            splits = splits._replace(normalizer=replace(splits.normalizer, kind="none"))
        problem = Fitting(
            data=splits,
            schema=self.schema(data.schema),
            criterion=self.criterion(data.schema),
            solver=self,
            regularizers=regularizers,
            precision=precision,
            sparse_batches=is_sparse(splits.train.x) and self.takes_sparse(),
        )
        if self.penalty == "required" and not problem.l2:
            raise Refusal("This model needs a positive regularizer.l2.weight.")
        return replace(problem, solver=self.prepare(problem))


class Fitting(OnExamples):
    """Its parameters are a `Solution`, all zeros before the fit."""

    is_solved = True

    solver: Solver

    @property
    def parameters(self) -> None:
        return None

    @property
    def parts(self) -> tuple[Declaring, ...]:
        return (*self.regularizers, self.solver)

    @property
    def is_linear(self) -> bool:
        return self.solver.takes_sparse()

    @property
    def dtype(self) -> Any:
        return storage_dtype(self.precision)

    def inputs(self, rows: Array | None = None) -> Array:
        """Normalized training inputs, one flat row each."""
        return flat(self.data.normalizer(self.batch(rows).x))

    def targets(self) -> Array:
        """One column for each output: the values, the signs, or one-hot classes."""
        y = self.data.train.y
        outputs = self.schema.outputs
        return y[:, None].astype(self.dtype) if outputs == 1 else jax.nn.one_hot(y, outputs, dtype=self.dtype)

    def init(self, key: Array) -> Solution:
        shapes = jax.eval_shape(lambda: self.solver.fit(self, key))
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    def loss(self, params: Solution, batch: Batch, key: Array) -> Array:
        predictor = self.predictor(params)
        return self.evaluation_losses(predictor, batch, predictor(batch.x)).mean()

    def fitted(self, params: Solution) -> Fitted:
        return self.solver.fitted(params.params)

    def evaluation_losses(self, predictor: Predictor, batch: Batch, scores: Array) -> Array:
        x = flat(predictor.normalizer(batch.x))
        return self.solver.losses(self, predictor.fitted, x, batch.y, scores)

    def penalty(self, params: Solution) -> Scalar:
        return self.l2 / 2 * params.squared_norm

    def measure(self, params: Solution) -> Metrics:
        return super().measure(params) | (params.report or {})


class Fit(Optimizer[Fitting], inherits=True):
    def init(self, problem: Fitting, params: Solution, key: Array) -> Solution:
        return params

    def step(self, problem: Fitting, state: Solution, batch: Batch, tick: Tick) -> tuple[Solution, Info]:
        found = optax.tree.cast_like(jax.tree.map(jnp.asarray, problem.solver.fit(problem, tick.key)), state)
        return found, Info(jnp.nan, 0.0, found.passes)

    def params(self, state: Solution) -> Solution:
        return state
