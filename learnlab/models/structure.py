"""A Flax module taken apart: its parameters, its state, its random streams, and how it is called."""

import functools
import inspect
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.interpreters.partial_eval import dce_jaxpr

from learnlab.errors import Refusal
from learnlab.interfaces import Model, ModelState, Params, Schema
from learnlab.interfaces.roles import Role, Roles
from learnlab.models.features import is_noting, watch_head
from learnlab.models.flops import matmul_flops
from learnlab.models.layers import Hidden
from learnlab.models.roles import layer_roles, parameter_path, uses_in_order

# The arguments by which a module may be told its mode, each with its value in training.
_MODE_ARGUMENTS = {"train": True, "training": True, "is_training": True, "deterministic": False}

_MULTIPLYING = (
    nnx.Linear,
    nnx.LinearGeneral,
    nnx.Einsum,
    nnx.Conv,
    nnx.ConvTranspose,
    nnx.MultiHeadAttention,
)

Mode = Literal["train", "eval", "measure"]  # the last is evaluation, with batch norm measuring its statistics


class Behaviour(NamedTuple):
    """What a module does in training."""

    score_shape: tuple[int, ...] | None  # for a batch of two; None unless it returns one array
    has_hidden_layer: bool
    is_random: bool
    changes_state: bool
    used: tuple[tuple[Any, ...], ...]  # the paths of the parameters, in the order of each use
    flops: int  # of one example's forward pass


