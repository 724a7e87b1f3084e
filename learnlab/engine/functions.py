"""The pure functions of one trial. Each takes the data's arrays and the trial's traced values first."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.engine.trial import Signature
from learnlab.interfaces import Fetched, Metrics, State, Stream, Streamed, Tick, storage_dtype


class Tally(NamedTuple):
    """What a chunk adds up as it goes."""

    loss: Any
    gradients: Any
    step_size: Any  # of the latest step


class Functions(NamedTuple):
    signature: Signature

    def start(self, arrays: Any, traced: Any) -> State:
        problem, optimizer, _, seed = self.signature.join(arrays, traced)
        return optimizer.init(problem, problem.init(_key(seed, Stream.MODEL)), _key(seed, Stream.OPTIMIZER))

    def train_step(self, arrays: Any, traced: Any, carry: Any, rows: Any, first: Array, i: Array) -> Any:
        """Take step number `first + i`, on the examples `rows[i]`."""
        problem, optimizer, schedule, seed = self.signature.join(arrays, traced)
        state, tally = carry
        batch = problem.batch(jax.tree.map(lambda chunk: chunk[i], rows))
        tick = Tick(first + i, jax.random.fold_in(_key(seed, Stream.STEP), first + i), schedule)
        state, info = optimizer.step(problem, state, batch, tick)
        sums = Tally(tally.loss + info.loss, tally.gradients + info.gradients, info.step_size)
        return state, jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), sums, tally)

    def train_steps(self, arrays: Any, traced: Any, carry: Any, rows: Any, first: Array, count: Array) -> Any:
        """One program serves chunks of every length, so where they end changes no bit of a result."""
        return jax.lax.fori_loop(
            0, count, lambda i, carry: self.train_step(arrays, traced, carry, rows, first, i), carry
        )

    def refresh(self, arrays: Any, traced: Any, state: State, step: Array) -> tuple[State, Any]:
        problem, optimizer, _, seed = self.signature.join(arrays, traced)
        return optimizer.refresh(problem, state, jax.random.fold_in(_key(seed, Stream.REFRESH), step))

    def review(self, arrays: Any, traced: Any, state: State, step: Array) -> tuple[State, Any]:
        problem, optimizer, _, seed = self.signature.join(arrays, traced)
        return optimizer.review(problem, state, jax.random.fold_in(_key(seed, Stream.REVIEW), step))

    def measure(self, arrays: Any, traced: Any, state: State) -> tuple[Metrics, Metrics]:
        problem, optimizer, _, _ = self.signature.join(arrays, traced)
        return problem.measure(optimizer.params(state)), optimizer.measure(problem, state)

    def test(self, arrays: Any, traced: Any, state: State) -> Metrics:
        problem, optimizer, _, _ = self.signature.join(arrays, traced)
        return problem.test(optimizer.params(state))

    def export(self, arrays: Any, traced: Any, state: State) -> Any:
        problem, optimizer, _, _ = self.signature.join(arrays, traced)
        return problem.export(optimizer.params(state))

    def sums(self, arrays: Any, traced: Any, model: Any, examples: Fetched) -> dict[str, Array]:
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


def _key(seed: Array, stream: Stream) -> Array:
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), int(stream))
