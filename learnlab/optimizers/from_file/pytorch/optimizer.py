"""A user's `torch.optim.Optimizer`, unmodified, or a function from parameters to one or several.

The compiled step only answers what PyTorch's loop asks: it leaves a gradient in the state, and moves nothing.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import optax
import torch
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Info, Optimizer, Params, Problem, Schedule, Tick, Unused
from learnlab.interfaces.optimizer import HostOptimizer
from learnlab.optimizers.from_file.arguments import USUAL_RATE, Signature, with_run_values
from learnlab.optimizers.from_file.pytorch import rehearsal
from learnlab.optimizers.from_file.pytorch.bridge import Bridge, Layout, TorchState
from learnlab.optimizers.from_file.pytorch.loop import Manner
from learnlab.optimizers.from_file.pytorch.recipe import Recipe
from learnlab.optimizers.from_file.pytorch.rehearsal import Rehearsal, Shapes
from learnlab.settings import Auto, Positive

_rehearsed: dict[Any, tuple[Manner, bool]] = {}


class TorchOptimizer(Optimizer, inherits=True):
    source: ClassVar[Callable[..., Any]]
    signature: ClassVar[Signature]

    scheduled = True
    scaled_by = "method"
    runs_on_host = True
    unused_settings = (
        Unused(
            ("schedule",),
            "the optimizer does not read its groups' lr",
            lambda self, *_: not self._follows_schedule,
        ),
    )

    lr: Positive | None
    zero_grad: bool | Auto = True  # auto leaves it out for an optimizer that keeps its momentum in .grad
    parameter_groups: Literal["roles"] | Auto = "roles"  # auto makes them only where they are needed
    unneeded: tuple[str, ...] = ()  # methods, and arguments of `step`, that the method is whole without
    _extra: dict[str, Any] = dataclasses.field(default_factory=dict)  # its other arguments
    _manner: Manner = Manner()
    _follows_schedule: bool = True

    @property
    def recipe(self) -> Recipe:
        own = {name: value for name, value in self._extra.items() if name in self.signature.defaults}
        added = {name: value for name, value in self._extra.items() if name not in own}
        if added.get("matrices", "all") not in ("all", "hidden"):
            raise Refusal(f"optimizer.matrices={added['matrices']} is not allowed: it is all or hidden.")
        adam_lr, hidden_only = added.get("adam_lr"), added.get("matrices") == "hidden"
        source = type(self).source
        return Recipe(source, self.signature, self.lr, own, self.role_factors, adam_lr, hidden_only)

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = replace(self, _extra=with_run_values(self._extra, problem, budget))
        pairs = zip(*map(jax.tree.leaves, (problem.roles(), problem.parameter_shapes())), strict=True)
        shapes = [(role.name, Layout.of(role, leaf.shape).shape) for role, leaf in pairs]
        dtype = torch.float64 if problem.precision == "float64" else torch.float32
        # A real number changes no loop, unless it is 0 or 1.
        kinds = jax.tree.map(lambda own: own in (0, 1) if isinstance(own, float) else own, self)
        if (key := (type(self), repr((kinds, shapes)), dtype)) not in _rehearsed:
            _rehearsed[key] = method._rehearse(shapes, dtype)
        manner, follows_schedule = _rehearsed[key]
        try:
            Rehearsal(method.recipe, shapes, dtype, manner).run(range(1))
        except Exception as error:  # as PyTorch's optimizers check their arguments
            raise rehearsal.refusal(method.recipe, error) from error
        return replace(
            method,
            zero_grad=manner.zero_grad and self.zero_grad,
            _manner=manner,
            _follows_schedule=follows_schedule,
        )

    def _rehearse(self, shapes: Shapes, dtype: torch.dtype) -> tuple[Manner, bool]:
        """Find its loop, and whether the schedule reaches it. Refuse it if it would not run as meant."""
        recipe = self.recipe
        manner = rehearsal.working_manner(recipe, shapes, dtype, self.parameter_groups == "roles")
        (tried := Rehearsal(recipe, shapes, dtype, manner)).run()
        zero_grad = not tried.keeps_gradients() if self.zero_grad == "auto" else self.zero_grad
        manner = manner._replace(zero_grad=zero_grad)
        rehearse = functools.partial(Rehearsal, recipe, shapes, dtype, manner)
        rehearsal.require_nothing_more(rehearse, recipe, self.unneeded)
        weights = rehearsal.require_exact_resume(rehearse, type(self).__name__)
        slower = rehearse().run(share=0.5)
        if not (follows_schedule := not rehearsal.are_equal(weights, slower)) and self.role_factors:
            raise Refusal(
                f"{type(self).__name__} does not read its groups' lr. Leave optimizer.lr_scale unset."
            )
        return manner, follows_schedule

    def init(self, problem: Problem, params: Params, key: Array) -> TorchState:
        wants_more = self._manner.create_graph or self._manner.own_backward
        wanted = jnp.int32(0) if wants_more else None
        return TorchState(params, optax.tree.zeros_like(params), jnp.zeros(()), wanted)

    def step(self, problem: Problem, state: TorchState, batch: Any, tick: Tick) -> tuple[TorchState, Info]:
        def gradient() -> tuple[Array, Params]:
            return problem.gradient(state.params, batch, tick.key)

        def hessian_product() -> tuple[Array, Params]:
            true = functools.partial(problem.with_true_gradient().gradient, batch=batch, key=tick.key)
            (loss, _), (_, product) = jax.jvp(true, (state.params,), (state.gradient,))
            return loss, product

        def loss_alone() -> tuple[Array, Params]:
            return problem.objective(state.params, batch, tick.key), state.gradient

        branches = gradient, hessian_product, loss_alone
        loss, answer = gradient() if state.wanted is None else jax.lax.switch(state.wanted, branches)
        peak = 1.0 if self.lr is None else self.lr
        share = jnp.asarray(tick.step_size(peak) / peak, state.share.dtype)
        lr = jnp.nan if self.lr is None else tick.step_size(peak)
        return state._replace(gradient=answer, share=share), Info(loss, lr, int(state.wanted is None))

    def params(self, state: TorchState) -> Params:
        return state.params

    def on_host(self, problem: Problem, state: TorchState, seed: int) -> HostOptimizer:
        return Bridge(self.recipe, self._manner, problem, state.params, seed)


def option_defaults(source: Callable[..., Any], signature: Signature) -> dict[str, Any]:
    """The keys of an optimizer's option: the source's arguments, and learnlab's own."""
    if signature.first == "model":
        raise Refusal(
            f"{source.__name__} takes a torch.nn.Module, to read its layers' names or hook its gradients, "
            "and learnlab gives it weights. If it can do with parameters and their roles, write a function "
            "(params, lr) that builds it."
        )
    defaults = signature.defaults | {"zero_grad": "auto", "parameter_groups": "auto", "unneeded": []}
    settings = {name: value for name, value in signature.defaults.items() if name != "lr"}
    recipe = Recipe(source, signature, signature.defaults["lr"], settings, {})

    def made(*shapes: tuple[str, tuple[int, ...]]) -> Rehearsal | None:
        """None unless it trains weights of these shapes."""
        try:
            manner = rehearsal.working_manner(recipe, shapes, torch.float32, False)
        except Refusal:  # any error of the user's own is raised again for the real model
            return None
        one = Rehearsal(recipe, shapes, torch.float32, manner)
        return None if rehearsal.are_equal(one.run(range(0)), one.run()) else one

    matrix, vector = ("hidden", (4, 4)), ("vector", (4,))
    if not isinstance(source, type) or not settings.keys().isdisjoint(("matrices", "adam_lr")):
        return defaults
    # One that fails on a vector, as Muon does, gets the hidden matrices.
    if not (whole := made(matrix, vector)):
        return defaults | ({"matrices": "hidden", "adam_lr": USUAL_RATE} if made(matrix) else {})
    if signature.rate is None and (groups := whole.loop.groups):  # its learning rates are its groups' own
        return defaults | dict(zip(("lr", "adam_lr"), (float(group["lr"]) for group in groups), strict=False))
    return defaults
