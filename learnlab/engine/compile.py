"""Compiles a signature's functions ahead of time, for a number of trials side by side.

A CPU runs a chunk as one loop, whose length is an argument. A GPU would fetch that loop's condition to the
host at every step. So an accelerator runs blocks, which are loops of a fixed length, and single steps around
them. The two may round differently. A block therefore begins at a multiple of its length, and the clock never
ends a chunk inside one: which steps form blocks is the same after a resume.
"""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from learnlab._system import hardware, memory
from learnlab.engine import device
from learnlab.engine.host import hosted_step
from learnlab.engine.monitors import MonitorFunctions
from learnlab.engine.profile import profile
from learnlab.engine.sharding import ONE_DEVICE, Placement, place
from learnlab.engine.step import Carry, StepFunctions, Tally, TrainState
from learnlab.engine.trial import Signature
from learnlab.interfaces import Optimizer
from learnlab.interfaces.optimizer import HostOptimizer

CHUNK_SECONDS = 0.25  # how long progress, checkpoints and signals may wait
KEPT_PROGRAMS = 32
BLOCK_STEPS = 16
BLOCK_BYTES = 2**33  # of the values that a block computes. A step of this size hides the cost of a call.

# For a GPU that is only described. Autotuning would have to run kernels.
_WITHOUT_AUTOTUNING: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
_LEFT_UNCOMPILED = ("start", "train_block", "test", "export")

STEP_REMEDY = (
    "Lower train.batch_size, train.width, the model's size or a text's dataset.context, or raise "
    "train.accumulate."
)


