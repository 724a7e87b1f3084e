"""The contracts of a model, before and after training."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from learnlab.interfaces.declarations import Declaring
from learnlab.interfaces.types import Params, Schema
from learnlab.settings import Component


class Size(NamedTuple):
    """The dimensions across which muP transfers hyperparameters. None for one that a model lacks."""

    width: int | None
    depth: int | None = None
    heads: int | None = None


@dataclass(frozen=True)
class Growth:
    """A model's size, as multiples of its base model's."""

    base_width: int
    width: float = 1.0
    depth: float = 1.0
    head_width: float = 1.0


class Model(Declaring, ABC):
    # Whether its module takes sparse rows, which allow `x @ matrix` and `len(x)`. If not, a batch is made
    # dense.
    takes_sparse: ClassVar[bool] = False
    # For muP across depth: the module's attribute that holds its residual blocks, of which there are as many
    # as the key `layers` says. The module divides each residual branch by `mup_growth.depth`.
    mup_blocks: ClassVar[str | None] = None
    # Under FSDP, the attribute of its module whose parameters the module gathers itself, a layer at a time.
    gathers_itself: ClassVar[str | None] = None

    _growth: Growth | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "module" in vars(cls) and "takes_sparse" not in vars(cls):
            cls.takes_sparse = False

    @abstractmethod
    def module(self, schema: Schema, rngs: Any) -> Any:
        """Build a Flax NNX module, or refuse the schema.

        It is called on a batch of normalized inputs, and returns `schema.score_shape` logits for each. If it
        takes a second argument, `hidden`, it passes each hidden layer's activations through that function,
        where regularizers act.
        """

    def start(self, schema: Schema, examples: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Params:
        """On the host: the parameters that start from values fitted to the data, by their top-level names.

        `examples` gives normalized training inputs, and their targets.
        """
        return {}

    @property
    def mup_growth(self) -> Growth:
        """Under muP. Otherwise each multiple is 1."""
        return self._growth or Growth(0)

    def mup_size(self) -> Size:
        """By default the width is the key `width`, or the largest in `hidden`."""
        width = getattr(self, "width", getattr(self, "hidden", None))
        width = max(width, default=None) if isinstance(width, tuple) else width
        depth = getattr(self, "layers", None) if self.mup_blocks else None
        return Size(width if type(width) is int else None, depth)

    def at_width(self, width: int) -> Self:
        """Return this model at another width. Only its parameters' shapes and initial values matter."""
        key, own = "width" if hasattr(self, "width") else "hidden", self.mup_size().width or width
        sizes: Any = getattr(self, key)
        scaled: Any = jax.tree.map(lambda size: max(1, round(size * width / own)), sizes)
        return replace(self, **{key: scaled})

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
        """Logits of shape (examples, outputs), for normalized inputs."""
