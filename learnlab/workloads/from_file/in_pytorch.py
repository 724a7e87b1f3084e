"""A workload's file whose model is a `torch.nn.Module`.

The compiled step calls back into Python, where PyTorch's own autograd computes the loss and its gradient.
Compiled code owns the parameters and the state, and the one module is loaded with them at each call.
"""

import contextlib
import functools
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from jax import Array
from jax.experimental.buffer_callback import buffer_callback
from torch import Tensor

from learnlab._system import hardware
from learnlab._system.generators import seeded_with
from learnlab.data.own_splits import OwnSplits, checksum_of
from learnlab.errors import Refusal, UsersError, showing_users_traceback
from learnlab.interfaces import ModelState, Params, Precision, storage_dtype
from learnlab.models.pytorch_roles import UsesInOrder, module_roles
from learnlab.workloads.from_file.backend import NO_GRADIENT, SAME_BATCH, Backend
from learnlab.workloads.from_file.functions import Functions

log = logging.getLogger(__name__)

_calling = threading.RLock()  # XLA may call back from several threads, and PyTorch has one random generator

Tensors = Sequence[Tensor]


class InPyTorch(Backend):
    """A buffer or a frozen parameter stays in the module, unless the seed or the loss changes it.

    Then it is state. In callbacks, `weights` are the trained parameters and then the state.
    """

    runs_on_host = True

    def __init__(self, functions: Functions, splits: OwnSplits | None, precision: Precision) -> None:
        super().__init__(functions, splits, precision)
        if hardware.described() or hardware.platform() == "tpu":
            raise self.refusal("the model is PyTorch's, which learnlab cannot compile for that device.")
        self._device = torch.device("cuda" if hardware.platform() == "gpu" else "cpu")
        self._dtype = torch.float64 if precision == "float64" else torch.float32
        self._module = self._built(0)
        self._trained = {name: own for name, own in self._module.named_parameters() if own.requires_grad}
        self._latest: tuple[list[Tensor], Tensor] | None = None  # a forward pass's inputs, and its loss
        self._reached, self._error = set[int](), list[Exception]()
        self._start = functools.lru_cache(maxsize=2)(self._first_weights)
        self._warn = functools.cache(log.warning)
        with _calling:
            self._rehearse()
        self._loss = self._differentiable_loss()

    def init(self, key: Array) -> tuple[Params, ModelState]:
        return self._on_host(
            lambda seed: self._start(int(seed)), (self.shapes, self.state_shapes), _seed(key)
        )

    def loss(self, arrays: None, params: Params, state: ModelState, rows: Array, key: Array) -> Array:
        return self._loss(params, state, rows, _seed(key))

    def next_state(
        self, arrays: None, params: Params, state: ModelState, rows: Array, key: Array
    ) -> ModelState:
        return self._on_host(self._next_state, self.state_shapes, rows, _seed(key), params, state)

    def scores(
        self, arrays: None, params: Params, state: ModelState, split: str, batches: Array, keys: Array
    ) -> dict[str, Array]:
        each = jax.ShapeDtypeStruct(batches.shape[:1], storage_dtype(self.precision))
        shapes = OrderedDict((metric.name, each) for metric in self.metrics)
        function = functools.partial(self._scores, split)
        return self._on_host(function, shapes, batches, jax.vmap(_seed)(keys), params, state)

    def module(self, params: Params, state: ModelState) -> torch.nn.Module:
        tensors = _tensors(module := self._built(0))
        for name, array in (params | state).items():
            tensors[name].detach().copy_(torch.tensor(array))
        return module.eval()

    def save(self, module: torch.nn.Module, path: str) -> None:
        from safetensors.torch import save_file

        copy = functools.partial(Tensor.clone, memory_format=torch.contiguous_format)  # tied weights too
        save_file({name: copy(own) for name, own in module.state_dict().items()}, path, {"format": "pt"})

    def new_start(self, key: Array) -> tuple[Params, ModelState]:
        self._start.cache_clear()
        return jax.block_until_ready(super().new_start(key))

    def without_gradient(self) -> set[int]:
        reached, self._reached = self._reached, set()
        return set(range(len(self._trained))) - reached

    def host_error(self) -> Exception | None:
        return self._error.pop() if self._error else None

    def _differentiable_loss(self) -> Callable[..., Array]:
        scalar = jax.ShapeDtypeStruct((), storage_dtype(self.precision))

        @jax.custom_jvp
        def loss(params: Params, state: ModelState, rows: Array, seed: Array) -> Array:
            return self._on_host(self._value, scalar, rows, seed, params, state)

        @jax.custom_jvp
        def gradient(params: Params, state: ModelState, rows: Array, seed: Array) -> tuple[Array, Params]:
            return self._on_host(self._gradient, (scalar, self.shapes), rows, seed, params, state)

        @loss.defjvp
        def _(point: Any, tangents: Any) -> Any:
            value, slope = gradient(*point)
            return value, sum(jax.tree.leaves(jax.tree.map(lambda g, t: jnp.sum(g * t), slope, tangents[0])))

        @gradient.defjvp
        def _(point: Any, tangents: Any) -> Any:
            (params, state, rows, seed), (value, slope) = point, gradient(*point)
            product = self._on_host(
                self._hessian_product, self.shapes, rows, seed, params, state, tangents[0]
            )
            return (value, slope), (optax.tree.vdot(slope, tangents[0]), product)

        return loss

    def _on_host(self, function: Callable[..., Tensors], shapes: Any, *arguments: Any) -> Any:
        """In traced code: call `function` on the leaves of `arguments`, for the leaves of `shapes`."""

        def callback(context: Any, results: Any, *buffers: Any) -> None:
            is_cpu = self._device.type == "cpu"
            stream = (
                contextlib.nullcontext()
                if is_cpu
                else torch.cuda.stream(torch.cuda.ExternalStream(context.stream))
            )
            with _calling, stream:
                given, wanted = list(map(torch.from_dlpack, buffers)), list(map(torch.from_dlpack, results))
                try:
                    values = self._unless_diverged(function, given, wanted)
                except Exception as error:
                    self._error[:] = [error]
                    raise
                with torch.no_grad():
                    torch._foreach_copy_(wanted, list(values))

        leaves, structure = jax.tree.flatten(shapes)
        results = buffer_callback(callback, leaves, vmap_method="sequential")(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(structure, results)

    def _unless_diverged(self, function: Callable[..., Tensors], given: Tensors, wanted: Tensors) -> Tensors:
        """An error that the first weights do not raise is a divergence: much code rejects a NaN."""
        try:
            return function(*given)
        except UsersError as error:
            if len(given) == 1:
                raise
            start = self._start(0)
            function(*given[:2], *start, *given[2 + len(start) :])
            self._warn("The weights led to an error, which counts as a divergence: %s", error.summary)
            return [own.new_full((), torch.nan if own.is_floating_point() else 0) for own in wanted]

    def _value(self, rows: Tensor, seed: Tensor, *weights: Tensor) -> Tensors:
        self._load(weights, is_training=True)
        return [self._forward(rows, seed, self._needs_autograd)]

    def _gradient(self, rows: Tensor, seed: Tensor, *weights: Tensor) -> Tensors:
        loss = self._shared_forward(rows, seed, weights)
        if loss.requires_grad:
            with showing_users_traceback():
                loss.backward()
            self._latest = self._latest and (self._latest[0], loss.detach())
        gradients = [own.grad for own in self._trained.values()]
        self._reached.update(number for number, own in enumerate(gradients) if own is not None)
        return [loss, *(loss.new_zeros(()) if own is None else own.to_dense() for own in gradients)]

    def _next_state(self, rows: Tensor, seed: Tensor, *weights: Tensor) -> Tensors:
        self._shared_forward(rows, seed, weights)
        return self._state()

    def _hessian_product(self, rows: Tensor, seed: Tensor, *more: Tensor) -> Tensors:
        weights, vector, trained = (
            more[: -len(self._trained)],
            more[-len(self._trained) :],
            [*self._trained.values()],
        )
        self._load(weights, is_training=True)
        differentiate = functools.partial(torch.autograd.grad, inputs=trained, materialize_grads=True)
        with torch.enable_grad(), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            loss = self._forward(rows, seed, True)
            with showing_users_traceback():
                pairs = zip(differentiate(loss, create_graph=True), vector, strict=True)
                return differentiate(sum((own * along).sum() for own, along in pairs))

    def _scores(self, split: str, batches: Tensor, seeds: Tensor, *weights: Tensor) -> Tensors:
        self._require_constants()
        self._load(weights, is_training=False)
        found = [
            self.reduced(self._scored(split, rows, seed)) for rows, seed in zip(batches, seeds, strict=True)
        ]
        return [torch.stack([own[metric.name] for own in found]) for metric in self.metrics]

    def _scored(self, split: str, rows: Tensor, seed: Any) -> dict[str, Tensor]:
        with self._running(seed, self._needs_autograd):
            scores = self.functions.scores(None, self._module, self._batch(split, rows))
        return {
            name: torch.as_tensor(own).detach().to(self._device, self._dtype) for name, own in scores.items()
        }

    def _shared_forward(self, rows: Tensor, seed: Tensor, weights: Tensors) -> Tensor:
        """A step asks for the next state and for a gradient. At one point, a single pass serves both."""
        params, state = weights[: len(self._trained)], weights[len(self._trained) :]
        given = [seed, rows, *state]
        if self._latest and all(
            map(torch.equal, [*given, *params], [*self._latest[0], *self._trained.values()])
        ):
            return self._latest[1]
        self._load(weights, is_training=True)
        loss = self._forward(rows, seed, True)
        self._latest = ([own.clone() for own in given], loss) if state else None
        return loss

    def _forward(self, rows: Tensor, seed: Any, with_autograd: bool) -> Tensor:
        with self._running(seed, with_autograd):
            return self.functions.loss(None, self._module, self._batch("train", rows))

    @contextlib.contextmanager
    def _running(self, seed: Any, with_autograd: bool) -> Iterator[None]:
        mixed = torch.autocast(self._device.type, torch.bfloat16) if self.precision == "bfloat16" else None
        with (
            seeded_with(int(seed), self._dtype),
            torch.set_grad_enabled(with_autograd),
            mixed or contextlib.nullcontext(),
        ):
            yield

    def _batch(self, split: str, rows: Tensor) -> Any:
        if self.splits:
            batch = self.splits.batch(split, rows.cpu().numpy())
        else:
            with seeded_with(int(rows[0])):
                batch = self.functions.call("batch", size=len(rows))

        def placed(own: Any) -> Any:
            own = torch.from_numpy(own) if isinstance(own, np.ndarray) else own
            if not isinstance(own, Tensor):
                return own
            is_wide = own.dtype in (torch.float32, torch.float64)
            return own.to(self._device, self._dtype if is_wide else own.dtype)

        return jax.tree.map(placed, batch)

    def _load(self, weights: Tensors, is_training: bool) -> None:
        self._latest = None
        for own in self._trained.values():
            own.grad = None
        with torch.no_grad():
            torch._foreach_copy_([*self._trained.values(), *self._state()], list(weights))
        if self._module.training != is_training:
            self._module.train(is_training)

    def _state(self) -> list[Tensor]:
        """Read afresh, since a forward pass may assign another tensor to a buffer's name."""
        return [getattr(owner, name).detach() for owner, name in self._state_places]

    def _built(self, seed: int) -> torch.nn.Module:
        with seeded_with(seed, self._dtype):
            module = self.functions.call("model")
        for name, own in module.named_parameters():
            is_wider = own.dtype == torch.float64 != self._dtype
            if is_wider or own.is_complex() or torch.nn.parameter.is_lazy(own):
                remedy = (
                    "Give train.precision=float64." if is_wider else "It must be real, and have its shape."
                )
                raise self.refusal(
                    f"the parameter {name} is {'float64' if is_wider else 'complex or lazy'}. {remedy}"
                )
        return (module.double() if self._dtype == torch.float64 else module).to(self._device)

    def _first_weights(self, seed: int) -> list[Tensor]:
        tensors = _tensors(self._built(seed))
        return [tensors[name].detach() for name in (*self._trained, *self.state_shapes)]

    def _rehearse(self) -> None:
        """Take a step's passes, for the state, roles and metrics. Refuse what could not run as meant."""
        module, rows = self._module, torch.tensor(self.first_rows)
        start = [own.detach().clone() for own in self._trained.values()]
        module.train()
        with UsesInOrder(module) as uses:
            loss = self._forward(rows, 0, True)
        if getattr(loss, "requires_grad", False):
            with showing_users_traceback():
                loss.backward()
        if all(own.grad is None for own in self._trained.values()):
            raise self.refusal(NO_GRADIENT)
        for (name, own), before in zip(self._trained.items(), start, strict=True):
            if not own.equal(before):
                raise self.refusal(f"the loss changes the parameter {name}, which only the optimizer may do.")
        roles = module_roles(module, uses.paths)
        self.roles = OrderedDict((name, roles[name]) for name in self._trained)
        self.shapes = OrderedDict((name, self._shape(own)) for name, own in self._trained.items())
        self.weights = sum(own.numel() for own in module.parameters())
        self._find_state()
        module.eval()
        try:
            self._needs_autograd, scores = False, None
            scores = self._scored("train", rows, 0)
        except UsersError:  # it differentiates inside the loss, as a PINN does
            self._needs_autograd = True
        self.metrics = self.functions.metrics(list(scores or self._scored("train", rows, 0)))
        with self._running(0, True):
            first, second = (
                checksum_of(self._batch("train", rows + shift)) for shift in (0, not self.splits)
            )
        if not self.splits and first == second:
            raise self.refusal(SAME_BATCH)
        frozen = [own for name, own in module.named_parameters() if name in self._constants]
        self.checksum = checksum_of([self.splits.checksum if self.splits else first, frozen])

    def _find_state(self) -> None:
        """After a step: set the module beside a new one of another seed. What it built lazily is a cache."""
        own, new = _tensors(self._module), _tensors(self._built(1))
        names = [name for name in new if name not in self._trained and own[name].shape == new[name].shape]
        varying = [name for name in names if not own[name].is_sparse and not own[name].equal(new[name])]
        self.state_shapes = OrderedDict((name, self._shape(own[name])) for name in varying)
        places = (name.rpartition(".") for name in varying)
        self._state_places = [(self._module.get_submodule(owner), name) for owner, _, name in places]
        constants = (self._module.state_dict().keys() & names) - set(varying)
        self._constants = {name: (own[name], own[name]._version) for name in constants}

    def _require_constants(self) -> None:
        now = _tensors(self._module)
        for name, (tensor, version) in self._constants.items():
            if now[name]._version == version if now[name] is tensor else now[name].equal(tensor):
                continue
            raise Refusal(
                f"In {self.functions.file}, {name} changed in training, though not in the first step, so "
                "learnlab does not keep it for each trial. Have every step update it, or make it a parameter."
            )

    def _shape(self, tensor: Tensor) -> jax.ShapeDtypeStruct:
        whole = "bool" if tensor.dtype == torch.bool else "int32"
        dtype = storage_dtype(self.precision) if tensor.is_floating_point() else whole
        return jax.ShapeDtypeStruct(tuple(tensor.shape), dtype)


def _tensors(module: torch.nn.Module) -> dict[str, Tensor]:
    """A tied one appears once."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _seed(key: Array) -> Array:
    """What PyTorch's generator is seeded with."""
    return jax.random.randint(key, (), 0, 2**31 - 1, jnp.int32)
