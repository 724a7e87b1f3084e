"""An optimizer's rule for muP: how `Optimizer.update_gain` grows with a parameter's width.

One that declares no rule gets it from a coordinate check. It takes a few steps on the model's own parameters
at two widths, on synthetic gradients whose singular values fall as 1 / k. The growth of each kind of
parameter's change, along the gradients' leading input, is rounded to a half-integer power of the width.
"""

import functools
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from learnlab.interfaces import Metrics, Optimizer, Params, Problem, Role, Roles, Tick
from learnlab.models.mup import at_width, fans
from learnlab.models.structure import Structure
from learnlab.optimizers.adapter import Untraced
from learnlab.schedules import Constant
from learnlab.workloads.risk import EmpiricalRisk

STEPS, WIDER = 4, 4
NARROWEST = 64  # at less, no power of the width dominates
MAX_RANK = 1024

Kind = tuple[str, bool, bool]  # a role's name, and whether its fan-in and its fan-out grow

_measured: dict[Any, dict[Kind, float]] = {}


def gain_growths(optimizer: Optimizer, problem: EmpiricalRisk) -> list[float]:
    """For each array of the parameters: its update gain, as a multiple of that at the base size."""
    assert problem.widening
    growths = []
    for own in problem.widening.arrays:
        gain, base = (optimizer.update_gain(own.role, *sides) for sides in (own.fans, own.base_fans))
        if gain and base:
            growths.append(gain / base)
            continue
        grown = [ratio for ratio in (own.fan_in, own.fan_out) if ratio != 1]
        kind = own.role.name, own.fan_in != 1, own.fan_out != 1
        power = measured_powers(optimizer, problem).get(kind, len(grown) / 2) if grown else 0
        growths.append(math.prod(grown) ** (power / max(1, len(grown))))
    return growths


def measured_powers(optimizer: Optimizer, problem: EmpiricalRisk) -> dict[Kind, float]:
    """The power of the width by which each kind's update gain grows. A kind that did not move has none."""
    model = problem.network.model
    width = model.mup_growth.base_width * -(-NARROWEST // model.mup_growth.base_width)
    shallow: Any = replace(model, _growth=None, **({"layers": 1} if model.mup_size().depth else {}))
    optimizer = replace(optimizer, _lr_scale=None)
    leaves, structure = jax.tree.flatten(optimizer, is_leaf=lambda node: isinstance(node, Untraced))
    fixed = [leaf for leaf in leaves if not isinstance(leaf, float | Untraced)]
    key = structure, repr(fixed), shallow.at_width(width), problem.schema
    if key not in _measured:
        graphs = [at_width(shallow, problem.schema, own)[1] for own in (width, WIDER * width)]
        roles, powers = jax.tree.leaves(graphs[1].roles), defaultdict(list)
        sides = [list(map(fans, roles, (leaf.shape for leaf in jax.tree.leaves(g.params)))) for g in graphs]
        gains = [_gains(optimizer, graph) for graph in graphs]
        for role, narrow, wide, small, large in zip(roles, *sides, *gains, strict=True):
            if 0 < small < math.inf and 0 < large < math.inf:
                kind = role.name, narrow[0] != wide[0], narrow[1] != wide[1]
                powers[kind].append(math.log(large / small, WIDER))
        _measured[key] = {kind: round(2 * float(np.mean(own))) / 2 for kind, own in powers.items()}
    return _measured[key]


class _Synthetic(Problem):
    """A batch is the gradient itself."""

    graph: Structure

    @property
    def size(self) -> None:
        return None

    def init(self, key: Array) -> Params:
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), self.graph.params)

    def batch(self, rows: Array | None) -> Any:
        return rows

    def loss(self, params: Params, batch: Any, key: Array) -> Array:
        return 1 + optax.tree.vdot(params, batch)

    def measure(self, params: Params) -> Metrics:
        return {}

    def parameter_shapes(self) -> Params:
        return self.graph.params

    def roles(self) -> Roles:
        return self.graph.roles


def _gains(optimizer: Optimizer, graph: Structure) -> list[float]:
    problem = _Synthetic(graph=graph)
    shapes, structure = jax.tree.flatten(graph.params)
    roles, key = jax.tree.leaves(graph.roles), jax.random.key(0, impl="threefry2x32")
    arrays = list(enumerate(zip(roles, (leaf.shape for leaf in shapes), strict=True)))

    @jax.jit
    def step(gradient: Params, number: Array, state: Any) -> tuple[Any, Any]:
        own, info = optimizer.step(problem, _one_trial(state), gradient, Tick(number, key, Constant()))
        return _as_trials(own), info.loss

    state = _as_trials(jax.jit(functools.partial(optimizer.init, problem))(problem.init(key), key))
    host = optimizer.on_host(problem, state, 0) if optimizer.runs_on_host else None
    for number in range(STEPS):
        gradient = [_gradient(*array, place, number) for place, array in arrays]
        compiled = functools.partial(step, jax.tree.unflatten(structure, gradient), np.int32(number))
        state = host.step(state, number, compiled) if host else compiled(state)[0]
    state = _one_trial(state)
    gains = []
    for (place, (role, shape)), moved in zip(arrays, jax.tree.leaves(optimizer.params(state)), strict=True):
        change: Any = role.as_matrices(np.asarray(moved, np.float64)) if role.is_matrix else np.asarray(moved)
        if role.name in ("hidden", "head"):  # the input of an embedding is one row
            leading = _factors(role, shape, place)[0][:, 0]
            change = leading @ change / np.linalg.norm(leading)
        gains.append(float(np.linalg.norm(change)))
    return gains


def _factors(role: Role, shape: tuple[int, ...], *seed: int) -> list[np.ndarray]:
    rng, sides = np.random.default_rng(seed), fans(role, shape)
    rank = min(*sides, MAX_RANK)
    return [rng.standard_normal((side, rank), np.float32) for side in sides]


def _gradient(role: Role, shape: tuple[int, ...], place: int, step: int) -> Any:
    """Each step's is the same matrix, with noise in its outputs."""
    (inputs, outputs), noise = _factors(role, shape, place), _factors(role, shape, place, 1 + step)[1]
    matrix = 1e-3 * inputs / np.arange(1, inputs.shape[1] + 1, dtype=np.float32) @ (outputs + noise / 2).T
    if not role.is_matrix:
        return matrix.reshape(shape)
    return role.from_matrices(np.broadcast_to(matrix, role.matrix_shape(shape)), shape)  # type: ignore[arg-type]


def _one_trial(state: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0], state)


def _as_trials(state: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[None], state)
