"""What every kind of target provides to a study.

A `Task` is a model's `Labels` together with the gold values of a corpus. The rest of the work falls to four small
objects that the task hands out: its `Scoring`, its `Fitting`, its `Tables` and its `Wording`. A kind of target is one
file with a subclass of each.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import METRICS, Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array
from gramtune.runtime.decisions import DecisionRule, MovableRule
from gramtune.runtime.errors import InputError
from gramtune.runtime.labels import Labels, TuningTarget
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.studyfile.schema import Data
from gramtune.tasks.calibration import Loss
from gramtune.tasks.columns import ColumnOptions, Columns
from gramtune.tasks.decisions import OutOfFold
from gramtune.tasks.records import Constant, Mistake, ScoreGroup

Gold = Mapping[str, Array]
"""The true value of each target, in the form of `Prediction.values`."""
Subject = tuple[str, str | None]
"""What a requirement is on: a target with one of its labels, or with None for the texts that get an answer."""
TaskType = TypeVar("TaskType", bound="Task", covariant=True)


@dataclass(frozen=True)
class Task(Labels):
    """A kind of target in a study: how its labels are learnt, and the gold values, strata and weights of a corpus.

    Attributes:
        combiner: how the exact ensemble of a variant's best trials combines them: "sum" or "vote".
        labels_keep_case: whether two labels that differ only in case are different classes.
    """

    default_metric: ClassVar[str]
    combiner: ClassVar[str] = "sum"
    labels_keep_case: ClassVar[bool] = True

    @classmethod
    def is_asked_for(cls, data: Data) -> bool:
        """Whether the `[data]` keys call for this kind, in place of the kind that a variant learns by itself."""
        return False

    @classmethod
    @abstractmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        """Learn the targets' classes or scales from the tuning documents, or raise an `InputError` if unsuitable."""

    @abstractmethod
    def definition(self) -> dict[str, object]:
        """The task's settings that must be unchanged for a stored study to resume."""

    @abstractmethod
    def gold(self, corpus: Corpus) -> dict[str, Array]:
        """The corpus's targets, coded as `Prediction.values` are."""

    def weights(self, corpus: Corpus) -> Array:
        """The sample weights for fitting and for scoring."""
        return np.ones(len(corpus)) if corpus.weights is None else corpus.weights

    def share_factors(self, corpus: Corpus) -> Array:
        """Factors for the weights, under which the classes have the shares that they will have among new texts.

        The rows that a model picked only show that a class exists, so those of each stratum together count as one.
        """
        factors = np.ones(len(corpus))
        if corpus.picked is not None and corpus.picked.any():
            _, strata, sizes = np.unique(self.strata(corpus)[corpus.picked], return_inverse=True, return_counts=True)
            factors[corpus.picked] = 1 / sizes[strata]
        return factors

    def strata(self, corpus: Corpus) -> Array:
        """A code for each document, such that every fold should get an even share of each code."""
        return np.zeros(len(corpus), np.int64)

    def sampling_strata(self, corpus: Corpus) -> Array:
        """Each document's stratum in the way that the data was sampled. The bootstrap keeps each stratum's size."""
        return np.zeros(len(corpus), np.int64)

    def rows_by_class(self, corpus: Corpus, target: TuningTarget) -> dict[str, Array]:
        """For each class, the numbers of the documents that have it."""
        return {}

    @property
    @abstractmethod
    def scoring(self) -> "Scoring[Task]": ...

    @property
    @abstractmethod
    def fitting(self) -> "Fitting[Task]": ...

    @property
    @abstractmethod
    def tables(self) -> "Tables[Task]": ...

    @property
    @abstractmethod
    def wording(self) -> "Wording[Task]": ...


