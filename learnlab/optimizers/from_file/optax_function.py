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

from learnlab.contracts.roles import role_names
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Params, Problem, Scalar, Schedule
from learnlab.optimizers.adapter import Adapter, Untraced, reseeded, untraced
from learnlab.optimizers.from_file.arguments import Signature
from learnlab.settings import Positive


class _Manner(NamedTuple):
    """How a function uses its arguments."""

    inspected: frozenset[str]
    follows_rate: bool  # whether an update depends on the learning rate that it was made with


_manners: dict[Any, _Manner] = {}


class OptaxFunction(Adapter):
    source: ClassVar[Callable[..., Any]]
    signature: ClassVar[Signature]

    lr: Positive
    _extra: dict[str, Any] = dataclasses.field(default_factory=dict)  # its other arguments
    _peak: Untraced | None = None  # the learning rate, if the function inspects it
    _follows_rate: bool = True

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        params, roles = problem.parameter_shapes(), problem.roles()
        fixed = {name: value for name, value in self._extra.items() if not isinstance(value, float)}
        key = type(self), repr((fixed, params, roles))
        if key not in _manners:
            _manners[key] = replace(self, _roles=roles)._manner(params)
        inspected, follows_rate = _manners[key]
        return replace(
            self,
            _extra={name: untraced(own) if name in inspected else own for name, own in self._extra.items()},
            _peak=untraced(self.lr) if "lr" in inspected else None,
            _follows_rate=follows_rate,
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
        return made if self._follows_rate else optax.chain(made, optax.scale(lr / rate))

    def init(self, problem: Problem, params: Params, key: Array) -> Any:
        return reseeded(super().init(problem, params, key), key)

    def _manner(self, params: Params) -> _Manner:
        """Trace an update with all floats abstract, and if that fails, with each in turn."""
        values = {"lr": self.lr} | self._extra
        floats = {name: own for name, own in values.items() if any(map(_is_float, jax.tree.leaves(own)))}
        self._trace({}, params)  # an error of the user's own is raised here
        inspected = frozenset[str]()
        if self._fails(floats, params):
            inspected = frozenset(name for name in floats if self._fails({name: floats[name]}, params))
        if "lr" in inspected:
            return _Manner(inspected, False)
        jaxpr = self._trace({"lr": self.lr}, params)
        return _Manner(inspected, dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][0])

    def _fails(self, traced: dict[str, Any], params: Params) -> bool:
        try:
            self._trace(traced, params)
        except Exception:  # with plain numbers it has just worked
            return True
        return False

    def _trace(self, traced: dict[str, Any], params: Params) -> Any:
        def made(traced: dict[str, Any]) -> optax.GradientTransformationExtraArgs:
            method = replace(
                self, _extra=self._extra | {name: own for name, own in traced.items() if name != "lr"}
            )
            return optax.with_extra_args_support(method.transformation(traced.get("lr", self.lr)))

        def updates(traced: dict[str, Any], params: Params, state: Any) -> Params:
            extras = self.extras(jnp.zeros(()), params, functools.partial(optax.tree.norm, squared=True))
            return made(traced).update(params, state, params, **extras)[0]

        state = jax.eval_shape(lambda traced, params: made(traced).init(params), traced, params)
        return jax.make_jaxpr(updates)(traced, params, state).jaxpr


def _is_float(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)
