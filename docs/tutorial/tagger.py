"""A recurrent network that answers at each position of a sequence of tokens."""

from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Model, Schema
from learnlab.settings import Count, Fraction


class Tagger(Model):
    width: Count
    dropout: Fraction

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        if schema.vocabulary is None:
            raise Refusal("model=tagger needs token ids. Use dataset=repeats.")
        return TaggerModule(self, schema.vocabulary, schema.outputs, rngs)


class TaggerModule(nnx.Module):
    def __init__(self, model: Tagger, vocabulary: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(vocabulary, model.width, rngs=rngs)
        self.gru = nnx.RNN(nnx.GRUCell(model.width, model.width, rngs=rngs))
        self.dropout = nnx.Dropout(model.dropout, rngs=rngs)
        self.output = nnx.Linear(model.width, outputs, rngs=rngs)

    def __call__(self, tokens: Array) -> Array:
        return self.output(self.dropout(self.gru(self.embed(tokens))))
