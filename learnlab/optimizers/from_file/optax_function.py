"""A user's function that returns an optax transformation.

It is called inside each step, with that step's learning rate. Its floats are traced, so that a sweep compiles
once, unless the function inspects one as a Python number. If it inspects its learning rate, or keeps the
first one in its state, the schedule multiplies its updates instead.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from learnlab.errors import Refusal, described
from learnlab.interfaces import Budget, Params, Problem, Scalar, Schedule
from learnlab.interfaces.roles import role_names
from learnlab.optimizers.adapter import Adapter, Untraced, reseeded, untraced
from learnlab.optimizers.from_file.arguments import Signature, with_run_values
from learnlab.optimizers.iterates import HoldsIterate, SlowWeights, states_of, with_slow_weights
from learnlab.optimizers.preconditioned.lbfgs import require_true_gradient
from learnlab.schedules import Constant
from learnlab.settings import Positive


class _Manner(NamedTuple):
    """How a function uses its arguments."""

    inspected: frozenset[str]
    follows_rate: bool  # whether an update depends on the learning rate that it was made with
    extras: tuple[str, ...]  # what its `update` takes beside the gradient
    state: optax.OptState  # its shapes


_LINE_SEARCHES = optax.ScaleByZoomLinesearchState, optax.ScaleByBacktrackingLinesearchState
# Some transformations refuse an argument that they do not know, so these are tried in turn.
_EXTRAS = (("value", "grad", "value_fn"), ("value", "obj_fn"), ("obj_fn",), ("grad_fn",), ("value",), ())
_manners: dict[Any, _Manner] = {}


class OptaxFunction(Adapter, inherits=True):
    source: ClassVar[Callable[..., Any]]
    signature: ClassVar[Signature]

    lr: Positive
    _extra: dict[str, Any] = dataclasses.field(default_factory=dict)  # its other arguments
    _peak: Untraced | None = None  # the learning rate, if the function inspects it
    _follows_rate: bool = True
    _is_lookahead: bool = False
    _extras: tuple[str, ...] = ()

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = replace(self, _extra=with_run_values(self._extra, problem, budget))
        name = type(self).__name__
        params, roles = problem.parameter_shapes(), problem.roles()
        fixed = {key: value for key, value in method._extra.items() if not isinstance(value, float)}
        if (key := (type(self), repr((fixed, params, roles)))) not in _manners:
            try:
                _manners[key] = replace(method, _roles=roles)._manner(params)
            except Refusal:
                raise
            except Exception as error:
                raise Refusal(f"The optimizer {name} fails on this model: {described(error)}") from error
        inspected, follows_rate, extras, state = _manners[key]
        if searches_line := bool(states_of(_LINE_SEARCHES, state)):
            require_true_gradient(problem, f"The optimizer {name}")
        holds_iterates = states_of(HoldsIterate, state)
        if self.role_factors and (searches_line or holds_iterates):
            raise Refusal(f"Multiplying its updates would break {name}. Leave optimizer.lr_scale unset.")
        if holds_iterates and not follows_rate and not isinstance(schedule, Constant):
            raise Refusal(
                f"No schedule can reach the iterates in the state of {name}. Set schedule=constant."
            )
        return replace(
            method,
            _extra={key: untraced(own) if key in inspected else own for key, own in method._extra.items()},
            _peak=untraced(self.lr) if "lr" in inspected else None,
            _follows_rate=follows_rate,
            _extras=extras,
            _is_lookahead=bool(states_of(SlowWeights, state)),
        )

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        settings = Untraced.restored(self._extra)
        settings |= {"roles": role_names(self.roles)} if self.signature.takes_roles else {}
        rate = lr if self._follows_rate else Untraced.restored(self._peak) or self.lr
        made = self.signature.call(type(self).source, rate, settings)
        if not (callable(getattr(made, "init", None)) and callable(getattr(made, "update", None))):
            raise Refusal(
                f"The optimizer {type(self).__name__} returns {type(made).__name__}, not an optax "
                "transformation."
            )
        made = with_slow_weights(made) if self._is_lookahead else made
        return made if self._follows_rate else optax.chain(made, optax.scale(lr / rate))

    def init(self, problem: Problem, params: Params, key: Array) -> Any:
        return reseeded(super().init(problem, params, key), key)

    def extras(self, loss: Array, gradient: Params, objective: Callable[[Params], Array]) -> dict[str, Any]:
        known = super().extras(loss, gradient, objective)
        known["obj_fn"] = objective  # Sophia's
        known["grad_fn"] = lambda params, _: jax.grad(objective)(params)  # SAM's
        return {name: known[name] for name in self._extras}

    def _manner(self, params: Params) -> _Manner:
        """Trace an update with all floats abstract, and if that fails, with each in turn."""
        state = jax.eval_shape(self.transformation(self.lr).init, params)
        if states_of(optax.LookaheadState, state) and not self._is_lookahead:
            return replace(self, _is_lookahead=True)._manner(params)
        if states_of(optax.contrib.DifferentiallyPrivateAggregateState, state):
            raise Refusal(
                f"The optimizer {type(self).__name__} needs each example's gradient, and is given a batch's."
            )
        methods = [replace(self, _extras=extras) for extras in _EXTRAS]
        method = next((one for one in methods if not one._fails({}, params)), None)
        if method is None:
            method = methods[0]
            method._trace({}, params)  # raises the user's own error
        values = {"lr": self.lr} | self._extra
        floats = {name: own for name, own in values.items() if any(map(_is_float, jax.tree.leaves(own)))}
        inspected = frozenset[str]()
        if method._fails(floats, params):
            inspected = frozenset(name for name in floats if method._fails({name: floats[name]}, params))
        if "lr" in inspected:
            return _Manner(inspected, False, method._extras, state)
        jaxpr = method._trace({"lr": self.lr}, params)
        return _Manner(inspected, dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][0], method._extras, state)

    def _fails(self, traced: dict[str, Any], params: Params) -> bool:
        try:
            self._trace(traced, params)
        except Exception:  # the caller tries another way
            return True
        return False

    def _trace(self, traced: dict[str, Any], params: Params) -> Any:
        def made(traced: dict[str, Any]) -> optax.GradientTransformationExtraArgs:
            others = {name: own for name, own in traced.items() if name != "lr"}
            method = replace(self, _extra=self._extra | others)
            return optax.with_extra_args_support(method.transformation(traced.get("lr", self.lr)))

        def updates(traced: dict[str, Any], params: Params, state: Any) -> Params:
            extras = self.extras(jnp.zeros(()), params, functools.partial(optax.tree.norm, squared=True))
            return made(traced).update(params, state, params, **extras)[0]

        state = jax.eval_shape(lambda traced, params: made(traced).init(params), traced, params)
        return jax.make_jaxpr(updates)(traced, params, state).jaxpr


def _is_float(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)
