"""A target that gives each document a set of labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.console import listed
from gramtune.data.cells import objects
from gramtune.data.corpus import Corpus
from gramtune.data.writing import LabelSet
from gramtune.errors import InputError, quoted
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import ScoreGroup, Subject, TuningTarget, metrics_for
from gramtune.tasks.calibration import LogLoss
from gramtune.tasks.columns import Columns
from gramtune.tasks.decisions import (
    DecisionRule,
    LabelThresholds,
    MovableRule,
    OutOfFold,
    best_f1_thresholds,
    fit_thresholds,
)
from gramtune.tasks.labels import MOST_CLASSES, MOST_CONSTANTS, LabelTask, by_label
from gramtune.tasks.logistic import PROBABILITY_FLOOR
from gramtune.tasks.prediction import Mistake, Prediction, ScoreKind, Suspects


@dataclass(frozen=True)
class MultiLabel(LabelTask):
    """One target. Several 0/1 columns count as one, whose labels are their names.

    Attributes:
        labels: the labels by code. A label that training never saw is ignored in scoring, as by scikit-learn's
            `MultiLabelBinarizer`.
        separator: what joins a set of labels in a text file.
        from_columns: whether each label was a 0/1 column.
    """

    name = "multilabel"
    default_metric = "macro-f1"
    multilabel = True
    labels: list[str]
    separator: str
    from_columns: bool

    @classmethod
    def is_asked_for(cls, data: Data) -> bool:
        return data.multilabel

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        ((name, sets),) = tuning.targets.items()
        labels = data.targets if len(data.targets) > 1 else sorted({label for labels in sets for label in labels})
        if len(set(sets)) == 1:
            raise InputError(f"The target {name!r} has the same labels in every row; choose one that varies.")
        if len(labels) > MOST_CLASSES:
            raise InputError(
                f"The target {name!r} has {len(labels):,} different labels, over the limit of {MOST_CLASSES:,} "
                "classes. Check `label_separator`, or leave the rarest labels out."
            )
        return cls([name], labels, data.label_separator, len(data.targets) > 1)

    def description(self, source: str) -> Iterator[str]:
        where = f"among {listed(self.labels)}" if self.from_columns else f"in {self.targets[0]}"
        yield f"We predicted a set of labels {where} from {source}."

    def metric_tags(self, target: TuningTarget) -> set[str]:
        return {"sets"}

    def class_labels(self, target: str) -> list[str]:
        return self.labels

    def definition(self) -> dict[str, object]:
        return {"multilabel": True}

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        (name,) = self.targets
        codes = {label: code for code, label in enumerate(self.labels)}
        marks = np.zeros((len(corpus), len(codes)), bool)
        for row, labels in enumerate(corpus.targets[name]):
            marks[row, [codes[label] for label in labels if label in codes]] = True
        return {name: marks}

    def strata(self, corpus: Corpus) -> Array:
        """Each document's rarest label, since the rare labels are the ones that a fold could come to lack."""
        (marks,) = self.gold(corpus).values()
        rarest = np.where(marks, marks.sum(axis=0), len(marks) + 1).argmin(axis=1)
        return np.where(marks.any(axis=1), rarest, len(self.labels))

    def rows_by_class(self, corpus: Corpus, target: TuningTarget) -> dict[str, Array]:
        return dict(zip(self.labels, map(np.flatnonzero, self.gold(corpus)[target.name].T), strict=True))

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        ((name, sets),) = scored.targets.items()
        if unseen := sorted({label for labels in sets for label in labels} - set(self.labels)):
            yield f"Some test labels of {name!r} never occur in training, and are not scored: {quoted(unseen, most=5)}."

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        name = target.name
        labels = objects(self.labels)
        gold = self.gold(corpus)[name]
        weights = self.weights(corpus)
        return lambda prediction: ScoredSet(
            gold,
            prediction.values[name],
            weights,
            prediction.scores.get(name),
            prediction.probabilities.get(name),
            labels=labels,
            averaged=self.metric_codes,
        )

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        (name,) = self.targets
        yield ScoreGroup(name, self.scored_set(corpus, name, prediction), metrics_for({"sets"}))

    def for_trial(self, prediction: Prediction, kind: ScoreKind, fold: Corpus, metric: Metric) -> Prediction:
        """Decide each half of the fold by the thresholds that suit the other, so that no row sees its own labels."""
        ((name, scores),) = prediction.scores.items()
        is_even = np.arange(len(scores)) % 2 == 0
        decided = prediction.values[name].copy()
        gold = self.gold(fold)[name]
        for half in (is_even, ~is_even):
            thresholds, best_f1 = best_f1_thresholds(scores[~half], gold[~half], self.weights(fold)[~half])
            decided[half] = np.where(best_f1 > 0, scores[half] > thresholds, decided[half])
        return replace(super().for_trial(prediction, kind, fold, metric), values={name: decided})

    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, tuple[dict[str, Any], dict[str, Array]]]:
        ((name, marks),) = self.gold(tuning).items()
        priors = np.average(marks, axis=0, weights=self.weights(tuning))
        ranks = np.argsort(np.argsort(-priors))
        titles = {0: "never any label", 1: "always the commonest label", len(ranks): "always every label"}
        return {
            titles.get(count, f"always the {count} commonest labels"): ({name: ranks < count}, {name: priors})
            for count in sorted({*range(min(len(ranks), MOST_CONSTANTS)), len(ranks)})
        }

    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        """Each missed label is paired with each one that was given in its place."""
        assert scored.probabilities is not None
        gold = scored.gold[row]
        predicted = scored.predicted[row]
        labels = objects(self.labels)
        wrong = np.flatnonzero(gold != predicted)
        missed, extra = (list(labels[marks]) or ["(none)"] for marks in (gold & ~predicted, predicted & ~gold))
        return Mistake(
            row,
            str(LabelSet(labels[gold], self.separator)),
            str(LabelSet(labels[predicted], self.separator)),
            size=float(np.abs(scored.probabilities[row, wrong] - gold[wrong]).max()),
            signs={int(code): -1 if gold[code] else 1 for code in wrong},
            confusions=list(product(missed, extra)),
        )

    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        if kind is ScoreKind.MARGINS:
            return values
        return np.asarray(np.log(values + PROBABILITY_FLOOR) - np.log(1 - values + PROBABILITY_FLOOR))

    def loss(self, corpus: Corpus, name: str) -> LogLoss:
        return LogLoss(self.gold(corpus)[name], self.weights(corpus), exclusive=False)

    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule:
        return fit_thresholds(target.name, self.gold(rows.corpus)[target.name], metric, rows)

    def required_subjects(self, metric: str) -> list[Subject]:
        return [(self.targets[0], label) for label in self.labels]

    def movable_rule(self, name: str, usual: DecisionRule | None) -> MovableRule:
        assert isinstance(usual, LabelThresholds)
        return usual

    def suspects(self, corpus: Corpus, prediction: Prediction, name: str) -> Suspects:
        """The likelier set differs in the one label that is contradicted most, and the probabilities are its."""
        marks = self.gold(corpus)[name]
        labels = objects(self.labels)
        agreement = np.where(marks, prediction.probabilities[name], 1 - prediction.probabilities[name])
        likelier = marks ^ (agreement.argmin(axis=1)[:, None] == np.arange(len(labels)))
        sets = objects(LabelSet(labels[row], self.separator) for row in likelier)
        return Suspects(sets, agreement.min(axis=1), 1 - agreement.min(axis=1))

    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        """An empty set is explained by the label that came closest."""
        return np.flatnonzero(prediction.values[name][0]).tolist() or [int(prediction.scores[name][0].argmax())]

    def label_columns(self, prediction: Prediction, min_confidence: float | None) -> Columns:
        ((name, marks),) = prediction.values.items()
        if min_confidence:
            marks = marks & (prediction.probabilities[name] >= min_confidence)
        labels = objects(self.labels)
        columns = {f"predicted_{name}": objects(LabelSet(labels[row], self.separator) for row in marks)}
        if self.from_columns:
            columns |= by_label(self, name, objects(["0", "1"])[marks.astype(int)], "predicted_")
            columns |= by_label(self, name, prediction.scores[name], "score_")
        return columns

    def gold_cells(self, corpus: Corpus) -> Columns:
        ((name, sets),) = corpus.targets.items()
        return {name: objects(LabelSet(labels, self.separator) for labels in sets)}
