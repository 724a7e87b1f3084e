"""A transformation T of the examples, seen as a regularizer, beside its Taylor expansion.

    R_T = mean_i E [ loss(T example_i) - loss(example_i) ]

With the move d = T x - x, and u and H the loss's gradient and Hessian in x, the first-order term is E u.d:
eps |u|_dual for `fgsm` (total variation) and lam |u|^2 for `gradient` (Tychonoff). Neither is clipped here.
For `noise` and `dropout` E d = 0, and the prediction, of first order in the variance, is E d.H d / 2:
Bishop's term. For `mixup` the expansion is along the path that moves input and label together.

H misses the kinks of ReLU, so on such a network the second-order term need not approach R_T.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.analysis.interface import Analysis, Draws, Findings
from learnlab.analysis.pictures import Plot, Series
from learnlab.analysis.streaming import bound, each, seed_key
from learnlab.analysis.subject import SplitName, Subject
from learnlab.attacks.threat import Norm, steepest
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Probe, Regularizer, Unused
from learnlab.regularizers.augment import Augment
from learnlab.regularizers.cutout import Cutout
from learnlab.regularizers.dropout import Dropout
from learnlab.regularizers.mixup import Mixup
from learnlab.regularizers.noise import Noise
from learnlab.settings import Count, PositiveOrAuto, Seed
from learnlab.workloads.predictor import Predictor

HALVINGS = 4  # of the strength, for the picture
# Each transformation's usual strength, and the number that it must stay below.
STRENGTHS = {
    "fgsm": (0.01, np.inf),
    "gradient": (0.01, np.inf),
    "noise": (0.1, np.inf),
    "dropout": (0.1, 1),
    "mixup": (0.2, np.inf),
    "cutout": (0.3, 1),
    "shift": (1.0, np.inf),
    "crop": (0.1, 1),
    "flip": (0.5, 1),
    "rotation": (10.0, 180),
    "brightness": (0.1, 1),
    "contrast": (0.1, 1),
}


class ImplicitRegularizer(Analysis):
    unused_settings = (
        Unused(
            ("analysis.samples", "analysis.seed"),
            "this analysis.transformation is not random",
            lambda self, subject: not self._regularizer(0.0),
        ),
    )

    transformation: Literal[tuple(STRENGTHS)]  # type: ignore[valid-type]
    strength: PositiveOrAuto
    norm: Norm
    samples: Draws
    split: SplitName
    limit: Count | None
    seed: Seed

    def __call__(self, subject: Subject) -> Findings:
        strength = self._strength(subject)
        split = subject.split(self.split, self.limit)
        if len(split.y) < 2:
            raise Refusal("analysis=implicit_regularizer needs two examples or more. Raise analysis.limit.")
        criterion = subject.problem.criterion
        expand = bound(lambda predictor, *rest: self._expand(predictor, criterion, *rest), subject.predictor)
        draws = self.samples if self._regularizer(strength) else 1

        def averaged(size: float) -> np.ndarray:
            """For each example: the measured change, its expansion to first order, and to second."""

            def block(batch: Batch) -> Any:
                return (
                    sum(np.asarray(expand(batch, float(size), i), np.float64) for i in range(draws)) / draws
                )

            return each(block, split, subject.dtype)

        strengths = strength / 2.0 ** np.arange(HALVINGS, -1, -1)
        results = [averaged(size) for size in strengths]
        names = ("measured", "first_order", "second_order")
        curves = dict(zip(names, np.mean(results, axis=1).T, strict=True))
        leading = names[2 if self.transformation in ("noise", "dropout") else 1]
        summary = {
            "examples": len(split.y),
            "transformation": self.transformation,
            "strength": strength,
            "measured": curves["measured"][-1],
            "standard_error": results[-1][:, 0].std(ddof=1) / np.sqrt(len(split.y)),
            "predicted": curves[leading][-1],
            **{name: curves[name][-1] for name in names[1:]},
            "curve": {"strength": strengths, **curves},
        }
        series = [
            Series("measured", strengths, curves["measured"], "marked"),
            *(
                Series(f"to {name.replace('_', ' ')}", strengths, curves[name], "dashed")
                for name in names[1:]
            ),
        ]
        columns = dict(zip(names, results[-1].T, strict=True))
        cloud = Series(None, columns[leading], columns["measured"], "cloud")
        ends = [columns[leading].min(), columns[leading].max()]
        panels = [
            Plot(f"R_T for {self.transformation}", "strength", "rise in the mean loss", series),
            Plot(
                f"Each example, at {strength:g}",
                "predicted",
                "measured",
                [cloud, Series("equal", ends, ends, "dashed")],
            ),
        ]
        return Findings(
            summary, subject.table(split, subject.scores(split), **columns), {self.name: [*panels]}
        )

    def _strength(self, subject: Subject) -> float:
        usual, ceiling = STRENGTHS[self.transformation]
        strength = usual if self.strength == "auto" else self.strength
        if strength >= ceiling:
            raise Refusal(f"analysis.strength must be less than {ceiling} for {self.transformation}.")
        if self.norm != "linf" and self.transformation != "fgsm":
            raise Refusal("analysis.norm applies to analysis.transformation=fgsm only. Leave it unset.")
        if regularizer := self._regularizer(strength):
            regularizer.prepare(subject.schema)
        return strength

    def _regularizer(self, strength: Any) -> Regularizer | None:
        """The one that makes this transformation in training; None for those that follow the gradient."""
        match self.transformation:
            case "fgsm" | "gradient":
                return None
            case "noise":
                return Noise(sigma=strength)
            case "dropout":
                return Dropout(rate=0.0, input_rate=strength)
            case "mixup":
                return Mixup(alpha=strength)
            case "cutout":
                return Cutout(size=strength)
        return Augment(**{self.transformation: strength})

    def _expand(
        self, predictor: Predictor, criterion: Any, batch: Batch, strength: Array, draw: Array
    ) -> Array:
        def losses(examples: Batch) -> Array:
            return criterion.blended(predictor(examples.x), examples)

        if regularizer := self._regularizer(strength):
            key = jax.random.fold_in(jax.random.fold_in(seed_key(self.seed), draw), batch.rows[0])
            model = Probe(predictor, losses, predictor.schema, predictor.normalizer.mean)
            moved = regularizer.perturb(batch, model, key)
            moved = _from_nearer_end(batch, moved)
        else:
            u = jax.grad(lambda x: losses(batch._replace(x=x)).sum())(batch.x)
            direction = steepest(u, self.norm) if self.transformation == "fgsm" else u
            moved = batch._replace(x=batch.x + strength * direction)

        def path(t: Any) -> Array:
            blend = moved.blend and (moved.blend[0], t * moved.blend[1])
            return losses(moved._replace(x=batch.x + t * (moved.x - batch.x), blend=blend))

        zero, one = jnp.zeros((), batch.x.dtype), jnp.ones((), batch.x.dtype)
        (clean, slope), (_, curvature) = jax.jvp(lambda t: jax.jvp(path, (t,), (one,)), (zero,), (one,))
        rise = path(one) - clean
        if self.transformation == "noise":  # -d is as likely as d, and the pair cancels the odd terms
            rise, slope = (rise + path(-one) - clean) / 2, 0 * slope
        elif self.transformation == "dropout":  # u.d has mean 0, and would only add variance
            rise, slope = rise - slope, 0 * slope
        return jnp.stack([rise, slope, slope + curvature / 2], axis=1)


def _from_nearer_end(batch: Batch, moved: Batch) -> Batch:
    """Mixup's shares s and 1 - s are equally likely, so the smaller gives the same R_T by a shorter move."""
    if moved.blend is None:
        return moved
    second, share = moved.blend
    shrink = jnp.where(share > 0.5, (1 - share) / share, 1)
    move = shrink.reshape(-1, *[1] * (batch.x.ndim - 1)) * (moved.x - batch.x)
    return moved._replace(x=batch.x + move, blend=(second, shrink * share))
