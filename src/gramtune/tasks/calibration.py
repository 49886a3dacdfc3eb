"""Calibration, the second step: a linear map from combined scores to probabilities, or to well-scaled numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.tasks import logistic
from gramtune.tasks.base import TargetKind, Task


class Calibration(NamedTuple):
    """A (columns, columns) matrix and (columns,) intercepts, where a number has one column."""

    matrix: Array
    intercepts: Array

    def linear(self, scores: Array) -> Array:
        """The calibrated logits or numbers."""
        # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
        return np.asarray(np.einsum("ij,jk->ik", scores, self.matrix) + self.intercepts)

    def probabilities(self, scores: Array, kind: TargetKind) -> Array:
        return logistic.probabilities(self.linear(scores), exclusive=kind is TargetKind.CLASS)


@dataclass(frozen=True)
class SmoothLoss:
    """The loss that calibration and blending minimise: squared error for a number, and otherwise log loss.

    Attributes:
        gold: (documents, columns) the numbers, or whether each document has each class.
    """

    kind: TargetKind
    gold: Array
    sample_weight: Array

    @classmethod
    def of(cls, task: Task, corpus: Corpus, target: str) -> "SmoothLoss":
        gold = task.gold(corpus)[target].reshape(len(corpus), -1)
        if task.kind is TargetKind.CLASS:
            gold = gold == np.arange(task.score_columns(target))
        return cls(task.kind, gold, task.weights(corpus))

    def __call__(self, linear_scores: Array) -> float:
        if self.kind is TargetKind.NUMBER:
            return float(self.sample_weight @ (linear_scores - self.gold)[:, 0] ** 2)
        return logistic.log_loss(linear_scores, self.gold, self.sample_weight, self.kind is TargetKind.CLASS)

    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        """The calibration with the least loss. Its slope is never negative, so it keeps the order of the scores."""
        if self.kind is not TargetKind.NUMBER:
            exclusive = self.kind is TargetKind.CLASS
            return Calibration(*logistic.fit_logistic(scores, self.gold, self.sample_weight, exclusive, mix_classes))
        (variance, covariance), _ = np.cov(scores[:, 0], self.gold[:, 0], ddof=0)
        slope = max(covariance / variance, 0) if variance > 0 else 0
        return Calibration(np.array([[slope]], float), self.gold.mean(axis=0) - slope * scores.mean(axis=0))
