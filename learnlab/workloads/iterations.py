"""Lets a long fit tell the host how far it has come, from inside its one compiled step.

JAX keeps no program with a host callback in its compilation cache, so a small fit gets none. That depends on
the fit's size alone: the program is the same whether anyone listens or not.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from learnlab.interfaces import Scalar

# In numbers of the matrix that an iteration passes over: the least for a fit that tells of its iterations,
# the least over all the iterations that it may take, and how many pass between two messages.
LARGE_PASS, LARGE_FIT, BETWEEN_MESSAGES = 10**6, 5 * 10**9, 2 * 10**7


class Iteration(NamedTuple):
    """The fit, or its present start, ends when `value` falls to `target` or `done` reaches `most`."""

    quantity: str
    most: int
    starts: int
    start: int  # from 0
    done: int
    value: float
    target: float


_listeners: list[Callable[[Iteration], None]] = []


@contextlib.contextmanager
def listening(listener: Callable[[Iteration], None]) -> Iterator[None]:
    """Call `listener`, from any thread, with the iterations of this process's fits."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class Announcer(NamedTuple):
    """Describes a solver's loop, whose body calls `announce`."""

    quantity: str
    target: Scalar
    iterations: int
    pass_size: int  # numbers in the matrix that an iteration passes over
    starts: int = 1

    def announce(self, done: Array, value: Array, start: Array | int = 0) -> None:
        """Tell of the state after `done` iterations. Fits under vmap or on several devices keep silent."""
        size = self.pass_size
        is_small = size < LARGE_PASS or size * self.iterations * self.starts < LARGE_FIT
        if is_small or not jax.sharding.get_abstract_mesh().empty:
            return

        @custom_vmap
        def send(done: Array, *others: Array) -> tuple[()]:
            is_due = (done > 0) & (done % -(-BETWEEN_MESSAGES // size) == 0)
            jax.lax.cond(is_due, lambda: jax.debug.callback(tell, done, *others), lambda: None)
            return ()

        def tell(*arrays: Any) -> None:
            done, value, target, start = (np.asarray(array).item() for array in arrays)
            for listener in tuple(_listeners):
                listener(Iteration(quantity, most, starts, start, done, value, target))

        # The callback outlives the trace, so it may not hold `self`, whose target is traced.
        quantity, most, starts = self.quantity, self.iterations, self.starts
        send.def_vmap(lambda *batched: ((), ()))
        send(done, value, self.target, start)
