"""Counts the passes through the model that traced code makes, from the marks of `interfaces.passes`.

A pass whose result is never used costs nothing. Where the number of passes is decided at run time, as in a
line search, the loops and branches around them are rebuilt to carry a counter.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var, jaxpr_as_fun, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from learnlab.interfaces import Scalar
from learnlab.interfaces.passes import PASSES_PER_GRADIENT, mark

T = TypeVar("T")
Counted = tuple[list[Any], Scalar]  # some results, and the forward passes of one example that they cost


def counted(function: Callable[[], T]) -> tuple[T, Scalar]:
    """Call `function` in traced code. Returns its result, and its cost in gradients of one example."""
    if jax.config.values["jax_disable_jit"]:  # train.debug wants the function's own lines
        return function(), 0.0
    inlined = jax.jit(function, inline=True)
    if (passes := _fixed_passes(_live(inlined.trace().jaxpr.jaxpr))) is not None:
        return inlined(), passes / PASSES_PER_GRADIENT
    closed, shapes = jax.make_jaxpr(inlined, return_shape=True)()
    results, total = _evaluated(closed)
    return jax.tree.unflatten(jax.tree.structure(shapes), results), total / PASSES_PER_GRADIENT


def fixed_cost(jaxpr: Jaxpr) -> float | None:
    """The cost of a traced function in gradients of one example. None if it is decided at run time."""
    passes = _fixed_passes(_live(jaxpr))
    return passes and passes / PASSES_PER_GRADIENT


def _live(jaxpr: Jaxpr) -> Jaxpr:
    return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0]


def _fixed_passes(jaxpr: Jaxpr) -> float | None:
    each = list(map(_fixed_passes_of, jaxpr.eqns))
    return None if None in each else sum(filter(None, each))


def _fixed_passes_of(equation: JaxprEqn) -> float | None:
    if equation.primitive is mark:
        return equation.params["cost"]
    bodies = {_fixed_passes(body) for body in jaxprs_in_params(equation.params)} or {0.0}
    if len(bodies) > 1 or (equation.primitive.name == "while" and bodies != {0}):
        return None
    passes = bodies.pop()
    return passes and passes * (equation.params["length"] if equation.primitive.name == "scan" else 1)


def _evaluated(closed: ClosedJaxpr, *arguments: Any) -> Counted:
    jaxpr, total = _live(closed.jaxpr), jnp.zeros((), jnp.float32)
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*closed.consts, *arguments), strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [values[atom] if isinstance(atom, Var) else atom.val for atom in atoms]

    for equation in jaxpr.eqns:
        passes: Any = _fixed_passes_of(equation)
        if passes is None:
            rebuild = _REBUILDERS.get(equation.primitive.name, _call)
            results, passes = rebuild(equation.params, read(equation.invars))
        else:
            inputs = list(dict.fromkeys(atom for atom in equation.invars if isinstance(atom, Var)))
            alone = jaxpr.replace(constvars=[], invars=inputs, outvars=equation.outvars, eqns=[equation])
            results = jaxpr_as_fun(ClosedJaxpr(alone, []))(*read(inputs))
        values |= zip(equation.outvars, results, strict=True)
        total = total if isinstance(passes, int | float) and not passes else total + passes
    return read(jaxpr.outvars), total


def _while(params: dict[str, Any], operands: list[Any]) -> Counted:
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    condition = functools.partial(_evaluated, params["cond_jaxpr"], *operands[:first])

    def turn(carry: Counted) -> Counted:
        values, passes = _evaluated(params["body_jaxpr"], *operands[first:second], *carry[0])
        return values, carry[1] + passes + condition(*values)[1]

    start = operands[second:], condition(*operands[second:])[1]
    return jax.lax.while_loop(lambda carry: condition(*carry[0])[0][0], turn, start)


def _scan(params: dict[str, Any], operands: list[Any]) -> Counted:
    first, carried = params["num_consts"], params["num_carry"]

    def turn(carry: list[Any], row: list[Any]) -> Any:
        values, passes = _evaluated(params["jaxpr"], *operands[:first], *carry, *row)
        return values[:carried], (values[carried:], passes)

    start, rows = operands[first : first + carried], operands[first + carried :]
    scanned: Any = jax.lax.scan(turn, start, rows, params["length"], params["reverse"])
    carry, (stacked, passes) = scanned
    return [*carry, *stacked], jnp.sum(passes)


def _cond(params: dict[str, Any], operands: list[Any]) -> Counted:
    branches = [functools.partial(_evaluated, branch) for branch in params["branches"]]
    return jax.lax.switch(operands[0], branches, *operands[1:])


def _call(params: dict[str, Any], operands: list[Any]) -> Counted:
    """jit, rematerialization and custom derivatives, which have all been differentiated by now."""
    body = params.get("jaxpr") or params["call_jaxpr"]
    return _evaluated(body if isinstance(body, ClosedJaxpr) else ClosedJaxpr(body, []), *operands)


_REBUILDERS = {"while": _while, "scan": _scan, "cond": _cond}
