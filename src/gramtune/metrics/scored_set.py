"""The input of every metric."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramtune.metrics.labels import ClassTotals
from gramtune.metrics.ranking import Areas, macro_areas
from gramtune.runtime.arrays import Array


@dataclass(frozen=True)
class ScoredSet:
    """One target's gold values beside a model's predictions. What several metrics need is computed once.

    Attributes:
        gold, predicted: (rows,) numbers or class codes, or (rows, labels) truth values for sets of labels.
        sample_weight: (rows,).
        scores, probabilities: (rows, classes), if the model gives them.
        positive: the code of the positive class, if there is one.
        labels: (classes,) the label of each code.
        levels: for classes, the number that each code stands for; for numbers, the ends of their whole-number scale.
        averaged: the codes of the classes that F1 is averaged over, if not over all.
        repeats: (rows, resamples) how often each row occurs in each bootstrap resample.
    """

    gold: Array
    predicted: Array
    sample_weight: Array
    scores: Array | None = None
    probabilities: Array | None = None
    positive: int | None = None
    labels: Array | None = None
    levels: Array | None = None
    averaged: Array | None = None
    repeats: Array | None = None

    def take(self, rows: Array) -> "ScoredSet":
        return replace(
            self,
            gold=self.gold[rows],
            predicted=self.predicted[rows],
            sample_weight=self.sample_weight[rows],
            scores=None if self.scores is None else self.scores[rows],
            probabilities=None if self.probabilities is None else self.probabilities[rows],
        )

    @cached_property
    def weights(self) -> Array:
        """(rows, resamples) each row's weight in each resample. There is one column if the rows are not resampled."""
        if self.repeats is None:
            return self.sample_weight[:, None]
        weights: Array = np.multiply(self.sample_weight[:, None], self.repeats, dtype=float)
        return weights

    @property
    def is_wrong(self) -> Array:
        """(rows,) whether the predicted value, or any label of a predicted set, differs from the gold."""
        return np.asarray((self.gold != self.predicted).reshape(len(self.gold), -1).any(axis=1))

    @property
    def numbers(self) -> tuple[Array, Array]:
        """The gold and predicted values as numbers, also where they are ordered classes."""
        if self.labels is None or self.levels is None:
            return self.gold, self.predicted
        return self.levels[self.gold], self.levels[self.predicted]

    @property
    def whole_numbers(self) -> tuple[Array, Array]:
        """The same as `numbers`, but with predicted numbers rounded to the nearest level of the scale."""
        if self.labels is None and self.levels is not None:
            return self.gold, np.clip(np.rint(self.predicted), *self.levels)
        return self.numbers

    @cached_property
    def totals(self) -> ClassTotals:
        return ClassTotals.of(self.gold, self.predicted, self.weights)

    @property
    def positive_totals(self) -> ClassTotals:
        return self.totals.of_classes(np.array([self.positive]))

    @property
    def averaged_totals(self) -> ClassTotals:
        """The totals of the classes that F1 is averaged over."""
        return self.totals if self.averaged is None else self.totals.of_classes(self.averaged)

    @property
    def averaged_sets(self) -> tuple[Array, Array]:
        """The gold and the predicted sets, of the `averaged` labels alone."""
        columns = slice(None) if self.averaged is None else self.averaged
        return self.gold[:, columns], self.predicted[:, columns]

    @cached_property
    def areas(self) -> Areas:
        """The areas of the positive class if there are two classes, and otherwise the means over the classes."""
        assert self.scores is not None
        if self.positive is not None and self.scores.shape[1] == 2:
            positive = self.gold[:, None] == self.positive
            return macro_areas(positive, self.scores[:, [self.positive]], self.weights, count_absent=True)
        scores = self.scores if self.probabilities is None else self.probabilities
        if self.gold.ndim == 2:
            return macro_areas(self.gold, scores, self.weights, count_absent=True)
        return macro_areas(self.gold[:, None] == np.arange(scores.shape[1]), scores, self.weights, count_absent=False)
