"""The bases of monitors that measure on a sample of the training examples, or of the held-out ones."""

from abc import ABC, abstractmethod
from typing import Self, cast

import jax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Metrics, Monitor, Params, Problem, Ratio
from learnlab.interfaces.workload import spread
from learnlab.settings import Count
from learnlab.workloads.examples import OnExamples
from learnlab.workloads.predictor import Predictor
from learnlab.workloads.risk import risk_of


class OnSample(Monitor):
    examples: Count | None

    def sample_size(self) -> int | None:
        return self.examples


class OnHeldOut(Monitor, ABC):
    """Calls the trained model on changed inputs. Its random numbers are the same in every run."""

    examples: Count | None

    @abstractmethod
    def of_examples(self, model: Predictor, batch: Batch, split: str, key: Array) -> dict[str, Array]:
        """Each metric's value for each example."""

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        if not (risk := risk_of(problem)) or risk.streamed or risk.sparse_batches:
            raise Refusal(
                f"monitor={self.option_name()} needs a network that an optimizer trains, on inputs that are "
                "neither sparse nor streamed."
            )
        return self

    def evaluate(self, problem: Problem, params: Params, split: str) -> Metrics:
        examples = cast(OnExamples, problem)
        model, rows = examples.predictor(params), spread(examples.sizes[split], self.examples)

        def values(batch: Batch) -> dict[str, Array]:
            return self.of_examples(model, batch, split, jax.random.fold_in(jax.random.key(0), batch.rows[0]))

        totals = examples.total(values, getattr(examples.data, split), rows)
        return {name: Ratio(total, len(rows)) for name, total in totals.items()}
