"""An ensemble of attacks with nothing to tune, after Croce and Hein's AutoAttack, without its FAB.

In turn, on the examples that are left: Auto-PGD on the cross-entropy; Auto-PGD on the DLR loss, at each of
the likeliest wrong classes; and the Square attack, which takes no gradient and so is not fooled by a masked
one.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jax import Array

from learnlab.analysis.pgd import BLOCKS_IN_FLIGHT, is_slow_in_loops
from learnlab.analysis.robustness import Attack, Attacked, Attacker
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import Subject
from learnlab.attacks import apgd, square
from learnlab.attacks.search import Aim, Search
from learnlab.attacks.threat import Steps, Threat, is_boxed
from learnlab.data.dataset import Split
from learnlab.engine.device import computing_in, is_cpu
from learnlab.interfaces import Unused
from learnlab.settings import Seed
from learnlab.workloads.predictor import Predictor

T = TypeVar("T")

ATTACKS = ("apgd_ce", "apgd_dlr", "square")
CPU_BLOCK, ACCELERATOR_BLOCK = 64, 1024  # examples attacked at once
QUERIES_AT_ONCE = 250  # of the Square attack, after which the broken examples leave
MASKED_SHARE = 0.002  # of the examples. If only Square breaks more, the gradients mislead.


class Autoattack(Attack):
    unused_settings = (
        Unused(
            ("analysis.targets",),
            "with two classes there is one wrong class",
            lambda self, subject: subject.schema.outputs == 1,
        ),
    )

    steps: Steps
    targets: pydantic.NonNegativeInt
    queries: Annotated[int, pydantic.Field(ge=0, le=10**6)]
    seed: Seed

    def attacker(self, subject: Subject, split: Split) -> Attacker:
        runs, outputs = _Runs(self, subject, split), subject.schema.outputs
        wrong = split.y[:, None] != np.arange(outputs)
        ranking = np.argsort(np.where(wrong, -subject.scores(split), np.inf), axis=1, kind="stable")
        targets = [
            ranking[:, rank, None] == np.arange(outputs) for rank in range(min(self.targets, outputs - 1))
        ]

        def attack(rows: np.ndarray, eps: float) -> Attacked:
            worst, margin = runs.x[rows], np.full(len(rows), np.inf)
            flat, by, gradients = np.zeros(len(rows), bool), np.full(len(rows), "", object), 0

            def keep(name: str, alive: np.ndarray, x: Any, found: Any) -> None:
                lower = found < margin[alive]
                worst[alive[lower]], margin[alive[lower]] = x[lower], found[lower]
                by[alive[found <= 0]] = name

            for number, rivals in enumerate([wrong, *targets]):
                if len(alive := np.flatnonzero(margin >= 0)):
                    search = runs.run_apgd(rows[alive], eps, Aim(rivals, number == 0), number)
                    keep(ATTACKS[number > 0], alive, search.worst, search.margin)
                    flat[alive] |= search.flat
                    gradients += (self.steps + 1) * len(alive)
            if self.queries and len(alive := np.flatnonzero(margin >= 0)):
                keep("square", alive, *runs.run_square(rows[alive], eps))
            return Attacked(worst.reshape(-1, *subject.schema.shape), flat, gradients, by)

        return attack

    def verdict(
        self, summary: dict[str, Any], broken_by: np.ndarray
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        counts = {f"broken_by_{name}": int((broken_by == name).sum()) for name in ATTACKS}
        warning = (
            f"The Square attack, which takes no gradient, broke {counts['broken_by_square']} examples that "
            "withstood every gradient attack. The model's gradients may be masked, and robust_accuracy too "
            "high."
        )
        return counts, (warning,) if counts["broken_by_square"] > MASKED_SHARE * summary["examples"] else ()


class _Runs:
    """The compiled attacks, on rows of one split. An example's random numbers depend on its row alone."""

    def __init__(self, settings: Autoattack, subject: Subject, split: Split) -> None:
        self.x, self._y = split.x.reshape(len(split.y), -1), split.y
        self._settings, self._subject, self._grid = settings, subject, square.Grid.of(subject.schema.shape)
        self._block = min(CPU_BLOCK if is_cpu() else ACCELERATOR_BLOCK, len(split.y))
        self._stepwise = is_slow_in_loops(subject)
        self._apgd_start, self._square_start = jax.jit(self._start_apgd), jax.jit(self._start_square)
        self._apgd, self._square = (bound(steps, subject.predictor) for steps in (self._ascend, self._query))

    def run_apgd(self, rows: np.ndarray, eps: float, aim: Aim, number: int) -> Search:
        def run(own: np.ndarray) -> Search:
            x, y, radius = jax.device_put((self.x[own], self._y[own], self._subject.dtype.type(eps)))
            state, toward = (
                self._apgd_start(radius, x, own, number),
                jax.device_put(Aim(aim.rivals[own], aim.soft)),
            )
            for step in range(self._settings.steps + 1 if self._stepwise else 1):
                state = self._apgd(radius, x, y, toward, step, state)
            return state.search

        return self._in_blocks(run, rows)

    def run_square(self, rows: np.ndarray, eps: float) -> square.Square:
        radius, total = self._subject.dtype.type(eps), self._settings.queries
        found = self._in_blocks(lambda own: self._square_start(radius, self.x[own], own), rows)

        def run(first: int, places: np.ndarray) -> square.Square:
            own, state = rows[places], square.Square(found.x[places], found.margin[places])
            return self._square(
                radius, self.x[own], self._y[own], first, min(first + QUERIES_AT_ONCE, total), state
            )

        for first in range(0, total, QUERIES_AT_ONCE):
            if len(alive := np.flatnonzero(found.margin >= 0)):
                found.x[alive], found.margin[alive] = self._in_blocks(functools.partial(run, first), alive)
        return found

    def _in_blocks(self, function: Callable[[np.ndarray], T], rows: np.ndarray) -> T:
        """All of one size, so that nothing compiles again."""

        def one(first: int) -> Any:
            with computing_in(self._subject.predictor.precision):  # each thread has settings of its own
                return jax.device_get(function(np.resize(rows[first : first + self._block], self._block)))

        with ThreadPoolExecutor(BLOCKS_IN_FLIGHT) as pool:
            parts = list(pool.map(one, range(0, len(rows), self._block)))
        return jax.tree.map(lambda *blocks: np.concatenate(blocks)[: len(rows)], *parts)

    def _threat(self, eps: Array) -> Threat:
        return Threat(self._settings.norm, eps, is_boxed(self._subject.schema))

    def _keys(self, purpose: Array | int, numbers: Array) -> Array:
        return jax.vmap(
            functools.partial(jax.random.fold_in, jax.random.fold_in(seed_key(self._settings.seed), purpose))
        )(numbers)

    def _model(self, predictor: Predictor) -> Callable[[Array], Array]:
        return lambda x: predictor(x.reshape(-1, *self._subject.schema.shape))

    def _start_apgd(self, eps: Array, x: Array, rows: Array, number: Array) -> apgd.Apgd:
        noise = jax.vmap(lambda key: jax.random.uniform(key, x.shape[1:], x.dtype, -1, 1))(
            self._keys(2 + number, rows)
        )
        return apgd.start(self._threat(eps), x, noise)

    def _start_square(self, eps: Array, x: Array, rows: Array) -> square.Square:
        return square.start(self._grid, self._threat(eps), x, self._keys(0, rows))

    def _ascend(
        self, predictor: Predictor, eps: Array, x: Array, y: Array, aim: Aim, first: Array, state: apgd.Apgd
    ) -> apgd.Apgd:
        lengths = jnp.asarray(apgd.checkpoints(self._settings.steps))

        def step(number: Array, state: apgd.Apgd) -> apgd.Apgd:
            return apgd.advance(
                self._model(predictor), self._threat(eps), x, y, aim, number, lengths[number], state
            )

        return step(first, state) if self._stepwise else jax.lax.fori_loop(0, len(lengths), step, state)

    def _query(
        self,
        predictor: Predictor,
        eps: Array,
        x: Array,
        y: Array,
        first: Array,
        end: Array,
        state: square.Square,
    ) -> square.Square:
        def step(number: Array, state: square.Square) -> square.Square:
            key = self._keys(1, number[None])[0]
            return square.advance(
                self._model(predictor), self._grid, self._threat(eps), x, y, number, key, state
            )

        return jax.lax.fori_loop(first, end, step, state)
