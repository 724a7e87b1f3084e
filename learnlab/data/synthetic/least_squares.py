"""Linear regression whose training inputs have a chosen condition number."""

from typing import Annotated

import numpy as np
import pydantic

from learnlab._system.memory import require_host_memory
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.errors import Refusal
from learnlab.settings import Count, NonNegative, Seed


class LeastSquares(Dataset):
    """y = sum_j x_j + noise, so the best weights are near all ones.

    The columns are centred and orthogonal: X'X / n is diagonal, with eigenvalues spaced geometrically from
    1 / condition to 1. That is exact when no rows are held out. The test rows are a second such set.
    """

    rows: Count
    dim: Count
    condition: Annotated[float, pydantic.Field(ge=1)]
    noise: NonNegative
    data_seed: Seed

    def read(self) -> Stored:
        if self.rows <= self.dim:
            raise Refusal(f"dataset.rows={self.rows} must exceed dataset.dim={self.dim}.")
        require_host_memory(48 * self.rows * self.dim, "Making this data needs", "Lower dataset.rows.")
        rng = np.random.RandomState(self.data_seed)
        spectrum = np.geomspace(1, 1 / self.condition, self.dim)[::-1]

        def draw() -> Split:
            x = rng.standard_normal((self.rows, self.dim))
            x = np.linalg.qr(x - x.mean(axis=0))[0] * np.sqrt(self.rows * spectrum)
            return Split(x, x.sum(axis=1) + self.noise * rng.standard_normal(self.rows))

        return Stored(draw(), draw(), task="regression")
