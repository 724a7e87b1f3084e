"""What a trial will cost, read from its traced step before anything is compiled or allocated."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Var, jaxprs_in_params

from learnlab.engine.cost import fixed_cost
from learnlab.engine.device import computing_in
from learnlab.engine.step import Carry, StepFunctions, tick_at
from learnlab.engine.trial import Signature
from learnlab.interfaces.gradients import SHAPING

_REARRANGING = ("reshape", "transpose", "squeeze", "broadcast_in_dim", "convert_element_type")
_QUICK_ORDER = jax.lax.conv_dimension_numbers((1,) * 4, (1,) * 4, ("NHWC", "HWIO", "NHWC"))


class Profile(NamedTuple):
    arguments: tuple[Any, ...]  # see StepFunctions.step_arguments
    data_bytes: int
    state_bytes: int
    step_bytes: int  # of all a step's intermediate values; fusion and reuse make the true need smaller
    least_step_bytes: int  # see `_least_bytes`
    convolves: bool
    # XLA's CPU backend puts a convolution's axes in its quick order only outside loops. Inside one, any
    # other order is 8 to 23 times slower.
    slow_in_loops: bool
    shapes_gradient: bool  # whether the step asks the problem for a gradient, and the problem shapes it

    @property
    def state(self) -> Any:
        return self.arguments[2][0]


@functools.lru_cache(maxsize=128)
def profile(signature: Signature) -> Profile:
    functions = StepFunctions(signature)
    with computing_in(signature.precision):
        arguments = functions.step_arguments()
        step = jax.make_jaxpr(functions.train_step)(*arguments).jaxpr
    orders = {
        e.params["dimension_numbers"] for e in _equations(step) if e.primitive.name == "conv_general_dilated"
    }
    return Profile(
        arguments=arguments,
        data_bytes=_bytes(signature.arrays),
        state_bytes=_bytes(arguments[2]),
        step_bytes=_intermediate_bytes(step),
        least_step_bytes=_least_bytes(step),
        convolves=bool(orders),
        slow_in_loops=bool(orders - {_QUICK_ORDER}),
        shapes_gradient=any(SHAPING in str(e.source_info.name_stack) for e in _equations(step)),
    )


@functools.lru_cache(maxsize=128)
def gradient_cost(signature: Signature) -> float | None:
    """What one gradient of a batch costs, in plain ones. None if a regularizer decides that at run time."""
    functions = StepFunctions(signature)
    problem = signature.join(signature.arrays, signature.traced).problem
    if not any(one.acts_on_examples or one.fills("change_gradient") for one in problem.regularizers):
        return 1.0

    def gradient(arrays: Any, traced: Any, carry: Carry, rows: Any, step: Any, _: Any) -> Any:
        parts = functions.parts(arrays, traced, carry[0])
        batch, key = parts.problem.batch(jax.tree.map(lambda chunk: chunk[0], rows)), tick_at(parts, step).key
        return parts.problem.gradient(parts.optimizer.params(carry[0].optimizer), batch, key)

    with computing_in(signature.precision):
        cost = fixed_cost(jax.make_jaxpr(gradient)(*functions.step_arguments()).jaxpr)
    return cost and cost / (signature.batch_size or problem.size or 1)


@functools.lru_cache(maxsize=128)
def optimizer_bytes(signature: Signature) -> int:
    """What the optimizer's state holds besides the parameters."""
    state = profile(signature).state

    def params(traced: Any, own: Any) -> Any:
        return signature.join(signature.arrays, traced).optimizer.params(own)

    with computing_in(signature.precision):
        return _bytes(state.optimizer) - _bytes(jax.eval_shape(params, signature.traced, state.optimizer))


@functools.lru_cache(maxsize=128)
def evaluation_bytes(signature: Signature) -> int:
    """Like `step_bytes`, for an evaluation."""
    costs = profile(signature)
    with computing_in(signature.precision):
        return _intermediate_bytes(
            jax.make_jaxpr(StepFunctions(signature).measure)(*costs.arguments[:2], costs.state).jaxpr
        )


def _intermediate_bytes(jaxpr: Any) -> int:
    return _bytes([variable.aval for equation in _equations(jaxpr) for variable in equation.outvars])


def _least_bytes(jaxpr: Any) -> int:
    """An underestimate of a step's memory: the most that it holds at once of the values that fusion keeps.

    Those are the operands and results of matrix multiplications, such as attention's logits, and the
    exponentials that a softmax saves for its gradient.
    """
    sources: dict[Any, Any] = {}  # of the values that only rearrange another, and so may share its memory
    first, last, inner = dict[Any, int](), dict[Any, int](), 0
    for number, equation in enumerate(jaxpr.eqns):
        name, inner = (
            equation.primitive.name,
            max([inner, *map(_least_bytes, jaxprs_in_params(equation.params))]),
        )
        operands = [sources.get(value, value) for value in equation.invars if isinstance(value, Var)]
        if name in _REARRANGING and operands:
            sources[equation.outvars[0]] = operands[0]
        for value in {"dot_general": (*operands, *equation.outvars), "exp": equation.outvars}.get(name, ()):
            first.setdefault(value, number)
        last |= dict.fromkeys((*operands, *equation.outvars), number)
    changes = np.zeros(len(jaxpr.eqns) + 1, object)
    for value in first.keys() - {*jaxpr.invars, *jaxpr.constvars}:
        changes[first[value]] += _bytes(value.aval)
        changes[last[value] + 1] -= _bytes(value.aval)
    return max(inner, changes.cumsum().max())


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        for body in inner:
            yield from _equations(body)
        if not inner:
            yield equation


def _bytes(shapes: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes) if hasattr(leaf, "dtype"))
