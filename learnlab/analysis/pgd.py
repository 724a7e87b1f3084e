"""Projected gradient descent (Madry et al.), with the worst case taken for each example over several runs.

Each loss is run `restarts` times, first from the example itself and then from random points of the ball.
Then one run aims at each of the `targets` likeliest wrong classes; with all of them, and enough steps, a
linear model's worst case is found exactly. An example leaves the search after a run that misclassifies it.
"""

from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
import pydantic
from jax import Array

from learnlab.analysis.robustness import Attack, Attacked, Attacker
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import Subject
from learnlab.attacks.search import Aim, Search, advance, begin, note
from learnlab.attacks.threat import Threat, is_boxed
from learnlab.data.dataset import Split
from learnlab.problems.predictor import Predictor
from learnlab.settings import Count, PositiveOrAuto, Seed

BLOCK = 256  # examples attacked at once


class _Run(NamedTuple):
    loss: str
    random: bool
    rank: int | None = None  # of its target among the wrong classes


class Pgd(Attack):
    steps: Count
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

        def attack(rows: np.ndarray, eps: float) -> Attacked:
            worst, margin = split.x[rows], np.full(len(rows), np.inf)
            flat, gradients = np.zeros(len(rows), bool), 0
            for number, run in enumerate(self._runs(outputs)):
                key = jax.random.fold_in(seed_key(self.seed), number) if run.random else None
                alive = np.flatnonzero(margin >= 0)
                gradients += self.steps * len(alive)
                for start in range(0, len(alive), block):
                    own = alive[start : start + block]
                    padded = rows[np.resize(own, block)]  # one shape, so that nothing compiles again
                    rivals = wrong[padded]
                    if run.rank is not None:
                        rivals = ranking[padded, run.rank, None] == np.arange(outputs)
                    aim = jax.device_put(Aim(rivals, np.array(run.loss == "cross_entropy")))
                    search = run_block(split.x[padded], split.y[padded], padded, eps, aim, key)
                    search = jax.tree.map(lambda part, own=own: np.asarray(part)[: len(own)], search)
                    lower = search.margin < margin[own]
                    worst[own[lower]], margin[own[lower]] = search.worst[lower], search.margin[lower]
                    flat[own] |= search.flat
            return Attacked(worst, flat, gradients)

        return attack

    @property
    def _size(self) -> float:
        return min(1.0, 2.5 / self.steps) if self.step == "auto" else self.step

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

        def one_step(predictor: Predictor, eps: Array, *rest: Any) -> Search:
            return advance(predictor, threat(eps), self._size, *rest)

        step = bound(one_step, subject.predictor)
        finish = bound(lambda predictor, search, y: note(search, predictor(search.x), y), subject.predictor)

        def run(x: Any, y: Any, rows: Any, eps: Any, aim: Aim, key: Array | None) -> Search:
            x, y, eps = jax.device_put((x, y, subject.dtype.type(eps)))
            search = start(x, rows, eps, key)
            for _ in range(self.steps):  # on the host: on the CPU, convolutions are slow in a compiled loop
                search = step(eps, x, y, aim, search)
            return finish(search, y)

        return run
