"""What every attack's analysis does: accuracy against eps, a check of the constraint, and the pictures."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic

from learnlab.analysis.interface import Analysis, Findings
from learnlab.analysis.pictures import Picture, Plot, Series, Sheet
from learnlab.analysis.subject import SplitName, Subject
from learnlab.attacks.threat import Norm, is_boxed, require_raw_units
from learnlab.data.dataset import Split
from learnlab.data.normalization import raw_inputs
from learnlab.errors import Refusal
from learnlab.losses import correct, margins
from learnlab.settings import Count, NonNegative
from learnlab.workloads.blocks import BLOCK

SHEET_EXAMPLES = 10
MOST_VANISHED = 0.02  # the share of the examples that may count as robust though their gradient vanished


class Attacked(NamedTuple):
    x: np.ndarray  # the worst input found for each example
    flat: np.ndarray  # whether its gradient vanished on the way
    gradients: int  # input gradients spent
    by: np.ndarray | None = None  # for an ensemble: the attack that broke each example, or ""


# Attacks the examples at some rows of a split, with some eps.
Attacker = Callable[[np.ndarray, float], Attacked]


class Attack(Analysis):
    tasks = ("binary", "multiclass")

    eps: NonNegative
    norm: Norm
    points: Annotated[int, pydantic.Field(gt=0, le=10_000)]
    split: SplitName
    limit: Count | None

    @abstractmethod
    def attacker(self, subject: Subject, split: Split) -> Attacker: ...

    def details(self, subject: Subject) -> dict[str, Any]:
        """What the summary should add about the attack."""
        return {}

    def verdict(
        self, summary: dict[str, Any], broken_by: np.ndarray
    ) -> tuple[dict[str, Any], tuple[str, ...]]:
        """For an ensemble: more of the summary, and warnings, from the attack that broke each example."""
        return {}, ()

    def __call__(self, subject: Subject) -> Findings:
        require_raw_units("analysis.eps", self.eps, self.norm, subject.schema)
        x, y = subject.split(self.split, self.limit)
        split = Split(raw_inputs(x, subject.dtype), y)
        attacker, clean = self.attacker(subject, split), subject.scores(split)
        right = np.asarray(correct(clean, y))
        found, scores, flat = split.x.copy(), clean.copy(), np.zeros(len(y), bool)
        radii = np.linspace(0, self.eps, self.points + 1)
        accuracy, gradients = np.full(len(radii), right.mean()), 0
        # From eps downwards: an example that withstood one radius is not attacked again at a smaller one.
        rows, broken_by = np.flatnonzero(right), None
        for point in range(self.points, 0, -1):
            if not len(rows):
                break
            attacked = attacker(rows, radii[point])
            self._verify(split.x[rows], attacked.x, radii[point], is_boxed(subject.schema))
            answer = subject.scores(Split(attacked.x, y[rows]))  # afresh, not the attack's own account
            if point == self.points:
                found[rows], scores[rows], flat[rows] = attacked.x, answer, attacked.flat
                if attacked.by is not None:
                    broken_by = np.where(right, "", "clean").astype(object)
                    broken_by[rows] = np.where(correct(answer, y[rows]), "", attacked.by)
            gradients += attacked.gradients
            rows = rows[~np.asarray(correct(answer, y[rows]))]
            accuracy[point] = (right.sum() - len(rows)) / len(y)

        distance, robust = self._distance(split.x, found), np.asarray(correct(scores, y))
        table = subject.table(
            split,
            scores,
            clean_prediction=subject.predictor.answers(clean),
            clean_margin=np.asarray(margins(clean, y)),
            margin=np.asarray(margins(scores, y)),
            distance=distance,
        )
        summary = {
            "examples": len(y),
            "eps": self.eps,
            "norm": self.norm,
            "clean_accuracy": right.mean(),
            "robust_accuracy": robust.mean(),
            "max_distance": distance.max(),
            "input_range": [0, 1] if is_boxed(subject.schema) else None,
            "vanishing_gradients": (stuck := int((flat & robust).sum())),
            "input_gradients": gradients,
            **self.details(subject),
            "curve": {"eps": radii, "accuracy": accuracy},
        }
        vanished = (
            f"The gradient vanished for {stuck} of the {robust.sum()} examples that withstood the attack"
        )
        if self.eps and broken_by is None and stuck > MOST_VANISHED * len(y):
            raise Refusal(
                f"{vanished}, so analysis={self.name} cannot measure this model's robustness. Use "
                "analysis=autoattack, whose Square attack takes no gradient."
            )
        warning = f"{vanished}, so the gradient attacks may have missed errors among them."
        pictures = self._pictures(subject, summary, table, split.x, found)
        warnings = (warning,) if stuck else ()
        if broken_by is None:
            return Findings(summary, table, pictures, warnings)
        counts, more = self.verdict(summary, broken_by)
        return Findings(summary | counts, table.assign(broken_by=broken_by), pictures, (*warnings, *more))

    def _distance(self, origin: np.ndarray, x: np.ndarray) -> np.ndarray:
        order = np.inf if self.norm == "linf" else 2
        origin, x = (np.broadcast_to(a, x.shape).reshape(len(x), -1) for a in (origin, x))
        parts = (slice(start, start + BLOCK) for start in range(0, len(x), BLOCK))
        return np.concatenate(
            [np.linalg.norm(x[p].astype(np.float64) - origin[p], order, axis=1) for p in parts]
        )

    def _verify(self, origin: np.ndarray, x: np.ndarray, eps: float, boxed: bool) -> None:
        """On the host, in float64, allowing only for rounding in the model's own precision."""
        rounding = np.finfo(x.dtype).eps * (self._distance(np.zeros(()), x) + 64 * eps)
        inside = np.all(self._distance(origin, x) <= eps + rounding)
        if not inside or (boxed and not 0 <= x.min() <= x.max() <= 1):
            raise RuntimeError(f"The attack left the {self.norm} ball of radius {eps} or the inputs' range.")

    def _pictures(
        self, subject: Subject, summary: dict[str, Any], table: Any, origin: np.ndarray, found: np.ndarray
    ) -> dict[str, Picture]:
        title = f"{self.name.upper()}, {self.norm} eps = {self.eps:g}"
        curve = Series(None, summary["curve"]["eps"], summary["curve"]["accuracy"], "marked")
        shares = np.linspace(0, 1, len(table))
        spread = [
            Series(name, np.sort(table[column]), shares)
            for name, column in (("clean", "clean_margin"), ("attacked", "margin"))
        ]
        pictures: dict[str, Picture] = {
            self.name: [
                Plot(title, "eps, in raw input units", "accuracy", [curve], shares=True),
                Plot("Margins: below 0 is an error", "margin", "examples below it", spread, shares=True),
            ]
        }
        if len(subject.schema.shape) == 3 and is_boxed(subject.schema):
            unchanged = (table["prediction"] == table["clean_prediction"]).to_numpy()
            rows = np.argsort(unchanged, kind="stable")[:SHEET_EXAMPLES]
            moves = found[rows] - origin[rows]
            largest = np.abs(moves).max()
            pictures["sheet"] = Sheet(
                f"{title}. The perturbation runs from -{largest:.2g} (black) to {largest:.2g} (white).",
                {
                    "original": origin[rows],
                    "perturbation": 0.5 + moves / (2 * largest or 1),
                    "result": found[rows],
                },
                {
                    name: [str(label) for label in table[column].iloc[rows]]
                    for name, column in (("original", "clean_prediction"), ("result", "prediction"))
                },
            )
        return pictures