def block_length(step_bytes: int, capacity: int) -> int:
    """A power of two. `capacity` is the most steps in a chunk."""
    most = max(1, min(BLOCK_STEPS, capacity, BLOCK_BYTES // max(1, step_bytes)))
    return 1 << (most.bit_length() - 1)


def chunk_length(step: int, affordable: int, until_stop: int, block: int) -> int:
    """About `affordable` steps from `step`, ending at a stop or between two blocks."""
    end = step + max(affordable, block)
    return min(until_stop, end - end % block - step)


def calls(first: int, count: int, block: int) -> Iterator[tuple[int, int]]:
    """For each call of a chunk: how many of the chunk's steps precede it, and how many it takes."""
    done = 0
    while done < count:
        length = block if (first + done) % block == 0 and done + block <= count else 1
        yield done, length
        done += length


class Program:
    """Every argument but the data and the step numbers, and every result, has a leading trial axis."""

    def __init__(
        self, signature: Signature, width: int, has_rounds: bool, placement: Placement = ONE_DEVICE
    ) -> None:
        functions, costs = StepFunctions(signature), profile(signature)
        arrays, traced, carry, rows, whole, _ = costs.arguments
        self._placement, self._whole = placement, whole.dtype.type
        self._width = placement.width_on_a_device(width)
        self._first = _shapes(arrays, placement.shared), _shapes(traced, placement.by_trial, width)
        carry, rows = self._sharded(_shapes(carry, None, width)), _shapes(rows, placement.by_example, width)
        self.state, self._tally = carry
        whole = _shapes(whole, placement.shared)

        # vmap gives every convolution the grouped form, which is slow in a loop too.
        self.stepwise = not device.is_cpu() or costs.slow_in_loops or (costs.convolves and self._width > 1)
        parts, watching = signature.join(arrays, traced), MonitorFunctions(signature)
        has_occasional_work = parts.optimizer.fills("has_occasional_work")
        separates = has_occasional_work and not device.is_cpu()
        is_single = device.is_cpu() or separates or parts.optimizer.runs_on_host
        self.stepwise |= parts.optimizer.runs_on_host
        self.block = 1 if is_single else block_length(self._width * costs.step_bytes, signature.capacity)
        train = StepFunctions(signature, separates).train_step if self.stepwise else functions.train_steps

        # XLA compiles one function while Python traces the next. Hosts must all compile in one order.
        pool = ThreadPoolExecutor(None if placement == ONE_DEVICE else 1)
        with pool, device.computing_in(signature.precision), placement.tracing():
            pending = {}

            def add(function: Callable[..., Any], *own: Any, name: str = "", **how: Any) -> Any:
                name, lowered = name or function.__name__, self._lower(function, *own, **how)
                if not hardware.described() or name not in _LEFT_UNCOMPILED:
                    pending[name] = pool.submit(lowered.compile, compiler_options(signature, name) or None)
                return lowered.out_info

            add(functions.start)
            if separates:
                add(functions.train_step, carry, rows, name="train_occasional", steps=(whole, whole))
            add(train, carry, rows, name="train", steps=(whole, whole))
            if self.block > 1:
                fixed = functools.partial(functions.train_block, self.block)
                add(functools.update_wrapper(fixed, functions.train_block), carry, rows, steps=(whole, whole))
            add(functions.measure, self.state, to_host=True)
            add(functions.test, self.state, to_host=True)
            model = self._sharded(add(functions.export, self.state))
            for hook in (functions.refresh, functions.review) if has_rounds else ():
                add(hook, self.state, steps=(whole,))
            block = _shapes(signature.example, placement.by_example, width, 1, signature.batch_size or 1)
            if signature.example:
                add(functions.sums, model, block, to_host=True)
            if parts.watch and parts.watch.filling("measure"):
                own = watching.sample_shape(parts.watch), costs.arguments[-1]
                add(watching.observe, self.state, *_shapes(own, placement.by_trial, width), to_host=True)
            if parts.watch and parts.watch.filling("score") and signature.example:
                add(watching.block_scores, model, block, to_host=True)
            for slot, kind in (("score", "scores"), ("evaluate", "metrics")):
                if parts.watch and parts.watch.filling(slot) and not signature.example:
                    for split in sorted(set(parts.problem.splits) - {"train"}):
                        add(getattr(watching, f"{split}_{kind}"), self.state, to_host=True)
        self.compiled = {name: future.result() for name, future in pending.items()}
        self._steps = self.compiled.keys() & {"train", "train_occasional"}
        memory.require_memory(self.step_bytes, "A training step needs", STEP_REMEDY)

    @property
    def step_bytes(self) -> int:
        return self.peak_bytes(*self._steps)

    @property
    def step_bytes_without_data(self) -> int:
        """A step's results, which take the place of the state that it is given, and its temporary values."""
        usages = filter(None, (self.compiled[name].memory_analysis() for name in self._steps))
        return max((usage.output_size_in_bytes + usage.temp_size_in_bytes for usage in usages), default=0)

    def peak_bytes(self, *functions: str) -> int:
        """The most that any of these holds on a device, with its arguments, as the compiler planned it."""
        usages = filter(None, (self.compiled[name].memory_analysis() for name in functions))
        return max((usage.argument_size_in_bytes + usage.temp_size_in_bytes for usage in usages), default=0)

    def call(self, arrays: Any, traced: Any, function: str, *arguments: Any) -> Any:
        return self.compiled[function](arrays, traced, *arguments)

    def train(
        self,
        arrays: Any,
        traced: Any,
        state: TrainState,
        rows: Any,
        first: int,
        count: int,
        optimizer: Optimizer,
        host: HostOptimizer | None = None,
    ) -> tuple[TrainState, Tally]:
        """Take `count` steps from step `first`. This uses up `state`, whose buffers are donated."""
        tally = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), self._tally)
        carry = state, place(tally, self._placement.by_trial)
        rows = place(rows, self._placement.by_example)
        if not self.stepwise:
            return self.compiled["train"](arrays, traced, carry, rows, self._whole(first), self._whole(count))
        start = place(np.asarray(self._whole(first)), self._placement.shared)
        for done, length in calls(first, count, self.block):
            name = "train" if length == 1 else "train_block"
            if "train_occasional" in self.compiled and optimizer.has_occasional_work(first + done):
                name = "train_occasional"

            def call(carry: Carry, name: str = name, done: int = done) -> Carry:
                return self.compiled[name](arrays, traced, carry, rows, start, self._whole(done))

            carry = hosted_step(host, call, carry, first + done) if host else call(carry)
        return carry

    def _lower(
        self, function: Callable[..., Any], *own: Any, steps: tuple[Any, ...] = (), to_host: bool = False
    ) -> Any:
        """The functions that take step numbers are those that replace the state, and so donate it."""
        placement = self._placement
        lifted = placement.on_each_device(
            _over_trials(function, self._width, 1 + len(own)),
            [False, True, *[True] * len(own), *[False] * len(steps)],
        )
        arguments = *self._first, *own, *steps
        shardings = placement.shared if to_host else placement.by_trial
        if placement.shard == "fsdp" and not to_host:
            shardings = jax.tree.map(placement.of_state, jax.eval_shape(lifted, *arguments))
        return jax.jit(lifted, donate_argnums=(2,) if steps else (), out_shardings=shardings).lower(
            *arguments
        )

    def _sharded(self, state: Any) -> Any:
        return jax.tree.map(lambda leaf: _shapes(leaf, self._placement.of_state(leaf)), state)


program = functools.lru_cache(maxsize=KEPT_PROGRAMS)(Program)


def compiler_options(signature: Signature, function: str) -> dict[str, Any]:
    if not device.is_cpu():
        options = _WITHOUT_AUTOTUNING if hardware.described() else {}
        return options | ({"xla_gpu_deterministic_ops": True} if signature.deterministic else {})
    if function == "train" and signature.batch_size == 1:
        # Split into a tree, the one short sum of a one-example step is no longer vectorized.
        return {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
    return {}


def _shapes(tree: Any, sharding: Any, *leading: int) -> Any:
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((*leading, *leaf.shape), leaf.dtype, sharding=sharding), tree
    )


def _over_trials(function: Callable[..., Any], width: int, mapped: int) -> Callable[..., Any]:
    """Map `function` over the `mapped` arguments that follow its first."""

    def lifted(arrays: Any, *arguments: Any) -> Any:
        def one(own: tuple[Any, ...]) -> Any:
            return function(arrays, *own, *arguments[mapped:])

        if width > 1:
            return jax.vmap(one)(arguments[:mapped])
        # No vmap for one trial: it would run both branches of every cond, and batch every matmul.
        result = one(jax.tree.map(lambda leaf: leaf[0], arguments[:mapped]))
        return jax.tree.map(lambda leaf: jax.numpy.expand_dims(leaf, 0), result)

    lifted.__name__ = function.__name__  # the name in profiles and in JAX's log of compilations
    return lifted
