"""A member of an ensemble, and its outputs for some documents."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.encoders.dense import DenseInputs
from gramtune.runtime.features import Ngram
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.runtime.steps import MemberOutput
from gramtune.tasks.base import Task
from gramtune.variants.inputs import PredictBatch

ABSENT_MARGIN = -1.0
"""The margin of a class that the training rows lack."""
NO_CLASS = -1

OutputCodes = dict[str, Array]
"""For each target, the (outputs,) class code that each output scores, or `NO_CLASS`. A number has the code 0."""


@dataclass(frozen=True)
class Scores:
    """A member's raw (documents, outputs) `values`."""

    kind: ScoreKind
    values: Array
    codes: OutputCodes
    converged: bool = True
    labels: dict[str, Array] | None = None  # by target, the predicted codes, if they need not be the highest-scored

    @classmethod
    def of_one_target(cls, kind: ScoreKind, target: str, values: Array, converged: bool = True) -> "Scores":
        """The scores of a model that has one output for each class in order, or one for a number."""
        values = values[:, None] if values.ndim == 1 else values
        return cls(kind, values, {target: np.arange(values.shape[1])}, converged)

    def prediction(self, task: Task) -> Prediction:
        """What the member predicts by itself, as its trial is scored and as it votes."""
        if task.numeric:
            return Prediction(dict.fromkeys(self.codes, self.values[:, 0]))
        scores = {name: self.by_class(name, task.score_columns(name)) for name in self.codes}
        if self.labels or task.multilabel:
            return Prediction(self.labels or dict.fromkeys(self.codes, self.values > 0), scores)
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


class Terms(NamedTuple):
    """Features with their (features, outputs) weights or contributions, and the (outputs,) intercepts."""

    ngrams: list[Ngram]
    values: Array
    intercepts: Array
    codes: OutputCodes


class Member(ABC):
    """One fitted model."""

    task: Task
    target: TuningTarget
    converged: bool = True
    thread_safe: bool = False  # whether several members may score one batch at the same time
    holds_training_data: bool = True  # whether it needs training texts, or n-grams that may come from a single one

    @property
    @abstractmethod
    def title(self) -> str:
        """What an explanation calls it."""

    @property
    @abstractmethod
    def stop_words(self) -> Sequence[str] | None:
        """Its stop words, if it reads nothing but other words of two letters or more."""

    @property
    @abstractmethod
    def dense_inputs(self) -> DenseInputs | None: ...

    @abstractmethod
    def output(self, batch: PredictBatch) -> MemberOutput:
        """A document's output must not depend on the other documents of the batch."""

    def contributions(self, batch: PredictBatch) -> Terms | None:
        """What each feature of the batch's only document adds to each output, or None if the model cannot tell."""
        return None

    def strongest(self, top_n: int) -> Terms | None:
        """A superset of each output's `top_n` strongest n-grams, or None if the model cannot tell."""
        return None
