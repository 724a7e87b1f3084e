"""A PAC-Bayes certificate for a run with `posterior=gaussian`. With probability at least 1 - delta,

    kl(error on the evidence || expected error) <= (KL(posterior || prior) + log(2 sqrt(n) / delta')) / n

Both errors are the randomized predictor's, which draws new weights for each prediction. delta is first
divided among the trials that this one may have been chosen from. A fifth of its share pays for estimating the
error from random draws. The rest is divided among the priors of a grid, unless the prior was learnt and so is
only one.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import pydantic
from jax import Array

from learnlab.analysis.interface import Analysis, Findings, Probability
from learnlab.analysis.pictures import Bars
from learnlab.analysis.streaming import bound, seed_key
from learnlab.analysis.subject import Subject
from learnlab.engine.device import computing_in
from learnlab.errors import Refusal
from learnlab.interfaces import Need, Params
from learnlab.lectures.bounds.capacity import family
from learnlab.lectures.bounds.inequalities import bernstein_upper, kl_upper, margin_bounds, pac_bayes
from learnlab.lectures.bounds.posterior import FINE, PosteriorRisk
from learnlab.losses import correct, margins
from learnlab.runs.sweep import SweepFolder
from learnlab.settings import Auto, Count, Seed
from learnlab.workloads.risk import risk_of

SAMPLING_SHARE = 0.2  # of delta
GRID = np.exp(np.linspace(math.log(1e-6), math.log(1e4), 1000))  # of a prior's deviation, for each array
FEWEST_EXAMPLES = 8
DRAWS_AT_ONCE = 250

POSTERIOR = Need(
    "a distribution over the weights",
    lambda context: (
        None
        if (risk := risk_of(context.problem)) and risk.draws_weights
        else "this run has one network. Train with posterior=gaussian, as experiment=mnist_pac_bayes does."
    ),
)


class PacBayes(Analysis):
    requires = (POSTERIOR,)
    tasks = ("binary", "multiclass")

    delta: Probability
    draws: Annotated[int, pydantic.Field(ge=2, le=10**7)]
    examples: Annotated[int, pydantic.Field(gt=0, le=4096)]
    trials: Count | Auto
    seed: Seed

    def __call__(self, subject: Subject) -> Findings:
        problem = cast(PosteriorRisk, subject.problem)
        params = subject.job.trial.parts.optimizer.params(subject.state())
        if bool(params["frame"].is_first_stage):
            raise Refusal("This checkpoint is from before the prior was learnt. Resume the run first.")
        if problem.unseen < FEWEST_EXAMPLES:
            raise Refusal(f"The bound needs {FEWEST_EXAMPLES} examples that the prior did not see.")
        _require_blind_prior(subject, problem, params)
        trials = max(_trials_beside(subject.run.path), 1 if self.trials == "auto" else self.trials)
        delta, (kl, log_priors) = self.delta / trials, _kl(problem, params)
        seen = problem.size - problem.unseen
        errors = self._errors(problem, params, "train", seen, self.draws)
        most = bernstein_upper(errors, SAMPLING_SHARE * delta)
        summary: dict[str, Any] = {
            "delta": self.delta,
            "bound": pac_bayes(most, kl + log_priors, problem.unseen, (1 - SAMPLING_SHARE) * delta),
            "kl": kl,
            "train_error": errors.mean(),
            "train_error_high": most,
            "examples": problem.unseen,
            "prior_examples": seen,
            "grid_cost": log_priors,
            "trials": trials,
        }
        summary |= self._holdout(problem, params, delta)
        train = subject.split("train", sparse=True)
        scores, covered = subject.scores(train), family(subject)
        found = np.asarray(margins(scores, train.y), np.float64)
        summary["rademacher_bound"] = (
            margin_bounds(found, covered.capacity, delta).total.min() if covered else 1.0
        )
        summary |= {
            "vacuous": summary["bound"] >= 1 - 1 / len(subject.schema.classes),
            "assumptions": _assumptions(trials),
        }
        labels = {
            "train_error": "training error",
            "test_error": "test error",
            "holdout_bound": "hold-out bound",
            "bound": "PAC-Bayes bound",
            "rademacher_bound": "Rademacher, of the mean",
        }
        bars = {label: summary[name] for name, label in labels.items() if summary[name] is not None}
        table = subject.table(train, scores, is_evidence=np.arange(problem.size) >= seen)
        picture = Bars(f"delta = {self.delta:g}", "the randomized predictor's error", bars)
        warnings = ("The bound promises no more than guessing does.",) if summary["vacuous"] else ()
        return Findings(summary, table, {"pac_bayes": [picture]}, warnings)

    def _holdout(self, problem: PosteriorRisk, params: Params, delta: float) -> dict[str, float | None]:
        if "test" not in problem.sizes:
            return {"test_error": None, "holdout_bound": None}
        errors = self._errors(problem, params, "test", 0, max(2, self.draws // 4))
        most = bernstein_upper(errors, SAMPLING_SHARE * delta)
        limit = -math.log((1 - SAMPLING_SHARE) * delta) / problem.sizes["test"]
        return {"test_error": errors.mean(), "holdout_bound": kl_upper(most, limit)}

    def _errors(
        self, problem: PosteriorRisk, params: Params, split: str, first: int, draws: int
    ) -> np.ndarray:
        """Independent draws: each is a fresh network's error on fresh random rows from `first` on."""

        def some(held: tuple[PosteriorRisk, Params], start: Array) -> Array:
            def one(number: Array) -> Array:
                weights, choice = jax.random.split(jax.random.fold_in(key, number))
                rows = jax.random.randint(choice, (self.examples,), first, problem.sizes[split])
                batch = held[0].examples(split, rows)
                return jnp.sum(~correct(held[0].drawn(held[1], weights)(batch.x), batch.y))

            return jax.lax.map(one, start + jnp.arange(min(draws, DRAWS_AT_ONCE)))

        key, counts = jax.random.fold_in(seed_key(self.seed), split == "test"), bound(some, (problem, params))

        def count(start: int) -> np.ndarray:
            with computing_in(problem.precision):  # each thread has settings of its own
                return np.asarray(counts(start))

        with ThreadPoolExecutor(2) as pool:
            mistakes = np.concatenate(list(pool.map(count, range(0, draws, DRAWS_AT_ONCE))))
        return mistakes[:draws] / self.examples


