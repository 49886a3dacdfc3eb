"""Targets with one class for each document."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gramtune.console import listed
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric, Needs
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.decisions import ClassOffsets, CutPoints, DecisionRule, MinConfidence, MovableRule
from gramtune.runtime.errors import InputError, quoted
from gramtune.runtime.labels import ClassLabels, TuningTarget, label_levels, label_numbers
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Gold, Scoring, Subject, Wording, metrics_for
from gramtune.tasks.calibration import LogLoss
from gramtune.tasks.columns import Columns
from gramtune.tasks.decisions import OutOfFold, fit_cut_points, fit_offsets
from gramtune.tasks.labels import (
    MOST_CLASSES,
    MOST_CONSTANTS,
    LabelFitting,
    LabelTables,
    LabelTask,
    find_label,
    label_scored_set_function,
)
from gramtune.tasks.records import Constant, Mistake, ScoreGroup, Suspects


@dataclass(frozen=True)
class Classification(ClassLabels, LabelTask):
    """One or several targets with classes."""

    default_metric = "macro-f1"
    combiner = "vote"

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        classes = {name: sorted(set(tuning.targets[name])) for name in data.targets}
        for name, labels in classes.items():
            check_classes(name, labels, len(tuning))
        all_labels = [label for labels in classes.values() for label in labels]
        if data.positive is not None and not (data.positive and find_label(all_labels, data.positive) is not None):
            raise InputError(
                f"`positive` is {data.positive!r}, but no target has that label; the labels "
                f"are {quoted(all_labels)}. Fix or remove it."
            )
        positives = {}
        for name, labels in classes.items():
            code = _positive_code(labels, data.positive, tuning.orders.get(name))
            if code is not None:
                positives[name] = code
        return cls(data.targets, classes, positives, orders=tuning.orders)

    def with_positives(self, labels: Mapping[str, str]) -> Self:
        """The task with these positive labels, which are by target."""
        codes = {name: self.classes[name].index(label) for name, label in labels.items()}
        return replace(self, positives=self.positives | codes)

    def definition(self) -> dict[str, object]:
        """Among three classes or more, only a metric of the positive class depends on which class that is."""
        of_two_classes = {name: label for name, label in self.positive_labels.items() if len(self.classes[name]) == 2}
        return {"positive": of_two_classes}

    def labels_in(self, corpus: Corpus, name: str) -> list[str]:
        """The labels by code, followed by any that occur in `corpus` but not in training."""
        return self.classes[name] + sorted(set(corpus.targets[name]) - set(self.classes[name]))

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        gold = {}
        for name in self.targets:
            codes = {label: code for code, label in enumerate(self.labels_in(corpus, name))}
            gold[name] = np.array([codes[label] for label in corpus.targets[name]])
        return gold

    def strata(self, corpus: Corpus) -> Array:
        return joint(list(self.gold(corpus).values()))

    def rows_by_class(self, corpus: Corpus, target: TuningTarget) -> dict[str, Array]:
        gold = self.gold(corpus)
        combined = joint([gold[name] for name in target.targets])
        _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
        if len(firsts) > MOST_CLASSES:
            raise InputError(
                f"The targets {quoted(target.targets)} form {len(firsts):,} combinations, over the limit of "
                f"{MOST_CLASSES:,} classes. Use `svm-independent`, or fewer targets."
            )
        rows = {}
        for code, first_row in enumerate(firsts):
            label = " + ".join(self.classes[name][gold[name][first_row]] for name in target.targets)
            rows[label] = np.flatnonzero(codes == code)
        return rows

    @property
    def scoring(self) -> "ClassificationScoring":
        return ClassificationScoring(self)

    @property
    def fitting(self) -> "ClassificationFitting":
        return ClassificationFitting(self)

    @property
    def tables(self) -> "ClassificationTables":
        return ClassificationTables(self)

    @property
    def wording(self) -> "ClassificationWording":
        return ClassificationWording(self)


class ClassificationScoring(Scoring[Classification]):
    def metric_tags(self, target: TuningTarget) -> set[str]:
        if len(target.targets) > 1:
            return {"classes"}
        tags = {"classes", "class scores", "ordered classes"}
        labels = self.task.classes[target.name]
        if len(labels) == 2:
            tags.add("two classes")
        if target.name in self.task.positives:
            tags.add("a positive class")
        if label_numbers(labels) is not None:
            tags.add("numbered classes")
        if self.task.metric_labels:
            tags.add("some classes")
        return tags

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        labels = {name: objects(self.task.labels_in(corpus, name)) for name in target.targets}
        if len(labels) > 1:
            return partial(_scored_combinations, self.task.gold(corpus), self.task.weights(corpus), labels)
        name = target.name
        levels = label_levels(labels[name].tolist(), self.task.class_order(name))
        return label_scored_set_function(self.task, corpus, name, labels[name], self.task.positives.get(name), levels)

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        single_targets = [TuningTarget((name,)) for name in self.task.targets]
        for target in dict.fromkeys(self.task.report_targets + single_targets):
            tags = self.metric_tags(target)
            # Metrics of order are reported unasked only where three or more labels are all numbers.
            has_evident_order = False
            if "numbered classes" in tags and "two classes" not in tags:
                has_evident_order = label_numbers(self.task.labels_in(corpus, target.name)) is not None
            if not has_evident_order:
                tags -= {"ordered classes", "numbered classes"}
            yield ScoreGroup(target.name, self.scored_set_function(corpus, target)(prediction), metrics_for(tags))

    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, Constant]:
        gold = self.task.gold(tuning)
        weights = self.task.weights(tuning) * self.task.share_factors(tuning)
        priors = {name: np.bincount(gold[name], weights, len(self.task.classes[name])) / weights.sum() for name in gold}
        combinations, sizes = np.unique(np.column_stack(list(gold.values())), axis=0, return_counts=True)
        commonest = combinations[np.argsort(-sizes, kind="stable")[:MOST_CONSTANTS]]
        constants = {}
        for codes in commonest:
            values = dict(zip(gold, codes, strict=True))
            labels = " + ".join(self.task.classes[name][code] for name, code in values.items())
            constants[f"always {labels}"] = Constant(values, priors)
        return constants

    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        assert scored.labels is not None
        assert scored.probabilities is not None
        gold = int(scored.gold[row])
        predicted = int(scored.predicted[row])
        return Mistake(
            row,
            scored.labels[gold],
            scored.labels[predicted],
            size=float(scored.probabilities[row, predicted]),
            signs={predicted: 1, gold: -1},
            confusions=[(scored.labels[gold], scored.labels[predicted])],
        )


class ClassificationFitting(LabelFitting[Classification]):
    def loss(self, corpus: Corpus, name: str) -> LogLoss:
        in_class = self.task.gold(corpus)[name][:, None] == np.arange(self.task.score_columns(name))
        return LogLoss(in_class, self.task.weights(corpus), exclusive=True)

    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule | None:
        if metric.name == "qwk":
            in_order = np.argsort(label_levels(self.task.classes[target.name], self.task.class_order(target.name)))
            halfway = CutPoints(target.name, np.arange(len(in_order) - 1) + 0.5, in_order)
            return fit_cut_points(halfway, rows)
        if metric.needs is not Needs.PREDICTIONS:
            return None
        training_codes = self._codes(rows.training, target)
        validated_codes = self._codes(rows.corpus, target)
        weights = self.task.weights(rows.training) * rows.training.copy_weights * self.task.share_factors(rows.training)
        positive = self.task.positives[target.name] if metric.is_of_positive_class else None
        return fit_offsets(target.targets, training_codes, validated_codes, weights, rows, positive)

    def required_subjects(self, metric: str) -> list[Subject]:
        if metric == "recall" and not self.task.positives:
            labels = [label for labels in self.task.classes.values() for label in labels]
            raise InputError(
                "A required recall refers to one class, and none is named. Name it as `positive` under [data]: one of "
                f"{quoted(labels)}. Or require a `precision`."
            )
        if self.task.positives:
            return list(self.task.positive_labels.items())
        return [(name, None) for name in self.task.targets]

    def movable_rule(self, name: str, usual: DecisionRule | None) -> MovableRule:
        if name not in self.task.positives:
            return MinConfidence(name, 0.0)
        if isinstance(usual, ClassOffsets) and self.task.positives[name] in usual.combinations:
            return usual
        codes = np.arange(len(self.task.classes[name]))
        return ClassOffsets([name], codes[:, None], np.zeros(len(codes)))

    def _codes(self, corpus: Corpus, target: TuningTarget) -> Array:
        """(documents, targets) the gold codes."""
        gold = self.task.gold(corpus)
        return np.column_stack([gold[name] for name in target.targets])


class ClassificationTables(LabelTables[Classification]):
    def suspects(self, corpus: Corpus, prediction: Prediction, name: str) -> Suspects:
        probabilities = prediction.probabilities[name]
        gold = self.task.gold(corpus)[name]
        likeliest = objects(self.task.classes[name])[probabilities.argmax(axis=1)]
        return Suspects(likeliest, probabilities[np.arange(len(gold)), gold], probabilities.max(axis=1))

    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        return [int(prediction.values[name][0])]

    def label_columns(self, prediction: Prediction, min_confidence: float | None) -> Columns:
        labels = {}
        scores = {}
        for name, codes in prediction.values.items():
            rows = np.arange(len(codes))
            cells = objects(self.task.classes[name])[codes]
            if name in prediction.answered:
                cells[~prediction.answered[name]] = None
            if min_confidence:
                cells[prediction.probabilities[name][rows, codes] < min_confidence] = None
            labels[f"predicted_{name}"] = cells

            if len(self.task.classes[name]) == 2 and name in self.task.positives:
                scores[f"score_{name}"] = prediction.scores[name][rows, self.task.positives[name]]
            else:
                scores[f"score_{name}"] = prediction.scores[name][rows, codes]
        return labels | scores


class ClassificationWording(Wording[Classification]):
    def description(self, source: str) -> Iterator[str]:
        noun = "classes" if len(self.task.targets) > 1 else "class"
        yield f"We predicted the {noun} in {listed([f'“{name}”' for name in self.task.targets])} from {source}."
        for target, label in self.task.positive_labels.items():
            yield f"The positive class in “{target}” was “{label}”."

    def tuning_warnings(self, tuning: Corpus, folds: Array, metric: Metric) -> Iterator[str]:
        if metric.name != "qwk":
            return
        for name, labels in self.task.classes.items():
            if len(labels) > 2 and label_numbers(labels) is None and name not in self.task.orders:
                yield (
                    f"`qwk` takes the classes of {name!r} in this order: {quoted(labels)}. If that is not from lowest "
                    "to highest, list them as `order` under [data]."
                )

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        for name, codes in self.task.gold(scored).items():
            unknown = scored.targets[name][codes >= len(self.task.classes[name])]
            if len(unknown):
                yield (
                    f"{len(unknown):,} of the {len(scored):,} test labels of {name!r} never occur in training, so "
                    f"they count as errors: {quoted(sorted(set(unknown)), most=5)}. "
                    f"The classes are {quoted(self.task.classes[name], most=5)}."
                )


def _positive_code(labels: Sequence[str], positive: str | None, order: Sequence[str] | None) -> int | None:
    """The class that `positive` names. Of two classes, it is otherwise "yes" in any spelling, or the higher class."""
    code = find_label(labels, positive) if positive else None
    if code is not None or len(labels) != 2:
        return code
    code = find_label(labels, "yes")
    if code is not None:
        return code
    if order is not None:
        return int(label_levels(labels, order).argmax())
    return 1


def _scored_combinations(gold: Gold, weights: Array, labels: Mapping[str, Array], prediction: Prediction) -> ScoredSet:
    """Score several targets as one target, whose classes are the combinations that are true or predicted."""
    columns = {name: np.concatenate([gold[name], prediction.values[name]]) for name in labels}
    _, firsts, codes = np.unique(joint(list(columns.values())), return_index=True, return_inverse=True)
    labels_by_target = [labels[name][column[firsts]] for name, column in columns.items()]
    combined_labels = objects("+".join(parts) for parts in zip(*labels_by_target, strict=True))
    gold_codes, predicted_codes = np.split(codes, 2)
    return ScoredSet(gold_codes, predicted_codes, weights, labels=combined_labels)


def joint(columns: Sequence[Array]) -> Array:
    """One code for each combination of codes, in their sorted order. A single column stays as it is."""
    codes = columns[0]
    for column in columns[1:]:
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def check_classes(name: str, labels: Sequence[str], rows: int) -> None:
    """Raise an `InputError` if a target with these classes, in so many rows, cannot be learnt."""
    if len(labels) == 1:
        raise InputError(f"The target {name!r} has one class, {labels[0]!r}; a classifier needs at least two.")
    like_ids = len(labels) > max(rows * 0.8, 9)
    if like_ids or len(labels) > MOST_CLASSES:
        cause = "looks like an id column" if like_ids else f"is over the limit of {MOST_CLASSES:,} classes"
        raise InputError(
            f"The target {name!r} has {len(labels):,} different values in {rows:,} rows, so it {cause}. "
            "Name the column with the classes, or use `ridge` for numbers."
        )
