"""The records of a model's predictions, and of its mistakes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array


class ScoreKind(Enum):
    VALUES = auto()
    """Predicted numbers."""
    MARGINS = auto()
    """Signed distances from a boundary, as `decision_function` gives them."""
    PROBABILITIES = auto()
    """As `predict_proba` gives them. They need not be calibrated."""


@dataclass(frozen=True)
class Prediction:
    """A model's predictions for some documents, by target.

    Attributes:
        values: (documents,) numbers or class codes, or (documents, labels) truth values for sets of labels.
        scores: (documents, classes), higher for a likelier class. Numbers have none.
        probabilities: (documents, classes), if the model is calibrated.
        answered: (documents,) whether the value is sure enough to be given, if the model may leave it empty.
    """

    values: dict[str, Array]
    scores: dict[str, Array] = field(default_factory=dict)
    probabilities: dict[str, Array] = field(default_factory=dict)
    answered: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        return parts[0]._map(lambda table, name: np.concatenate([getattr(part, table)[name] for part in parts]))

    def take(self, rows: Array) -> "Prediction":
        return self._map(lambda table, name: getattr(self, table)[name][rows])

    def _map(self, function: Callable[[str, str], Array]) -> "Prediction":
        tables = ("values", "scores", "probabilities", "answered")
        return Prediction(*({name: function(table, name) for name in getattr(self, table)} for table in tables))


class Mistake(NamedTuple):
    """One document's wrong value of one target.

    Attributes:
        size: the probability of the wrong decision, or for a number the absolute error.
        signs: by class code, +1 for a class that was wrongly given and −1 for one that was missed. A number has the
            code 0, and the sign of its error.
        confusions: pairs of a gold label and one that was given in its place.
    """

    row: int
    gold: str | float
    predicted: str | float
    size: float
    signs: dict[int, int]
    confusions: list[tuple[str, str]]


class Suspects(NamedTuple):
    """(documents,) a label that may be likelier than the document's own, and the probabilities of the two."""

    likelier: Array
    label_probability: Array
    likelier_probability: Array
