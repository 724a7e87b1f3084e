"""The three ways in which a config describes a problem. Each makes its own."""

import importlib.util
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from learnlab.config.train import Train
from learnlab.data.dataset import Data, Dataset, Use
from learnlab.data.records import refuse_whole_split
from learnlab.data.sparse import is_sparse
from learnlab.errors import Refusal
from learnlab.files import read_json
from learnlab.interfaces import Loss, Model, Optimizer, Oracle, Problem, Regularizer
from learnlab.losses import Squared
from learnlab.models.linear import Linear
from learnlab.problems.convex import convex_facts
from learnlab.problems.posterior import Gaussian, PosteriorRisk
from learnlab.problems.risk import empirical_risk
from learnlab.problems.streamed import StreamedRisk
from learnlab.solvers.solver import Solver

Load = Callable[[Dataset, bool], Data]  # reads a dataset, for streaming or not


class Given(NamedTuple):
    """A dataset that is a whole objective."""

    dataset: Oracle

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load
    ) -> tuple[Problem, Data | None]:
        if train.stream:
            raise Refusal("This dataset has no examples to stream. Leave train.stream=false.")
        return self.dataset.problem(regularizers, train.precision), None


class Solved(NamedTuple):
    """A model with its own loss and solver."""

    dataset: Dataset
    solver: Solver

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load
    ) -> tuple[Problem, Data | None]:
        data = _loaded(self.dataset.for_use(self.solver.use), train, load)
        return self.solver.problem(data, regularizers, train.precision), data


class Trained(NamedTuple):
    """A model and a loss, for an optimizer to train."""

    dataset: Dataset
    model: Model
    loss: Loss
    optimizer: Optimizer
    posterior: Gaussian | None = None

    def problem(
        self, regularizers: tuple[Regularizer, ...], train: Train, load: Load
    ) -> tuple[Problem, Data | None]:
        dataset = self.dataset.for_use(self._use()).for_tokenizer(self.model.own_tokenizer())
        if train.init_from and (saved := Path(train.init_from, "inputs.json")).is_file():
            dataset = dataset.for_encoding(read_json(saved))
        data = _loaded(dataset, train, load)
        risk = empirical_risk(
            data,
            self.model,
            self.loss,
            regularizers,
            train.precision,
            train.running_statistics,
            train.roles == "shapes",
        )
        if self.posterior:
            if train.stream or train.init_from or train.average or train.optimum is True:
                raise Refusal(
                    "posterior=gaussian goes with none of train.stream, init_from, average and optimum."
                )
            return PosteriorRisk.of(risk, self.posterior, data.encoding), data
        if train.stream:
            return StreamedRisk.of(risk), data
        takers = (
            self.model.takes_sparse,
            self.optimizer.takes_sparse,
            not any(r.acts_on_examples for r in regularizers),
        )
        risk = replace(risk, sparse_batches=is_sparse(data.splits.train.x) and all(takers))
        budget = train.budget(risk.size)
        spectrum = self.optimizer.uses_spectrum(budget)
        if self.optimizer.proximal and risk.has_l1 and train.optimum is not True:
            return replace(risk, facts=convex_facts(risk.without_l1(), data.identity, False, spectrum)), data
        facts = convex_facts(risk, data.identity, train.optimum, spectrum)
        is_exact = facts.smoothness is not None and budget.batch_size is None
        return replace(risk, facts=facts._replace(noise=0.0 if is_exact else None)), data

    def _use(self) -> Use:
        if type(self.loss).__module__ != Squared.__module__:
            return "other"
        return "linear" if type(self.model) is Linear else "network"


Objective = Given | Solved | Trained


def _loaded(dataset: Dataset, train: Train, load: Load) -> Data:
    if train.stream and (train.batch_size == "full" or train.optimum is True):
        refuse_whole_split()
    if train.stream and not importlib.util.find_spec("grain"):
        raise Refusal("train.stream=true needs Grain. Install learnlab with the extra `stream`.")
    return load(dataset, train.stream)