def _require_blind_prior(subject: Subject, problem: PosteriorRisk, params: Params) -> None:
    """Refuse a run of version 0.1 whose regularizer read the mean of all rows, the evidence among them."""
    saved, blind = subject.predictor.normalizer, problem.data.normalizer
    if not problem.learns_prior or np.allclose(saved.mean, blind.mean, rtol=1e-6, atol=0):
        return

    def losses(shift: float) -> np.ndarray:
        data = problem.data._replace(normalizer=replace(blind, mean=blind.mean + shift))
        own = replace(problem, data=data)
        return np.asarray(own.losses(params, own.batch(jnp.arange(min(64, own.size))), seed_key(0)))

    if not np.allclose(losses(0.0), losses(1.0), rtol=1e-4):
        raise Refusal(
            "This run's prior has seen the evidence, through the inputs' mean that its regularizer reads, so "
            "it cannot be certified. Train it again."
        )


def _kl(problem: PosteriorRisk, params: Params) -> tuple[float, float]:
    """In float64; and the logarithm of the number of priors from which this one was chosen."""
    parts = problem.means(params), params["frame"].centre, problem.deviations(params), params["frame"].unit
    arrays, total = list(zip(*map(jax.tree.leaves, parts), strict=True)), 0.0
    for mean, centre, deviation, unit in ([np.asarray(a, np.float64) for a in own] for own in arrays):
        priors = np.array([unit / FINE]) if problem.learns_prior else GRID
        second = np.sum((mean - centre) ** 2 + deviation**2)
        least = np.min(second / (2 * priors**2) + mean.size * (np.log(priors) - 0.5))
        total += least - np.log(deviation).sum()
    if not math.isfinite(total):
        raise Refusal("The posterior's KL divergence from the prior is not finite, so there is no bound.")
    return max(total, 0.0), 0.0 if problem.learns_prior else len(arrays) * math.log(len(GRID))


def _trials_beside(run: Path) -> int:
    """Those of the comparison or the sweep that the run is a part of."""
    for folder in run.parents[:5]:
        if (folder / "comparison.json").is_file() or (folder / "scaling.json").is_file():
            return len(list(folder.rglob("run.json")))
    sweep = next(filter(SweepFolder.exists, map(SweepFolder, run.parents[:3])), None)
    return len(sweep.specs()) if sweep else 1


def _assumptions(trials: int) -> list[str]:
    return [
        "The bound is for the randomized predictor, which draws new weights for each prediction. It is not "
        "for the network at their mean, which `predict` and the other analyses use.",
        "The examples are independent draws from the distribution on which the error is meant.",
        f"The model and the prior's settings were fixed beforehand, or chosen among {trials} "
        "(analysis.trials).",
        "The classes and the number of inputs are known without the examples.",
    ]
