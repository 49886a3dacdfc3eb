"""What a model predicts: its targets with their classes or scales, and the step from scores to a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from .arrays import Array, objects
from .calibration import probabilities
from .cells import is_plain_decimal
from .prediction import Prediction, ScoreKind

SUM = "sum"
"""The name of the target that is the sum of several numeric targets."""
_PROBABILITY_FLOOR = 1e-3  # A forest gives probabilities of exactly 0, whose logarithm would outweigh all others.
_LOGIT_PER_MARGIN = 4.0  # Roughly the factor that calibration finds for an SVM.


class TuningTarget(NamedTuple):
    """The target, or the combination of targets, that one model predicts and one Optuna study tunes for.

    Attributes:
        suffix: ends the Optuna study's name, if its variant has several studies.
    """

    targets: tuple[str, ...]
    suffix: str | None = None

    @property
    def name(self) -> str:
        return "+".join(self.targets)


@dataclass(frozen=True)
class Labels(ABC):
    """All that a model remembers of its targets. There is one subclass for each kind of target.

    Model files store the fields under their names, so a field is never renamed.

    Attributes:
        name: what model files and stored studies call this kind of target.
        metric_labels: the classes that the averaged metrics are restricted to, if any.
    """

    name: ClassVar[str]
    numeric: ClassVar[bool] = False
    multilabel: ClassVar[bool] = False

    targets: list[str]
    metric_labels: list[str] = field(default_factory=list, kw_only=True)

    @property
    def report_targets(self) -> list[TuningTarget]:
        """What the user wants predicted in the end, however a variant divides the work."""
        return [TuningTarget(tuple(self.targets))]

    @property
    def output_names(self) -> list[str]:
        """The single targets that make up the `report_targets`."""
        return [name for target in self.report_targets for name in target.targets]

    def class_labels(self, target: str) -> list[str]:
        """The target's labels by code. A numeric target has none."""
        return []

    def class_order(self, target: str) -> list[str]:
        """The target's labels from low to high, if the study or its data file lists them."""
        return []

    def codes_in_order(self, target: str) -> Array:
        """The codes in the order in which users see the labels. Labels that are numbers go in numeric order."""
        return np.argsort(label_levels(self.class_labels(target), self.class_order(target)), kind="stable")

    @property
    def positive_labels(self) -> dict[str, str]:
        """The positive label of each target that has two classes, or a class that `positive` names."""
        return {}

    def score_columns(self, target: str) -> int:
        """How many scores a model gives for `target`: one for each class, or one for a number."""
        return len(self.class_labels(target)) or 1

    def with_derived_targets(self, values: dict[str, Array]) -> dict[str, Array]:
        """Add the targets that follow from others, such as their sum."""
        return values

    @abstractmethod
    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        """A member's (documents, columns) scores on a scale on which weighted sums make sense: numbers, or logits.

        Args:
            levels: the number that each class stands for, where classifiers and regressors are blended.
        """

    @abstractmethod
    def prediction(self, scores: dict[str, Array], calibrated: dict[str, Array]) -> Prediction:
        """The prediction before any decision rule. A target that `calibrated` lacks is predicted from its `scores`."""


@dataclass(frozen=True)
class RegressionLabels(Labels):
    """One or several numeric targets.

    Attributes:
        summed: whether the targets' sum is what matters. The sum is then a further target, named `SUM`.
        means, deviations: what `standardize` subtracts from each target and divides it by; otherwise 0 and 1.
        scales: the lowest and highest value of each target that is a short scale of whole numbers, in its own units.
    """

    name = "regression"
    numeric = True

    summed: bool
    standardized: bool
    means: list[float]
    deviations: list[float]
    scales: dict[str, list[float]] = field(default_factory=dict)

    @property
    def report_targets(self) -> list[TuningTarget]:
        if self.summed:
            return [TuningTarget((SUM,))]
        return [TuningTarget((name,)) for name in self.targets]

    def with_derived_targets(self, values: dict[str, Array]) -> dict[str, Array]:
        if self.summed and SUM not in values and values.keys() >= set(self.targets):
            return values | {SUM: np.sum([values[name] for name in self.targets], axis=0)}
        return values

    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        if levels is None:
            return values
        # A classifier's number is the expected level under its probabilities.
        if kind is ScoreKind.MARGINS:
            values = probabilities(_LOGIT_PER_MARGIN * values, exclusive=True)
        return values @ levels[:, None]

    def prediction(self, scores: dict[str, Array], calibrated: dict[str, Array]) -> Prediction:
        numbers = {name: values[:, 0] for name, values in (scores | calibrated).items()}
        return Prediction(self.with_derived_targets(numbers))


