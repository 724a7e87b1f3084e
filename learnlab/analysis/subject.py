"""A stored run as an analysis sees it: a deterministic predictor of raw inputs, and the run's own data."""

import functools
import math
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from learnlab._system.memory import require_host_memory
from learnlab.analysis.streaming import bound, each
from learnlab.config.trust import require_trust
from learnlab.data.dataset import Split, Splits
from learnlab.data.records import Records
from learnlab.data.sparse import SparseMatrix
from learnlab.engine.evaluate import split_best
from learnlab.engine.profile import profile
from learnlab.engine.step import TrainState, restored_state
from learnlab.errors import Refusal
from learnlab.interfaces import Context, State, storage_dtype
from learnlab.interfaces.declarations import require
from learnlab.runs.folder import RunFolder
from learnlab.runs.run import Run
from learnlab.training.jobs import Job, make_jobs, reload_data
from learnlab.workloads.examples import OnExamples
from learnlab.workloads.needs import TRAINED_MODEL
from learnlab.workloads.predictor import sparse_scores
from learnlab.workloads.risk import EmpiricalRisk

SplitName = Literal["train", "val", "test"]
SORTED = 2.0  # a Kolmogorov-Smirnov statistic that under 1 in 1,000 shuffled splits exceed


class Subject:
    def __init__(self, run: Run, trust: bool) -> None:
        self._spec = RunFolder(run.path).spec()
        require_trust(self._spec.config, run.path, trust, self._spec.config_dir)
        # The optimizer's code matters only to its state, so a run can be analysed while that is edited.
        run.require_same_code(*self._spec.config.keys() - {"optimizer", "schedule", "monitor"})
        self.run = run
        self.predictor = run.predictor
        self.schema = self.predictor.schema
        self.dtype = storage_dtype(self.predictor.precision)
        self.warnings: list[str] = []
        self.step: int = run.record["step"]
        if run.status != "finished":
            self.step = self.run.checkpoint.position.step
            self.warnings.append(f"The run is {run.status}. This is its checkpoint at step {self.step}.")

    @functools.cached_property
    def job(self) -> Job:
        (job,) = make_jobs([self._spec], reload_data)
        stored = self.run.record["environment"]
        if job.data_checksum != stored["data_checksum"]:
            raise Refusal(
                f"{self.run.path} was trained on other data than its config gives now: the checksum in "
                "run.json differs. Put the original files back, or train again."
            )
        return job

    @property
    def problem(self) -> OnExamples:
        return cast(OnExamples, self.job.trial.problem)  # the run has a predictor

    @property
    def data(self) -> Splits:
        return self.problem.data

    def risk(self, analysis: str) -> EmpiricalRisk:
        """The problem, for an analysis that moves or differentiates the parameters."""
        require([TRAINED_MODEL], f"analysis={analysis}", Context(self.schema, self.problem))
        return cast(EmpiricalRisk, self.problem).of_one_network()

    def train_state(self) -> TrainState:
        """That of the model which the run kept."""
        self.run.require_same_code("optimizer", "schedule")
        latest, best = split_best(self.run.checkpoint.state)
        is_best = best and self.run.results.get("kept_step", best.step) == best.step
        return restored_state(
            profile(self.job.trial.signature).state, best.state if best and is_best else latest
        )

    def state(self) -> State:
        """The optimizer's state."""
        return self.train_state().optimizer

    def split(self, name: SplitName, limit: int | None = None, sparse: bool = False) -> Split:
        """Up to `limit` examples of a split, on the host. Sparse rows are made dense, unless `sparse`."""
        whole = getattr(self.data, name)
        if whole is None:
            others = " or ".join(other for other in ("val", "test", "train") if getattr(self.data, other))
            raise Refusal(f"This run has no {name} split. Set analysis.split to {others}.")
        rows = self._sampled_rows(whole.y, limit)
        part = Split(whole.x[rows], whole.y[rows])
        if isinstance(part.x, Records) or (isinstance(part.x, SparseMatrix) and not sparse):
            records = part.x.records() if isinstance(part.x, SparseMatrix) else part.x
            needed = 4 * math.prod(records.shape) * records.dtype.itemsize
            require_host_memory(
                needed, f"Reading the {name} split as dense rows needs", "Lower analysis.limit."
            )
            part = Split(records.read(np.arange(len(part.y))), part.y)
        return part

    def _sampled_rows(self, y: np.ndarray, limit: int | None) -> slice | np.ndarray:
        """The first ones; or evenly spaced ones, where the split is sorted by its targets."""
        if not limit or limit >= len(y):
            return slice(None)
        # A sample's targets are compared with the split's at some thresholds. Chance hardly ever differs so.
        thresholds = np.unique(np.quantile(y, np.linspace(0.05, 0.95, 19), method="lower"))
        first, whole = (
            np.searchsorted(np.sort(own), thresholds, "right") / len(own) for own in (y[:limit], y)
        )
        if np.abs(first - whole).max() * math.sqrt(limit) < SORTED:
            return slice(limit)
        return np.arange(limit) * len(y) // limit

    def scores(self, split: Split) -> Any:
        if isinstance(split.x, SparseMatrix):
            return sparse_scores(self._scores, self.predictor, split.x)
        return each(lambda batch: self._scores(batch.x), split, self.dtype)

    def labels(self, y: np.ndarray) -> np.ndarray:
        """The user's own labels for encoded ones; for regression, values in the user's units."""
        if self.schema.task == "regression":
            encoding = self.job.encoding or {}
            return y.astype(np.float64) * encoding.get("target_scale", 1) + encoding.get("target_mean", 0)
        return np.array(self.schema.classes)[np.maximum(y, 0)]

    def table(self, split: Split, scores: np.ndarray, **columns: Any) -> pd.DataFrame:
        """The rows of examples.csv, in the split's order."""
        answers = self.predictor.answers(scores)
        answers = self.labels(answers) if self.schema.task == "regression" else answers
        return pd.DataFrame({"label": self.labels(split.y), "prediction": answers} | columns)

    @functools.cached_property
    def _scores(self) -> Any:
        return bound(lambda predictor, x: predictor(x), self.predictor)
