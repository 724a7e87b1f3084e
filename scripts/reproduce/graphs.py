"""Graphs for the colouring reduction, and a gradient learner for the samples that they give."""

import itertools

import numpy as np

from learnlab.theory import colouring
from learnlab.theory.networks import Affine

Edges = list[tuple[int, int]]


def random_graph(rng: np.random.Generator, vertices: int, count: int, planted: bool = False) -> Edges:
    """`count` edges. If `planted`, none joins two vertices that are equal modulo 3, so 3 colours suffice."""
    pairs = [(i, j) for i, j in itertools.combinations(range(vertices), 2) if not planted or (i - j) % 3]
    return [pairs[place] for place in rng.choice(len(pairs), count, replace=False)]


def is_proper(colours: np.ndarray, edges: Edges) -> np.ndarray:
    """For colourings in the last axis."""
    ends = colours[..., np.array(edges)]
    return (ends[..., 0] != ends[..., 1]).all(axis=-1)


def is_colourable(vertices: int, edges: Edges) -> bool:
    """With 3 colours, by trying every colouring."""
    return bool(is_proper(np.array(list(itertools.product(range(3), repeat=vertices))), edges).any())


def gradient_fits(x: np.ndarray, y: np.ndarray, counts: tuple[int, ...], steps: int) -> np.ndarray:
    """Whether Adam fits each sample exactly with each count of halfspaces, as (counts, samples).

    The samples are stacked in x and share the labels y. The AND is softened to a soft minimum, under a
    logistic loss that weighs both classes equally.
    """
    import jax
    import jax.numpy as jnp
    import optax

    adam, weights = optax.adam(0.05), 1 / np.where(y > 0, (y > 0).sum(), (y < 0).sum())
    rows = np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
    used = np.arange(max(counts)) < np.array(counts)[:, None, None, None]

    def loss(w: jax.Array) -> jax.Array:
        scores = -jax.nn.logsumexp(-(rows @ w), axis=-1, where=used)
        return jnp.sum(weights * jax.nn.softplus(-y * scores))

    def step(_: int, carried: tuple) -> tuple:
        updates, state = adam.update(jax.grad(loss)(carried[0]), carried[1])
        return optax.apply_updates(carried[0], updates), state

    start = 0.1 * np.random.default_rng(0).standard_normal((len(counts), len(x), rows.shape[-1], max(counts)))
    found = np.asarray(jax.jit(lambda w: jax.lax.fori_loop(0, steps, step, (w, adam.init(w)))[0])(start))
    return np.array(
        [
            [
                (colouring.classify(Affine(w[:-1, :k], w[-1, :k]), points) == y).all()
                for w, points in zip(own, x, strict=True)
            ]
            for k, own in zip(counts, found, strict=True)
        ]
    )