@dataclass(frozen=True)
class ClassLabels(Labels):
    """One or several targets with one class for each document.

    Attributes:
        classes: each target's labels. A class's code is its place in that list.
        positives: the code of the positive class, for each target that has two classes or the class that is named.
        orders: the labels from low to high, for each target whose study or data file lists them.
    """

    name = "classification"

    classes: dict[str, list[str]]
    positives: dict[str, int]
    orders: dict[str, list[str]] = field(default_factory=dict, kw_only=True)

    def class_labels(self, target: str) -> list[str]:
        return self.classes[target]

    def class_order(self, target: str) -> list[str]:
        return self.orders.get(target, [])

    @property
    def positive_labels(self) -> dict[str, str]:
        return {name: self.classes[name][code] for name, code in self.positives.items()}

    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        if levels is not None:
            # The nearer a class's level is to a regressor's value, the likelier the class. The logit is
            # −(value − level)² / 2, less a term that all classes share.
            centred_levels = levels - levels.mean()
            return np.asarray((values - levels.mean()) * centred_levels - centred_levels**2 / 2)
        if kind is ScoreKind.MARGINS:
            return values
        logarithms = np.log(values + _PROBABILITY_FLOOR)
        return np.asarray(logarithms - logarithms.mean(axis=1, keepdims=True))

    def prediction(self, scores: dict[str, Array], calibrated: dict[str, Array]) -> Prediction:
        codes = {name: logits.argmax(axis=1) for name, logits in (scores | calibrated).items()}
        by_class = {name: probabilities(logits, exclusive=True) for name, logits in calibrated.items()}
        return Prediction(codes, scores, by_class)


@dataclass(frozen=True)
class DetectionLabels(ClassLabels):
    """One target with two classes, of which class 1 is the positive one.

    Attributes:
        selected_share: the share of all texts that an older filter selected, or None for an unbiased sample.
    """

    name = "detection"

    selected_share: float | None


@dataclass(frozen=True)
class SetLabels(Labels):
    """One target that gives each document a set of labels. Several 0/1 columns count as one such target.

    Attributes:
        labels: the labels by code.
        separator: what joins a set of labels in a text file.
        from_columns: whether each label is the name of a 0/1 column.
    """

    name = "multilabel"
    multilabel = True

    labels: list[str]
    separator: str
    from_columns: bool

    def class_labels(self, target: str) -> list[str]:
        return self.labels

    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        if kind is ScoreKind.MARGINS:
            return values
        return np.asarray(np.log(values + _PROBABILITY_FLOOR) - np.log(1 - values + _PROBABILITY_FLOOR))

    def prediction(self, scores: dict[str, Array], calibrated: dict[str, Array]) -> Prediction:
        marks = {name: logits > 0 for name, logits in (scores | calibrated).items()}
        by_label = {name: probabilities(logits, exclusive=False) for name, logits in calibrated.items()}
        return Prediction(marks, scores, by_label)


LABEL_TYPES: dict[str, type[Labels]] = {
    kind.name: kind for kind in (RegressionLabels, ClassLabels, DetectionLabels, SetLabels)
}
"""The kinds of target, by the names that model files store."""


def label_numbers(labels: Sequence[str]) -> Array | None:
    """The labels as numbers, or None if any label is not a plain decimal number."""
    if all(map(is_plain_decimal, labels)):
        return np.array(labels, float)
    return None


def label_levels(labels: Sequence[str], order: Sequence[str]) -> Array:
    """A number for each label that puts the labels in order.

    It is the label's place in `order`, where labels that `order` lacks come last. Without an order it is the label's
    own number, or else its place in the alphabet.
    """
    if order:
        places = {label: place for place, label in enumerate(dict.fromkeys([*order, *labels]))}
        return np.array([places[label] for label in labels], float)
    numbers = label_numbers(labels)
    if numbers is not None:
        return numbers
    return np.argsort(np.argsort(objects(labels))).astype(float)
