"""The work that learnlab and every peer do, and the files through which a peer gets it and answers."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

BATCH, BETA = 128, 0.9
BLOCK = 512  # examples evaluated at once


class Workload(NamedTuple):
    """Each trial trains with heavy-ball momentum in float32.

    It evaluates all training and validation data at the start and after each epoch, and test data at the end.
    """

    model: str
    epochs: int
    trials: list[tuple[float, int]]  # a step size and a seed
    folder: Path

    @classmethod
    def read(cls, folder: Path) -> "Workload":
        return cls(*json.loads((folder / "workload.json").read_text()), folder)

    def write(self) -> None:
        (self.folder / "workload.json").write_text(json.dumps(self[:-1]))

    def split(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Normalized images of shape (examples, 28, 28, 1), and their labels."""
        return np.load(self.folder / f"{name}-x.npy"), np.load(self.folder / f"{name}-y.npy")

    def start(self, seed: int) -> list[np.ndarray]:
        """learnlab's initial parameters: a kernel and a bias for each layer."""
        return list(np.load(self.folder / f"start-{seed}.npz").values())

    def rows(self, seed: int) -> np.ndarray:
        """learnlab's batches, of shape (epochs, steps, BATCH)."""
        return np.load(self.folder / f"rows-{seed}.npy")

    def answer(self, training_seconds: float, losses: list[float]) -> None:
        (self.folder / "answer.json").write_text(json.dumps([training_seconds, losses]))
