"""The contracts of a model, before and after training."""

from abc import ABC, abstractmethod
from typing import Any

from jax import Array

from learnlab.contracts.examples import Schema
from learnlab.contracts.types import Params
from learnlab.settings import Component


class Model(Component, ABC):
    @abstractmethod
    def module(self, schema: Schema, rngs: Any) -> Any:
        """Build a Flax NNX module, or refuse the schema.

        It is called as `module(x, hidden)` on normalized inputs, and returns (examples, outputs) scores.
        It passes each hidden layer's activations through `hidden`, where regularizers act.
        """


class Fitted(Component, ABC):
    """A trained model."""

    params: Params

    def arrays(self) -> dict[str, Any]:
        """What a checkpoint stores of it."""
        return {"params": self.params}

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Scores of shape (examples, outputs), for normalized inputs."""
