"""Decision rules, which turn calibrated outputs into labels, and the promises that a rule was set to keep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .prediction import Prediction

_TINY = 1e-100


class ClassOffsets(NamedTuple):
    """Predicts the combination of classes with the highest sum of log probabilities plus its offset.

    Attributes:
        combinations: (combinations, targets) the codes that may be predicted together.
        offsets: (combinations,).
    """

    targets: Sequence[str]
    combinations: Array
    offsets: Array

    @property
    def target(self) -> str:
        return "+".join(self.targets)

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        totals = np.exp(self.offsets)  # Products have the same order as sums of logarithms, and cost far less.
        for name, codes in zip(self.targets, self.combinations.T, strict=True):
            probabilities = prediction.probabilities[name]
            if not np.array_equal(codes, np.arange(probabilities.shape[1])):
                probabilities = probabilities[:, codes]
            totals = totals * probabilities
        winners = self.combinations[totals.argmax(axis=1)]
        return dict(zip(self.targets, winners.T, strict=True))

    def ranking(self, prediction: Prediction, code: int) -> Array:
        """The log odds of the class `code` against the best of the other classes."""
        probabilities = prediction.probabilities[self.target]
        codes = self.combinations[:, 0]
        best_other = (probabilities[:, codes] * np.exp(self.offsets) * (codes != code)).max(axis=1)
        return np.asarray(np.log((probabilities[:, code] + _TINY) / (best_other + _TINY)))

    def with_threshold(self, code: int, threshold: float) -> "ClassOffsets":
        return self._replace(offsets=np.where(self.combinations[:, 0] == code, -threshold, self.offsets))


class LabelThresholds(NamedTuple):
    """Predicts each label whose probability is above its threshold."""

    target: str
    thresholds: Array

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        return {self.target: prediction.probabilities[self.target] > self.thresholds}

    def ranking(self, prediction: Prediction, code: int) -> Array:
        return prediction.probabilities[self.target][:, code]

    def with_threshold(self, code: int, threshold: float) -> "LabelThresholds":
        is_moved = np.arange(len(self.thresholds)) == code
        return self._replace(thresholds=np.where(is_moved, max(threshold, 0), self.thresholds))


class MinConfidence(NamedTuple):
    """Predicts the likeliest class, and gives it as an answer only if its probability reaches the threshold."""

    target: str
    threshold: float

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        return {self.target: prediction.probabilities[self.target].argmax(axis=1)}

    def ranking(self, prediction: Prediction, code: int = 0) -> Array:
        return np.asarray(prediction.probabilities[self.target].max(axis=1))

    def with_threshold(self, code: int, threshold: float) -> "MinConfidence":
        return self._replace(threshold=max(threshold, 0))


class CutPoints(NamedTuple):
    """Predicts `values[k]` if k of the `cuts` lie below the document's `position`."""

    target: str
    cuts: Array
    values: Array

    def position(self, prediction: Prediction) -> Array:
        """The predicted number, or for ordered classes the expected place among them."""
        if self.target not in prediction.probabilities:
            return prediction.values[self.target]
        in_order = prediction.probabilities[self.target][:, self.values]
        return np.asarray((in_order * np.arange(len(self.values))).sum(axis=1))

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        return {self.target: self.values[self.cuts.searchsorted(self.position(prediction))]}


MovableRule = ClassOffsets | LabelThresholds | MinConfidence
"""A rule for one target that chooses a class where the class's `ranking` is above what `with_threshold` sets."""
DecisionRule = MovableRule | CutPoints
RULES: dict[str, type[DecisionRule]] = {
    "offsets": ClassOffsets,
    "thresholds": LabelThresholds,
    "cuts": CutPoints,
    "confidence": MinConfidence,
}
"""Model files store these names, and the names of the rules' fields."""


class Promise(NamedTuple):
    """A promise that `metric` is at least `level`: for one label, or with no label for the texts that get an answer."""

    target: str
    label: str | None
    metric: str
    level: float
