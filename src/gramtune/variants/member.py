"""The raw scores of an exact member, and the prediction that they give."""

from dataclasses import dataclass

import numpy as np

from gramtune.member import NO_CLASS, OutputCodes
from gramtune.runtime.arrays import Array
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.tasks.base import Task

ABSENT_MARGIN = -1.0
"""The margin of a class that the training rows lack."""


@dataclass(frozen=True)
class Scores:
    """A member's raw (documents, outputs) `values`.

    Attributes:
        labels: the predicted codes by target, for a model that need not predict its highest-scored class.
    """

    kind: ScoreKind
    values: Array
    codes: OutputCodes
    converged: bool = True
    labels: dict[str, Array] | None = None

    @classmethod
    def of_one_target(cls, kind: ScoreKind, target: str, values: Array, converged: bool = True) -> "Scores":
        """The scores of a model that has one output for each class in order, or one for a number."""
        values = values[:, None] if values.ndim == 1 else values
        return cls(kind, values, {target: np.arange(values.shape[1])}, converged)

    def prediction(self, task: Task) -> Prediction:
        """What the member predicts by itself. Its trial is scored by this prediction, and it votes with it."""
        if task.numeric:
            return Prediction(dict.fromkeys(self.codes, self.values[:, 0]))
        scores = {name: self.by_class(name, task.score_columns(name)) for name in self.codes}
        if self.labels:
            return Prediction(self.labels, scores)
        if task.multilabel:
            return Prediction(dict.fromkeys(self.codes, self.values > 0), scores)
        best_outputs = self.values.argmax(axis=1)
        return Prediction({name: codes[best_outputs] for name, codes in self.codes.items()}, scores)

    def by_class(self, target: str, classes: int) -> Array:
        """(documents, classes) the highest score among the outputs of each class."""
        codes = self.codes[target]
        if np.array_equal(codes, np.arange(classes)):
            return self.values.astype(float)
        scores = np.full((len(self.values), classes), ABSENT_MARGIN if self.kind is ScoreKind.MARGINS else 0.0)
        for code in np.unique(codes[codes != NO_CLASS]):
            scores[:, code] = self.values[:, codes == code].max(axis=1)
        return scores
