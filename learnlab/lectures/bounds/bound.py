"""Bounds on a classifier's expected error, each of which holds with probability at least 1 - delta.

`bound` uses the training data alone: the least over rho of

    mean ramp(margin / rho) + 2 Rhat + 3 sqrt(log(2 / delta') / (2 m)),

where delta' is the share of delta that pays for choosing the norm and rho after training (inequalities.py)
and Rhat bounds the class's complexity (capacity.py). `holdout_bound` is the top of Hoeffding's interval
about the test error.
"""

from typing import Annotated, Any

import numpy as np
import pydantic

from learnlab.analysis.interface import Analysis, Findings, Probability
from learnlab.analysis.pictures import Bars, Panel, Plot, Series
from learnlab.analysis.subject import Subject
from learnlab.data.normalization import raw_inputs
from learnlab.interfaces import Unused
from learnlab.lectures.bounds.capacity import Family, family, features
from learnlab.lectures.bounds.inequalities import hoeffding, margin_bounds
from learnlab.lectures.bounds.random_signs import linear_complexity, network_fit
from learnlab.losses import correct, margins
from learnlab.settings import Seed
from learnlab.workloads.risk import risk_of

SIGN_DRAWS = 64


class Bound(Analysis):
    unused_settings = (
        Unused(
            ("analysis.sign_examples", "analysis.seed"),
            "analysis.sign_steps=0 fits no random signs",
            lambda self, subject: not self.sign_steps,
        ),
        Unused(
            ("analysis.sign_examples", "analysis.sign_steps", "analysis.seed"),
            "a solver is not fitted to random signs",
            lambda self, subject: self.sign_steps and not risk_of(subject.problem),
        ),
    )

    tasks = ("binary", "multiclass")

    delta: Probability
    sign_examples: Annotated[int, pydantic.Field(gt=0, le=10_000)]
    sign_steps: Annotated[int, pydantic.Field(ge=0, le=10_000_000)]
    seed: Seed

    def __call__(self, subject: Subject) -> Findings:
        train = subject.split("train", sparse=True)
        scores = subject.scores(train)
        found, covered = np.asarray(margins(scores, train.y), np.float64), family(subject)
        summary: dict[str, Any] = {
            "delta": self.delta,
            "examples": len(found),
            "train_error": np.mean(~np.asarray(correct(scores, train.y))),
            **self._holdout(subject),
        }
        assumptions = [
            "The examples are independent draws from the distribution on which the error is meant.",
            "For holdout_bound, the test split played no part in training or in choosing the model.",
        ]
        panels: list[Panel] = []
        if covered:
            terms, plot = self._margin_bound(found, covered)
            summary |= terms
            panels.append(plot)
            assumptions += covered.assumptions
            if subject.job.encoding:
                assumptions.append(
                    "For bound, the features are fixed, although any vocabulary, categories or fill values "
                    "came from the training data."
                )
        else:
            summary |= {"family": None, "bound": 1.0}
        vacuous = bool(summary["bound"] >= 1)
        summary |= {"vacuous": vacuous, **self._signs(subject, covered), "assumptions": assumptions}
        names = ("train_error", "test_error", "holdout_bound", "bound")
        bars = {name.replace("_", " "): summary[name] for name in names if summary[name] is not None}
        title = f"delta = {self.delta:g}" + ("; the bound is vacuous" if vacuous else "")
        panels.append(Bars(title, "error", bars))
        table = subject.table(train, scores, margin=found)
        return Findings(summary, table, {"bound": panels}, _warnings(subject, summary, covered))

    def _holdout(self, subject: Subject) -> dict[str, Any]:
        if (test := subject.data.test) is None:
            return dict.fromkeys(("test_error", "holdout_low", "holdout_bound"))
        error = np.mean(~np.asarray(correct(subject.scores(test), test.y)))
        width = hoeffding(len(test.y), self.delta)
        return {
            "test_error": error,
            "holdout_low": max(0.0, error - width),
            "holdout_bound": min(1.0, error + width),
        }

    def _margin_bound(self, found: np.ndarray, covered: Family) -> tuple[dict[str, Any], Plot]:
        bounds = margin_bounds(found, covered.capacity, self.delta)
        best, typical = bounds.total.argmin(), np.median(np.abs(found)) or 1.0
        summary = {
            "family": covered.name,
            "bound": bounds.total[best],
            "rho": bounds.rho[best],
            "ramp_loss": bounds.ramp[best],
            "complexity_term": bounds.complexity[best],
            "confidence_term": bounds.confidence[best],
            "norm": covered.capacity.norm,
            # A vacuous bound is always just over 1, at a huge rho. This says how far it is from use.
            "complexity_at_median_margin": bounds.complexity[np.abs(np.log(bounds.rho / typical)).argmin()],
        }
        ends = sorted((typical, bounds.rho[best]))
        shown = (bounds.rho > ends[0] / 30) & (bounds.rho < ends[1] * 30)
        curves = {"bound": bounds.total, "ramp loss": bounds.ramp, "complexity": bounds.complexity}
        series = [Series(name, bounds.rho[shown], values[shown]) for name, values in curves.items()]
        series.append(Series("least bound", [summary["rho"]], [summary["bound"]], "points"))
        return summary, Plot("The margin bound", "margin rho", "error", series, log_x=True, log_y=True)

    def _signs(self, subject: Subject, covered: Family | None) -> dict[str, Any]:
        if not self.sign_steps or not (problem := risk_of(subject.problem)):
            return {}
        x = raw_inputs(subject.data.train.x[: self.sign_examples], subject.dtype)
        signs = np.random.RandomState(self.seed).choice([-1, 1], (SIGN_DRAWS, len(x))).astype(subject.dtype)
        fit = network_fit(
            problem.network, subject.predictor.normalizer(x), signs[0], self.sign_steps, self.seed
        )
        summary = {"random_sign_examples": len(x), "random_sign_fit_estimate": fit}
        if covered and covered.name == "linear":
            rows = np.asarray(features(subject.predictor, x))
            summary["unit_ball_complexity_estimate"] = linear_complexity(rows, signs)
        return summary


def _warnings(subject: Subject, summary: dict[str, Any], covered: Family | None) -> tuple[str, ...]:
    warnings = []
    if not covered:
        warnings.append(
            "The margin bound covers linear models, fully connected ReLU networks, and kernel machines that "
            "were trained with dataset.normalize=none or unit_norm. For this model `bound` is the trivial 1."
        )
    elif summary["vacuous"]:
        warnings.append("The bound is vacuous: it is above 1, which no error exceeds.")
    elif summary["bound"] >= 1 - 1 / len(subject.schema.classes):
        warnings.append("The bound promises no more than guessing does.")
    if summary["test_error"] is None:
        warnings.append("The run has no test split, so there is no holdout_bound.")
    return tuple(warnings)
