"""f(x) = sum_i lambda_i x_i^2 / 2 from x = (1, ..., 1), with noise N(0, (sigma^2 / d) I) on its gradient."""

from dataclasses import replace
from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import (
    Facts,
    Metrics,
    Params,
    Precision,
    Regularizer,
    Unused,
    Workload,
    storage_dtype,
)
from learnlab.interfaces.passes import model_pass
from learnlab.settings import NonNegative, supplied


class Quadratic(Workload):
    unused_settings = (
        Unused(
            ("dataset.dim", "dataset.condition"),
            "dataset.eigenvalues replaces it",
            lambda self, *_: self.eigenvalues,
        ),
    )

    eigenvalues: Annotated[tuple[NonNegative, ...], pydantic.Field(min_length=1)] | None
    dim: Annotated[int, pydantic.Field(gt=0, le=10**8)]
    condition: Annotated[float, pydantic.Field(ge=1)]
    noise: NonNegative
    spectrum: np.ndarray = supplied(None)

    def prepare(self, regularizers: tuple[Regularizer, ...], precision: Precision, batch: int | None) -> Self:
        if precision == "bfloat16":
            raise Refusal("train.precision=bfloat16 applies inside a model, and dataset=quadratic has none.")
        regularizers = tuple(regularizer.prepare(None) for regularizer in regularizers)
        penalties = [one for one in regularizers if one.fills("penalty") or not one.fills("change_gradient")]
        if not all(regularizer.is_l2_on(lambda: np.empty(3)) for regularizer in penalties):
            raise Refusal("dataset=quadratic takes no regularizer but l2: another would move its optimum.")
        spectrum = np.array(self.eigenvalues or np.geomspace(1, 1 / self.condition, self.dim)[::-1])
        curvatures = spectrum + sum(float(regularizer.l2) for regularizer in regularizers)
        facts = Facts(
            smoothness=float(curvatures.max()),
            convexity=float(curvatures.min()),
            noise=self.noise,
            optimum=0.0,
            minimizer=np.where(curvatures > 0, 0.0, 1.0),
            start_gap=float(curvatures.sum() / 2),
            start_distance=float(np.sqrt(np.count_nonzero(curvatures))),
        )
        return replace(self, spectrum=spectrum, regularizers=regularizers, precision=precision, facts=facts)

    @property
    def size(self) -> None:
        return None

    def init(self, key: Array) -> Params:
        return jnp.ones(len(self.spectrum), storage_dtype(self.precision))

    def batch(self, rows: Array | None) -> None:
        return None

    def loss(self, params: Params, batch: None, key: Array) -> Array:
        # The second term is zero, and its gradient is the noise.
        noise = jax.random.normal(key, params.shape, params.dtype) / len(params) ** 0.5
        return (
            model_pass(self._value(params), 1)
            + noise @ (params - jax.lax.stop_gradient(params)) * self.facts.noise
        )

    def measure(self, params: Params) -> Metrics:
        return {"objective": self._value(params) + self.penalty(params)}

    def _value(self, params: Params) -> Array:
        return jnp.sum(self.spectrum * params**2) / 2
