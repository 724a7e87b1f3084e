"""Graph colouring reduced to training, which makes fitting an intersection of halfspaces NP-hard.

The sample of a graph labels the origin +1, each vertex e_i -1, and each edge e_i + e_j +1. An AND of k
halfspaces fits it exactly when the graph has a colouring with k colours.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from learnlab.errors import Refusal
from learnlab.theory.networks import Affine

MAX_NEGATIVES = 12  # `fit` may solve a linear programme for each subset of them
MAX_VALUES = 2**27


def sample(vertices: int, edges: Sequence[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
    """The points, one a row, and their labels."""
    if (1 + vertices + len(edges)) * vertices > MAX_VALUES:
        raise Refusal(f"The sample would hold more than {MAX_VALUES:,} numbers. Use a smaller graph.")
    for i, j in edges:
        if i == j or not (0 <= i < vertices and 0 <= j < vertices):
            raise Refusal(f"The edge ({i}, {j}) must join two different vertices from 0 to {vertices - 1}.")
    basis = np.eye(vertices)
    x = np.vstack([np.zeros(vertices), basis, *(basis[i] + basis[j] for i, j in edges)])
    return x, np.repeat([1, -1, 1], [1, vertices, len(edges)])


def classify(halfspaces: Affine, x: np.ndarray) -> np.ndarray:
    """+1 where every output of `halfspaces` is positive, and -1 elsewhere."""
    return np.where((x @ halfspaces.kernel + halfspaces.bias > 0).all(axis=1), 1, -1)


def encode(colours: Sequence[int]) -> Affine:
    """A halfspace for each colour in use, which rejects the vertices of that colour."""
    own = np.asarray(colours)[:, None] == np.unique(colours)
    return Affine(np.where(own, -1.0, 1.0), np.full(own.shape[1], 0.5))


def decode(halfspaces: Affine) -> np.ndarray:
    """Colour each vertex by the first halfspace that rejects it.

    If they fit the sample the colouring is proper: h(e_i + e_j) = h(e_i) + h(e_j) - h(0) for affine h, so
    one that rejected both ends of an edge would reject the edge.
    """
    rejects = halfspaces.kernel + halfspaces.bias <= 0
    for vertex in np.flatnonzero(~rejects.any(axis=1)):
        raise Refusal(f"No halfspace rejects vertex {vertex}, so they do not fit the graph's sample.")
    return rejects.argmax(axis=1)


def fit(x: np.ndarray, y: np.ndarray, count: int) -> Affine | None:
    """At most `count` halfspaces whose AND fits a sample exactly, or None if there are none.

    It tries each way to share out the negative points, so its time is exponential in their number.
    """
    rows = np.column_stack([x, np.ones(len(x))])
    positives, negatives = rows[y > 0], rows[y <= 0]
    if not 1 <= len(negatives) <= MAX_NEGATIVES:
        raise Refusal(f"An exact fit takes 1 to {MAX_NEGATIVES} negative points, not {len(negatives)}.")

    @functools.cache
    def separator(group: tuple[int, ...]) -> np.ndarray | None:
        sides = np.vstack([-positives, negatives[list(group)]])
        return linprog(np.zeros(rows.shape[1]), sides, -np.ones(len(sides)), bounds=(None, None)).x

    def share(groups: list[tuple[int, ...]], point: int) -> Affine | None:
        if point == len(negatives):
            return Affine.from_rows(np.array([separator(group) for group in groups]))
        for place, group in enumerate([*groups, ()][: max(count, 0)]):
            if separator((*group, point)) is not None and (
                found := share([*groups[:place], (*group, point), *groups[place + 1 :]], point + 1)
            ):
                return found
        return None

    return share([], 0)
