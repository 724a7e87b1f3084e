"""The one adapter through which optax's optimizers run."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Info, Params, Problem, Roles, Scalar, Tick
from learnlab.optimizers.auto_rate import AutoRate
from learnlab.optimizers.iterates import evaluation_iterate, scaled_by_role
from learnlab.settings import Component


class Untraced(Component):
    """A float that is inspected while a transformation is built, held as text so that it is not traced."""

    text: str

    @staticmethod
    def restored(tree: Any) -> Any:
        """The inverse of `untraced`."""
        return jax.tree.map(
            lambda leaf: float(leaf.text) if isinstance(leaf, Untraced) else leaf,
            tree,
            is_leaf=lambda node: isinstance(node, Untraced),
        )


def untraced(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: Untraced(text=repr(leaf)) if isinstance(leaf, float) else leaf, tree)


def reseeded(state: Any, key: Array) -> Any:
    """A random optimizer keeps a key in its state, and that key should follow the run's seed."""

    def reseed(leaf: Any) -> Any:
        is_key = jnp.issubdtype(jnp.asarray(leaf).dtype, jax.dtypes.prng_key)
        return key if is_key and not leaf.shape else leaf

    return jax.tree.map(reseed, state)


class AdapterState(NamedTuple):
    params: Params
    inner: optax.OptState


class Adapter(AutoRate, inherits=True):
    """The transformation is built inside each step, so its real-valued hyperparameters are traced."""

    scheduled = True
    scaled_by = "method"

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

    def logged_step_size(self, lr: Scalar, before: optax.OptState, after: optax.OptState) -> Scalar:
        """The size of the step between these states, for a method that does not simply take `lr`."""
        return lr

    def init(self, problem: Problem, params: Params, key: Array) -> AdapterState:
        params = problem.project(params)
        inner = self._transformation(problem, self.lr).init(params)
        return AdapterState(params, inner)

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
        if self.role_factors:
            updates, inner = scaled_by_role(
                functools.partial(self.scaled, problem), updates, state.inner, inner
            )
        params = problem.project(optax.apply_updates(state.params, updates))
        step_size = self.logged_step_size(lr, state.inner, inner)
        return AdapterState(params, inner), Info(loss, step_size)

    def params(self, state: AdapterState) -> Params:
        return evaluation_iterate(state.inner, state.params)

    def _transformation(self, problem: Problem, lr: Scalar) -> optax.GradientTransformation:
        return replace(self, _roles=problem.roles()).transformation(lr)


def state_field(state: optax.OptState, name: str, default: Any = None) -> Any:
    """Read a field of an optax state. The state's copies of a layer with the same name are passed over."""
    return optax.tree.get(
        state, name, default, lambda path, _: not isinstance(path[-1], jax.tree_util.DictKey)
    )
