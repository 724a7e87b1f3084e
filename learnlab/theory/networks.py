"""Layered networks as explicit matrices: what the constructions here take and give."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from learnlab.errors import Refusal, suggest

Activation = Literal["sigmoid", "square", "threshold"]

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": expit,
    "square": np.square,
    "threshold": lambda z: (z > 0).astype(z.dtype),
}
MAX_WEIGHTS = 2**27  # of a constructed network, whose matrices are dense


class Affine(NamedTuple):
    """x -> x @ kernel + bias."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> Self:
        """From one row an output: its weights, then its bias."""
        matrix = np.asarray(rows, float)
        return cls(matrix[:, :-1].T, matrix[:, -1])

    def then(self, other: "Affine") -> "Affine":
        return Affine(self.kernel @ other.kernel, self.bias @ other.kernel + other.bias)


@dataclass(frozen=True, eq=False)
class Network:
    """Affine layers, with the activation between them and not after the last."""

    layers: Sequence[Affine]
    activation: Activation

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise Refusal(f"{self.activation} is not an activation. {suggest(self.activation, ACTIVATIONS)}")
        if (
            not self.layers
            or any(kernel.ndim != 2 or kernel.shape[1:] != bias.shape for kernel, bias in self.layers)
            or any(len(one.bias) != len(other.kernel) for one, other in itertools.pairwise(self.layers))
        ):
            raise Refusal("Each layer needs a kernel of shape (inputs, outputs) and one bias an output.")

    @classmethod
    def from_mlp(cls, params: Mapping[str, Any], activation: Activation) -> Self:
        """From the `params` of a run of model=mlp. It takes that run's normalized inputs, flattened."""
        layers = [params["layers"][name] for name in sorted(params["layers"], key=int)]
        return cls(
            [Affine(*(np.asarray(w[name], float) for name in Affine._fields)) for w in layers], activation
        )

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def hidden_units(self) -> int:
        return sum(len(layer.bias) for layer in self.layers[:-1])

    def __call__(self, x: ArrayLike, dtype: Any = np.float64) -> np.ndarray:
        values = np.asarray(x, dtype)
        for number, (kernel, bias) in enumerate(self.layers):
            values = ACTIVATIONS[self.activation](values) if number else values
            values = values @ kernel.astype(dtype) + bias.astype(dtype)
        return values


def require_size(widths: Sequence[int], remedy: str) -> None:
    """Refuse a network whose layers, from the inputs to the outputs, are too wide to store."""
    if (weights := sum(a * b for a, b in itertools.pairwise(widths))) > MAX_WEIGHTS:
        raise Refusal(
            f"The network would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. {remedy}"
        )
