"""The record of a model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from .arrays import Array


class ScoreKind(Enum):
    """What a model's raw scores mean."""

    VALUES = auto()
    """Predicted numbers."""
    MARGINS = auto()
    """Signed distances from a boundary, as `decision_function` gives them."""
    PROBABILITIES = auto()
    """Probabilities, as `predict_proba` gives them. They need not be calibrated."""


@dataclass(frozen=True)
class Prediction:
    """A model's predictions for some documents. Each dictionary holds one array for each target.

    Attributes:
        values: (documents,) numbers or class codes, or (documents, labels) truth values for sets of labels.
        scores: (documents, classes), higher for a likelier class. A numeric target has no scores.
        probabilities: (documents, classes), if the model is calibrated.
        answered: (documents,) whether the value is sure enough to be given, if the model may abstain.
        unfamiliar: how many of the texts the model knew too little of. `take` does not keep this count.
    """

    values: dict[str, Array]
    scores: dict[str, Array] = field(default_factory=dict)
    probabilities: dict[str, Array] = field(default_factory=dict)
    answered: dict[str, Array] = field(default_factory=dict)
    unfamiliar: int = 0

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        return cls(
            _concatenate([part.values for part in parts]),
            _concatenate([part.scores for part in parts]),
            _concatenate([part.probabilities for part in parts]),
            _concatenate([part.answered for part in parts]),
            sum(part.unfamiliar for part in parts),
        )

    def take(self, rows: Array) -> "Prediction":
        return Prediction(
            _take(self.values, rows),
            _take(self.scores, rows),
            _take(self.probabilities, rows),
            _take(self.answered, rows),
        )


def _concatenate(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {target: np.concatenate([part[target] for part in parts]) for target in parts[0]}


def _take(by_target: dict[str, Array], rows: Array) -> dict[str, Array]:
    return {target: values[rows] for target, values in by_target.items()}
