"""The losses that a blend minimises, and calibration: a linear map from its scores to logits or to numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.tasks import logistic


class Calibration(NamedTuple):
    """A (columns, columns) matrix and (columns,) intercepts, where a number has one column."""

    matrix: Array
    intercepts: Array

    def linear(self, scores: Array) -> Array:
        """The calibrated logits or numbers."""
        # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
        return np.asarray(np.einsum("ij,jk->ik", scores, self.matrix) + self.intercepts)


@dataclass(frozen=True)
class Loss(ABC):
    """`gold` is (documents, columns): the numbers, or whether each document has each class."""

    gold: Array
    sample_weight: Array

    @abstractmethod
    def __call__(self, calibrated: Array) -> float: ...

    @abstractmethod
    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        """The calibration with the least loss. Its slope is never negative, so it keeps the order of the scores."""


class SquaredLoss(Loss):
    def __call__(self, calibrated: Array) -> float:
        return float(self.sample_weight @ (calibrated - self.gold)[:, 0] ** 2)

    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        (variance, covariance), _ = np.cov(scores[:, 0], self.gold[:, 0], ddof=0)
        slope = max(covariance / variance, 0) if variance > 0 else 0
        return Calibration(np.array([[slope]], float), self.gold.mean(axis=0) - slope * scores.mean(axis=0))


@dataclass(frozen=True)
class LogLoss(Loss):
    """`exclusive` says that each document has exactly one class."""

    exclusive: bool

    def __call__(self, calibrated: Array) -> float:
        return logistic.log_loss(calibrated, self.gold, self.sample_weight, self.exclusive)

    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        return Calibration(*logistic.fit_logistic(scores, self.gold, self.sample_weight, self.exclusive, mix_classes))
