"""A close look at a result's predictions: by class, by rank, by confidence and by subgroup."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.evaluation.mistakes import MistakeTable
from gramtune.evaluation.reliability import Reliability, reliability
from gramtune.evaluation.summary import ClassScores
from gramtune.metrics.bootstrap import Estimate, Interval
from gramtune.metrics.numbers import ranks, weighted_mean
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.model.explanation import Evidence, visible
from gramtune.runtime.labels import label_levels
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.folds import periods_in_time
from gramtune.tasks.regression import Regression
from gramtune.tasks.scoring import estimate, reported_sets, target_sets
from gramtune.tasks.splitting import StudyData

NGRAMS_PER_SIDE = 8
_MOST_SUBGROUPS = 20
_MOST_CLASSES_IN_A_MATRIX = 10
_AUDIT_RESAMPLES = 500

Curve = tuple[list[float], list[float]]


class Predicted(NamedTuple):
    """Labelled documents with their predictions: those of the test set, or else the out-of-fold ones."""

    corpus: Corpus
    prediction: Prediction
    on_test: bool


class ClassRow(NamedTuple):
    label: str
    size: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassTable:
    """`confusion` has a row for each gold class, in the order of `rows`. Many classes and sets of labels have none."""

    rows: list[ClassRow]
    confusion: list[list[int]]


@dataclass(frozen=True)
class AuditRow:
    subgroup: str
    size: int
    target: str
    score: Interval
    error: Interval


@dataclass(frozen=True)
class Audit:
    """With no `column`, it is by period."""

    column: str
    on_test: bool
    rows: list[AuditRow]


@dataclass(frozen=True)
class NgramTable:
    """The strongest n-grams for and against one output, each as its kind and its visible text."""

    title: str
    sides: list[list[tuple[str, str]]]


@dataclass(frozen=True)
class Analysis:
    """The dicts are by target.

    Attributes:
        estimates: the study's metric with its resamples, for paired differences between results.
        ranks: the gold and the predicted ranks.
    """

    on_test: bool
    documents: int
    groups: int
    estimates: dict[str, Estimate]
    ranks: dict[str, Curve]
    classes: dict[str, ClassTable]
    reliability: dict[str, Reliability]
    audits: list[Audit]
    ngrams: list[NgramTable]
    mistakes: dict[str, MistakeTable]

    def standard_error(self, target: str) -> float:
        """Of the study's metric, from the draw of the scored documents. An unscored target gets the others' mean."""
        estimates = [self.estimates[target]] if target in self.estimates else self.estimates.values()
        return float(np.mean([np.std(one.resampled) for one in estimates]))


def analyse(
    task: Task,
    metric: Metric,
    main: Predicted,
    out_of_fold: Predicted,
    estimates: dict[str, Estimate],
    strongest: Sequence[Evidence],
    mistakes: dict[str, MistakeTable],
) -> Analysis:
    """An audit column that the test set lacks is looked at on the `out_of_fold` predictions."""
    corpus, prediction, on_test = main
    tuning = out_of_fold.corpus
    scored = {
        name: task.scoring.scored_set(corpus, name, prediction) for name in filter(task.class_labels, task.targets)
    }
    return Analysis(
        on_test=on_test,
        documents=len(corpus),
        groups=int(corpus.groups.max()) + 1,
        estimates=estimates,
        ranks=dict(_ranks(task, corpus, prediction)),
        classes={name: _class_table(rows) for name, rows in scored.items()},
        reliability={
            name: reliability(rows, task.scoring.scored_set(tuning, name, out_of_fold.prediction), tuning.groups)
            for name, rows in scored.items()
            if rows.probabilities is not None
        },
        audits=[
            _audit(task, metric, column, main if column in corpus.audit else out_of_fold) for column in tuning.audit
        ],
        ngrams=[_ngram_table(evidence) for evidence in strongest],
        mistakes=mistakes,
    )


def class_scores(task: Task, corpus: Corpus, prediction: Prediction) -> dict[str, dict[str, ClassScores]]:
    """By target and label, for the classes that occur, are predicted or count for the metric."""
    return {
        name: {
            row.label: ClassScores(row.precision, row.recall, row.f1, row.size)
            for row in _class_table(task.scoring.scored_set(corpus, name, prediction)).rows
        }
        for name in filter(task.class_labels, task.targets)
    }


def _ranks(task: Task, corpus: Corpus, prediction: Prediction) -> Iterator[tuple[str, Curve]]:
    if isinstance(task, Regression):
        for name in (target.name for target in task.report_targets):
            yield (
                name,
                (ranks(task.scoring.ranked_values(corpus, name)).tolist(), ranks(prediction.values[name]).tolist()),
            )


def _class_table(scored: ScoredSet) -> ClassTable:
    assert scored.labels is not None
    gold = scored.gold
    labels = scored.labels.tolist()
    totals = scored.totals.of_classes(np.arange(len(labels)))
    sizes = gold.sum(axis=0) if gold.ndim == 2 else np.bincount(gold, minlength=len(labels))
    present = np.flatnonzero(scored.totals.averaged[:, 0])
    present = present if scored.averaged is None else np.union1d(present, scored.averaged)
    levels = label_levels(labels, []) if scored.levels is None else scored.levels
    present = present[np.argsort(levels[present], kind="stable")]
    figures = np.hstack([totals.precision, totals.recall, totals.f1]).tolist()
    rows = [ClassRow(labels[code], int(sizes[code]), *figures[code]) for code in present]
    if gold.ndim == 2 or len(present) > _MOST_CLASSES_IN_A_MATRIX:
        return ClassTable(rows, [])
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(confusion, (gold, scored.predicted), 1)
    return ClassTable(rows, confusion[np.ix_(present, present)].tolist())


def _ngram_table(evidence: Evidence) -> NgramTable:
    sides = evidence.for_and_against(NGRAMS_PER_SIDE)
    return NgramTable(evidence.title, [[(ngram.kind, visible(ngram)) for ngram, _ in side] for side in sides])


def scores_by_period(data: StudyData, metric: Metric, out_of_fold: Predicted, main: Predicted) -> Iterator[Audit]:
    """For dated rows: the folds, and then up to three periods of the test set."""
    for corpus, prediction, on_test in (out_of_fold, main)[: 1 + main.on_test]:
        if corpus.dates is not None and (on_test or data.forward):
            dates = corpus.dates
            titles = np.empty(len(corpus), object)
            periods = periods_in_time(dates, np.array([1 / 3, 2 / 3])) if on_test else data.folds[data.folds >= 0]
            unit = "D" if len(np.unique(dates.astype("M8[D]"))) > 10 or (dates == dates.astype("M8[D]")).all() else "s"
            for rows in (periods == period for period in np.unique(periods)):
                ends = (str(end.astype(f"M8[{unit}]")) for end in (dates[rows].min(), dates[rows].max()))
                titles[rows] = " to ".join(dict.fromkeys(ends))
            dated = Predicted(replace(corpus, audit={"": titles}), prediction, on_test)
            yield _audit(data.task, metric, "", dated)


def _audit(task: Task, metric: Metric, column: str, predicted: Predicted) -> Audit:
    corpus, prediction, on_test = predicted
    values = corpus.audit[column]
    mean_error = Metric("error", [], _mean_error)
    largest = sorted(value for value, _ in Counter(values).most_common(_MOST_SUBGROUPS))
    subgroups = [(value or "(empty)", np.flatnonzero(values == value)) for value in largest]
    subgroups.append(("(all others)", np.flatnonzero([value not in largest for value in values])))

    # The metric may be of the official ranks, but the error is always of the target's own values.
    for_metric = reported_sets(task, corpus, prediction, metric)
    for_error = target_sets(task, corpus, prediction, metric)
    rows = []
    for title, members in (subgroup for subgroup in subgroups if len(subgroup[1])):
        for name in for_metric:
            requests = [(for_metric[name].take(members), [metric]), (for_error[name].take(members), [mean_error])]
            score, error = estimate(requests, corpus.groups[members], np.zeros(len(members)), _AUDIT_RESAMPLES)
            rows.append(AuditRow(title, len(members), name, score.interval, error.interval))
    return Audit(column, on_test, rows)


def _mean_error(scored: ScoredSet) -> Array:
    """For numbers, predicted minus gold. For labels, the share of documents with any wrong one."""
    if scored.labels is None:
        return weighted_mean(scored.predicted - scored.gold, scored.weights)
    return weighted_mean((scored.predicted != scored.gold).reshape(len(scored.gold), -1).any(axis=1), scored.weights)