@dataclass(frozen=True)
class Scoring(ABC, Generic[TaskType]):
    """Which metrics suit a task, and the arrays that they score."""

    task: TaskType

    @abstractmethod
    def metric_tags(self, target: TuningTarget) -> set[str]:
        """What `target` is, in the words of `Metric.suits`."""

    def tuning_metrics(self, target: TuningTarget) -> list[str]:
        """The names of the metrics that `target` can be tuned for."""
        return [name for name in metrics_for(self.metric_tags(target)) if METRICS[name].tunable]

    def report_targets_for(self, metric: Metric) -> list[TuningTarget]:
        """The task's report targets, or each target alone if the metric cannot score their combination."""
        if all(metric.name in self.tuning_metrics(target) for target in self.task.report_targets):
            return self.task.report_targets
        single_targets = [TuningTarget((name,)) for name in self.task.targets]
        if metric.name in self.tuning_metrics(single_targets[0]):
            return single_targets
        return self.task.report_targets

    @abstractmethod
    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        """A function that pairs predictions of `corpus` with the gold values, which are prepared only once."""

    def scored_set(self, corpus: Corpus, name: str, prediction: Prediction) -> ScoredSet:
        return self.scored_set_function(corpus, TuningTarget((name,)))(prediction)

    @abstractmethod
    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        """All the scores that a summary reports."""

    @abstractmethod
    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, Constant]:
        """Predictions that ignore the text, by their titles. The best of them is a baseline."""

    @abstractmethod
    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        """Describe a row whose prediction is wrong."""


@dataclass(frozen=True)
class Fitting(ABC, Generic[TaskType]):
    """What is fitted on a model's out-of-fold scores: the loss of its blend and calibration, and its decision rules."""

    task: TaskType

    @abstractmethod
    def loss(self, corpus: Corpus, name: str) -> Loss:
        """What blending and calibration minimise for one target."""

    def for_trial(self, prediction: Prediction, kind: ScoreKind, fold: Corpus, metric: Metric) -> Prediction:
        """A trial's prediction with a quick calibration and quick thresholds, where the metric needs them."""
        return prediction

    @abstractmethod
    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule | None:
        """The decision rule under which the calibrated out-of-fold outputs score best."""

    def fixed_rules(self, metric: Metric) -> list[DecisionRule]:
        """The rules that the metric needs even where no rule is fitted."""
        return []

    def required_subjects(self, metric: str) -> list[Subject]:
        """What a required recall or precision is on. Raises an `InputError` if there is nothing to require it of."""
        raise InputError("`require` is for classes and sets of labels, but the model predicts numbers; remove it.")

    def movable_rule(self, name: str, usual: DecisionRule | None) -> MovableRule:
        """The rule whose thresholds a requirement sets, for a target among the `required_subjects`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Tables(ABC, Generic[TaskType]):
    """The columns in which a task's predictions are shown."""

    task: TaskType

    @abstractmethod
    def check_options(self, options: ColumnOptions, calibrated: bool) -> None:
        """Raise an `InputError` if a model of this kind cannot give the columns that are asked for."""

    @abstractmethod
    def columns(self, prediction: Prediction, options: ColumnOptions) -> Columns:
        """The columns that depend on each document alone."""

    def rank_columns(self, values: Mapping[str, Array]) -> Columns:
        """The columns that need the predicted `values` of all documents."""
        return {}

    def table(self, corpus: Corpus, prediction: Prediction, options: ColumnOptions) -> Columns:
        """The columns of predictions.tsv."""
        return {"id": corpus.ids} | self.columns(prediction, options) | self.rank_columns(prediction.values)

    def gold_cells(self, corpus: Corpus) -> Columns:
        """The targets as an output table shows them."""
        return corpus.targets

    @abstractmethod
    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        """The columns of the first document's scores that its predicted value rests on, which `explain` shows."""


@dataclass(frozen=True)
class Wording(ABC, Generic[TaskType]):
    """What is said about a task: the sentences for a paper, and the warnings about its data."""

    task: TaskType

    @abstractmethod
    def description(self, source: str) -> Iterator[str]:
        """Sentences for a methods section, on what was predicted from `source`."""

    def tuning_warnings(self, tuning: Corpus, folds: Array, metric: Metric) -> Iterator[str]:
        """Warnings about the tuning documents."""
        return iter(())

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        """Warnings about labelled documents that are only scored."""
        return iter(())


def metrics_for(tags: set[str]) -> list[str]:
    """The names of the metrics that suit a target with any of these tags."""
    return [name for name, metric in METRICS.items() if not tags.isdisjoint(metric.suits)]
