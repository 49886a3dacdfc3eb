"""Scores by subgroup: by the values of an `audit` column, and by period."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.resampling import Resamples
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.numbers import weighted_mean
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array
from gramtune.runtime.decisions import Promise
from gramtune.tasks.folds import periods_in_time
from gramtune.tasks.scoring import target_sets
from gramtune.tasks.splitting import StudyData

_MOST_SUBGROUPS = 20
_RESAMPLES = 500
_DAYS_THAT_HIDE_THE_TIME = 10


@dataclass(frozen=True)
class AuditRow:
    """One subgroup's `score` by the study's metric.

    Attributes:
        error: the subgroup's error rate, or the mean error of a number.
        required: the recall or precision that `require` asks for, if the target has one such requirement and the
            subgroup has a row that counts toward it.
    """

    subgroup: str
    size: int
    target: str
    score: Interval
    error: Interval
    required: Interval | None = None


@dataclass(frozen=True)
class Audit:
    """The scores by the values of one column. An audit by period has an empty `column`."""

    column: str
    on_test: bool
    rows: list[AuditRow]


def audits_by_column(
    metric: Metric, promises: Sequence[Promise], main: Evaluation, held_out: Evaluation
) -> list[Audit]:
    """One audit for each `audit` column. A column that the test set lacks is audited on the `held_out` rows."""
    audits = []
    for column in held_out.corpus.audit:
        evaluation = main if column in main.corpus.audit else held_out
        audits.append(_audit(evaluation, metric, promises, column, evaluation.corpus.audit[column]))
    return audits


def audits_by_period(
    metric: Metric, promises: Sequence[Promise], main: Evaluation, held_out: Evaluation, data: StudyData
) -> list[Audit]:
    """For dated rows: an audit by fold, and an audit by up to three periods of the test set."""
    audits = []
    if held_out.corpus.dates is not None and data.forward:
        titles = _period_titles(held_out.corpus.dates, data.folds[data.folds >= 0])
        audits.append(_audit(held_out, metric, promises, "", titles))
    if main.corpus.dates is not None and main.on_test:
        thirds = periods_in_time(main.corpus.dates, np.array([1 / 3, 2 / 3]))
        audits.append(_audit(main, metric, promises, "", _period_titles(main.corpus.dates, thirds)))
    return audits


def _period_titles(dates: Array, periods: Array) -> Array:
    """For each row, the first and the last date of its period. The time of day is shown only within a few days."""
    days = dates.astype("datetime64[D]")
    if len(np.unique(days)) > _DAYS_THAT_HIDE_THE_TIME or (dates == days).all():
        shown = days
    else:
        shown = dates.astype("datetime64[s]")
    titles = np.empty(len(dates), object)
    for period in np.unique(periods):
        rows = periods == period
        first = shown[rows].min()
        last = shown[rows].max()
        titles[rows] = str(first) if first == last else f"{first} to {last}"
    return titles


def _audit(evaluation: Evaluation, metric: Metric, promises: Sequence[Promise], column: str, values: Array) -> Audit:
    mean_error = Metric("error", [], _mean_error)
    # The metric may be of a shared task's official ranks, but the error is always of the target's own values.
    for_metric = evaluation.metric_inputs(metric)
    for_error = target_sets(evaluation.task, evaluation.corpus, evaluation.prediction, metric)
    rows = []
    for title, members in _subgroups(values):
        resamples = Resamples(evaluation.corpus.groups[members], np.zeros(len(members)), _RESAMPLES)
        required = _required_scores(evaluation, members, promises)
        for target in for_metric:
            requests = [(for_metric[target].take(members), metric), (for_error[target].take(members), mean_error)]
            score, error = resamples.estimate(requests)
            rows.append(AuditRow(title, len(members), target, score.interval, error.interval, required.get(target)))
    return Audit(column, evaluation.on_test, rows)


def _required_scores(evaluation: Evaluation, members: Array, promises: Sequence[Promise]) -> dict[str, Interval]:
    """By target, a subgroup's required recall or precision. Sets of labels have too many requirements for a table."""
    if not promises or evaluation.task.multilabel or not evaluation.corpus.relative_weights[members].any():
        return {}
    scores = {}
    for outcome in evaluation.take(members).outcomes(promises):
        # With no row to count, the interval is all that is possible.
        if (outcome.score.low, outcome.score.high) != (0, 1):
            scores[outcome.target] = outcome.score
    return scores


def _subgroups(values: Array) -> list[tuple[str, Array]]:
    """The title and the row numbers of each of the commonest values, and of all other values together."""
    commonest = sorted(value for value, _ in Counter(values).most_common(_MOST_SUBGROUPS))
    subgroups = [(value or "(empty)", np.flatnonzero(values == value)) for value in commonest]
    others = np.flatnonzero([value not in commonest for value in values])
    if len(others):
        subgroups.append(("(all others)", others))
    return subgroups


def _mean_error(scored: ScoredSet) -> Array:
    """For numbers, the mean of predicted minus gold. For labels, the share of documents with any wrong label."""
    if scored.labels is None:
        return weighted_mean(scored.predicted - scored.gold, scored.weights)
    return weighted_mean(scored.is_wrong, scored.weights)
