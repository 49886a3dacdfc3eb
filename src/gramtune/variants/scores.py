"""One member's raw outputs for some documents, before any label is decided."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.ngrams.counting.matches import Ngram

ABSENT_MARGIN = -1.0
"""The margin of a class that the training rows lack."""
NO_CLASS = -1

OutputCodes = dict[str, Array]
"""For each target, the (outputs,) class code that each output scores, or `NO_CLASS`. A number has the code 0."""


class ScoreKind(Enum):
    VALUES = auto()
    """Predicted numbers."""
    MARGINS = auto()
    """Signed distances from a boundary, as `decision_function` gives them."""
    PROBABILITIES = auto()
    """As `predict_proba` gives them. They need not be calibrated."""


@dataclass(frozen=True)
class Scores:
    """A member's raw outputs.

    Attributes:
        values: (documents, outputs).
        seen_combinations: (combinations, targets) the codes that occur together in training, for a model that
            predicts no others.
        labels: (documents,) the model's predicted codes, if they need not be those of its highest scores.
    """

    kind: ScoreKind
    values: Array
    codes: OutputCodes
    converged: bool = True
    seen_combinations: Array | None = None
    labels: Array | None = None

    @classmethod
    def of_one_target(
        cls, kind: ScoreKind, target: str, values: Array, converged: bool = True, labels: Array | None = None
    ) -> "Scores":
        """The scores of a model that has one output for each class in order, or one for a number."""
        values = values[:, None] if values.ndim == 1 else values
        return cls(kind, values, {target: np.arange(values.shape[1])}, converged, labels=labels)

    def by_class(self, target: str, classes: int) -> Array:
        """(documents, classes) the highest score among the outputs of each class."""
        codes = self.codes[target]
        if np.array_equal(codes, np.arange(classes)):
            return self.values.astype(float)
        scores = np.full((len(self.values), classes), ABSENT_MARGIN if self.kind is ScoreKind.MARGINS else 0.0)
        for code in np.unique(codes[codes != NO_CLASS]):
            scores[:, code] = self.values[:, codes == code].max(axis=1)
        return scores


class Terms(NamedTuple):
    """Features with their (features, outputs) weights or contributions, and the (outputs,) intercepts."""

    ngrams: list[Ngram]
    values: Array
    intercepts: Array
    codes: OutputCodes
