"""Metrics of predicted labels. All but `samples_f1` need only three totals for each class."""

from typing import NamedTuple

import numpy as np

from gramtune.metrics.numbers import ratio, sum_by, weighted_mean
from gramtune.runtime.arrays import Array


class ClassTotals(NamedTuple):
    """Each class's totals, as arrays of shape (classes, resamples). A ratio with nothing to count is 0."""

    support: Array  # the weight of the rows that belong to each class
    predicted: Array  # the weight of the rows predicted as each class
    hits: Array  # the weight of the true positives of each class
    averaged: Array  # whether a class counts in macro averages

    @classmethod
    def of(cls, gold: Array, predicted: Array, weights: Array) -> "ClassTotals":
        """`gold` and `predicted` are (rows,) class codes, or (rows, labels) truth values for sets of labels."""
        if gold.ndim == 2:
            hits = (gold & predicted).T @ weights
            return cls(gold.T @ weights, predicted.T @ weights, hits, np.ones(hits.shape, bool))
        size = max(gold.max(), predicted.max(), 1) + 1
        support = sum_by(gold, weights, size)
        predicted_totals = sum_by(predicted, weights, size)
        hits = sum_by(gold, weights, size, only=gold == predicted)
        return cls(support, predicted_totals, hits, support + predicted_totals > 0)

    def of_classes(self, codes: Array) -> "ClassTotals":
        """The totals of these classes. As with scikit-learn's `labels=`, each counts even if it never occurs."""
        padding = [(0, max(codes.max() + 1 - len(self.hits), 0)), (0, 0)]
        support = np.pad(self.support, padding)[codes]
        predicted = np.pad(self.predicted, padding)[codes]
        hits = np.pad(self.hits, padding)[codes]
        return ClassTotals(support, predicted, hits, np.ones(hits.shape, bool))

    @property
    def precision(self) -> Array:
        return ratio(self.hits, self.predicted)

    @property
    def recall(self) -> Array:
        return ratio(self.hits, self.support)

    @property
    def f1(self) -> Array:
        return self.f_beta(1)

    def f_beta(self, beta: float) -> Array:
        return ratio((1 + beta**2) * self.hits, beta**2 * self.support + self.predicted)

    def macro_f1(self) -> Array:
        return weighted_mean(self.f1, self.averaged)

    def micro_f1(self) -> Array:
        return ratio(2 * self.hits.sum(axis=0), (self.support + self.predicted).sum(axis=0))

    def weighted_f1(self) -> Array:
        return weighted_mean(self.f1, self.support)

    def accuracy(self) -> Array:
        return weighted_mean(self.recall, self.support)

    def balanced_accuracy(self) -> Array:
        return weighted_mean(self.recall, self.support > 0)

    def macro_pr_f1(self) -> Array:
        """The harmonic mean of macro precision and macro recall, which is GermEval 2018's official score."""
        precision = weighted_mean(self.precision, self.averaged)
        recall = weighted_mean(self.recall, self.averaged)
        return ratio(2 * precision * recall, precision + recall)

    def matthews_correlation(self) -> Array:
        covariance = self.hits.sum(axis=0) * self.support.sum(axis=0) - (self.support * self.predicted).sum(axis=0)
        gold_variance = self.support.sum(axis=0) ** 2 - (self.support**2).sum(axis=0)
        predicted_variance = self.predicted.sum(axis=0) ** 2 - (self.predicted**2).sum(axis=0)
        return ratio(covariance, np.sqrt(gold_variance * predicted_variance))


def samples_f1(gold: Array, predicted: Array, weights: Array) -> Array:
    """The mean over the rows of the F1 of their sets of labels. Two empty sets score 0, as in scikit-learn."""
    return weighted_mean(ratio(2 * (gold & predicted).sum(axis=1), gold.sum(axis=1) + predicted.sum(axis=1)), weights)
