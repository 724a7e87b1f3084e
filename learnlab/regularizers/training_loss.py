"""Trains on one loss, such as a smoothed one, while the run reports another."""

from dataclasses import replace
from typing import Self

from jax import Array

from learnlab.interfaces import Loss, Regularizer, Schema


class TrainingLoss(Regularizer):
    criterion: Loss

    def prepare(self, schema: Schema | None) -> Self:
        assert schema
        return replace(self, criterion=self.criterion.prepare(schema))

    def loss(self, logits: Array, y: Array) -> Array:
        return self.criterion(logits, y)
