"""A GRU that predicts the next character of Tiny Shakespeare."""

import optax
from flax import nnx

import learnlab

CHARACTERS = 65


def model(rngs, width=48):
    recurrence = nnx.RNN(nnx.GRUCell(16, width, rngs=rngs), rngs=rngs)
    return nnx.Sequential(
        nnx.Embed(CHARACTERS, 16, rngs=rngs), recurrence, nnx.Linear(width, CHARACTERS, rngs=rngs)
    )


def data(context=16):
    return learnlab.arrays("tiny_shakespeare", context=context, validation=0.012, test=0.04)


def loss(model, batch):
    characters, following = batch
    return optax.softmax_cross_entropy_with_integer_labels(model(characters), following).mean(axis=1)
