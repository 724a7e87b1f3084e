"""The contracts of a model, before and after training."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from jax import Array

from learnlab.contracts.declarations import Declaring
from learnlab.contracts.types import Params, Schema
from learnlab.settings import Component


class Model(Declaring, ABC):
    # Whether its module takes sparse rows, which allow `x @ matrix` and `len(x)`. If not, a batch is made
    # dense.
    takes_sparse: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "module" in vars(cls) and "takes_sparse" not in vars(cls):
            cls.takes_sparse = False

    @abstractmethod
    def module(self, schema: Schema, rngs: Any) -> Any:
        """Build a Flax NNX module, or refuse the schema.

        It is called on a batch of normalized inputs, and returns `schema.score_shape` scores for each. If it
        takes a second argument, `hidden`, it passes each hidden layer's activations through that function,
        where regularizers act.
        """

    def start(self, schema: Schema, examples: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Params:
        """On the host: the parameters that start from values fitted to the data, by their top-level names.

        `examples` gives normalized training inputs, and their targets.
        """
        return {}

    def own_tokenizer(self) -> str | None:
        """The tokenizer that it was pretrained with, as `dataset.tokenizer` names one."""
        return None


class Fitted(Component, ABC):
    """A trained model."""

    params: Params

    @property
    def takes_sparse(self) -> bool:
        """As for `Model`."""
        return False

    def arrays(self) -> dict[str, Any]:
        """What a checkpoint stores of it."""
        return {"params": self.params}

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Scores of shape (examples, outputs), for normalized inputs."""
