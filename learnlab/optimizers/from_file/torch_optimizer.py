"""A user's `torch.optim.Optimizer`, unmodified, or a function from parameter groups to one or several.

The compiled step takes the gradient and leaves it in the state. The host then passes it to PyTorch through
DLPack, calls `step`, and passes the weights back. PyTorch sees its own layouts: (out, in) for a linear layer,
(out, in, *window) for a convolution, and (tokens, width) for an embedding. Each role is a parameter group.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from jax import Array

from learnlab.contracts.optimizer import HostOptimizer
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Info, Optimizer, Params, Problem, Role, Schedule, Tick
from learnlab.optimizers.from_file import torch_state
from learnlab.optimizers.from_file.arguments import USUAL_RATE, Signature
from learnlab.settings import Positive

ADAM_BETAS, ADAM_EPS = (0.9, 0.95), 1e-10  # for what a method of matrices leaves, as in optimizer=muon
_OWN_KEYS = ("matrices", "adam_lr")


class TorchState(NamedTuple):
    params: Params
    gradient: Params
    share: Array  # of the peak learning rate, at the step that took the gradient


class TorchOptimizer(Optimizer):
    source: ClassVar[Callable[..., Any]]
    signature: ClassVar[Signature]

    scheduled = True
    scaled_by = "method"
    runs_on_host = True

    lr: Positive
    _extra: dict[str, Any] = dataclasses.field(default_factory=dict)  # its other arguments

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> "TorchOptimizer":
        if self.added.get("matrices", "all") not in ("all", "hidden"):
            raise Refusal(f"optimizer.matrices={self.added['matrices']} is not allowed: it is all or hidden.")
        small = jax.tree.map(
            lambda leaf: np.ones((1, *np.minimum(leaf.shape, 2)), "f"), problem.parameter_shapes()
        )
        try:
            _Stepper(self, problem.roles(), small, 0)
        except ValueError as error:  # as PyTorch's optimizers check their arguments
            raise Refusal(f"The optimizer {type(self).__name__} refuses its settings: {error}") from error
        return self

    @property
    def added(self) -> dict[str, Any]:
        """The values of the keys that are learnlab's, and no arguments of the user's."""
        return {name: own for name, own in self._extra.items() if name not in self.signature.defaults}

    def init(self, problem: Problem, params: Params, key: Array) -> TorchState:
        return TorchState(params, optax.tree.zeros_like(params), jnp.zeros(()))

    def step(self, problem: Problem, state: TorchState, batch: Any, tick: Tick) -> tuple[TorchState, Info]:
        loss, gradient = problem.gradient(state.params, batch, tick.key)
        lr = tick.step_size(self.lr)
        return TorchState(state.params, gradient, jnp.asarray(lr / self.lr, state.share.dtype)), Info(
            loss, lr
        )

    def params(self, state: TorchState) -> Params:
        return state.params

    def on_host(self, problem: Problem, state: TorchState, seed: int) -> HostOptimizer:
        return _Stepper(self, problem.roles(), state.params, seed)

    def made_for(self, groups: list[dict[str, Any]]) -> list[torch.optim.Optimizer]:
        settings = {name: own for name, own in self._extra.items() if name not in self.added}
        if self.added.get("matrices") != "hidden":
            return _constructed(type(self).source, self.signature, self.lr, settings, groups)
        hidden, rest = (
            [group for group in groups if (group["role"] == "hidden") == own] for own in (True, False)
        )
        made = _constructed(type(self).source, self.signature, self.lr, settings, hidden) if hidden else []
        return made + ([torch.optim.Adam(rest, self.added["adam_lr"], ADAM_BETAS, ADAM_EPS)] if rest else [])


def added_keys(source: Callable[..., Any], signature: Signature) -> dict[str, Any]:
    """A class that fails on a vector, as Muon does, is given the hidden matrices, and Adam moves the rest."""
    if not isinstance(source, type) or not signature.defaults.keys().isdisjoint(_OWN_KEYS):
        return {}

    def takes(*shape: int) -> bool:
        weight = torch.nn.Parameter(torch.ones(shape))
        weight.grad, settings = torch.ones(shape), dict(signature.defaults)
        try:
            with torch.random.fork_rng([]):
                _constructed(source, signature, settings.pop("lr"), settings, [{"params": [weight]}])[
                    0
                ].step()
        except Exception:  # any error of the user's own is raised again in training
            return False
        return True

    return {"matrices": "hidden", "adam_lr": USUAL_RATE} if not takes(2) and takes(2, 2) else {}


def _constructed(
    source: Callable[..., Any], signature: Signature, lr: float, settings: Any, groups: list[dict[str, Any]]
) -> list[torch.optim.Optimizer]:
    try:
        made = signature.call(source, lr, settings, groups)
    except (AssertionError, AttributeError, TypeError):  # some take only a list of parameters
        made = signature.call(
            source, lr, settings, [weight for group in groups for weight in group["params"]]
        )
    optimizers = list(made) if isinstance(made, list | tuple) else [made]
    if not all(isinstance(one, torch.optim.Optimizer) for one in optimizers):
        raise Refusal(f"{source.__name__} must return a torch.optim.Optimizer, or a list of them.")
    return optimizers


class _Layout(NamedTuple):
    """Between an array of learnlab's, with its trial axis, and a stack of tensors as PyTorch has them."""

    order: list[int]
    shape: tuple[int, ...]  # of one tensor
    original: tuple[int, ...]

    @classmethod
    def of(cls, role: Role, shape: tuple[int, ...]) -> "_Layout":
        if not role.is_matrix:
            return cls(list(range(len(shape))), (math.prod(shape),), shape)
        channels = tuple(axis for axis in role.input_axes if axis not in role.window_axes)
        sides = (channels, role.output_axes) if role.name == "embedding" else (role.output_axes, channels)
        parts = [*sides, *((axis,) for axis in role.window_axes)]
        inner = [axis for part in parts for axis in part]
        stacked = [axis for axis in range(len(shape)) if axis not in inner]
        return cls(stacked + inner, tuple(math.prod(shape[axis] for axis in part) for part in parts), shape)

    def to_torch(self, array: Any) -> list[torch.Tensor]:
        """Copies, since an optimizer may keep or overwrite them."""
        stack = torch.from_dlpack(array)[0].permute(self.order).reshape(-1, *self.shape)
        return [tensor.clone(memory_format=torch.contiguous_format) for tensor in stack]

    def to_jax(self, tensors: list[Any]) -> torch.Tensor:
        """A new tensor, in this array's layout."""
        stack = torch.stack([tensor.detach() for tensor in tensors])
        permuted = stack.reshape([self.original[axis] for axis in self.order])
        return permuted.permute(np.argsort(self.order).tolist())[None].contiguous()


