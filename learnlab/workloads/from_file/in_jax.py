"""A workload's file whose model is a Flax NNX module."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.extend.core import Literal, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from learnlab._system.generators import seeded_with
from learnlab.data.own_splits import OwnSplits, checksum_of
from learnlab.interfaces import ModelState, Params, Precision, Role, storage_dtype
from learnlab.interfaces.mesh import batch_devices, replicate, shard_examples
from learnlab.models.network import cast_reals
from learnlab.models.roles import layer_roles, parameter_path, uses_in_order
from learnlab.models.structure import compute_in, first_key, restarted_streams, with_arrays_as_data
from learnlab.workloads.from_file.backend import NO_GRADIENT, SAME_BATCH, Backend
from learnlab.workloads.from_file.functions import Functions

_STREAMS = 2**16  # folded into a key for the module's own random streams


class InJax(Backend):
    """A variable that is not trained is frozen, unless the seed or the loss changes it. Then it is state."""

    def __init__(self, functions: Functions, splits: OwnSplits | None, precision: Precision) -> None:
        super().__init__(functions, splits, precision)
        self._dtype = storage_dtype(precision)
        with jax.enable_x64(precision == "float64"):
            self.shapes, self._streams, others = jax.eval_shape(self._read_model, first_key())
            self.weights = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves((self.shapes, others)))
            self._frozen: list[Any] = []
            examples = cast_reals(splits.arrays(), self._dtype) if splits else None
            changed = self._rehearse((examples, []), others)
            frozen = self._same_for_any_seed([path for path in flatten_dict(others) if path not in changed])
            self._frozen, self.arrays = list(frozen), (examples, list(frozen.values()))
            self.state_shapes = self._state_among(others)
            first = splits.checksum if splits else jax.jit(self._drawn)(self.first_rows)
        self.checksum = checksum_of([first, self.arrays[1]])

    def init(self, key: Array) -> tuple[Params, ModelState]:
        params, _, others = self._taken_apart(self._built(key))
        return params, self._state_among(others)

    def loss(self, arrays: Any, params: Params, state: ModelState, rows: Array, key: Array) -> Array:
        return self._trained(arrays, params, state, rows, key)[0]

    def next_state(
        self, arrays: Any, params: Params, state: ModelState, rows: Array, key: Array
    ) -> ModelState:
        return optax.tree.cast_like(self._trained(arrays, params, state, rows, key)[1], state)

    def scores(
        self, arrays: Any, params: Params, state: ModelState, split: str, batches: Array, keys: Array
    ) -> dict[str, Array]:
        return jax.lax.map(
            lambda own: self.reduced(self._scores(arrays, params, state, split, *own)), (batches, keys)
        )

    def module(self, params: Params, state: ModelState) -> nnx.Module:
        frozen, params, state = jax.device_put((self.arrays[1], params, state))
        (module := self._merged(frozen, params, state, first_key())).eval()
        return module

    def save(self, module: nnx.Module, path: str) -> None:
        from safetensors.numpy import save_file

        params, _, others = map(flatten_dict, self._taken_apart(module))
        save_file({".".join(map(str, name)): np.array(own) for name, own in (params | others).items()}, path)

    def _built(self, key: Array) -> nnx.Module:
        if not isinstance(module := self.functions.call("model", key), nnx.Module):
            raise self.refusal(
                f"model returns a {type(module).__name__}. It must be a Flax NNX module, or a "
                "torch.nn.Module from a function that takes no key and no rngs."
            )
        return with_arrays_as_data(module)

    def _read_model(self, key: Array) -> list[Any]:
        module = self._built(key)
        self._definition, self._layer_roles = nnx.graphdef(module), layer_roles(module)
        self._trainable = nnx.LoRAParam if nnx.state(module, nnx.LoRAParam) else nnx.Param
        return self._taken_apart(module)

    def _taken_apart(self, module: nnx.Module) -> list[Any]:
        """Its parameters, its random streams, and its other variables."""
        parts = nnx.state(module, self._trainable, nnx.RngState, ...)
        return cast_reals([nnx.to_pure_dict(part) for part in parts], self._dtype)

    def _state_among(self, others: Any) -> ModelState:
        return unflatten_dict(
            {path: own for path, own in flatten_dict(others).items() if path not in self._frozen}
        )

    def _merged(self, frozen: list[Array], params: Params, state: ModelState, key: Array) -> nnx.Module:
        others = unflatten_dict(flatten_dict(state) | dict(zip(self._frozen, frozen, strict=True)))
        streams = restarted_streams(self._streams, jax.random.fold_in(key, _STREAMS))
        module = nnx.merge(self._definition, replicate(params), streams, others, copy=True)
        module.set_attributes(param_dtype=self._dtype, raise_if_not_found=False)  # a recurrent cell's carry
        compute_in(module, jnp.bfloat16 if self.precision == "bfloat16" else self._dtype)
        return module

    def _drawn(self, rows: Array) -> Any:
        return self.functions.call("batch", jax.random.fold_in(first_key(), rows[0]), size=len(rows))

    def _batch(self, examples: Any, split: str, rows: Array) -> Any:
        if examples is None:
            batch = self._drawn(rows)
        else:
            batch = jax.tree.map(lambda own: jnp.take(own, rows, axis=0, mode="clip"), examples[split])
        is_divided = batch_devices() > 1 and len(rows) % batch_devices() == 0
        return jax.tree.map(
            lambda own: shard_examples(own) if is_divided and jnp.shape(own)[:1] == rows.shape else own, batch
        )

    def _trained(
        self, arrays: Any, params: Params, state: ModelState, rows: Array, key: Array
    ) -> tuple[Array, ModelState]:
        (module := self._merged(arrays[1], params, state, key)).train()
        with jax.debug_infs(False):  # for train.debug: masks and softmax use -inf on purpose
            loss = self.functions.loss(key, module, self._batch(arrays[0], "train", rows))
        after = flatten_dict(nnx.to_pure_dict(nnx.state(module)))
        return jnp.asarray(loss, self._dtype), unflatten_dict(
            {path: after[path] for path in flatten_dict(state)}
        )

    def _scores(
        self, arrays: Any, params: Params, state: ModelState, split: str, rows: Array, key: Array
    ) -> dict[str, Array]:
        (module := self._merged(arrays[1], params, state, key)).eval()
        scores = self.functions.scores(key, module, self._batch(arrays[0], split, rows))
        return {name: jnp.asarray(value, self._dtype) for name, value in scores.items()}

    def _rehearse(self, arrays: Any, others: Any) -> set[Any]:
        """Trace the file's functions, for the roles and the metrics. Returns the variables that change."""
        changed = set[Any]()

        def loss(params: Params, others: Any, arrays: Any, rows: Array, key: Array) -> Array:
            value, after = self._trained(arrays, params, others, rows, key)
            before = flatten_dict(others)
            changed.update(path for path, new in flatten_dict(after).items() if new is not before[path])
            return value

        given, traces = (self.shapes, others, arrays, self.first_rows, first_key()), []
        for number in range(2):
            with seeded_with(number):
                traces.append(
                    jax.make_jaxpr(functools.partial(loss))(*given)
                )  # a new function is traced anew
        if checksum_of(list(_constants(traces[0]))) != checksum_of(list(_constants(traces[1]))):
            raise self.refusal(
                "batch or loss draws random numbers outside JAX, so compiled code would reuse one draw at "
                "every step. Take an argument `key`, and draw with jax.random."
            )
        gradient = jax.make_jaxpr(jax.grad(loss))(*given).jaxpr
        if not self.shapes or not any(_is_read(gradient)):
            raise self.refusal(NO_GRADIENT)
        if not self.splits and not any(_is_read(jax.make_jaxpr(self._drawn)(self.first_rows).jaxpr)):
            raise self.refusal(SAME_BATCH)
        self.has_fixed_noise = self._draws_without_key(traces[0].jaxpr)
        uses = uses_in_order(traces[0].jaxpr, traces[0].jaxpr.invars, self.shapes, others)
        known = self._layer_roles.with_head_by_use(uses)
        self.roles = jax.tree.map_with_path(
            lambda path, leaf: known.get(parameter_path(path)) or Role.from_shape(leaf.shape), self.shapes
        )
        scores = jax.eval_shape(lambda p, o, a, *more: self._scores(a, p, o, "train", *more), *given)
        self.metrics = self.functions.metrics(list(scores))
        return changed

    def _draws_without_key(self, loss: Any) -> bool:
        """Whether the loss makes more draws than its batch does, and ignores its last argument, the key."""
        draws = _draws(jax.make_jaxpr(self._drawn)(self.first_rows).jaxpr) if not self.splits else 0
        live, is_read = dce_jaxpr(loss, [True])
        return _draws(live) > draws and not is_read[-1]

    def _same_for_any_seed(self, paths: list[Any]) -> dict[Any, np.ndarray]:
        """Those of these variables that `model` gives one value, as it does to weights from a file."""
        if not paths:
            return {}
        keys = jax.random.split(first_key())
        first, second = (flatten_dict(self._taken_apart(self._built(key))[2]) for key in keys)
        return {path: np.asarray(first[path]) for path in paths if np.array_equal(first[path], second[path])}


def _is_read(jaxpr: Any) -> list[bool]:
    """For each argument, whether the results depend on it."""
    return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1]


def _draws(jaxpr: Any) -> int:
    own = sum(equation.primitive.name == "random_bits" for equation in jaxpr.eqns)
    return own + sum(_draws(body) for equation in jaxpr.eqns for body in jaxprs_in_params(equation.params))


def _constants(jaxpr: Any) -> Iterator[Any]:
    for own in getattr(jaxpr, "consts", ()):
        is_key = jax.dtypes.issubdtype(own.dtype, jax.dtypes.prng_key)
        yield jax.random.key_data(own) if is_key else own
    for equation in jaxpr.eqns:
        yield from (value.val for value in equation.invars if isinstance(value, Literal))
        for body in jaxprs_in_params(equation.params):
            yield from _constants(body)