class Structure:
    """Two are equal when their modules differ at most in real-valued settings that only `build` reads.

    All that is neither a parameter nor a random stream is state, held in nested dictionaries. Batch norm's
    statistics are part of it only if `running_statistics`.
    """

    def __init__(self, model: Model, schema: Schema, running_statistics: bool) -> None:
        self._schema = schema
        self.definition: Any = None
        norms: set[tuple[Any, ...]] = set()

        def take_apart() -> list[Any]:
            module = _built(model, schema, first_key())
            self.definition = nnx.graphdef(module)
            self._arguments = inspect.signature(module.__call__).parameters
            norms.update(path for path, part in nnx.iter_modules(module) if isinstance(part, nnx.BatchNorm))
            self._layer_roles = layer_roles(module)
            return [nnx.to_pure_dict(part) for part in nnx.state(module, nnx.Param, nnx.RngState, ...)]

        self.params, self._streams, self._variables = jax.eval_shape(take_apart)
        self.has_batch_norm = bool(norms)
        self._measured = frozenset(
            path for path in flatten_dict(self._variables) if path[:-1] in norms and not running_statistics
        )
        self.state = self._carried(self._variables)
        self._fixed_model = None if self._takes_traced_settings(model) else model

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(jax.tree.structure(self.params))  # a module may have attributes that cannot be hashed

    @property
    def measures_statistics(self) -> bool:
        return bool(self._measured)

    def build(self, model: Model, key: Array) -> tuple[Params, ModelState]:
        """The parameters and the state of a new module."""
        module = _built(self._fixed_model or model, self._schema, key)
        return nnx.to_pure_dict(nnx.state(module, nnx.Param)), self._carried(self._read(module))

    def apply(
        self, params: Params, state: ModelState, x: Array, hidden: Hidden, key: Array | None, mode: Mode
    ) -> tuple[Array, ModelState]:
        """The logits, and the state that the call leaves. `measure` adds the statistics to that."""
        return self._apply(params, state, x, hidden if self._takes_hidden else None, key, mode)

    def evaluate(self, module: Any, x: Array, hidden: Hidden) -> Array:
        """Call a module that has this structure, and is part of another."""
        return self._call(module, x, hidden if self._takes_hidden else None, _keys(None), "eval")

    @functools.cached_property
    def behaviour(self) -> Behaviour:
        return self._trace(self._takes_hidden)

    @functools.cached_property
    def roles(self) -> Roles:
        """A parameter that holds a pytree, and not an array, has the roles that its shapes give."""
        known = self._layer_roles.with_head(self.behaviour.used, self._schema.outputs)
        return jax.tree.map_with_path(
            lambda path, leaf: known.get(parameter_path(path)) or Role.from_shape(leaf.shape), self.params
        )

    @property
    def has_tied_head(self) -> bool:
        names = {role.name for role in jax.tree.leaves(self.roles)}
        return "embedding" in names and "head" not in names

    @functools.cached_property
    def shows_hidden_layers(self) -> bool:
        """Whether the activations given to `hidden` outlive the call. Under remat or scan they do not."""

        def layers(params: Params, state: ModelState, x: Array) -> list[Array]:
            seen = []

            def hidden(activations: Array) -> Array:
                seen.append(activations)
                return activations + 0

            self.apply(params, state, x, hidden, None, "train")
            return [activations + 0 for activations in seen]

        try:
            return bool(jax.eval_shape(layers, self.params, self.state, self._two_inputs))
        except jax.errors.UnexpectedTracerError:
            return False

    @property
    def _two_inputs(self) -> jax.ShapeDtypeStruct:
        dtype = "int32" if self._schema.vocabulary else "float32"
        return jax.ShapeDtypeStruct((2, *self._schema.shape), dtype)

    @property
    def _identity(self) -> Hashable:
        return self.definition, self._measured, self._fixed_model

    def _apply(
        self,
        params: Params,
        state: ModelState,
        x: Array,
        hidden: Hidden | None,
        key: Array | None,
        mode: Mode,
    ) -> tuple[Array, ModelState]:
        dtype = jnp.result_type(*jax.tree.leaves(params) or [jnp.float32])
        blank = flatten_dict(self._variables)
        wide = jnp.promote_types(dtype, "float32")
        zeros = {path: jnp.zeros(leaf.shape, wide) for path, leaf in blank.items() if path in self._measured}
        keys = _keys(key)
        streams = _restarted_with(self._streams, keys)
        variables = unflatten_dict(zeros | flatten_dict(state))
        module = nnx.merge(self.definition, params, streams, variables, copy=True)
        (module.train if mode == "train" else module.eval)()
        module.set_attributes(param_dtype=dtype, raise_if_not_found=False)  # a recurrent cell's first carry
        compute_in(module, dtype)
        if is_noting():
            watch_head(module, self.roles)
        if mode == "measure":
            module.set_attributes(nnx.BatchNorm, use_running_average=False, momentum=0.0)
        scores = self._call(module, x, hidden, keys, mode)
        variables = self._read(module)
        return scores, variables if mode == "measure" else self._carried(variables)

    def _call(self, module: Any, x: Array, hidden: Hidden | None, keys: Iterator[Array], mode: Mode) -> Array:
        options: dict[str, Any] = {
            name: value == (mode != "eval")
            for name, value in _MODE_ARGUMENTS.items()
            if name in self._arguments
        }
        if "rngs" in self._arguments:
            options["rngs"] = nnx.Rngs(next(keys))
        if hidden and "hidden" in self._arguments:
            options["hidden"], hidden = hidden, None
        scores = module(x, hidden, **options) if hidden else module(x, **options)
        if getattr(scores, "shape", None) == (len(x), self._schema.positions):
            scores = scores[..., None]  # one score at each position
        return scores

    @functools.cached_property
    def _takes_hidden(self) -> bool:
        """A second argument of another name, which the module can do without, is `hidden` if it is called."""
        if "hidden" in self._arguments:
            return True
        positional = [one for one in self._arguments.values() if one.kind <= one.VAR_POSITIONAL]
        if not positional or positional[-1].kind != inspect.Parameter.VAR_POSITIONAL:
            if len(positional) < 2 or positional[1].name in (*_MODE_ARGUMENTS, "rngs"):
                return False
            if positional[1].default is inspect.Parameter.empty:
                return True
        try:
            return self._trace(with_hidden=True).has_hidden_layer
        except Exception:  # it takes that argument for something else
            return False

    def _trace(self, with_hidden: bool) -> Behaviour:
        layers, changed = [], []

        def hidden(activations: Array) -> Array:
            layers.append(activations.shape)
            return activations

        def forward(key: Array, params: Params, state: ModelState, x: Array) -> Array:
            scores, after = self._apply(params, state, x, hidden if with_hidden else None, key, "train")
            before = flatten_dict(state)
            for path, new in flatten_dict(after).items():
                old = before[path]
                if jnp.shape(new) != old.shape:
                    raise Refusal(
                        f"The model's variable {'.'.join(map(str, path))} changes its shape from {old.shape} "
                        f"to {jnp.shape(new)} in a call, and a compiled loop needs one shape."
                    )
                changed.append(new is not old)
            return scores

        x = self._two_inputs
        params = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, "float32"), self.params)
        with jax.enable_x64(False):
            traced, scores = jax.make_jaxpr(forward, return_shape=True)(first_key(), params, self.state, x)
        reads_key = dce_jaxpr(traced.jaxpr, [True] * len(traced.jaxpr.outvars))[1][0]
        used = uses_in_order(traced.jaxpr, traced.jaxpr.invars[1:], params)
        flops = matmul_flops(traced.jaxpr) // len(x)
        return Behaviour(getattr(scores, "shape", None), bool(layers), reads_key, any(changed), used, flops)

    def _takes_traced_settings(self, model: Model) -> bool:
        """If it can be built from traced numbers, a sweep over them shares one program."""
        leaves, tree = jax.tree.flatten(model)
        if not (reals := {place: leaf for place, leaf in enumerate(leaves) if isinstance(leaf, float)}):
            return True

        def build(reals: dict[int, Array]) -> None:
            settings = jax.tree.unflatten(tree, [reals.get(place, leaf) for place, leaf in enumerate(leaves)])
            settings.module(self._schema, nnx.Rngs(0))

        try:
            jax.eval_shape(build, reals)
        except Exception:  # with plain numbers it has just been built
            return False
        return True

    def _read(self, module: Any) -> ModelState:
        """The variables that it began with. One that a call adds, as `sow` does, is left out."""
        if not self._variables:
            return {}
        held = flatten_dict(nnx.to_pure_dict(nnx.state(module)))
        return unflatten_dict({path: held[path] for path in flatten_dict(self._variables)})

    def _carried(self, variables: ModelState) -> ModelState:
        flat = flatten_dict(variables)
        return unflatten_dict({path: leaf for path, leaf in flat.items() if path not in self._measured})


