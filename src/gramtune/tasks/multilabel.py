"""A target that gives each document a set of labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from gramtune.console import listed
from gramtune.data.corpus import Corpus
from gramtune.data.writing import LabelSet
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.decisions import DecisionRule, LabelThresholds, MovableRule
from gramtune.runtime.errors import InputError, quoted
from gramtune.runtime.labels import SetLabels, TuningTarget
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Scoring, Subject, Wording, metrics_for
from gramtune.tasks.calibration import LogLoss
from gramtune.tasks.columns import Columns
from gramtune.tasks.decisions import OutOfFold, best_f1_thresholds, fit_thresholds
from gramtune.tasks.labels import (
    MOST_CLASSES,
    MOST_CONSTANTS,
    LabelFitting,
    LabelTables,
    LabelTask,
    by_label,
    label_scored_set_function,
)
from gramtune.tasks.records import Constant, Mistake, ScoreGroup, Suspects


@dataclass(frozen=True)
class MultiLabel(SetLabels, LabelTask):
    """A target with sets of labels. Scoring ignores a label that training never saw, as `MultiLabelBinarizer` does."""

    default_metric = "macro-f1"

    @classmethod
    def is_asked_for(cls, data: Data) -> bool:
        return data.multilabel

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        ((name, sets),) = tuning.targets.items()
        from_columns = len(data.targets) > 1
        labels = data.targets if from_columns else sorted(set().union(*sets))
        if len(set(sets)) == 1:
            raise InputError(f"The target {name!r} has the same labels in every row; choose one that varies.")
        if len(labels) > MOST_CLASSES:
            raise InputError(
                f"The target {name!r} has {len(labels):,} different labels, over the limit of {MOST_CLASSES:,} "
                "classes. Check `label_separator`, or leave the rarest labels out."
            )
        return cls([name], labels, data.label_separator, from_columns)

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
        """Each document's rarest label, since a fold is likeliest to lack a rare label."""
        (marks,) = self.gold(corpus).values()
        rarest = np.where(marks, marks.sum(axis=0), len(marks) + 1).argmin(axis=1)
        return np.where(marks.any(axis=1), rarest, len(self.labels))

    def rows_by_class(self, corpus: Corpus, target: TuningTarget) -> dict[str, Array]:
        marks = self.gold(corpus)[target.name]
        return {label: np.flatnonzero(marks[:, code]) for code, label in enumerate(self.labels)}

    @property
    def scoring(self) -> "MultiLabelScoring":
        return MultiLabelScoring(self)

    @property
    def fitting(self) -> "MultiLabelFitting":
        return MultiLabelFitting(self)

    @property
    def tables(self) -> "MultiLabelTables":
        return MultiLabelTables(self)

    @property
    def wording(self) -> "MultiLabelWording":
        return MultiLabelWording(self)


class MultiLabelScoring(Scoring[MultiLabel]):
    def metric_tags(self, target: TuningTarget) -> set[str]:
        return {"sets"}

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        return label_scored_set_function(self.task, corpus, target.name, objects(self.task.labels))

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        (name,) = self.task.targets
        yield ScoreGroup(name, self.scored_set(corpus, name, prediction), metrics_for({"sets"}))

    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, Constant]:
        ((name, marks),) = self.task.gold(tuning).items()
        priors = np.average(marks, axis=0, weights=self.task.weights(tuning) * self.task.share_factors(tuning))
        ranks = np.argsort(np.argsort(-priors))
        titles = {0: "never any label", 1: "always the commonest label", len(ranks): "always every label"}
        set_sizes = [*range(min(len(ranks), MOST_CONSTANTS)), len(ranks)]
        constants = {}
        for size in set_sizes:
            title = titles.get(size, f"always the {size} commonest labels")
            constants[title] = Constant({name: ranks < size}, {name: priors})
        return constants

    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        """Each missed label is paired with each label that was given in its place."""
        assert scored.probabilities is not None
        gold = scored.gold[row]
        predicted = scored.predicted[row]
        labels = objects(self.task.labels)
        wrong = np.flatnonzero(gold != predicted)
        missed = list(labels[gold & ~predicted]) or ["(none)"]
        extra = list(labels[predicted & ~gold]) or ["(none)"]
        return Mistake(
            row,
            str(LabelSet(labels[gold], self.task.separator)),
            str(LabelSet(labels[predicted], self.task.separator)),
            size=float(np.abs(scored.probabilities[row, wrong] - gold[wrong]).max()),
            signs={int(code): -1 if gold[code] else 1 for code in wrong},
            confusions=list(product(missed, extra)),
        )


