"""What every task provides, and the record of a model's predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data

Gold = Mapping[str, Array]
"""The true value of each target, in the form of `Prediction.values`."""


class TargetKind(Enum):
    """What one document has for one target."""

    NUMBER = auto()
    CLASS = auto()
    LABEL_SET = auto()


class TuningTarget(NamedTuple):
    """The target, or the combination of targets, that one Optuna study tunes a model for.

    Attributes:
        suffix: ends the study's name, if its variant has several studies.
    """

    targets: tuple[str, ...]
    suffix: str | None = None

    @property
    def name(self) -> str:
        return "+".join(self.targets)


@dataclass(frozen=True)
class Prediction:
    """A model's predictions for some documents, by target.

    Attributes:
        values: (documents,) numbers or class codes, or (documents, labels) truth values for sets of labels.
        scores: (documents, classes), higher for a likelier class. Numbers have none.
        probabilities: (documents, classes), if the model is calibrated.
    """

    values: dict[str, Array]
    scores: dict[str, Array] = field(default_factory=dict)
    probabilities: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> "Prediction":
        return parts[0]._map(lambda table, name: np.concatenate([getattr(part, table)[name] for part in parts]))

    def take(self, rows: Array) -> "Prediction":
        return self._map(lambda table, name: getattr(self, table)[name][rows])

    def _map(self, function: Callable[[str, str], Array]) -> "Prediction":
        tables = ("values", "scores", "probabilities")
        return Prediction(*({name: function(table, name) for name in getattr(self, table)} for table in tables))


class ScoreGroup(NamedTuple):
    """Some of a summary's scores: the metrics named in `metrics`, on `scored`, listed with `prefix` before each."""

    target: str
    scored: ScoredSet
    metrics: Sequence[str]
    prefix: str = ""


@dataclass(frozen=True)
class Task(ABC):
    """All that a model must remember of its targets, and how predictions of them are scored.

    Attributes:
        metric_labels: the classes that the averaged metrics are restricted to, if any.
    """

    kind: ClassVar[TargetKind]
    labels_keep_case: ClassVar[bool] = True
    targets: list[str]
    metric_labels: list[str] = field(default_factory=list, kw_only=True)

    @classmethod
    @abstractmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        """Learn the targets' classes or scales from the tuning documents, or raise an `InputError` if unsuitable."""

    @property
    def numeric(self) -> bool:
        return self.kind is TargetKind.NUMBER

    @property
    @abstractmethod
    def report_targets(self) -> list[TuningTarget]:
        """What the user wants predicted in the end, however a variant divides the work."""

    @abstractmethod
    def tuning_metrics(self, target: TuningTarget) -> list[str]:
        """The names of the metrics that `target` can be tuned for, with the default first."""

    @abstractmethod
    def gold(self, corpus: Corpus) -> dict[str, Array]:
        """The corpus's targets, coded as `Prediction.values` are."""

    @abstractmethod
    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        """A function that pairs predictions of `corpus` with its gold values, which it prepares only once."""

    @abstractmethod
    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        """Everything that a summary reports."""

    def class_labels(self, target: str) -> list[str]:
        """The labels by code. A number has none."""
        return []

    @property
    def metric_codes(self) -> Array | None:
        labels = self.class_labels(self.targets[0])
        return np.array(list(map(labels.index, self.metric_labels))) if self.metric_labels else None

    def score_columns(self, target: str) -> int:
        """How many scores a model gives for `target`: one for each class, or the number itself."""
        return len(self.class_labels(target)) or 1

    def with_derived_targets(self, values: dict[str, Array]) -> dict[str, Array]:
        """Add the targets that follow from others, such as their sum."""
        return values

    def report_targets_for(self, metric: Metric) -> list[TuningTarget]:
        """The report targets, or each target alone if the metric cannot score their combination."""
        alone = [TuningTarget((name,)) for name in self.targets]
        scores_all = all(metric.name in self.tuning_metrics(target) for target in self.report_targets)
        return alone if not scores_all and metric.name in self.tuning_metrics(alone[0]) else self.report_targets

    def strata(self, corpus: Corpus) -> Array:
        """A code for each document, such that every fold should get an even share of each code."""
        return np.zeros(len(corpus), np.int64)

    def sampling_strata(self, corpus: Corpus) -> Array:
        """Each document's stratum in the way that the data was sampled. The bootstrap keeps each stratum's size."""
        return np.zeros(len(corpus), np.int64)

    def weights(self, corpus: Corpus) -> Array:
        """The sample weights for fitting and for scoring."""
        return np.ones(len(corpus))

    @property
    def positive_labels(self) -> dict[str, str]:
        """The positive label of each target with two classes."""
        return {}

    def definition(self) -> dict[str, object]:
        """The task's settings that must be unchanged for a stored study to resume."""
        return {}
