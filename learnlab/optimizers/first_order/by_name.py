"""Any optimizer of optax or optax.contrib, by the name of its factory."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal, suggest, unknown_key
from learnlab.interfaces import Budget, Params, Problem, Scalar, Schedule, State, Tick
from learnlab.optimizers.adapter import Adapter
from learnlab.schedules import Constant
from learnlab.settings import Component, Positive

_RATES = ("learning_rate", "max_learning_rate")
# These two need more than a batch's gradient: one for each example, and another optimizer.
_EXCLUDED = {"dpsgd", "schedule_free"}
# These keep their first rate in their state, or ignore later ones, so a schedule would not act as stated.
_UNSCHEDULED = {"rprop", "schedule_free_adamw", "schedule_free_sgd"}


@functools.cache
def factories() -> dict[str, Callable[..., optax.GradientTransformation]]:
    return {
        name: factory
        for module in (optax.contrib, optax)
        for name, factory in vars(module).items()
        if inspect.isfunction(factory)
        and not name.startswith(("_", "scale_by"))
        and name not in _EXCLUDED
        and next(iter(inspect.signature(factory).parameters), None) in _RATES
    }


class _Fixed(Component):
    """A float that optax inspects while it builds the optimizer, held as text so that it is not traced."""

    text: str


class ByName(Adapter):
    name: str
    lr: Positive
    args: dict[str, Any]

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        if self.name not in factories():
            raise Refusal(
                f"optimizer.name={self.name} is not an optax optimizer that learnlab can run. "
                + suggest(self.name, factories())
            )
        if self.name in _UNSCHEDULED and not isinstance(schedule, Constant):
            raise Refusal(f"optimizer.name={self.name} sets its own step sizes. Leave schedule=constant.")
        _, *accepted = inspect.signature(factories()[self.name]).parameters
        if unknown := sorted(self.args.keys() - accepted):
            raise Refusal(
                unknown_key(f"optimizer.args.{unknown[0]}", [f"optimizer.args.{a}" for a in accepted])
            )
        try:
            self._rehearse({})
        except Exception as error:  # optax checks its arguments with errors of every kind
            raise Refusal(
                f"optax's {self.name} does not accept optimizer.args={self.args}: {error}"
            ) from error
        args = dict(self.args)
        for name, value in self.args.items():
            try:
                if isinstance(value, float):
                    self._rehearse({name: value})
            except jax.errors.JAXTypeError:
                args[name] = _Fixed(text=repr(value))
        return replace(self, args=args)

    def _rehearse(self, traced: dict[str, float]) -> None:
        """Trace one update of a small matrix, with only the arguments in `traced` abstract."""

        def once(traced: dict[str, Any], params: Array) -> Any:
            method = replace(self, args=self.args | traced)
            made = optax.with_extra_args_support(method.transformation(self.lr))
            extras = self.extras(params.sum(), params, jnp.sum)
            return made.update(params, made.init(params), params, **extras)

        if self.args:
            jax.eval_shape(once, traced, jax.ShapeDtypeStruct((2, 2), jnp.float32))

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        args = {
            name: float(value.text) if isinstance(value, _Fixed) else value
            for name, value in self.args.items()
        }
        factory = factories()[self.name]
        if "key" in inspect.signature(factory).parameters:
            args.setdefault("key", 0)
        return factory(lr, **args)

    def init(self, problem: Problem, params: Params, key: Array) -> State:
        # A random optimizer keeps a key in its state, and that key should follow the run's seed.
        def reseed(leaf: Any) -> Any:
            return key if jnp.issubdtype(jnp.asarray(leaf).dtype, jax.dtypes.prng_key) else leaf

        state = super().init(problem, params, key)
        return state if "key" in self.args else jax.tree.map(reseed, state)

    def extras(self, loss: Array, gradient: Params, objective: Callable[[Params], Array]) -> dict[str, Any]:
        return {"obj_fn": objective} if self.name == "sophia" else super().extras(loss, gradient, objective)

    def gradients(self, inner: optax.OptState, tick: Tick) -> int | Array:
        # Each trial point of a line search costs a gradient, and a Hessian-vector product two.
        if self.name == "sophia":
            interval = self.args.get("update_interval", _default("sophia", "update_interval"))
            return 1 + 2 * (tick.step % interval == 0)
        return 1 + optax.tree.get(inner, "num_linesearch_steps", default=0)


def _default(name: str, argument: str) -> Any:
    return inspect.signature(factories()[name]).parameters[argument].default
