"""A signature's functions, compiled ahead of time for a number of trials side by side."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from learnlab.engine import device
from learnlab.engine.functions import Functions, Tally
from learnlab.engine.profile import profile
from learnlab.engine.trial import Signature
from learnlab.interfaces import State


class Program:
    """Every argument but the data and the step numbers, and every result, has a leading trial axis."""

    def __init__(self, signature: Signature, width: int, refreshes: bool) -> None:
        functions, costs = Functions(signature), profile(signature)
        arrays, traced, carry, rows, whole, _ = costs.arguments
        traced, carry, rows = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((width, *leaf.shape), leaf.dtype), (traced, carry, rows)
        )
        self.state, self._tally = carry
        self._whole = whole.dtype.type

        def compiled(
            function: Callable[..., Any], *own: Any, shared: tuple[Any, ...] = (), donate: bool = False
        ) -> Any:
            lifted = _over_trials(function, width, 1 + len(own))
            return (
                jax.jit(lifted, donate_argnums=(2,) if donate else ())
                .lower(arrays, traced, *own, *shared)
                .compile()
            )

        # On the CPU, XLA runs a convolution's gradient 8 to 23 times slower inside a loop than outside.
        self.stepwise = costs.convolves and device.is_cpu()
        train = functions.train_step if self.stepwise else functions.train_steps
        with device.computing_in(signature.precision):
            self._train = compiled(train, carry, rows, shared=(whole, whole), donate=True)
            self.start = compiled(functions.start)
            self.measure = compiled(functions.measure, self.state)
            self.test = compiled(functions.test, self.state)
            self.export = compiled(functions.export, self.state)
            if refreshes:
                self.refresh = compiled(functions.refresh, self.state, shared=(whole,), donate=True)
        if memory := self._train.memory_analysis():
            device.require_memory(
                memory.argument_size_in_bytes + memory.temp_size_in_bytes,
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
