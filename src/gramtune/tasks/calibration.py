"""The losses that a blend minimises, and the calibration that each loss fits to the blend's scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.calibration import Calibration
from gramtune.tasks.logistic import fit_logistic, log_loss

_SMALLEST_SLOPE = 0.05


@dataclass(frozen=True)
class Loss(ABC):
    """A weighted loss on fixed gold values.

    Attributes:
        gold: (documents, columns) the numbers, or whether each document has each class.
    """

    gold: Array
    sample_weight: Array

    def weighted(self, factors: Array) -> Self:
        return replace(self, sample_weight=self.sample_weight * factors)

    def out_of_fold(self, tuning: "Loss", folds: Array) -> Self:
        """The loss for out-of-fold scores, given the loss on all `tuning` documents, and their `folds`."""
        return self

    @abstractmethod
    def __call__(self, calibrated: Array) -> float:
        """The loss of (documents, columns) calibrated numbers or logits."""

    @abstractmethod
    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        """The calibration with the least loss. Its slope is never negative, so it keeps the order of the scores."""


class SquaredLoss(Loss):
    def __call__(self, calibrated: Array) -> float:
        return float(self.sample_weight @ (calibrated - self.gold)[:, 0] ** 2)

    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        """A slope under 1 is raised by its standard error, so that chance alone does not give a constant model."""
        shares = self.sample_weight / self.sample_weight.sum()
        # Subtracting one of the scores first makes the variance of constant scores exactly 0.
        shifted = scores[:, 0] - scores[shares.argmax(), 0]
        covariances = np.cov(shifted, self.gold[:, 0], ddof=0, aweights=shares)
        score_variance = covariances[0, 0]
        gold_variance = covariances[1, 1]
        slope = 0
        if score_variance > 0:
            slope = covariances[0, 1] / score_variance
            if slope < 1:
                standard_error = np.sqrt(gold_variance / score_variance * (shares @ shares))
                slope = np.clip(slope + standard_error, _SMALLEST_SLOPE, 1)
        return Calibration(np.array([[slope]], float), shares @ (self.gold - slope * scores))


@dataclass(frozen=True)
class LogLoss(Loss):
    """The negative log-likelihood of classes or labels.

    Attributes:
        exclusive: whether each document has exactly one class.
        priors: (classes,) the classes' weights in training.
    """

    exclusive: bool
    priors: Array | None = None

    def out_of_fold(self, tuning: Loss, folds: Array) -> Self:
        """Leave out each row whose class its fold's model never saw. Such a row says nothing of the final model."""
        loss = replace(self, priors=tuning.sample_weight @ tuning.gold + 0.1)
        was_seen = np.array([len(set(folds[column])) > 1 for column in tuning.gold.T])
        if self.exclusive and was_seen.sum() > 1:
            return loss.weighted(self.gold @ was_seen)
        return loss

    def __call__(self, calibrated: Array) -> float:
        return log_loss(calibrated, self.gold, self.sample_weight, self.exclusive)

    def calibration(self, scores: Array, mix_classes: bool = False) -> Calibration:
        """A class that no row has is treated like the average of the other classes, apart from its prior."""
        weights = self.sample_weight
        present = self.sample_weight @ self.gold > 0
        if not weights.any():
            return Calibration(np.eye(len(present)), np.zeros(len(present)))
        if self.priors is not None and self.exclusive and present.sum() < 2:  # One class alone would teach a constant.
            return Calibration(np.eye(len(present)), np.log(self.priors))
        if self.priors is None or present.all() or present.sum() < 2:
            return Calibration(*fit_logistic(scores, self.gold, weights, self.exclusive, mix_classes))

        fitted = Calibration(
            *fit_logistic(scores[:, present], self.gold[:, present], weights, self.exclusive, mix_classes)
        )
        matrix = np.diag(fitted.matrix).mean() * np.eye(len(present))
        matrix[np.ix_(present, present)] = fitted.matrix
        intercepts = np.log(self.priors)
        intercepts += (fitted.intercepts - intercepts[present]).mean()
        intercepts[present] = fitted.intercepts
        return Calibration(matrix, intercepts)