class MultiLabelFitting(LabelFitting[MultiLabel]):
    def for_trial(self, prediction: Prediction, kind: ScoreKind, fold: Corpus, metric: Metric) -> Prediction:
        """Decide each half of the fold by the other half's best thresholds, so that no row sees its own labels."""
        ((name, scores),) = prediction.scores.items()
        is_even = np.arange(len(scores)) % 2 == 0
        decided = prediction.values[name].copy()
        gold = self.task.gold(fold)[name]
        weights = self.task.weights(fold)
        for half in (is_even, ~is_even):
            thresholds, best_f1 = best_f1_thresholds(scores[~half], gold[~half], weights[~half])
            decided[half] = np.where(best_f1 > 0, scores[half] > thresholds, decided[half])
        return replace(super().for_trial(prediction, kind, fold, metric), values={name: decided})

    def loss(self, corpus: Corpus, name: str) -> LogLoss:
        return LogLoss(self.task.gold(corpus)[name], self.task.weights(corpus), exclusive=False)

    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule:
        return fit_thresholds(target.name, self.task.gold(rows.corpus)[target.name], metric, rows)

    def required_subjects(self, metric: str) -> list[Subject]:
        return [(self.task.targets[0], label) for label in self.task.labels]

    def movable_rule(self, name: str, usual: DecisionRule | None) -> MovableRule:
        assert isinstance(usual, LabelThresholds)
        return usual


class MultiLabelTables(LabelTables[MultiLabel]):
    def suspects(self, corpus: Corpus, prediction: Prediction, name: str) -> Suspects:
        """The likelier set differs in the label that the model contradicts most. The probabilities are that label's."""
        marks = self.task.gold(corpus)[name]
        labels = objects(self.task.labels)
        agreement = np.where(marks, prediction.probabilities[name], 1 - prediction.probabilities[name])
        is_most_contradicted = agreement.argmin(axis=1)[:, None] == np.arange(len(labels))
        likelier = marks ^ is_most_contradicted
        sets = objects(LabelSet(labels[row], self.task.separator) for row in likelier)
        return Suspects(sets, agreement.min(axis=1), 1 - agreement.min(axis=1))

    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        """An empty set is explained by the label that came closest."""
        marks = prediction.values[name][0]
        if marks.any():
            return [int(code) for code in np.flatnonzero(marks)]
        return [int(prediction.scores[name][0].argmax())]

    def label_columns(self, prediction: Prediction, min_confidence: float | None) -> Columns:
        ((name, marks),) = prediction.values.items()
        if min_confidence:
            marks = marks & (prediction.probabilities[name] >= min_confidence)
        labels = objects(self.task.labels)
        columns = {f"predicted_{name}": objects(LabelSet(labels[row], self.task.separator) for row in marks)}
        if self.task.from_columns:
            columns |= by_label(self.task, name, objects(["0", "1"])[marks.astype(int)], "predicted_")
            columns |= by_label(self.task, name, prediction.scores[name], "score_")
        return columns

    def gold_cells(self, corpus: Corpus) -> Columns:
        ((name, sets),) = corpus.targets.items()
        return {name: objects(LabelSet(labels, self.task.separator) for labels in sets)}


class MultiLabelWording(Wording[MultiLabel]):
    def description(self, source: str) -> Iterator[str]:
        where = f"among {listed(self.task.labels)}" if self.task.from_columns else f"in “{self.task.targets[0]}”"
        yield f"We predicted a set of labels {where} from {source}."

    def scoring_warnings(self, scored: Corpus) -> Iterator[str]:
        ((name, sets),) = scored.targets.items()
        unseen = sorted(set().union(*sets) - set(self.task.labels))
        if unseen:
            yield f"Some test labels of {name!r} never occur in training, and are not scored: {quoted(unseen, most=5)}."
