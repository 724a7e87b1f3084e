"""A signature's functions, compiled ahead of time for a number of trials side by side."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from learnlab import memory
from learnlab.engine import device
from learnlab.engine.functions import Functions, Tally
from learnlab.engine.profile import profile
from learnlab.engine.trial import Signature
from learnlab.interfaces import State


class Program:
    """Every argument but the data and the step numbers, and every result, has a leading trial axis."""

    def __init__(self, signature: Signature, width: int, has_rounds: bool) -> None:
        functions, costs = Functions(signature), profile(signature)
        arrays, traced, carry, rows, whole, _ = costs.arguments
        traced, carry, rows = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((width, *leaf.shape), leaf.dtype), (traced, carry, rows)
        )
        self.state, self._tally = carry
        self._whole = whole.dtype.type

        def lowered(function: Callable[..., Any], *own: Any, shared: tuple[Any, ...] = ()) -> Any:
            """The functions that take a step number are those that replace the state, and so donate it."""
            lifted = jax.jit(
                _over_trials(function, width, 1 + len(own)), donate_argnums=(2,) if shared else ()
            )
            return lifted.lower(arrays, traced, *own, *shared)

        # On the CPU, XLA runs a convolution's gradient 8 to 23 times slower inside a loop than outside.
        self.stepwise = costs.convolves and device.is_cpu()
        train: Callable[..., Any] = functions.train_step if self.stepwise else functions.train_steps
        # Split into a tree, the one short sum of a one-example step is no longer vectorized.
        flat_sums = signature.batch_size == 1 and device.is_cpu()
        options = {"xla_disable_hlo_passes": "tree_reduction_rewriter"} if flat_sums else None
        with device.computing_in(signature.precision):
            self._train = lowered(train, carry, rows, shared=(whole, whole)).compile(options)
            self.start = lowered(functions.start).compile()
            self.measure = lowered(functions.measure, self.state).compile()
            self.test = lowered(functions.test, self.state).compile()
            self.export = lowered(functions.export, self.state).compile()
            if has_rounds:
                self.refresh = lowered(functions.refresh, self.state, shared=(whole,)).compile()
                self.review = lowered(functions.review, self.state, shared=(whole,)).compile()
        if usage := self._train.memory_analysis():
            memory.require_memory(
                usage.argument_size_in_bytes + usage.temp_size_in_bytes,
                "A training step needs",
                "Lower train.batch_size, train.width or the model's size.",
            )

    def train(
        self, arrays: Any, traced: Any, state: State, rows: Any, first: int, count: int
    ) -> tuple[State, Tally]:
        """Take `count` steps from step `first`. This uses up `state`, whose buffers are donated."""
        carry = state, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self._tally)
        if not self.stepwise:
            return self._train(arrays, traced, carry, rows, self._whole(first), self._whole(count))
        rows = jax.device_put(rows)
        for i in range(count):
            carry = self._train(arrays, traced, carry, rows, self._whole(first), self._whole(i))
        return carry


program = functools.lru_cache(maxsize=32)(Program)


def _over_trials(function: Callable[..., Any], width: int, mapped: int) -> Callable[..., Any]:
    """Map `function` over the `mapped` arguments that follow its first."""

    def lifted(arrays: Any, *arguments: Any) -> Any:
        def one(own: tuple[Any, ...]) -> Any:
            return function(arrays, *own, *arguments[mapped:])

        if width > 1:
            return jax.vmap(one)(arguments[:mapped])
        # No vmap for one trial: it would run both branches of every cond, and batch every product.
        result = one(jax.tree.map(lambda leaf: leaf[0], arguments[:mapped]))
        return jax.tree.map(lambda leaf: jax.numpy.expand_dims(leaf, 0), result)

    lifted.__name__ = function.__name__  # the name in profiles and in JAX's log of compilations
    return lifted
