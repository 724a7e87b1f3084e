"""The contract of a regularizer."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

from jax import Array

from learnlab.contracts.examples import Batch, Schema
from learnlab.contracts.types import Params, Scalar
from learnlab.errors import Refusal
from learnlab.settings import Component


class Probe(NamedTuple):
    """The model being trained, at its present parameters, as a regularizer may call it."""

    scores: Callable[[Array], Array]  # of raw inputs
    losses: Callable[[Batch], Array]  # one an example
    schema: Schema
    mean: Array  # of the training inputs, by channel or column


class Regularizer(Component):
    """Overrides one or more slots. In a training step they apply in the order in which they stand here."""

    stage: ClassVar[int] = 0  # within a slot, lower stages apply first, and equal ones by name

    def prepare(self, schema: Schema | None) -> Self:
        """Refuse inputs that this cannot act on. `schema` is None for a problem with no examples."""
        if schema is None and self.acts_on_examples:
            raise Refusal(f"The regularizer {type(self).__name__} acts on examples; this dataset has none.")
        return self

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        """Change the training examples."""
        return batch

    def hidden(self, activations: Array, key: Array) -> Array:
        """Change a hidden layer's activations."""
        return activations

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Scalar:
        """One penalty an example."""
        return 0.0

    def penalty(self, params: Params) -> Scalar:
        """A penalty on the parameters alone."""
        return 0.0

    def project(self, params: Params) -> Params:
        """The nearest parameters that meet a constraint."""
        return params

    @property
    def extra_gradients(self) -> int:
        """The further gradients, in the inputs or the parameters, that this costs for each of an example."""
        return 0

    @property
    def l2(self) -> Scalar:
        """The weight with which `penalty` holds |w|^2 / 2, for methods that treat that term exactly."""
        return 0.0

    def fills(self, slot: str) -> bool:
        return getattr(type(self), slot) is not getattr(Regularizer, slot)

    @property
    def is_l2(self) -> bool:
        """Whether an l2 penalty is all that this does."""
        return self.fills("l2") and not self.acts_on_examples and not self.fills("project")

    @property
    def acts_on_examples(self) -> bool:
        return any(self.fills(slot) for slot in ("perturb", "hidden", "example_penalty"))
