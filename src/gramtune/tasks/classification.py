"""Targets with one class for each document."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gramtune.arrays import Array
from gramtune.console import listed
from gramtune.data.cells import objects
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.metrics.registry import Metric, Needs
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.decisions import ClassOffsets, CutPoints, DecisionRule, MinConfidence, MovableRule
from gramtune.runtime.labels import (
    ClassLabels,
    TuningTarget,
    label_levels,
    label_numbers,
)
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Scoring, Subject, Wording, metrics_for
from gramtune.tasks.calibration import LogLoss
from gramtune.tasks.columns import Columns
from gramtune.tasks.decisions import OutOfFold, fit_cut_points, fit_offsets
from gramtune.tasks.labels import MOST_CLASSES, MOST_CONSTANTS, LabelFitting, LabelTables, LabelTask, find_label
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
        named = {name: find_label(labels, data.positive) for name, labels in classes.items() if data.positive}
        if data.positive is not None and all(code is None for code in named.values()):
            raise InputError(
                f"`positive` is {data.positive!r}, but no target has that label; the labels "
                f"are {quoted(label for labels in classes.values() for label in labels)}. Fix or remove it."
            )
        positives = {}
        for name, labels in classes.items():
            last = int(label_levels(labels, tuning.orders[name]).argmax()) if name in tuning.orders else 1
            codes = [named.get(name), find_label(labels, "yes"), last] if len(labels) == 2 else [named.get(name)]
            if (code := next((code for code in codes if code is not None), None)) is not None:
                positives[name] = code
        return cls(data.targets, classes, positives, orders=tuning.orders)

    def definition(self) -> dict[str, object]:
        """Among more classes, only a metric of the positive class depends on which it is."""
        return {"positive": {name: one for name, one in self.positive_labels.items() if len(self.classes[name]) == 2}}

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
        labels = (" + ".join(self.classes[name][gold[name][row]] for name in target.targets) for row in firsts)
        return {label: np.flatnonzero(codes == code) for code, label in enumerate(labels)}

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
        facts = {
            "two classes": len(self.task.classes[target.name]) == 2,
            "a positive class": target.name in self.task.positives,
            "numbered classes": label_numbers(self.task.classes[target.name]) is not None,
            "some classes": bool(self.task.metric_labels),
        }
        return {"classes", "class scores", "ordered classes", *(tag for tag, holds in facts.items() if holds)}

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        gold = self.task.gold(corpus)
        weights = self.task.weights(corpus)
        labels = {name: objects(self.task.labels_in(corpus, name)) for name in target.targets}

        def of_combination(prediction: Prediction) -> ScoredSet:
            columns = {name: np.concatenate([gold[name], prediction.values[name]]) for name in labels}
            _, firsts, codes = np.unique(joint(list(columns.values())), return_index=True, return_inverse=True)
            parts = zip(*(labels[name][column[firsts]] for name, column in columns.items()), strict=True)
            true, predicted = np.split(codes, 2)
            return ScoredSet(true, predicted, weights, labels=objects(map("+".join, parts)))

        if len(labels) > 1:
            return of_combination
        name = target.name
        levels = label_levels(labels[target.name].tolist(), self.task.class_order(target.name))
        return lambda prediction: ScoredSet(
            gold[name],
            prediction.values[name],
            weights,
            prediction.scores.get(name),
            prediction.probabilities.get(name),
            self.task.positives.get(name),
            labels[name],
            levels,
            self.task.metric_codes,
        )

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        for target in dict.fromkeys(
            [*self.task.report_targets, *(TuningTarget((name,)) for name in self.task.targets)]
        ):
            tags = self.metric_tags(target)
            # Metrics of order are reported unasked only where the order is evident.
            is_numbered = (
                "numbered classes" in tags and label_numbers(self.task.labels_in(corpus, target.name)) is not None
            )
            if "two classes" in tags or not is_numbered:
                tags -= {"ordered classes", "numbered classes"}
            yield ScoreGroup(target.name, self.scored_set_function(corpus, target)(prediction), metrics_for(tags))

    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, Constant]:
        gold = self.task.gold(tuning)
        weights = self.task.weights(tuning)
        constants = {}
        priors = {name: np.bincount(gold[name], weights, len(self.task.classes[name])) / weights.sum() for name in gold}
        combinations, sizes = np.unique(np.column_stack(list(gold.values())), axis=0, return_counts=True)
        for codes in combinations[np.argsort(-sizes, kind="stable")[:MOST_CONSTANTS]]:
            values = dict(zip(gold, codes, strict=True))
            labels = " + ".join(self.task.classes[name][code] for name, code in values.items())
            constants[f"always {labels}"] = Constant(values, priors)
        return constants

    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        assert scored.labels is not None
        assert scored.probabilities is not None
        gold = int(scored.gold[row])
        predicted = int(scored.predicted[row])
        pair = scored.labels[gold], scored.labels[predicted]
        return Mistake(row, *pair, float(scored.probabilities[row, predicted]), {predicted: 1, gold: -1}, [pair])


class ClassificationFitting(LabelFitting[Classification]):
    def loss(self, corpus: Corpus, name: str) -> LogLoss:
        in_class = self.task.gold(corpus)[name][:, None] == np.arange(self.task.score_columns(name))
        return LogLoss(in_class, self.task.weights(corpus), exclusive=True)

    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule | None:
        if metric.name == "qwk":
            in_order = np.argsort(label_levels(self.task.classes[target.name], self.task.class_order(target.name)))
            return fit_cut_points(CutPoints(target.name, np.arange(len(in_order) - 1) + 0.5, in_order), rows)
        if metric.needs is not Needs.PREDICTIONS:
            return None
        gold = [self.task.gold(corpus) for corpus in (rows.training, rows.corpus)]
        known, validated = (np.column_stack([codes[name] for name in target.targets]) for codes in gold)
        weights = self.task.weights(rows.training) * rows.training.copy_weights
        positive = self.task.positives[target.name] if metric.is_of_positive_class else None
        return fit_offsets(target.targets, known, validated, weights, rows, positive)

    def required_subjects(self, metric: str) -> list[Subject]:
        if metric == "recall" and not self.task.positives:
            labels = [label for labels in self.task.classes.values() for label in labels]
            raise InputError(
                f"A required recall is that of one class. Name it as `positive` under [data]: one of "
                f"{quoted(labels)}. Or require a `precision`."
            )
        return list(self.task.positive_labels.items()) or [(name, None) for name in self.task.targets]

    def movable_rule(self, name: str, usual: DecisionRule | None) -> MovableRule:
        if name not in self.task.positives:
            return MinConfidence(name, 0.0)
        if isinstance(usual, ClassOffsets) and self.task.positives[name] in usual.combinations:
            return usual
        codes = np.arange(len(self.task.classes[name]))
        return ClassOffsets([name], codes[:, None], np.zeros(len(codes)))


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
            labels[f"predicted_{name}"] = cells = objects(self.task.classes[name])[codes]
            shown = self.task.positives.get(name, codes) if len(self.task.classes[name]) == 2 else codes
            scores[f"score_{name}"] = prediction.scores[name][rows, shown]
            if name in prediction.answered:
                cells[~prediction.answered[name]] = None
            if min_confidence:
                cells[prediction.probabilities[name][rows, codes] < min_confidence] = None
        return labels | scores


class ClassificationWording(Wording[Classification]):
    def description(self, source: str) -> Iterator[str]:
        noun = "classes" if len(self.task.targets) > 1 else "class"
        yield f"We predicted the {noun} of {listed(self.task.targets)} from {source}."
        for target, label in self.task.positive_labels.items():
            yield f"The positive class of {target} was {label}."

    def tuning_warnings(self, tuning: Corpus, folds: Array, metric: Metric) -> Iterator[str]:
        for name, labels in self.task.classes.items():
            if (
                metric.name == "qwk"
                and len(labels) > 2
                and label_numbers(labels) is None
                and name not in self.task.orders
            ):
                yield f"`qwk` takes the classes of {name!r} in this order: {quoted(labels)}. Set `order` to change it."

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        for name, codes in self.task.gold(scored).items():
            if len(unknown := scored.targets[name][codes >= len(self.task.classes[name])]):
                yield (
                    f"{len(unknown):,} of the {len(scored):,} test labels of {name!r} never occur in training, so "
                    f"they count as errors: {quoted(sorted(set(unknown)), most=5)}. "
                    f"The classes are {quoted(self.task.classes[name], most=5)}."
                )


def joint(columns: Sequence[Array]) -> Array:
    """One code for each combination of codes, in their sorted order. A single column stays as it is."""
    codes = columns[0]
    for column in columns[1:]:
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def check_classes(name: str, labels: Sequence[str], rows: int) -> None:
    if len(labels) == 1:
        raise InputError(f"The target {name!r} has one class, {labels[0]!r}; a classifier needs at least two.")
    like_ids = len(labels) > max(rows * 0.8, 9)
    if like_ids or len(labels) > MOST_CLASSES:
        cause = "looks like an id column" if like_ids else f"is over the limit of {MOST_CLASSES:,} classes"
        raise InputError(
            f"The target {name!r} has {len(labels):,} different values in {rows:,} rows, so it {cause}. "
            "Name the column with the classes, or use `ridge` for numbers."
        )
