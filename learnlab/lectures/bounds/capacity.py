"""The hypothesis class that a trained model belongs to, and a bound on that class's complexity.

With m examples and T = sum_i K(x_i, x_i), which is sum_i |x_i|^2 for the first and last of these:

    linear, kernel    Rhat <= (B sqrt(T) + C sqrt(m)) / m,    for norm B and offset C
    ReLU, depth L     Rhat <= (sqrt(2 L log 2) + 1) B sqrt(T + m) / m,    B the product of the layers'
                      Frobenius norms (Golowich, Rakhlin and Shamir), with a constant unit carrying the biases

The margin of K logits is sqrt(2)-Lipschitz in them, so Maurer's vector contraction multiplies the first by
2 sqrt(K), with norms taken over all outputs together, and the second by 2 K.

Standardization is fitted on the training data, so a class defined on standardized inputs would depend on
the sample. It is therefore folded into the first layer, and the class is defined on raw inputs. A kernel
cannot absorb it, and there it remains an assumption.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from learnlab.analysis.streaming import bound, each
from learnlab.analysis.subject import Subject
from learnlab.lectures.bounds.inequalities import Capacity
from learnlab.models.linear import Linear
from learnlab.models.mlp import Mlp
from learnlab.models.network import FittedNetwork
from learnlab.workloads.predictor import Predictor


@runtime_checkable
class KernelMachine(Protocol):
    """A fitted model whose output k is g_k(x) + b_k, with g_k in a kernel's Hilbert space."""

    def norms(self) -> Array:
        """|g_k|, of shape (outputs,)."""

    def offsets(self) -> Array:
        """b_k, of shape (outputs,)."""

    def diagonal(self, x: Array) -> Array:
        """K(x, x) for each normalized input."""


class Family(NamedTuple):
    name: str
    capacity: Capacity
    assumptions: list[str]


def family(subject: Subject) -> Family | None:
    """None for a model that no bound here covers."""
    predictor, count, outputs = subject.predictor, subject.problem.size, subject.schema.outputs
    fitted: Any = predictor.fitted
    contraction = 1 if outputs == 1 else 2 * math.sqrt(outputs)

    def flat(norm: Any, offset: Any, trace: float) -> Capacity:
        scale = contraction / count
        return Capacity(_norm(norm), scale * math.sqrt(trace), _norm(offset), scale * math.sqrt(count))

    if isinstance(fitted, KernelMachine):
        if predictor.normalizer.kind == "standard":  # the kernel, and so the class, depends on the sample
            return None
        trace = _trace(subject, lambda model, x: model.fitted.diagonal(model.normalizer(x)))
        return Family(
            "kernel",
            flat(fitted.norms(), fitted.offsets(), trace),
            ["For bound, the kernel and the inputs' scaling were fixed without the training data."],
        )
    if (layers := _layers(predictor)) is None:
        return None
    trace = _trace(subject, lambda model, x: jnp.sum(features(model, x) ** 2, axis=1))
    if len(layers) == 1:
        return Family("linear", flat(*layers[0], trace), [])
    squares = [_norm(weights) ** 2 + _norm(bias) ** 2 for weights, bias in layers]
    norm = math.sqrt(math.prod(square + 1 for square in squares[:-1]) * squares[-1])
    peeling = (math.sqrt(2 * len(layers) * math.log(2)) + 1) * (1 if outputs == 1 else 2 * outputs)
    capacity = Capacity(norm, peeling * math.sqrt(trace + count) / count)
    return Family("relu_network", capacity, ["For bound, the depth was fixed without the training data."])


def features(predictor: Predictor, x: Array) -> Array:
    """The inputs on which the class is defined: they owe nothing to other examples."""
    return (x if predictor.normalizer.kind == "standard" else predictor.normalizer(x)).reshape(len(x), -1)


def _layers(predictor: Predictor) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """The weights and biases of a linear model or a ReLU MLP, as they act on `features`."""
    fitted, normalizer = predictor.fitted, predictor.normalizer
    model = fitted.network.model if isinstance(fitted, FittedNetwork) else None
    if type(model) is Linear:
        stored = [fitted.params["output"]]
    elif type(model) is Mlp and (model.activation == "relu" or not model.hidden):
        stored = [layer for _, layer in sorted(fitted.params["layers"].items())]
    else:
        return None
    layers = [
        (np.asarray(layer["kernel"], np.float64), np.asarray(layer.get("bias", 0), np.float64))
        for layer in stored
    ]
    if linear := type(model) is Mlp and fitted.params.get("linear"):
        layers = _with_linear(layers, *(np.asarray(linear[name], np.float64) for name in ("kernel", "bias")))
    if normalizer.kind == "standard":
        mean, scale = (
            np.broadcast_to(moment, predictor.schema.shape).ravel()
            for moment in (normalizer.mean, normalizer.scale)
        )
        weights = layers[0][0] / scale[:, None]
        layers[0] = weights, layers[0][1] - mean @ weights
    return layers


def _with_linear(
    layers: list[tuple[np.ndarray, np.ndarray]], kernel: np.ndarray, bias: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The ReLU network that computes another plus an affine function z, which is relu(z) - relu(-z)."""
    if len(layers) == 1:
        return [(layers[0][0] + kernel, layers[0][1] + bias)]
    (first, first_bias), *middle, (last, last_bias) = layers
    same, none = np.eye(len(bias)), np.zeros(2 * len(bias))
    return [
        (np.hstack([first, kernel, -kernel]), np.concatenate([first_bias, bias, -bias])),
        *((linalg.block_diag(weights, same, same), np.concatenate([own, none])) for weights, own in middle),
        (np.vstack([last, same, -same]), last_bias),
    ]


def _trace(subject: Subject, diagonal: Callable[[Any, Array], Array]) -> float:
    function = bound(lambda predictor, batch: diagonal(predictor, batch.x), subject.predictor)
    return float(each(function, subject.data.train, subject.dtype).sum(dtype=np.float64))


def _norm(values: Any) -> float:
    return float(np.linalg.norm(np.asarray(values, np.float64).ravel()))
