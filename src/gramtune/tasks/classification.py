"""Targets with one class for each document."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import TRUTH, label_key, objects
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Prediction, ScoreGroup, TargetKind, Task, TuningTarget

MOST_CLASSES = 1000
_LABEL_METRICS = ["macro-f1", "weighted-f1", "accuracy", "macro-pr-f1", "balanced-accuracy", "mcc"]
_SCORE_METRICS = ["average-precision", "roc-auc", "log-loss"]


@dataclass(frozen=True)
class Classification(Task):
    """One or several targets with classes.

    Attributes:
        classes: each target's labels. A class's code is its place here.
        positives: the code of the positive class, for each target with two classes.
    """

    kind = TargetKind.CLASS
    classes: dict[str, list[str]]
    positives: dict[str, int]

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        classes = {name: sorted(set(tuning.targets[name])) for name in data.targets}
        for name, labels in classes.items():
            check_classes(name, labels, len(tuning))
        binary = {name: labels for name, labels in classes.items() if len(labels) == 2}
        if data.positive is not None and all(find_label(labels, data.positive) is None for labels in binary.values()):
            raise InputError(
                f"`positive` is {data.positive!r}, but no target with two classes has that label; the labels "
                f"are {quoted(label for labels in classes.values() for label in labels)}. Fix or remove it."
            )
        positives = {}
        for name, labels in binary.items():
            codes = (find_label(labels, wanted) for wanted in (data.positive or "yes", "yes"))
            positives[name] = next((code for code in codes if code is not None), 1)
        return cls(data.targets, classes, positives)

    @property
    def report_targets(self) -> list[TuningTarget]:
        return [TuningTarget(tuple(self.targets))]

    def tuning_metrics(self, target: TuningTarget) -> list[str]:
        if len(target.targets) > 1:
            return _LABEL_METRICS
        (name,) = target.targets
        numbered = label_numbers(self.classes[name]) is not None
        return self._label_metrics + ["f1"] * (name in self.positives) + _SCORE_METRICS + ["qwk"] + ["mae"] * numbered

    def class_labels(self, target: str) -> list[str]:
        return self.classes[target]

    @property
    def positive_labels(self) -> dict[str, str]:
        return {name: self.classes[name][code] for name, code in self.positives.items()}

    def definition(self) -> dict[str, object]:
        return {"positive": self.positive_labels}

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

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        gold, weights = self.gold(corpus), self.weights(corpus)
        labels = {name: objects(self.labels_in(corpus, name)) for name in target.targets}

        def of_combination(prediction: Prediction) -> ScoredSet:
            columns = {name: np.concatenate([gold[name], prediction.values[name]]) for name in labels}
            _, firsts, codes = np.unique(joint(list(columns.values())), return_index=True, return_inverse=True)
            parts = zip(*(labels[name][column[firsts]] for name, column in columns.items()), strict=True)
            return ScoredSet(
                codes[: len(weights)], codes[len(weights) :], weights, labels=objects(map("+".join, parts))
            )

        if len(labels) > 1:
            return of_combination
        name, levels = target.name, label_levels(labels[target.name].tolist())
        return lambda prediction: ScoredSet(
            gold[name],
            prediction.values[name],
            weights,
            prediction.scores.get(name),
            prediction.probabilities.get(name),
            self.positives.get(name),
            labels[name],
            levels,
            self.metric_codes,
        )

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        if len(self.targets) > 1:
            (combination,) = self.report_targets
            yield ScoreGroup(
                combination.name, self.scored_set_function(corpus, combination)(prediction), _LABEL_METRICS
            )
        for name in self.targets:
            binary = name in self.positives
            ordered = not binary and label_numbers(self.labels_in(corpus, name)) is not None
            metrics = (
                self._label_metrics + ["f1", "precision", "recall"] * binary + _SCORE_METRICS + ["qwk", "mae"] * ordered
            )
            yield ScoreGroup(name, self.scored_set_function(corpus, TuningTarget((name,)))(prediction), metrics)

    @property
    def _label_metrics(self) -> list[str]:
        """Over all classes, micro-F1 is just the accuracy."""
        return _LABEL_METRICS + ["micro-f1"] * bool(self.metric_labels)


def joint(columns: Sequence[Array]) -> Array:
    """One code for each combination of codes, in their sorted order. A single column stays as it is."""
    codes = columns[0]
    for column in columns[1:]:
        codes = np.unique(codes * (column.max() + 1) + column, return_inverse=True)[1]
    return codes


def label_numbers(labels: Sequence[str]) -> Array | None:
    """The labels as numbers, if all of them are numbers."""
    return np.array(labels, float) if all(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", label) for label in labels) else None


def label_levels(labels: Sequence[str]) -> Array:
    """The order of some classes: each label's number if all have one, and otherwise its place in the alphabet."""
    numbers = label_numbers(labels)
    return np.argsort(np.argsort(objects(labels))).astype(float) if numbers is None else numbers


def find_label(labels: Sequence[str], wanted: str) -> int | None:
    """The place of `wanted` among the labels, or of another way to write the same number, yes or no."""
    if wanted.strip() in labels:
        return labels.index(wanted.strip())
    *meanings, meaning = (TRUTH.get(key.casefold(), key) for key in map(label_key, [*labels, wanted.strip()]))
    return meanings.index(meaning) if meaning in meanings else None


def check_classes(name: str, labels: Sequence[str], rows: int) -> None:
    if len(labels) == 1:
        raise InputError(f"The target {name!r} has one class, {labels[0]!r}; a classifier needs at least two.")
    like_ids = len(labels) > max(rows * 0.8, 9)
    if like_ids or len(labels) > MOST_CLASSES:
        causes = ["looks like an id column"] * like_ids
        causes += [f"is over the limit of {MOST_CLASSES:,} classes"] * (len(labels) > MOST_CLASSES)
        raise InputError(
            f"The target {name!r} has {len(labels):,} different values in {rows:,} rows, so it "
            f"{' and '.join(causes)}. Name the column with the classes, or use `ridge` for numbers."
        )
