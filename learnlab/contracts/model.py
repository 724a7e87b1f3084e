"""The contracts of a model, before and after training."""

from abc import ABC, abstractmethod
from typing import Any

from jax import Array

from learnlab.contracts.declarations import Declaring
from learnlab.contracts.examples import Schema
from learnlab.contracts.types import Params
from learnlab.settings import Component


class Model(Declaring, ABC):
    @abstractmethod
    def module(self, schema: Schema, rngs: Any) -> Any:
        """Build a Flax NNX module, or refuse the schema.

        It is called on a batch of normalized inputs, and returns `schema.score_shape` scores for each. If it
        takes a second argument, `hidden`, it passes each hidden layer's activations through that function,
        where regularizers act.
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
