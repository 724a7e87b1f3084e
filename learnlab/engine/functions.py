"""The pure functions of one trial. Each takes the data's arrays and the trial's traced values first."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.engine.state import TrainState
from learnlab.engine.trial import Parts, Signature
from learnlab.interfaces import Fetched, Metrics, Scalar, Stream, Streamed, Tick, storage_dtype

Arrays = Sequence[Array]  # the data's, which all trials of a group share
Traced = Sequence[Array]  # a trial's seed and real-valued settings
Rows = (
    Array | Fetched | None
)  # a chunk's batches: row numbers, streamed examples, or None for the whole split


class Tally(NamedTuple):
    """What a chunk adds up as it goes."""

    loss: Any
    gradients: Any
    step_size: Any  # of the latest step


Carry = tuple[TrainState, Tally]


class Functions(NamedTuple):
    signature: Signature

    def start(self, arrays: Arrays, traced: Traced) -> TrainState:
        problem, optimizer, _, seed = self.signature.join(arrays, traced)
        key = _key(seed, Stream.MODEL)
        model = problem.init_state(key)
        problem = problem.with_state(model)
        return TrainState(optimizer.init(problem, problem.init(key), _key(seed, Stream.OPTIMIZER)), model)

    def train_step(
        self, arrays: Arrays, traced: Traced, carry: Carry, rows: Rows, first: Array, i: Array
    ) -> Carry:
        """Take step number `first + i`, on the examples `rows[i]`.

        The model's state moves once, at the iterate that the optimizer reports, however many gradients that
        takes. Where it takes one at the same point, the compiler shares the forward pass.
        """
        state, tally = carry
        problem, optimizer, schedule, seed = self._parts(arrays, traced, state)
        batch = problem.batch(jax.tree.map(lambda chunk: chunk[i], rows))
        tick = Tick(first + i, jax.random.fold_in(_key(seed, Stream.STEP), first + i), schedule)
        stepped, info = optimizer.step(problem, state.optimizer, batch, tick)
        model = state.model and problem.next_state(optimizer.params(state.optimizer), batch, tick.key)
        sums = Tally(tally.loss + info.loss, tally.gradients + info.gradients, info.step_size)
        return TrainState(stepped, model), jax.tree.map(
            lambda new, old: jnp.asarray(new, old.dtype), sums, tally
        )

    def train_steps(
        self, arrays: Arrays, traced: Traced, carry: Carry, rows: Rows, first: Array, count: Array
    ) -> Carry:
        """One program serves chunks of every length, so where they end changes no bit of a result."""
        return jax.lax.fori_loop(
            0, count, lambda i, carry: self.train_step(arrays, traced, carry, rows, first, i), carry
        )

    def refresh(
        self, arrays: Arrays, traced: Traced, state: TrainState, step: Array
    ) -> tuple[TrainState, Scalar]:
        problem, optimizer, _, seed = self._parts(arrays, traced, state)
        own, cost = optimizer.refresh(
            problem, state.optimizer, jax.random.fold_in(_key(seed, Stream.REFRESH), step)
        )
        return state._replace(optimizer=own), cost

    def review(
        self, arrays: Arrays, traced: Traced, state: TrainState, step: Array
    ) -> tuple[TrainState, Scalar]:
        problem, optimizer, _, seed = self._parts(arrays, traced, state)
        own, cost = optimizer.review(
            problem, state.optimizer, jax.random.fold_in(_key(seed, Stream.REVIEW), step)
        )
        return state._replace(optimizer=own), cost

    def measure(self, arrays: Arrays, traced: Traced, state: TrainState) -> tuple[Metrics, Metrics]:
        problem, optimizer, _, _ = self._parts(arrays, traced, state)
        return problem.measure(optimizer.params(state.optimizer)), optimizer.measure(problem, state.optimizer)

    def test(self, arrays: Arrays, traced: Traced, state: TrainState) -> Metrics:
        problem, optimizer, _, _ = self._parts(arrays, traced, state)
        return problem.test(optimizer.params(state.optimizer))

    def export(self, arrays: Arrays, traced: Traced, state: TrainState) -> dict[str, Any]:
        problem, optimizer, _, _ = self._parts(arrays, traced, state)
        return problem.export(optimizer.params(state.optimizer))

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
        return arrays, traced, (state, Tally(real, whole, real)), rows, whole, whole

    def _parts(self, arrays: Arrays, traced: Traced, state: TrainState) -> Parts:
        parts = self.signature.join(arrays, traced)
        return parts._replace(problem=parts.problem.with_state(state.model))


def _key(seed: Array, stream: Stream) -> Array:
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), int(stream))
