"""The base of datasets whose random inputs are labelled by a hidden rule."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import pydantic

from learnlab._system.memory import require_host_memory
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.errors import Refusal
from learnlab.settings import Count, Seed

MAX_VALUES = 2**28  # in the inputs, or in the rule
BLOCK_VALUES = 2**20

Rule = Callable[[np.ndarray], np.ndarray]


class Generated(Dataset):
    """The rule, the training inputs and the test inputs each have their own stream of `data_seed`.

    So a larger `rows` keeps the rule and the test inputs, and extends the training ones.
    """

    rows: Annotated[int, pydantic.Field(ge=2)]
    test_rows: Count
    dim: Count
    data_seed: Seed
    random_labels: bool

    @property
    @abstractmethod
    def rule_size(self) -> int:
        """The number of vectors of length `dim` that the rule holds."""

    @abstractmethod
    def rule(self, rng: np.random.RandomState) -> Rule:
        """Draw the function from inputs to values, or refuse the settings."""

    def inputs(self, rng: np.random.RandomState, count: int) -> np.ndarray:
        return rng.standard_normal((count, self.dim))

    def labels(self, values: np.ndarray) -> tuple[np.ndarray, Literal["classification", "regression"]]:
        """From the rule's values on all rows, the labels and their kind."""
        return np.where(values > 0, 1, -1), "classification"

    def read(self) -> Stored:
        if (size := (self.rows + self.test_rows + self.rule_size) * self.dim) > MAX_VALUES:
            raise Refusal(
                f"This dataset and its rule would hold {size:,} numbers, and the limit is {MAX_VALUES:,}. "
                "Lower dataset.rows, dataset.test_rows or dataset.dim."
            )
        # The inputs and their copy in the splits, then each row's value, label and place in the shuffle.
        require_host_memory(
            8 * size + 48 * (self.rows + self.test_rows), "Making this data needs", "Lower dataset.rows."
        )
        hidden, train, test, shuffle = (np.random.RandomState([self.data_seed, part]) for part in range(4))
        rule, total = self.rule(hidden), self.rows + self.test_rows
        x, values = np.empty((total, self.dim), np.float32), np.empty(total)
        block = max(1, BLOCK_VALUES // max(self.dim, self.rule_size))
        for rng, first, last in ((train, 0, self.rows), (test, self.rows, total)):
            for start in range(first, last, block):
                stop = min(start + block, last)
                x[start:stop] = self.inputs(rng, stop - start)
                values[start:stop] = rule(x[start:stop].astype(np.float64))  # of the inputs as stored
        y, task = self.labels(values)
        if self.random_labels:
            y = shuffle.permutation(y)
        return Stored(Split(x[: self.rows], y[: self.rows]), Split(x[self.rows :], y[self.rows :]), task)