def _built(model: Model, schema: Schema, key: Array) -> Any:
    return with_arrays_as_data(model.module(schema, nnx.Rngs(key)))


def with_arrays_as_data(module: Any) -> Any:
    """Flax takes a bare array for data, unless it is being traced, as it is here."""
    for _, part in list(nnx.iter_modules(module)):
        for name, value in list(vars(part).items()):
            if isinstance(value, jax.core.Tracer):
                setattr(part, name, nnx.data(value))
    return module


def compute_in(module: nnx.Module, dtype: Any) -> None:
    """Have Flax's layers compute in the parameters' dtype, unless one was given its own.

    An embedding always casts its table to the dtype that it was built in. The others would promote their
    weights to that of their input, so one float32 constant in a module would undo mixed precision.
    """
    layer: Any
    for _, layer in nnx.iter_modules(module):
        is_unset = dtype == jnp.bfloat16 and isinstance(layer, _MULTIPLYING) and layer.dtype is None
        if is_unset or isinstance(layer, nnx.Embed):
            layer.dtype = dtype


def first_key() -> Array:
    return jax.random.key(0, impl="threefry2x32")


def _keys(key: Array | None) -> Iterator[Array]:
    """One for each random stream, in the order of their paths. Without a key they are always the same."""
    for number in itertools.count():
        yield jax.random.fold_in(first_key() if key is None else key, number)


def restarted_streams(streams: Any, key: Array) -> Any:
    """A module's random streams, of these shapes, begun afresh from `key`."""
    return _restarted_with(streams, _keys(key))


def _restarted_with(streams: Any, keys: Iterator[Array]) -> Any:
    return jax.tree.map(lambda leaf: _restarted(leaf, keys), streams)


def _restarted(leaf: jax.ShapeDtypeStruct, keys: Iterator[Array]) -> Array:
    """A stream's key, or its count."""
    if not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jnp.zeros(leaf.shape, leaf.dtype)
    return jax.random.split(next(keys), leaf.shape) if leaf.shape else next(keys)
