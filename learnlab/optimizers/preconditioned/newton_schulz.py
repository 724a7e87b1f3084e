"""The Newton-Schulz iteration, which moves a matrix's singular values towards 1 and keeps its vectors.

    X <- G / |G|_F;   then for each (a, b, c):   A = X X';   X <- a X + (b A + c A^2) X

Matrices of equal shape go through it together, as batched matrix multiplications.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jax import Array

from learnlab.interfaces import Params, Precision, Role, Roles
from learnlab.interfaces.mesh import map_over_devices

EPSILON = 1e-8  # added to the norm
MOST_UNROLLED = 16  # iterations

Coefficients = Literal["jordan", "polar_express", "convergent"]
Iterations = Annotated[int, pydantic.Field(gt=0, le=1000)]

_CONSTANT = {
    "jordan": (3.4445, -4.7750, 2.0315),  # in 5 steps it leaves the singular values between about 0.7 and 1.2
    "convergent": (2.0, -1.5, 0.5),  # it converges to 1, in about 12 steps
}
# Amsel et al.: for each step, the quintic with the least error over what the steps before it leave.
_POLAR_EXPRESS = (
    (8.28721201814563, -23.595886519098837, 17.300387312530933),
    (4.107059111542203, -2.9478499167379106, 0.5448431082926601),
    (3.9486908534822946, -2.908902115962949, 0.5518191394370137),
    (3.3184196573706015, -2.488488024314874, 0.51004894012372),
    (2.300652019954817, -1.6689039845747493, 0.4188073119525673),
    (1.891301407787398, -1.2679958271945868, 0.37680408948524835),
    (1.8750014808534479, -1.2500016453999487, 0.3750001645474248),
    (1.875, -1.25, 0.375),
)
_SAFETY = 1.01 ** np.array([1, 3, 5])  # dividing by these turns p(x) into p(x / 1.01), against rounding


def table(name: Coefficients, steps: int) -> np.ndarray:
    """A row (a, b, c) for each iteration."""
    if name != "polar_express":
        return np.tile(_CONSTANT[name], (steps, 1))
    rows = np.array(_POLAR_EXPRESS)
    rows[:-1] /= _SAFETY
    rows[0] /= _SAFETY  # the authors also divide the matrix by 1.01 times its norm
    return rows[np.arange(steps).clip(max=len(rows) - 1)]


def orthogonalized_hidden(tree: Params, roles: Roles, rows: np.ndarray, precision: Precision) -> Params:
    """Like `orthogonalized`, for the hidden matrices alone. The other arrays stay as they are."""
    hidden = jax.tree.map(lambda role, array: array if role.name == "hidden" else None, roles, tree)
    own = [role for role in jax.tree.leaves(roles) if role.name == "hidden"]
    done = orthogonalized(hidden, own, jnp.asarray(rows), precision)
    return jax.tree.map(lambda array, new: array if new is None else new, tree, done)


def orthogonalized(tree: Params, roles: Roles, coefficients: Array, precision: Precision) -> Params:
    """Orthogonalize each array of `tree` as (fan-in, fan-out) matrices, by the axes of its role.

    `coefficients` has a row for each iteration. In a run at bfloat16 the iteration is in bfloat16 too.
    """
    structure: Any
    arrays, structure = jax.tree.flatten(tree)
    own: Sequence[Role] = jax.tree.leaves(roles)
    stacks = [role.as_matrices(array) for role, array in zip(own, arrays, strict=True)]
    is_tall = [stack.shape[-2] > stack.shape[-1] for stack in stacks]

    def wide_and_normalized(stack: Array, transposes: bool) -> Array:
        stack = stack / (jnp.linalg.norm(stack, axis=(-2, -1), keepdims=True) + EPSILON)
        dtype = "bfloat16" if precision == "bfloat16" else stack.dtype
        return (stack.mT if transposes else stack).astype(dtype)

    def iterated(x: Array) -> Array:
        unroll = len(coefficients) <= MOST_UNROLLED
        return jax.lax.scan(_iteration, x, coefficients, unroll=unroll)[0]

    wide = list(map(wide_and_normalized, stacks, is_tall))
    done = map_over_devices(iterated, wide, [stack.ndim - 2 for stack in wide], gathers=True)
    return structure.unflatten(
        role.from_matrices(x.mT if transposes else x, array.shape).astype(array.dtype)
        for role, array, x, transposes in zip(own, arrays, done, is_tall, strict=True)
    )


def _iteration(x: Array, coefficients: Any) -> tuple[Array, None]:
    (a, b, c), gram = coefficients.astype(jnp.promote_types(x.dtype, "float32")), x @ x.T
    polynomial = (b * gram + c * (gram @ gram)).astype(x.dtype)
    return (a * x + polynomial @ x).astype(x.dtype), None
