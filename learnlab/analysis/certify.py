"""Randomized smoothing (Cohen, Rosenfeld and Kolter): certified l2 radii for the classifier

    g(x) = argmax_c P[ f(x + sigma N(0, I)) = c ],    with the noisy input left unclipped.

`selection` draws choose a class, and `samples` fresh ones bound its probability from below by p (Clopper and
Pearson). If p > 1/2, g gives that class within sigma Phi^-1(p) of x; otherwise the procedure abstains. Each
example's certificate is wrong with probability at most delta. It concerns g, not the network f.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy import stats

from learnlab.analysis.interface import Analysis, Draws, Findings, Probability
from learnlab.analysis.pictures import Plot, Series
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import SplitName, Subject
from learnlab.data.normalization import raw_inputs
from learnlab.errors import Refusal
from learnlab.losses import correct, predicted
from learnlab.regularizers.noise import Noise
from learnlab.settings import Count, PositiveOrAuto, Seed
from learnlab.workloads.blocks import BLOCK
from learnlab.workloads.predictor import Predictor

USUAL_SIGMA = 0.25


class Certify(Analysis):
    tasks = ("binary", "multiclass")

    sigma: PositiveOrAuto
    samples: Draws
    selection: Draws
    delta: Probability
    split: SplitName
    limit: Count | None
    seed: Seed

    def __call__(self, subject: Subject) -> Findings:
        if not radii(self.samples, self.samples, 1, self.delta):
            raise Refusal(
                f"analysis.samples={self.samples} can certify nothing at analysis.delta={self.delta:g}. "
                f"Use at least {int(-np.log2(self.delta)) + 1}; 1000 or more is usual."
            )
        split = subject.split(self.split, self.limit)
        trained = next((r.sigma for r in subject.problem.regularizers if isinstance(r, Noise)), 0.0)
        sigma = (trained or USUAL_SIGMA) if self.sigma == "auto" else self.sigma
        chosen = self._votes(subject, split.x, sigma, self.selection, 0).argmax(axis=1)
        votes = self._votes(subject, split.x, sigma, self.samples, 1)
        hits = votes[np.arange(len(chosen)), chosen]
        radius = radii(hits, self.samples, sigma, self.delta)
        truth = np.maximum(split.y, 0)
        earned = np.where(chosen == truth, radius, 0)

        largest = float(radii(self.samples, self.samples, sigma, self.delta))
        steps = np.r_[0, np.unique(earned[earned > 0])]
        beyond: Any = 1 - np.searchsorted(np.sort(earned), steps, side="right") / len(earned)
        marks = np.arange(0, largest, sigma / 2)
        summary = {
            "examples": len(truth),
            "sigma": sigma,
            "clean_accuracy": np.asarray(correct(subject.scores(split), split.y)).mean(),
            "smoothed_accuracy": np.mean(decisive(votes, self.delta) & (votes.argmax(axis=1) == truth)),
            "certified_accuracy": beyond[0],
            "abstention_rate": np.mean(radius == 0),
            "mean_radius": earned.mean(),
            "largest_possible_radius": largest,
            "curve": {"radius": marks, "certified_accuracy": [np.mean(earned > mark) for mark in marks]},
        }
        table = pd.DataFrame(
            {
                "label": subject.labels(split.y),
                "prediction": subject.labels(chosen),
                "radius": radius,
                "abstained": radius == 0,
                "hits": hits,
            }
        )
        series = [
            Series(f"sigma = {sigma:g}", steps, beyond, "steps"),
            Series(f"the most that {self.samples:,} samples allow", [largest] * 2, [0, 1], "dashed"),
        ]
        plot = Plot("Certified accuracy", "l2 radius, in raw input units", "accuracy", series, shares=True)
        warning = (
            f"The model was not trained with regularizer=noise at sigma={sigma:g}. The certificates hold, "
            "and such training usually makes them larger."
        )
        return Findings(summary, table, {"certify": [plot]}, () if trained == sigma else (warning,))

    def _votes(self, subject: Subject, inputs: np.ndarray, sigma: float, draws: int, stream: int) -> Any:
        """How often each class wins on each input, from a block of noise at a time."""
        blocks = -(-draws // BLOCK)
        size, classes = -(-draws // blocks), len(subject.schema.classes)

        def count(predictor: Predictor, x: Array, row: Array, block: Array) -> Array:
            key = seed_key(self.seed)
            for part in (stream, row, block):
                key = jax.random.fold_in(key, part)
            scores = predictor(x + sigma * jax.random.normal(key, (size, *x.shape), x.dtype))
            wanted = jnp.arange(size) < draws - block * size
            return jnp.sum((predicted(scores)[:, None] == jnp.arange(classes)) & wanted[:, None], axis=0)

        counter, votes = bound(count, subject.predictor), np.zeros((len(inputs), classes), np.int64)
        for row, stored in enumerate(inputs):
            for block in range(blocks):
                votes[row] += np.asarray(counter(raw_inputs(stored, subject.dtype), row, block))
        return votes


def lower_confidence(hits: Any, draws: int, delta: float) -> Any:
    """The one-sided Clopper-Pearson bound on a probability."""
    return np.where(hits > 0, stats.beta.ppf(delta, np.maximum(hits, 1), draws - hits + 1), 0)


def radii(hits: Any, draws: int, sigma: float, delta: float) -> Any:
    """0 on abstention."""
    return sigma * stats.norm.ppf(np.maximum(lower_confidence(hits, draws, delta), 0.5))


def decisive(votes: np.ndarray, delta: float) -> np.ndarray:
    """For prediction alone: whether a two-sided binomial test tells the two leading classes apart."""
    second, first = np.sort(votes, axis=1)[:, -2:].T
    return 2 * stats.binom.cdf(second, first + second, 0.5) <= delta
