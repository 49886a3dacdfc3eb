"""What every kind of target provides: its codes, its metrics, its loss, its decision rule and its columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError
from gramtune.metrics.registry import METRICS, Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data
from gramtune.tasks.calibration import Loss
from gramtune.tasks.columns import ColumnOptions, Columns
from gramtune.tasks.decisions import DecisionRule, MovableRule, OutOfFold
from gramtune.tasks.prediction import Mistake, Prediction, ScoreKind

Gold = Mapping[str, Array]
"""The true value of each target, in the form of `Prediction.values`."""
Subject = tuple[str, str | None]
"""What a requirement is on: a target with one of its labels, or with None for the texts that get an answer."""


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


class ScoreGroup(NamedTuple):
    """Some of a summary's scores: the metrics named in `metrics`, on `scored`, listed with `prefix` before each."""

    target: str
    scored: ScoredSet
    metrics: Sequence[str]
    prefix: str = ""


@dataclass(frozen=True)
class Task(ABC):
    """A kind of target. Its fields are all that a model must remember of the targets, and a model file names them.

    Attributes:
        name: what model files and stored studies call this kind.
        combiner: how the exact ensemble of a variant's best trials combines them: "sum" or "vote".
        metric_labels: the classes that the averaged metrics are restricted to, if any.
    """

    name: ClassVar[str]
    default_metric: ClassVar[str]
    numeric: ClassVar[bool] = False
    multilabel: ClassVar[bool] = False
    combiner: ClassVar[str] = "sum"
    labels_keep_case: ClassVar[bool] = True

    targets: list[str]
    metric_labels: list[str] = field(default_factory=list, kw_only=True)

    @classmethod
    def is_asked_for(cls, data: Data) -> bool:
        """Whether the `[data]` keys call for this kind, in place of the one that a variant learns by itself."""
        return False

    @classmethod
    @abstractmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        """Learn the targets' classes or scales from the tuning documents, or raise an `InputError` if unsuitable."""

    def definition(self) -> dict[str, object]:
        """The task's settings that must be unchanged for a stored study to resume."""
        return {}

    @abstractmethod
    def description(self, source: str) -> Iterator[str]:
        """Sentences for a methods section, on what was predicted from `source`."""

    # The targets and their codes.

    @property
    def report_targets(self) -> list[TuningTarget]:
        """What the user wants predicted in the end, however a variant divides the work."""
        return [TuningTarget(tuple(self.targets))]

    @property
    def output_names(self) -> list[str]:
        """The single targets that make up the `report_targets`."""
        return [name for target in self.report_targets for name in target.targets]

    @abstractmethod
    def gold(self, corpus: Corpus) -> dict[str, Array]:
        """The corpus's targets, coded as `Prediction.values` are."""

    def class_labels(self, target: str) -> list[str]:
        """The labels by code. A number has none."""
        return []

    def class_order(self, target: str) -> list[str]:
        """The labels from low to high, if the study or its file lists them."""
        return []

    @property
    def positive_labels(self) -> dict[str, str]:
        """The positive label of each target that has two classes, or a class that `positive` names."""
        return {}

    def score_columns(self, target: str) -> int:
        """How many scores a model gives for `target`: one for each class, or the number itself."""
        return len(self.class_labels(target)) or 1

    def with_derived_targets(self, values: dict[str, Array]) -> dict[str, Array]:
        """Add the targets that follow from others, such as their sum."""
        return values

    def strata(self, corpus: Corpus) -> Array:
        """A code for each document, such that every fold should get an even share of each code."""
        return np.zeros(len(corpus), np.int64)

    def sampling_strata(self, corpus: Corpus) -> Array:
        """Each document's stratum in the way that the data was sampled. The bootstrap keeps each stratum's size."""
        return np.zeros(len(corpus), np.int64)

    def weights(self, corpus: Corpus) -> Array:
        """The sample weights for fitting and for scoring."""
        return np.ones(len(corpus)) if corpus.weights is None else corpus.weights

    def rows_by_class(self, corpus: Corpus, target: TuningTarget) -> dict[str, Array]:
        """The numbers of the documents that have each class."""
        return {}

    def tuning_warnings(self, tuning: Corpus, folds: Array, metric: Metric) -> Iterator[str]:
        return iter(())

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        """Warnings about labelled documents that are only scored."""
        return iter(())

    # Scoring.

    @abstractmethod
    def metric_tags(self, target: TuningTarget) -> set[str]:
        """What `target` is, in the words of `Metric.suits`."""

    def tuning_metrics(self, target: TuningTarget) -> list[str]:
        """The names of the metrics that `target` can be tuned for."""
        return [name for name in metrics_for(self.metric_tags(target)) if METRICS[name].tunable]

    def report_targets_for(self, metric: Metric) -> list[TuningTarget]:
        """The report targets, or each target alone if the metric cannot score their combination."""
        alone = [TuningTarget((name,)) for name in self.targets]
        scores_all = all(metric.name in self.tuning_metrics(target) for target in self.report_targets)
        return alone if not scores_all and metric.name in self.tuning_metrics(alone[0]) else self.report_targets

    @abstractmethod
    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        """A function that pairs predictions of `corpus` with its gold values, which it prepares only once."""

    def scored_set(self, corpus: Corpus, name: str, prediction: Prediction) -> ScoredSet:
        return self.scored_set_function(corpus, TuningTarget((name,)))(prediction)

    @abstractmethod
    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        """Everything that a summary reports."""

    def for_trial(self, prediction: Prediction, kind: ScoreKind, fold: Corpus, metric: Metric) -> Prediction:
        """A trial has no calibration or thresholds yet, so here it gets quick ones if the metric needs them."""
        return prediction

    @abstractmethod
    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, tuple[dict[str, Any], dict[str, Array]]]:
        """By title, predictions that ignore the text: one document's values and its probabilities."""

    @abstractmethod
    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        """Describe a row whose prediction is wrong."""

    # From members' scores to a prediction.

    @abstractmethod
    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        """A member's (documents, columns) scores on a scale on which weighted sums make sense: numbers, or logits.

        Args:
            levels: the number that each class stands for, where classifiers and regressors are blended.
        """

    @abstractmethod
    def loss(self, corpus: Corpus, name: str) -> Loss:
        """What blending and calibration minimise."""

    @abstractmethod
    def prediction(self, scores: dict[str, Array], calibrated: dict[str, Array]) -> Prediction:
        """The prediction before any decision rule, from `linear_scores` and their calibration, if there is one."""

    @abstractmethod
    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule | None:
        """The decision rule under which the calibrated out-of-fold outputs score best."""

    def fixed_rules(self, metric: Metric) -> list[DecisionRule]:
        """The rules that the metric needs even where none is fitted."""
        return []

    def required_subjects(self, metric: str) -> list[Subject]:
        """What a required recall or precision is on. It is an `InputError` if there is nothing."""
        raise InputError("`require` is for classes and sets of labels, but the model predicts numbers; remove it.")

    def movable_rule(self, name: str, usual: DecisionRule | None) -> MovableRule:
        """The rule whose thresholds a requirement sets, for a target among the `required_subjects`."""
        raise NotImplementedError

    @abstractmethod
    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        """The columns of the first document's scores that its predicted value rests on."""

    # Output tables.

    @abstractmethod
    def check_options(self, options: ColumnOptions, calibrated: bool) -> None:
        """Raise an `InputError` if a model of this kind cannot give the columns that are asked for."""

    @abstractmethod
    def columns(self, prediction: Prediction, options: ColumnOptions) -> Columns:
        """The columns that depend on each document alone."""

    def rank_columns(self, values: Mapping[str, Array]) -> Columns:
        """The columns that need the predicted `values` of all documents."""
        return {}

    def gold_cells(self, corpus: Corpus) -> Columns:
        """The targets as an output table shows them."""
        return corpus.targets

    def table(self, corpus: Corpus, prediction: Prediction, options: ColumnOptions) -> Columns:
        """The columns of predictions.tsv."""
        return {"id": corpus.ids} | self.columns(prediction, options) | self.rank_columns(prediction.values)


def metrics_for(tags: set[str]) -> list[str]:
    return [name for name, metric in METRICS.items() if not tags.isdisjoint(metric.suits)]
