"""A graph network that classifies MNIST's digits, each as 20 points of ink, joined to their neighbours."""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import learnlab

NODES, NEIGHBOURS = 20, 3


class GraphNetwork(nnx.Module):
    """GraphSAGE: each layer sees a node's features, and how its neighbours' mean differs from them."""

    def __init__(self, width, depth, rngs):
        self.layers = nnx.List([nnx.Linear(2 * width if n else 4, width, rngs=rngs) for n in range(depth)])
        self.head = nnx.Linear(width, 10, rngs=rngs)

    def __call__(self, h, adjacency):
        for layer in self.layers:
            h = nnx.relu(layer(jnp.concatenate([h, adjacency @ h - h], axis=-1)))
        return self.head(h.max(axis=1))


def model(rngs, width=32, depth=3):
    return GraphNetwork(width, depth, rngs)


def graphs(images):
    """The nodes lie at even quantiles of the ink, row by row. Each row of an adjacency matrix sums to 1."""
    ink = images.reshape(len(images), -1).astype(int).cumsum(axis=1)
    quantiles = ink[:, -1:] * (2 * np.arange(NODES) + 1) // (2 * NODES)
    pixels = np.array([own.searchsorted(wanted) for own, wanted in zip(ink, quantiles, strict=True)])
    points = np.stack(np.divmod(pixels, 28), axis=-1)
    distances = np.square(points[:, :, None] - points[:, None]).sum(axis=-1)
    nearest = distances.argsort(axis=-1, kind="stable")[..., 1 : NEIGHBOURS + 1]
    return (points - 13.5) / 6, np.eye(NODES, dtype="float32")[nearest].mean(axis=2)


def data():
    splits = learnlab.arrays("mnist", limit=6400, validation=0.015)
    return {split: (*graphs(x[:6400]), y[:6400]) for split, (x, y) in splits.items()}


def loss(model, batch):
    points, adjacency, labels = batch
    return optax.softmax_cross_entropy_with_integer_labels(model(points, adjacency), labels)
