"""A trial's state, and its pure functions: initialization, the training step and evaluation.

Each function takes the data's arrays and the trial's traced values first.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.engine.cost import counted
from learnlab.engine.sharding import Named, named, rebuilt
from learnlab.engine.trial import Parts, Signature
from learnlab.interfaces import (
    Fetched,
    Metrics,
    ModelState,
    Params,
    Scalar,
    State,
    Stream,
    Streamed,
    Tick,
    storage_dtype,
)

_PREFIXES = ("", "model_state/", "weight_average/")  # of the arrays of each part
HOST_PREFIX = "host/"  # of those that an optimizer keeps outside JAX

Arrays = Sequence[Array]  # the data's, which all trials of a group share
Traced = Sequence[Array]  # a trial's seed and real-valued settings
Rows = (
    Array | Fetched | None
)  # a chunk's batches: row numbers, streamed examples, or None for the whole split


class TrainState(NamedTuple):
    optimizer: State
    model: ModelState
    average: Params = None  # with train.average


def state_arrays(state: TrainState, to_host: bool = True) -> Named:
    """Name each array of a state."""
    parts = zip(_PREFIXES, state, strict=True)
    return {prefix + name: array for prefix, part in parts for name, array in named(part, to_host).items()}


def restored_state(template: TrainState, arrays: Named) -> TrainState:
    """The inverse of `state_arrays`."""
    parts: dict[str, Named] = {prefix: {} for prefix in _PREFIXES}
    for name, array in arrays.items():
        if name.startswith(HOST_PREFIX):
            continue
        prefix = max(filter(name.startswith, _PREFIXES), key=len)
        parts[prefix][name.removeprefix(prefix)] = array
    return TrainState(*(rebuilt(*pair) for pair in zip(template, parts.values(), strict=True)))


class Tally(NamedTuple):
    """What a chunk adds up as it goes."""

    loss: Any
    gradients: Any  # of whole batches
    examples: Any  # the gradients of single examples beyond those
    step_size: Any  # of the latest step


Carry = tuple[TrainState, Tally]
Cost = tuple[Array, Array]  # like a tally's `gradients` and `examples`


class StepFunctions(NamedTuple):
    signature: Signature
    is_ordinary: bool = False  # see Tick

    def start(self, arrays: Arrays, traced: Traced) -> TrainState:
        parts = self.signature.join(arrays, traced)
        key = key_of(parts.seed, Stream.MODEL)
        model = parts.problem.init_state(key)
        problem = parts.problem.with_state(model)
        own = parts.optimizer.init(problem, problem.init(key), key_of(parts.seed, Stream.OPTIMIZER))
        return TrainState(own, model, None if parts.average is None else parts.optimizer.params(own))

    def train_step(
        self, arrays: Arrays, traced: Traced, carry: Carry, rows: Rows, first: Array, i: Array
    ) -> Carry:
        """Take step number `first + i`, on the examples `rows[i]`.

        The model's state moves once, at the iterate that the optimizer reports, however many gradients that
        takes. Where it takes one at the same point, the compiler shares the forward pass.
        """
        state, tally = carry
        parts = self.parts(arrays, traced, state)
        problem, optimizer = parts.problem.at_step(first + i), parts.optimizer
        tick = tick_at(parts, first + i)._replace(is_ordinary=self.is_ordinary)
        batch = problem.step_batch(jax.tree.map(lambda chunk: chunk[i], rows), tick.key)
        (stepped, info), cost = counted(lambda: optimizer.scaled_step(problem, state.optimizer, batch, tick))
        gradients, examples = _charged(cost, info.gradients, self.signature.batch_size or problem.size)
        model = state.model and problem.next_state(optimizer.params(state.optimizer), batch, tick.key)
        average = None if parts.average is None else _averaged(parts, state.average, stepped, tick.step)
        sums = Tally(
            tally.loss + info.loss, tally.gradients + gradients, tally.examples + examples, info.step_size
        )
        return TrainState(stepped, model, average), jax.tree.map(
            lambda new, old: jnp.asarray(new, old.dtype), sums, tally
        )

    def train_steps(
        self, arrays: Arrays, traced: Traced, carry: Carry, rows: Rows, first: Array, count: Array
    ) -> Carry:
        """One program serves chunks of every length, so where they end changes no bit of a result."""
        return jax.lax.fori_loop(
            0, count, lambda i, carry: self.train_step(arrays, traced, carry, rows, first, i), carry
        )

    def train_block(
        self, length: int, arrays: Arrays, traced: Traced, carry: Carry, rows: Rows, first: Array, i: Array
    ) -> Carry:
        """Take `length` steps from number `first + i`. The compiler knows how many they are."""
        return jax.lax.fori_loop(
            0, length, lambda j, carry: self.train_step(arrays, traced, carry, rows, first, i + j), carry
        )

    def refresh(
        self, arrays: Arrays, traced: Traced, state: TrainState, step: Array
    ) -> tuple[TrainState, Cost]:
        parts = self.parts(arrays, traced, state)
        return _between_rounds(parts.optimizer.refresh, parts, state, Stream.REFRESH, step)

    def review(
        self, arrays: Arrays, traced: Traced, state: TrainState, step: Array
    ) -> tuple[TrainState, Cost]:
        parts = self.parts(arrays, traced, state)
        return _between_rounds(parts.optimizer.review, parts, state, Stream.REVIEW, step)

    def measure(self, arrays: Arrays, traced: Traced, state: TrainState) -> tuple[Metrics, Metrics]:
        parts = self.parts(arrays, traced, state)
        measured = parts.problem.measure(reported_params(parts, state))
        return measured, parts.optimizer.measure(parts.problem, state.optimizer)

    def test(self, arrays: Arrays, traced: Traced, state: TrainState) -> Metrics:
        parts = self.parts(arrays, traced, state)
        return parts.problem.test(reported_params(parts, state))

    def export(self, arrays: Arrays, traced: Traced, state: TrainState) -> dict[str, Any]:
        parts = self.parts(arrays, traced, state)
        return parts.problem.export(reported_params(parts, state))

    def sums(
        self, arrays: Arrays, traced: Traced, model: dict[str, Any], examples: Fetched
    ) -> dict[str, Array]:
        problem = cast(Streamed, self.signature.join(arrays, traced).problem)
        return problem.sums(model, jax.tree.map(lambda chunk: chunk[0], examples))

    def step_arguments(self) -> tuple[Any, ...]:
        """The shapes that `train_step` and `train_steps` take, found without allocating anything."""
        signature = self.signature
        arrays, traced = signature.arrays, list(signature.traced)
        state = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype),
            jax.eval_shape(self.start, arrays, traced),
        )
        real = jax.ShapeDtypeStruct((), storage_dtype(signature.precision))
        whole = jax.ShapeDtypeStruct((), jnp.result_type(int))
        rows = signature.batch_size and jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(
                (signature.capacity, signature.batch_size, *leaf.shape), leaf.dtype
            ),
            signature.example or jax.ShapeDtypeStruct((), jnp.int32),
        )
        return arrays, traced, (state, Tally(real, whole, whole, real)), rows, whole, whole

    def parts(self, arrays: Arrays, traced: Traced, state: TrainState) -> Parts:
        parts = self.signature.join(arrays, traced)
        return parts._replace(problem=parts.problem.with_state(state.model))


def tick_at(parts: Parts, step: Array) -> Tick:
    return Tick(step, jax.random.fold_in(key_of(parts.seed, Stream.STEP), step), parts.schedule)


def reported_params(parts: Parts, state: TrainState) -> Params:
    """Those of the model that is evaluated and saved."""
    return parts.optimizer.params(state.optimizer) if parts.average is None else state.average


def _between_rounds(
    hook: Callable[..., tuple[State, Scalar]], parts: Parts, state: TrainState, stream: Stream, step: Array
) -> tuple[TrainState, Cost]:
    key = jax.random.fold_in(key_of(parts.seed, stream), step)
    (own, least), cost = counted(lambda: hook(parts.problem, state.optimizer, key))
    return state._replace(optimizer=own), _charged(cost, least, parts.problem.size)


def _charged(cost: Scalar, least: Scalar, batch_size: int | None) -> Cost:
    """In whole numbers, so that their sums do not depend on where a chunk ends."""
    whole, part = jnp.divmod(jnp.maximum(cost / (batch_size or 1), least), 1)
    return whole.astype(int), jnp.round(part * (batch_size or 1)).astype(int)


def _averaged(parts: Parts, average: Params, stepped: State, step: Array) -> Params:
    share = parts.average.share(step)
    return jax.tree.map(
        lambda old, new: (old + share * (new - old)).astype(old.dtype),
        average,
        parts.optimizer.params(stepped),
    )


def key_of(seed: Array, stream: Stream) -> Array:
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), int(stream))
