"""Any optimizer of optax or optax.contrib, by the name of its factory."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal, suggest, unknown_key
from learnlab.interfaces import Budget, Params, Problem, Role, Scalar, Schedule, State
from learnlab.optimizers.adapter import Adapter, Untraced, reseeded, state_field, untraced
from learnlab.optimizers.preconditioned.lbfgs import require_true_gradient
from learnlab.optimizers.weight_decay import decay_mask
from learnlab.schedules import Constant

_RATES = ("learning_rate", "max_learning_rate")
_EXCLUDED = {
    "dpsgd": "needs each example's gradient, and learnlab does not account for privacy",
    "schedule_free": "wraps another optimizer. Use schedule_free_adamw or schedule_free_sgd",
    "mechanize": "wraps another optimizer. Write that pair as an optimizer of your own",
    "lookahead": "wraps another optimizer. Write that pair as an optimizer of your own",
    "sam": "wraps other optimizers. Use optimizer=sam, or regularizer=sam",
}
# `lr=auto`, where optax gives no default or one that fails on a network. Any other without one gets Adam's.
_ADAMS_RATE = 0.001
_USUAL_RATES = {
    **dict.fromkeys(("adadelta", "lars", "lbfgs"), 1.0),
    **dict.fromkeys(("adagrad", "noisy_sgd", "optimistic_gradient_descent", "sgd"), 0.1),
    **dict.fromkeys(("adafactor", "fromage", "lamb", "madgrad", "muon", "novograd", "sm3"), 0.01),
    **dict.fromkeys(("lion", "simplified_ademamix"), 0.0003),
}
# With optax's own eps, ACProp divides a rare gradient by nearly zero, and diverges on a ReLU network.
_USUAL_ARGS = {"acprop": {"eps": 1e-3}}
# These find their own step sizes, or one for each layer or weight, and do not say what they were.
_UNTOLD_STEPS = {"adadelta", "adafactor", "cocob", "dog", "dowg", "fromage", "lamb", "lars", "momo"}
_UNTOLD_STEPS |= {"momo_adam", "polyak_sgd", "rprop"}
# These keep their first learning rate in their state, or ignore later ones, so a schedule would not work.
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


def usual_rate(name: str) -> float:
    """What `optimizer.lr=auto` means for this optimizer."""
    own = next(iter(inspect.signature(factories()[name]).parameters.values())).default
    return _USUAL_RATES.get(name, own if isinstance(own, float) else _ADAMS_RATE)


class ByName(Adapter, inherits=True):
    name: str
    args: dict[str, Any]
    spare_vectors: bool = False

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        if self.name in _EXCLUDED:
            raise Refusal(f"optimizer.name={self.name} {_EXCLUDED[self.name]}.")
        if self.name not in factories():
            raise Refusal(
                f"optimizer.name={self.name} is not an optax optimizer that learnlab can run. "
                + suggest(self.name, factories())
            )
        if self.lr == "auto":
            return replace(self, lr=usual_rate(self.name)).prepare(problem, budget, schedule)
        if self.name == "lbfgs":
            require_true_gradient(problem, "optimizer.name=lbfgs")
        if self.spare_vectors and not self._mask_argument:
            raise Refusal(
                f"optax's {self.name} has no weight decay to mask. Leave optimizer.spare_vectors unset."
            )
        if self.name in _UNSCHEDULED and not isinstance(schedule, Constant):
            raise Refusal(
                f"optimizer.name={self.name} sets its own learning rate schedule. Leave schedule=constant."
            )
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
                args[name] = untraced(value)
        return replace(self, args=args)

    def _rehearse(self, traced: dict[str, float]) -> None:
        """Trace one update of a small matrix, with only the arguments in `traced` abstract."""

        def once(traced: dict[str, Any], params: Array) -> Any:
            method = replace(self, args=self.args | traced, _roles=Role.from_shape(params.shape))
            made = optax.with_extra_args_support(method.transformation(self.lr))
            extras = self.extras(params.sum(), params, jnp.sum)
            return made.update(params, made.init(params), params, **extras)

        if self.args:
            jax.eval_shape(once, traced, jax.ShapeDtypeStruct((2, 2), jnp.float32))

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        args = Untraced.restored(_USUAL_ARGS.get(self.name, {}) | self.args)
        factory = factories()[self.name]
        if "key" in inspect.signature(factory).parameters:
            args.setdefault("key", 0)
        if self.spare_vectors and self._mask_argument:
            args[self._mask_argument] = decay_mask(self.spare_vectors, self.roles)
        return factory(lr, **args)

    @property
    def _mask_argument(self) -> str | None:
        accepted = inspect.signature(factories()[self.name]).parameters
        return next((name for name in ("mask", "weight_decay_mask") if name in accepted), None)

    def logged_step_size(self, lr: Scalar, before: optax.OptState, after: optax.OptState) -> Scalar:
        if self.name in ("prodigy", "dadapt_adamw"):
            return lr * state_field(before, "estim_lr")
        if self.name == "lbfgs":
            return lr * state_field(after, "learning_rate", default=1.0)
        return math.nan if self.name in _UNTOLD_STEPS or self.args.get("warmup_steps") else lr

    def init(self, problem: Problem, params: Params, key: Array) -> State:
        state = super().init(problem, params, key)
        return state if "key" in self.args else reseeded(state, key)

    def extras(self, loss: Array, gradient: Params, objective: Callable[[Params], Array]) -> dict[str, Any]:
        return {"obj_fn": objective} if self.name == "sophia" else super().extras(loss, gradient, objective)
