"""The Square attack (Andriushchenko et al.): a random search that needs the logits alone.

Each query changes a square of the perturbation, and is kept if it lowers the margin. The squares shrink as
the queries go on. Inputs that are not images count as one line of pixels, and a square is a stretch of that
line.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.attacks.threat import Threat
from learnlab.losses import margins

FIRST_SHARE = 0.8  # of the pixels, in a square
HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)  # the queries after which that share is halved
TILES = 5  # along each side, in the first l2 perturbation


class Square(NamedTuple):
    x: Array  # the best point so far, as rows
    margin: Array


class Grid(NamedTuple):
    """An input's pixels. Each array that it makes has one entry for each of a flat input's values."""

    height: int
    width: int
    channels: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Grid":
        return cls(*shape) if len(shape) == 3 else cls(1, int(np.prod(shape)), 1)

    @property
    def places(self) -> np.ndarray:
        """Each value's row, column and channel."""
        return np.indices(self).reshape(3, -1)

    def sides(self, query: Array, least: int) -> Array:
        area = FIRST_SHARE * 0.5 ** jnp.sum(query > np.array(HALVINGS)) * self.height * self.width
        side = jnp.round(jnp.sqrt(area) if self.height > 1 else area).astype(int)
        return jnp.minimum(jnp.maximum(side, least) | (least > 1), np.array(self[:2]))  # odd, for l2

    def window(self, key: Array, sides: Array) -> tuple[Array, Array]:
        """A random one: which values it holds, and each value's row and column from its corner."""
        offsets = self.places[:2] - jax.random.randint(
            key, (2, 1), 0, (np.array(self[:2]) - sides + 1)[:, None]
        )
        return jnp.all((offsets >= 0) & (offsets < sides[:, None]), axis=0), offsets

    def sums(self, values: Array) -> Array:
        """Each example's sum over each channel, at every value of that channel."""
        totals = values.reshape(len(values), -1, self.channels).sum(axis=1)
        return jnp.tile(totals, self.height * self.width)


def start(grid: Grid, threat: Threat, origin: Array, keys: Array) -> Square:
    """Random vertical stripes for linf, and tiles of random sign for l2. `keys` has one for each example."""
    rows, columns, channels = grid.places
    shape: Any
    if threat.norm == "linf":
        cells, count, shape = columns, grid.width, 1.0
    else:
        sides = np.maximum(np.array(grid[:2]) // TILES, 1)
        tiles, offsets = np.divmod(np.stack([rows, columns]), sides[:, None])
        cells, count = tiles[0] * grid.width + tiles[1], grid.height * grid.width
        shape = _bumps(offsets, sides, grid.height == 1)
        shape = shape / jnp.linalg.norm(shape)
    signs = jax.vmap(lambda key: jax.random.rademacher(key, (count, grid.channels), origin.dtype))(keys)
    x = threat.clip(origin + threat.eps * shape * signs[:, cells, channels]).astype(origin.dtype)
    return Square(x, jnp.full(len(x), jnp.inf, x.dtype))


def advance(
    model: Callable[[Array], Array],
    grid: Grid,
    threat: Threat,
    origin: Array,
    y: Array,
    query: Array,
    key: Array,
    state: Square,
) -> Square:
    """All the examples try the same square. The first query is the start itself."""
    change = _corners if threat.norm == "linf" else _moved_mass
    x = jnp.where(query > 0, change(grid, threat, origin, state.x, query, key), state.x).astype(origin.dtype)
    margin = margins(model(x), y).astype(x.dtype)
    lower = margin < state.margin
    return Square(jnp.where(lower[:, None], x, state.x), jnp.where(lower, margin, state.margin))


def _corners(grid: Grid, threat: Threat, origin: Array, x: Array, query: Array, key: Array) -> Array:
    """Each channel of a square goes to +eps or to -eps."""
    place, sign = jax.random.split(key)
    inside = grid.window(place, grid.sides(query, 1))[0]
    signs = jax.random.rademacher(sign, (grid.channels,), x.dtype)[grid.places[2]]
    return jnp.where(inside, threat.clip(origin + threat.eps * signs), x)


def _moved_mass(grid: Grid, threat: Threat, origin: Array, x: Array, query: Array, key: Array) -> Array:
    """One square takes the length that another had, and any of eps that is unspent."""
    first, second, turn, sign = jax.random.split(key, 4)
    sides, move = grid.sides(query, 3), x - origin
    (inside, offsets), (emptied, _) = grid.window(first, sides), grid.window(second, sides)

    def unit(values: Array) -> Array:
        return values * jax.lax.rsqrt(grid.sums(values**2) + 1e-24)

    bumps = inside * _bumps(offsets, sides, jax.random.bernoulli(turn) | (grid.height == 1))
    signs = jax.random.rademacher(sign, (grid.channels,), x.dtype)[grid.places[2]]
    direction = unit(unit(signs * bumps[None]) + unit(inside * move))
    unspent = jnp.maximum(threat.eps**2 - jnp.sum(move**2, axis=1, keepdims=True), 0) / grid.channels
    length = jnp.sqrt(grid.sums((inside | emptied) * move**2) + unspent)
    move = jnp.where(inside, length * direction, jnp.where(emptied, 0, move))
    return threat.clip(origin + move * threat.eps / (jnp.linalg.norm(move, axis=1, keepdims=True) + 1e-12))


def _bumps(offsets: Array | np.ndarray, sides: Array | np.ndarray, side_by_side: Array | bool) -> Array:
    """A peak in one half of a window, and a trough in the other. Each falls away in rings."""
    along, across = jnp.where(side_by_side, offsets[::-1], offsets)
    length, breadth = jnp.where(side_by_side, sides[::-1], sides)
    half = length // 2
    is_first = along < half
    centre = jnp.where(is_first, half // 2, half + (length - half) // 2)
    ring = jnp.maximum(jnp.abs(along - centre), jnp.abs(across - breadth // 2))
    rings = jnp.maximum(length - half, breadth) // 2 + 1
    # About the sum of 1 / k^2 over this ring and those outside it.
    return jnp.where(is_first, 1, -1) * jnp.maximum(1 / (ring + 0.5) - 1 / (rings + 0.5), 0)
