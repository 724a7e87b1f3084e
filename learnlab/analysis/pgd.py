"""Projected gradient descent (Madry et al.), with the worst case taken for each example over several runs.

Each loss is run `restarts` times, first from the example itself and then from random points of the ball.
Then one run aims at each of the `targets` likeliest wrong classes; with all of them, and enough steps, a
linear model's worst case is found exactly. An example leaves the search after a run that misclassifies it.
"""

import functools
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
import pydantic
from jax import Array

from learnlab.analysis.iterative import IterativeAttacker, Worst
from learnlab.analysis.robustness import Attack, Attacked, Attacker
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import Subject
from learnlab.attacks.search import Aim, Search, advance, begin, note
from learnlab.attacks.threat import Steps, step_length
from learnlab.data.dataset import Split
from learnlab.interfaces import Unused
from learnlab.settings import PositiveOrAuto, Seed
from learnlab.workloads.predictor import Predictor

BLOCK = 256  # examples attacked at once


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
        runs = self.runs(subject.schema.outputs)
        return {
            "step_length": step_length(self.step, self.steps) * self.eps,
            "runs": len(runs),
            "losses_used": list(dict.fromkeys(run.loss for run in runs)),
        }

    def attacker(self, subject: Subject, split: Split) -> Attacker:
        return _Attacker(self, subject, split)

    def runs(self, outputs: int) -> list[_Run]:
        """With one output every loss has the same steepest direction, and there is one wrong class."""
        losses = ("margin",) if outputs == 1 else dict.fromkeys(self.losses)
        untargeted = [_Run(loss, restart > 0) for restart in range(self.restarts) for loss in losses]
        return untargeted + [_Run("targeted", False, rank) for rank in range(min(self.targets, outputs - 1))]


class _Attacker(IterativeAttacker):
    def __init__(self, settings: Pgd, subject: Subject, split: Split) -> None:
        super().__init__(subject, split, settings.norm, BLOCK)
        self._settings, self._start = settings, jax.jit(self._begin)
        self._proceed, self._finish = (bound(own, subject.predictor) for own in (self._steps, self._note))

    def __call__(self, rows: np.ndarray, eps: float) -> Attacked:
        worst, flat, gradients = Worst(self.x[rows]), np.ones(len(rows), bool), 0
        for number, run in enumerate(self._settings.runs(self.schema.outputs)):
            if len(alive := worst.alive()):
                search = self.in_blocks(functools.partial(self._search, eps, number, run), rows[alive])
                worst.keep(alive, search.worst, search.margin)
                flat[alive] &= search.flat
                gradients += self._settings.steps * len(alive)
        return Attacked(self.as_inputs(worst.x), flat, gradients)

    def _search(self, eps: float, number: int, run: _Run, rows: np.ndarray) -> Search:
        key = jax.random.fold_in(seed_key(self._settings.seed), number) if run.random else None
        radius, x, y, aim = self.on_device(eps, rows, run.rank, soft=run.loss == "cross_entropy")
        search = self._start(radius, x, rows, key)
        for _ in range(self._settings.steps if self.stepwise else 1):
            search = self._proceed(radius, x, y, aim, search)
        return self._finish(search, y)._replace(x=None)  # there is no next point to bring to the host

    def _begin(self, eps: Array, x: Array, rows: Array, key: Array | None) -> Search:
        def draw(one: Array, row: Array) -> Array:  # keyed by the example, not by its place in a block
            assert key is not None
            return self.threat(eps).draw(one[None], jax.random.fold_in(key, row))[0]

        return begin(x if key is None else jax.vmap(draw)(x, rows))

    def _steps(
        self, predictor: Predictor, eps: Array, x: Array, y: Array, aim: Aim, search: Search
    ) -> Search:
        size = step_length(self._settings.step, self._settings.steps)

        def step(_: Any, search: Search) -> Search:
            return advance(self.model(predictor), self.threat(eps), size, x, y, aim, search)

        return step(0, search) if self.stepwise else jax.lax.fori_loop(0, self._settings.steps, step, search)

    def _note(self, predictor: Predictor, search: Search, y: Array) -> Search:
        return note(search, self.model(predictor)(search.x), y)
