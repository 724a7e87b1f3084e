"""The iterate that an optax transformation is to be evaluated at, wherever its state holds it.

A schedule-free or an accelerated method takes gradients at one point and reports another. Inside
`optax.partition` or `optax.masked` it does so for its own parameters, and has a `MaskedNode` for each other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from optax.contrib import ScheduleFreeState

from learnlab.errors import Refusal
from learnlab.interfaces import Params


@runtime_checkable
class HoldsIterate(Protocol):
    """A state that has the parameters to evaluate."""

    @property
    def eval_params(self) -> Params: ...


class SlowWeights(NamedTuple):
    eval_params: Params
    inner: optax.OptState


def with_slow_weights(lookahead: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Give `optax.lookahead` its pair of parameters: the fast ones, and slow ones kept in the state."""

    def init(params: Params) -> SlowWeights:
        return SlowWeights(params, lookahead.init(optax.LookaheadParams.init_synced(params)))

    def update(
        gradient: Params, state: Any, params: Params = None, **extras: Any
    ) -> tuple[Params, SlowWeights]:
        pair: Any = optax.LookaheadParams(params, state.eval_params)
        pair, inner = optax.with_extra_args_support(lookahead).update(gradient, state.inner, pair, **extras)
        return pair.fast, SlowWeights(optax.apply_updates(state.eval_params, pair.slow), inner)

    return optax.GradientTransformationExtraArgs(init, update)


def states_of(kind: Any, state: optax.OptState) -> list[Any]:
    """The outermost parts of a state that are of this kind."""

    def is_wanted(node: Any) -> bool:
        return not hasattr(node, "dtype") and isinstance(node, kind)

    return list(filter(is_wanted, jax.tree.leaves(state, is_wanted)))


def evaluation_iterate(state: optax.OptState, params: Params) -> Params:
    for own in states_of(ScheduleFreeState | HoldsIterate, state):
        if isinstance(own, ScheduleFreeState):
            params = _merged(lambda y, z, b1=own.b1: (y - (1.0 - b1) * z) / b1, params, own.z)
        else:
            params = _merged(lambda y, x: x, params, own.eval_params)
    return params


def scaled_by_role(
    scaled: Callable[[Params], Params], updates: Params, before: optax.OptState, after: optax.OptState
) -> tuple[Params, optax.OptState]:
    """Apply `optimizer.lr_scale`. A schedule-free method steps z, and the parameters take a share of that."""
    if states_of(HoldsIterate, after):
        raise Refusal("optimizer.lr_scale cannot reach the iterates in this method's state. Leave it unset.")
    factors, earlier = scaled(optax.tree.ones_like(updates)), iter(states_of(ScheduleFreeState, before))
    result = scaled(updates)

    def rescaled(new: Any) -> Any:
        nonlocal result
        if not isinstance(new, ScheduleFreeState):
            return new
        old = next(earlier)
        if not _is_like(new.z, updates):
            raise Refusal("optimizer.lr_scale cannot reach parameters that were flattened. Leave it unset.")
        extra = jax.tree.map(
            lambda z, was, factor: z if _is_masked(z) else (factor - 1) * (z - was),
            *(new.z, old.z, factors),
            is_leaf=_is_masked,
        )
        averaged = 1 - old.weight_sum / jnp.maximum(new.weight_sum, jnp.finfo(new.weight_sum.dtype).tiny)
        share = 1 - new.b1 * (1 - averaged)
        result = _merged(lambda _, more, update: update + share * more, result, extra, updates)
        return new._replace(z=optax.tree.add(new.z, extra))

    after = jax.tree.map(rescaled, after, is_leaf=lambda node: isinstance(node, ScheduleFreeState))
    return result, after


def _merged(function: Callable[..., Any], params: Params, held: Any, *more: Params) -> Params:
    """Apply `function` to each parameter that a state holds something for, and keep the others."""
    if not _is_like(held, params):
        flat, unravel = ravel_pytree(params)
        if getattr(held, "shape", None) != flat.shape:
            raise Refusal(
                "The optimizer reshapes its parameters, so the iterate to evaluate cannot be found."
            )
        held = unravel(held)  # as optax.flatten has them
    return jax.tree.map(
        lambda own, other, *rest: own if _is_masked(other) else function(own, other, *rest).astype(own.dtype),
        *(params, held, *more),
    )


def _is_like(held: Any, params: Params) -> bool:
    structure: Any = jax.tree.structure(held, _is_masked)
    return structure == jax.tree.structure(params)


def _is_masked(node: Any) -> bool:
    return isinstance(node, optax.MaskedNode)
