"""An ensemble of attacks with nothing to tune, after Croce and Hein's AutoAttack, without its FAB.

In turn, on the examples that are left: Auto-PGD on the cross-entropy; Auto-PGD on the DLR loss, at each of
the likeliest wrong classes; and the Square attack, which takes no gradient and so is not fooled by a masked
one.
"""

import functools
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jax import Array

from learnlab.analysis.iterative import IterativeAttacker, Worst
from learnlab.analysis.robustness import Attack, Attacked, Attacker
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import Subject
from learnlab.attacks import apgd, square
from learnlab.attacks.search import Aim, Search
from learnlab.attacks.threat import Steps
from learnlab.data.dataset import Split
from learnlab.engine.device import is_cpu
from learnlab.interfaces import Unused
from learnlab.settings import Seed
from learnlab.workloads.predictor import Predictor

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
        return _Attacker(self, subject, split)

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


class _Attacker(IterativeAttacker):
    """An example's random numbers depend on its row alone."""

    def __init__(self, settings: Autoattack, subject: Subject, split: Split) -> None:
        super().__init__(subject, split, settings.norm, CPU_BLOCK if is_cpu() else ACCELERATOR_BLOCK)
        self._settings, self._grid = settings, square.Grid.of(self.schema.shape)
        self._apgd_start, self._square_start = jax.jit(self._start_apgd), jax.jit(self._start_square)
        self._apgd, self._square = (bound(steps, subject.predictor) for steps in (self._ascend, self._query))

    def __call__(self, rows: np.ndarray, eps: float) -> Attacked:
        worst, flat, gradients = Worst(self.x[rows]), np.zeros(len(rows), bool), 0
        by = np.full(len(rows), "", object)
        for number, rank in enumerate([None, *range(min(self._settings.targets, self.schema.outputs - 1))]):
            if len(alive := worst.alive()):
                search = self.in_blocks(functools.partial(self._run_apgd, eps, number, rank), rows[alive])
                worst.keep(alive, search.worst, search.margin)
                by[alive[search.margin <= 0]] = ATTACKS[number > 0]
                flat[alive] |= search.flat
                gradients += (self._settings.steps + 1) * len(alive)
        if self._settings.queries and len(alive := worst.alive()):
            found = self._run_square(self.dtype.type(eps), rows[alive])
            worst.keep(alive, found.x, found.margin)
            by[alive[found.margin <= 0]] = "square"
        return Attacked(self.as_inputs(worst.x), flat, gradients, by)

    def _run_apgd(self, eps: float, number: int, rank: int | None, rows: np.ndarray) -> Search:
        radius, x, y, aim = self.on_device(eps, rows, rank, soft=rank is None)
        state = self._apgd_start(radius, x, rows, number)
        for step in range(self._settings.steps + 1 if self.stepwise else 1):
            state = self._apgd(radius, x, y, aim, step, state)
        return state.search

    def _run_square(self, radius: Any, rows: np.ndarray) -> square.Square:
        found = self.in_blocks(lambda own: self._square_start(radius, self.x[own], own), rows)

        def run(first: int, places: np.ndarray) -> square.Square:
            own, state = rows[places], square.Square(found.x[places], found.margin[places])
            end = min(first + QUERIES_AT_ONCE, self._settings.queries)
            return self._square(radius, self.x[own], self.y[own], (first, end), state)

        for first in range(0, self._settings.queries, QUERIES_AT_ONCE):
            if len(alive := np.flatnonzero(found.margin >= 0)):
                found.x[alive], found.margin[alive] = self.in_blocks(functools.partial(run, first), alive)
        return found

    def _keys(self, purpose: Array | int, numbers: Array) -> Array:
        key = jax.random.fold_in(seed_key(self._settings.seed), purpose)
        return jax.vmap(functools.partial(jax.random.fold_in, key))(numbers)

    def _start_apgd(self, eps: Array, x: Array, rows: Array, number: Array) -> apgd.Apgd:
        draw = jax.vmap(lambda key: jax.random.uniform(key, x.shape[1:], x.dtype, -1, 1))
        return apgd.start(self.threat(eps), x, draw(self._keys(2 + number, rows)))

    def _start_square(self, eps: Array, x: Array, rows: Array) -> square.Square:
        return square.start(self._grid, self.threat(eps), x, self._keys(0, rows))

    def _ascend(
        self, predictor: Predictor, eps: Array, x: Array, y: Array, aim: Aim, first: Array, state: apgd.Apgd
    ) -> apgd.Apgd:
        model, lengths = self.model(predictor), jnp.asarray(apgd.checkpoints(self._settings.steps))

        def step(number: Array, state: apgd.Apgd) -> apgd.Apgd:
            return apgd.advance(model, self.threat(eps), x, y, aim, number, lengths[number], state)

        return step(first, state) if self.stepwise else jax.lax.fori_loop(0, len(lengths), step, state)

    def _query(
        self, predictor: Predictor, eps: Array, x: Array, y: Array, ends: Any, state: square.Square
    ) -> square.Square:
        """Make the queries from the first of `ends` up to the second."""

        def step(number: Array, state: square.Square) -> square.Square:
            model, key = self.model(predictor), self._keys(1, number[None])[0]
            return square.advance(model, self._grid, self.threat(eps), x, y, number, key, state)

        return jax.lax.fori_loop(ends[0], ends[1], step, state)
