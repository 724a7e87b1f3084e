"""Projected gradient descent (Madry et al.), with the worst case taken for each example over several runs.

Each loss is run `restarts` times, first from the example itself and then from random points of the ball.
Then one run aims at each of the `targets` likeliest wrong classes; with all of them, and enough steps, a
linear model's worst case is found exactly. An example leaves the search after a run that misclassifies it.
"""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
import pydantic
from jax import Array

from learnlab.analysis.robustness import Attack, Attacked, Attacker
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import Subject
from learnlab.attacks.search import Aim, Search, advance, begin, note
from learnlab.attacks.threat import Steps, Threat, is_boxed, step_length
from learnlab.data.dataset import Split
from learnlab.engine.device import computing_in, is_cpu
from learnlab.engine.profile import profile
from learnlab.interfaces import Unused
from learnlab.settings import PositiveOrAuto, Seed
from learnlab.workloads.predictor import Predictor
from learnlab.workloads.risk import risk_of

BLOCK = 256  # examples attacked at once
BLOCKS_IN_FLIGHT = 2  # one alone leaves cores idle between its matrix multiplications


class _Run(NamedTuple):
    loss: str
    random: bool
    rank: int | None = None  # of its target among the wrong classes


class Pgd(Attack):
    unused_settings = (
        Unused(
            ("analysis.seed",),
            "with analysis.restarts=1 no run starts at random",
            lambda self, subject: self.restarts == 1,
        ),
        Unused(
            ("analysis.losses", "analysis.targets"),
            "with two classes every aim has the same direction",
            lambda self, subject: subject.schema.outputs == 1,
        ),
    )

    steps: Steps
    step: PositiveOrAuto
    restarts: Annotated[int, pydantic.Field(gt=0, le=10_000)]
    losses: Annotated[tuple[Literal["cross_entropy", "margin"], ...], pydantic.Field(min_length=1)]
    targets: pydantic.NonNegativeInt
    seed: Seed

    def details(self, subject: Subject) -> dict[str, Any]:
        runs = self._runs(subject.schema.outputs)
        return {
            "step_length": self._size * self.eps,
            "runs": len(runs),
            "losses_used": list(dict.fromkeys(run.loss for run in runs)),
        }

    def attacker(self, subject: Subject, split: Split) -> Attacker:
        outputs, block = subject.schema.outputs, min(BLOCK, len(split.y))
        run_block = self._block_runner(subject)
        wrong = split.y[:, None] != np.arange(outputs)
        ranking = np.argsort(np.where(wrong, -subject.scores(split), np.inf), axis=1, kind="stable")

        def search_block(eps: float, number: int, run: _Run, rows: np.ndarray) -> Search:
            padded = np.resize(rows, block)  # one shape, so that nothing compiles again
            rivals = wrong[padded]
            if run.rank is not None:
                rivals = ranking[padded, run.rank, None] == np.arange(outputs)
            with computing_in(subject.predictor.precision):  # each thread has settings of its own
                key = jax.random.fold_in(seed_key(self.seed), number) if run.random else None
                aim = jax.device_put(Aim(rivals, np.array(run.loss == "cross_entropy")))
                search = run_block(split.x[padded], split.y[padded], padded, eps, aim, key)
            return jax.tree.map(lambda part: np.asarray(part)[: len(rows)], search)

        def attack(rows: np.ndarray, eps: float) -> Attacked:
            worst, margin = split.x[rows].reshape(len(rows), -1), np.full(len(rows), np.inf)
            flat, gradients = np.ones(len(rows), bool), 0
            for number, run in enumerate(self._runs(outputs)):
                alive = np.flatnonzero(margin >= 0)
                gradients += self.steps * len(alive)
                parts = [alive[start : start + block] for start in range(0, len(alive), block)]
                work = functools.partial(search_block, eps, number, run)
                for own, search in zip(parts, _overlapped(work, [rows[own] for own in parts]), strict=True):
                    lower = search.margin < margin[own]
                    worst[own[lower]], margin[own[lower]] = search.worst[lower], search.margin[lower]
                    flat[own] &= search.flat
            return Attacked(worst.reshape(-1, *subject.schema.shape), flat, gradients)

        return attack

    @property
    def _size(self) -> float:
        return step_length(self.step, self.steps)

    def _runs(self, outputs: int) -> list[_Run]:
        """With one output every loss has the same steepest direction, and there is one wrong class."""
        losses = ("margin",) if outputs == 1 else dict.fromkeys(self.losses)
        untargeted = [_Run(loss, restart > 0) for restart in range(self.restarts) for loss in losses]
        return untargeted + [_Run("targeted", False, rank) for rank in range(min(self.targets, outputs - 1))]

    def _block_runner(self, subject: Subject) -> Any:
        def threat(eps: Array) -> Threat:
            return Threat(self.norm, eps, is_boxed(subject.schema))

        @jax.jit
        def start(x: Array, rows: Array, eps: Array, key: Array | None) -> Search:
            def draw(one: Array, row: Array) -> Array:  # keyed by the example, not by its place in a block
                assert key is not None
                return threat(eps).draw(one[None], jax.random.fold_in(key, row))[0]

            return begin(x if key is None else jax.vmap(draw)(x, rows))

        stepwise = is_slow_in_loops(subject)

        def steps(predictor: Predictor, eps: Array, x: Array, y: Array, aim: Aim, search: Search) -> Search:
            def step(_: Any, search: Search) -> Search:
                model = functools.partial(scores, predictor)
                return advance(model, threat(eps), self._size, x, y, aim, search)

            return step(0, search) if stepwise else jax.lax.fori_loop(0, self.steps, step, search)

        def scores(predictor: Predictor, x: Array) -> Array:
            return predictor(x.reshape(-1, *subject.schema.shape))

        proceed = bound(steps, subject.predictor)
        finish = bound(lambda model, search, y: note(search, scores(model, search.x), y), subject.predictor)

        def run(x: Any, y: Any, rows: Any, eps: Any, aim: Aim, key: Array | None) -> Search:
            # As rows: the steps' elementwise work is slow on an array whose last axis is one channel.
            x, y, eps = jax.device_put((x.reshape(len(x), -1), y, subject.dtype.type(eps)))
            search = start(x, rows, eps, key)
            for _ in range(self.steps if stepwise else 1):
                search = proceed(eps, x, y, aim, search)
            return finish(search, y)

        return run


def is_slow_in_loops(subject: Subject) -> bool:
    """On the CPU, XLA runs a convolution's gradient several times slower inside a loop than outside."""
    trial = subject.job.trial
    return is_cpu() and bool(risk_of(trial.problem)) and profile(trial.signature).slow_in_loops


def _overlapped(work: Callable[[np.ndarray], Search], parts: list[np.ndarray]) -> Iterator[Search]:
    with ThreadPoolExecutor(BLOCKS_IN_FLIGHT) as pool:
        yield from pool.map(work, parts)
