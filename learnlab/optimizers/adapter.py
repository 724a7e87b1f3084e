"""The one adapter through which optax's optimizers run."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from learnlab.interfaces import Info, Params, Problem, Roles, Scalar, Tick
from learnlab.optimizers.auto_rate import AutoRate


class AdapterState(NamedTuple):
    params: Params
    inner: optax.OptState


class Adapter(AutoRate):
    """The transformation is built inside each step, so its real-valued settings and rate are traced."""

    scheduled = True

    _roles: Roles = None

    @property
    def roles(self) -> Roles:
        """In `transformation`: a pytree like the parameters, with the `Role` of each."""
        return self._roles

    @abstractmethod
    def transformation(self, lr: Scalar) -> optax.GradientTransformation: ...

    def step_size(self, tick: Tick) -> Scalar:
        return tick.step_size(self.lr)

    def extras(self, loss: Array, gradient: Params, objective: Callable[[Params], Array]) -> dict[str, Any]:
        """What optax's line searches and Polyak steps take besides the gradient."""
        return {"value": loss, "grad": gradient, "value_fn": objective}

    def gradients(self, inner: optax.OptState, tick: Tick) -> int | Array:
        """How many gradients the step that led to this state evaluated."""
        return 1

    def logged_step_size(self, lr: Scalar, before: optax.OptState, after: optax.OptState) -> Scalar:
        """The size of the step between these states, for a method that does not simply take `lr`."""
        return lr

    def init(self, problem: Problem, params: Params, key: Array) -> AdapterState:
        params = problem.project(params)
        return AdapterState(params, self._transformation(problem, self.lr).init(params))

    def step(
        self, problem: Problem, state: AdapterState, batch: Any, tick: Tick
    ) -> tuple[AdapterState, Info]:
        def objective(params: Params) -> Array:
            return problem.with_true_gradient().objective(params, batch, tick.key)

        lr = self.step_size(tick)
        loss, gradient = problem.gradient(state.params, batch, tick.key)
        updates, inner = optax.with_extra_args_support(self._transformation(problem, lr)).update(
            gradient, state.inner, state.params, **self.extras(loss, gradient, objective)
        )
        # Some optimizers widen their own scalars, and a compiled loop needs them unchanged.
        inner = jax.tree.map(
            lambda new, old: new if new.dtype == old.dtype else new.astype(old.dtype), inner, state.inner
        )
        params = problem.project(optax.apply_updates(state.params, updates))
        step_size = self.logged_step_size(lr, state.inner, inner)
        return AdapterState(params, inner), Info(loss, step_size, self.gradients(inner, tick))

    def params(self, state: AdapterState) -> Params:
        if isinstance(state.inner, optax.contrib.ScheduleFreeState):
            return optax.contrib.schedule_free_eval_params(state.inner, state.params)
        return state.params

    def _transformation(self, problem: Problem, lr: Scalar) -> optax.GradientTransformation:
        return replace(self, _roles=problem.roles()).transformation(lr)
