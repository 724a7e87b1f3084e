"""The accelerated methods as optax transformations, for use in any training loop.

The loop's parameters are the gradient point y. Evaluate and save `eval_params(state, params)`, which is x.
Each turns gradients into final updates, so it goes last in an `optax.chain`.
"""

import numbers
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import optax

from learnlab.errors import Refusal
from learnlab.interfaces import Params, Roles, Scalar
from learnlab.interfaces.roles import roles_from_shapes
from learnlab.optimizers.accelerated.acc_adam import AccAdam
from learnlab.optimizers.accelerated.acc_muon import AccMuon
from learnlab.optimizers.accelerated.acc_sgd import AccSgd
from learnlab.optimizers.accelerated.acc_sgd_strong import AccSgdStrong
from learnlab.optimizers.accelerated.base import Accelerated, AcceleratedState
from learnlab.settings import construct


def acc_sgd(lr: Scalar, c: Scalar, alpha: Scalar = 0.75, t0: Scalar = 0.0) -> optax.GradientTransformation:
    """Convex accelerated SGD, with steps h_k = min(c / k^alpha, sqrt(lr)). `lr` stands for 1/L."""
    return _transformation(AccSgd, lr=lr, c=c, alpha=alpha, t0=t0)


def acc_adam(
    lr: Scalar,
    plateau: Scalar,
    b2: Scalar = 0.99,
    eps: Scalar = 1e-8,
    alpha: Scalar = 0.75,
    warmup: Scalar = 0.0,
) -> optax.GradientTransformation:
    """Accelerated SGD on RMS-normalized gradients. Its steps hold for `plateau` steps, and then decay."""
    return _transformation(
        AccAdam, lr=lr, plateau=plateau, b2=b2, eps=eps, alpha=alpha, warmup=warmup, t0=0.0
    )


def acc_muon(
    lr: Scalar,
    plateau: Scalar,
    adam_lr: Scalar = 0.001,
    b2: Scalar = 0.99,
    eps: Scalar = 1e-8,
    alpha: Scalar = 0.75,
    warmup: Scalar = 0.0,
    ns_steps: int = 5,
    *,
    roles: Params = None,
) -> optax.GradientTransformation:
    """Accelerated SGD on orthogonalized gradients for hidden matrices, and as `acc_adam` for the rest.

    `roles` labels each parameter, as `learnlab.roles` does. Without it every matrix counts as hidden. A
    matrix maps its other axes onto its last.
    """
    settings = {"b2": b2, "eps": eps, "alpha": alpha, "warmup": warmup, "ns_steps": ns_steps, "t0": 0.0}
    return _transformation(AccMuon, roles, lr=lr, plateau=plateau, adam_lr=adam_lr, **settings)


def acc_sgd_strong(lr: Scalar, mu: Scalar, warmup: Scalar) -> optax.GradientTransformation:
    """Strongly convex accelerated SGD: `warmup` constant steps, then steps that decay as 1/k."""
    return _transformation(AccSgdStrong, lr=lr, mu=mu, warmup=warmup)


def eval_params(state: Any, params: Params) -> Params:
    """The iterate x, in the form of `params`.

    `state` is that of any of these transformations, of a chain that holds one, or of an `nnx.Optimizer`, or
    else is that optimizer. `params` may then be the model's `nnx.state`, and the result suits `nnx.update`.
    """
    state = getattr(state, "opt_state", state)
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, AcceleratedState))
    found = [node.x for node in nodes if isinstance(node, AcceleratedState)]
    if list(map(_layout, found)) != [_layout(params)]:
        raise ValueError("eval_params needs the state of one accelerated transformation over all of params.")
    return jax.tree.unflatten(jax.tree.structure(params), jax.tree.leaves(found[0]))


def _layout(tree: Any) -> list[tuple[str, tuple[int, ...]]]:
    """Each array's path and shape. NNX wraps the arrays of a model and of its optimizer differently."""
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/").removesuffix("/value"), jnp.shape(leaf))
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def _transformation(
    cls: type[Accelerated], labels: Params = None, **settings: Any
) -> optax.GradientTransformation:
    if schedules := [name for name, value in settings.items() if callable(value)]:
        raise Refusal(
            f"{schedules[0]} must be a number, not a schedule. `lr` stands for the problem's constant 1/L, "
            "and the method decays its own steps: acc_sgd by `c` and `alpha`, acc_sgd_strong after `warmup`."
        )
    plain = all(isinstance(value, numbers.Real) for value in settings.values())
    method = construct(cls, settings, "") if plain else cls(**settings)  # traced values cannot be checked

    def roles_of(params: Params) -> Roles:
        roles, structure = jax.tree.flatten(roles_from_shapes(params))
        names = [role.name for role in roles] if labels is None else jax.tree.leaves(labels)
        named = [replace(role, name=name) for role, name in zip(roles, names, strict=True)]
        return jax.tree.unflatten(structure, named)

    def update(updates: Params, state: Any, params: Params | None = None) -> tuple[Params, AcceleratedState]:
        if params is None:
            raise ValueError("This transformation needs the parameters: call update(grads, state, params).")
        direction, state = method.direction(state, updates, roles_of(params))
        state = method.advance(state, params, direction)
        return optax.tree.sub(method.point(state), params), state

    return optax.GradientTransformation(lambda params: method.start(params, roles_of(params)), update)