class _Stepper(HostOptimizer):
    def __init__(self, method: TorchOptimizer, roles: Any, params: Params, seed: int) -> None:
        arrays, own_roles, self._seed = jax.tree.leaves(params), jax.tree.leaves(roles), seed
        self._layouts = [
            _Layout.of(role, array.shape[1:]) for role, array in zip(own_roles, arrays, strict=True)
        ]
        self._weights = [
            list(map(torch.nn.Parameter, layout.to_torch(array)))
            for layout, array in zip(self._layouts, arrays, strict=True)
        ]
        role_of = {w: role.name for role, stack in zip(own_roles, self._weights, strict=True) for w in stack}
        groups = [
            {"params": [weight for weight in role_of if role_of[weight] == name], "role": name}
            for name in sorted(set(role_of.values()))
        ]
        with self._seeded(-1):
            self._optimizers = method.made_for(groups)
        self._groups = [group for one in self._optimizers for group in one.param_groups]
        if left := role_of.keys() - {weight for group in self._groups for weight in group["params"]}:
            raise Refusal(f"{type(method).__name__} leaves parameters of the role {role_of[left.pop()]} out.")
        self._peaks = []
        for group in self._groups:
            factors = {method.role_factors.get(role_of[weight], 1.0) for weight in group["params"]}
            if len(factors) > 1:
                raise Refusal(
                    "optimizer.lr_scale needs a parameter group for each role, and these are joined."
                )
            self._peaks.append(float(group["lr"]) * max(factors, default=1.0))

    def step(self, state: TorchState, step: int) -> TorchState:
        share, parts = float(np.asarray(state.share)[0]), list(zip(self._layouts, self._weights, strict=True))
        for group, peak in zip(self._groups, self._peaks, strict=True):
            group["lr"] = peak * share
        for (layout, stack), gradient in zip(parts, jax.tree.leaves(state.gradient), strict=True):
            for weight, own in zip(stack, layout.to_torch(gradient), strict=True):
                weight.grad = own
        with self._seeded(step):
            for optimizer in self._optimizers:
                optimizer.step()
        # A copy, since the next step donates these buffers, and PyTorch owns the tensors'.
        arrays = [jnp.from_dlpack(layout.to_jax(stack)).copy() for layout, stack in parts]
        return state._replace(params=jax.tree.unflatten(jax.tree.structure(state.params), arrays))

    def arrays(self) -> dict[str, np.ndarray]:
        return torch_state.saved(self._optimizers)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        torch_state.restore(self._optimizers, arrays)

    @contextlib.contextmanager
    def _seeded(self, step: int) -> Iterator[None]:
        """PyTorch's random numbers depend on the seed and the step. The caller's are left as they were."""
        device = self._weights[0][0].device
        generators = [torch.default_generator]
        generators += [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
        earlier = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(int(np.random.SeedSequence([self._seed, step + 1]).generate_state(1)[0]))
        try:
            yield
        finally:
            for generator, state in zip(generators, earlier, strict=True):
                generator.set_state(state)
