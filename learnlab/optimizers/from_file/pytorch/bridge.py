"""Joins a PyTorch loop to the compiled step, which autograd sees as a function of the weights.

Arrays pass through DLPack. PyTorch sees its own layouts: (out, in) for a linear layer, (out, in, *window) for
a convolution, and (tokens, width) for an embedding.
"""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array
from torch import Tensor

from learnlab.interfaces import Params, Problem, Role
from learnlab.interfaces.optimizer import CompiledStep, HostOptimizer
from learnlab.optimizers.from_file.pytorch import state as checkpoint
from learnlab.optimizers.from_file.pytorch.loop import Manner
from learnlab.optimizers.from_file.pytorch.recipe import Recipe, code_of
from learnlab.optimizers.from_file.pytorch.surroundings import GroupOfOne, seeded

GRADIENT, HESSIAN_PRODUCT, LOSS = range(3)  # what the compiled step may be asked for

_copied = jax.jit(lambda arrays: list(map(jnp.copy, arrays)))


class TorchState(NamedTuple):
    params: Params  # between steps, the weights to evaluate
    gradient: Params  # the compiled step's answer. For a Hessian-vector product, the vector comes in it.
    share: Array  # of the peak learning rate, at this step
    wanted: Array | None = None  # None if the optimizer only ever wants gradients


class Layout(NamedTuple):
    """Between an array of learnlab's, with its trial axis, and a stack of tensors as PyTorch has them."""

    order: list[int]
    shape: tuple[int, ...]  # of one tensor
    original: tuple[int, ...]

    @classmethod
    def of(cls, role: Role, shape: tuple[int, ...]) -> "Layout":
        if role.is_pytorchs:
            return cls(list(range(len(shape))), shape, shape)
        if not role.is_matrix:
            return cls(list(range(len(shape))), (math.prod(shape),), shape)
        channels = tuple(axis for axis in role.input_axes if axis not in role.window_axes)
        sides = (channels, role.output_axes) if role.name == "embedding" else (role.output_axes, channels)
        parts = [*sides, *((axis,) for axis in role.window_axes)]
        inner = [axis for part in parts for axis in part]
        stacked = [axis for axis in range(len(shape)) if axis not in inner]
        return cls(stacked + inner, tuple(math.prod(shape[axis] for axis in part) for part in parts), shape)

    @property
    def layers(self) -> int:
        """The number of tensors in the stack."""
        return math.prod(self.original) // math.prod(self.shape)

    def to_torch(self, array: Any) -> list[Tensor]:
        """Copies, since an optimizer may keep or overwrite them."""
        stack = torch.from_dlpack(array)[0].permute(self.order).reshape(-1, *self.shape)
        return [tensor.clone(memory_format=torch.contiguous_format) for tensor in stack]

    def to_jax(self, tensors: list[Any]) -> Tensor:
        """In this array's layout. It may be a view."""
        stack = (torch.stack(tensors) if len(tensors) > 1 else tensors[0]).detach()
        permuted = stack.reshape([self.original[axis] for axis in self.order])
        return permuted.permute(np.argsort(self.order).tolist())[None].contiguous()


class _Loss(torch.autograd.Function):
    """A loss whose gradient is known, and whose Hessian can be asked for. The `unreached` get no .grad."""

    @staticmethod
    def forward(
        ctx: Any, value: float, gradient: list[Tensor], product: Any, unreached: set[int], *weights: Tensor
    ) -> Tensor:
        ctx.gradient, ctx.product, ctx.unreached, ctx.weights = gradient, product, unreached, weights
        return weights[0].new_tensor(float(value))

    @staticmethod
    def backward(ctx: Any, factor: Tensor) -> Any:
        gradient = ctx.gradient
        if torch.is_grad_enabled():  # create_graph
            gradient = _Gradient.apply(gradient, ctx.product, *ctx.weights)
        return *[None] * 4, *(None if n in ctx.unreached else factor * own for n, own in enumerate(gradient))


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: list[Tensor], product: Any, *weights: Tensor) -> Any:
        ctx.product = product
        return tuple(own.clone() for own in gradient)

    @staticmethod
    def backward(ctx: Any, *vector: Tensor) -> Any:
        return None, None, *ctx.product(vector)


class Bridge(HostOptimizer):
    def __init__(self, recipe: Recipe, manner: Manner, problem: Problem, params: Params, seed: int) -> None:
        self._recipe, self._seed, self._problem = recipe, seed, problem
        self._group = GroupOfOne.joined() if manner.is_distributed else None
        arrays, self._structure = jax.tree.flatten(params)
        own_roles = jax.tree.leaves(problem.roles())
        self._layouts = [Layout.of(r, array.shape[1:]) for r, array in zip(own_roles, arrays, strict=True)]
        names = [
            r.name for r, layout in zip(own_roles, self._layouts, strict=True) for _ in range(layout.layers)
        ]
        self._weights: list[Tensor] = list(map(torch.nn.Parameter, self._to_torch(params)))
        self._like = self._weights[0].new_zeros(())
        with self._at(-1):
            self._loop = recipe.loop(dict(zip(self._weights, names, strict=True)), manner)

    def start(self, state: TorchState) -> TorchState:
        with self._at(-1):
            if not self._problem.keeps_start:
                self._recipe.initialize(self._loop)
        return state._replace(params=self._to_jax(self._weights))

    def step(self, state: TorchState, step: int, compiled: CompiledStep) -> TorchState:
        is_current = not self._loop.with_modes  # whether the state has the weights that PyTorch has

        def ask(wanted: int, weights: Sequence[Tensor], vector: Sequence[Tensor] = ()) -> float:
            nonlocal state, is_current
            state = state._replace(
                params=state.params if is_current else self._to_jax(weights),
                gradient=self._to_jax(vector) if vector else state.gradient,
                wanted=None if state.wanted is None else jnp.full(1, wanted, jnp.int32),
            )
            (state, loss), is_current = compiled(state), False
            return loss

        def forward() -> Tensor:
            if not torch.is_grad_enabled():
                return self._like.new_tensor(float(ask(LOSS, self._weights)))
            point = [weight.detach().clone() for weight in self._weights] if state.wanted is not None else []

            def product(vector: Sequence[Tensor]) -> list[Tensor]:
                ask(HESSIAN_PRODUCT, point, vector)
                return self._to_torch(state.gradient)

            loss = ask(GRADIENT, self._weights)
            gradient = self._to_torch(state.gradient)
            unreached = {number for number in self._problem.without_gradient() if not gradient[number].any()}
            return _Loss.apply(loss, gradient, product, unreached, *self._weights)

        with self._at(step):
            self._loop.step(forward, lambda: float(np.asarray(state.share)[0]))
            with self._loop.evaluating():
                return state._replace(params=self._to_jax(self._weights))

    def arrays(self) -> dict[str, np.ndarray]:
        return checkpoint.saved(self._loop, code_of(self._recipe.source).definitions)

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        checkpoint.restore(self._loop, arrays, code_of(self._recipe.source).definitions)

    def state_bytes(self) -> int:
        return checkpoint.size(self._loop, code_of(self._recipe.source).definitions)

    def _to_torch(self, tree: Params) -> list[Tensor]:
        pairs = zip(self._layouts, jax.tree.leaves(tree), strict=True)
        return [tensor for layout, array in pairs for tensor in layout.to_torch(array)]

    def _to_jax(self, tensors: Sequence[Tensor]) -> Params:
        """Copies, since the compiled step donates its arguments, and PyTorch owns the tensors' memory."""
        rest = iter(tensors)
        stacks = (layout.to_jax([next(rest) for _ in range(layout.layers)]) for layout in self._layouts)
        read = Tensor.numpy if self._like.is_cpu else jnp.from_dlpack
        arrays = _copied([read(own.to(self._like.dtype)) for own in stacks])
        return jax.tree.unflatten(self._structure, jax.block_until_ready(arrays))

    @contextlib.contextmanager
    def _at(self, step: int) -> Iterator[None]:
        with seeded(self._seed, step, self._like), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Using backward.. with create_graph")
            yield
