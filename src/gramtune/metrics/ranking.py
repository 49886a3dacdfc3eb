"""Metrics of a classifier's scores and probabilities, which do not depend on the labels that it predicts."""

from typing import NamedTuple

import numpy as np

from gramtune.metrics.numbers import ratio, sum_by, weighted_mean
from gramtune.runtime.arrays import Array

_WIDE = 100  # columns


class Areas(NamedTuple):
    """The areas under the ROC curve and under the precision-recall curve, each (resamples,)."""

    roc_auc: Array
    average_precision: Array


def macro_areas(positive: Array, scores: Array, weights: Array, count_absent: bool) -> Areas:
    """The means over the columns of `positive` and `scores`, which are (rows, classes).

    A class with no row on one side has no ROC curve and is left out; if all are, the area is 0.5. A class with no
    positive row has an average precision of 0 if `count_absent`, and is otherwise left out too.
    """
    total_weight = weights.sum(axis=0)
    counted_rows = np.count_nonzero(weights, axis=0)
    roc_auc = []
    average_precision = []
    counted_positives = []
    for is_positive, class_scores in zip(positive.T, scores.T, strict=True):
        positive_weights = weights[is_positive]
        areas = _areas(is_positive, class_scores, weights, positive_weights, total_weight)
        roc_auc.append(areas.roc_auc)
        average_precision.append(areas.average_precision)
        counted_positives.append(np.count_nonzero(positive_weights, axis=0))

    has_positives = np.array(counted_positives) > 0
    has_curve = has_positives & (np.array(counted_positives) < counted_rows)
    return Areas(
        np.where(has_curve.any(axis=0), weighted_mean(np.array(roc_auc), has_curve), 0.5),
        weighted_mean(np.array(average_precision), has_positives | count_absent),
    )


def log_loss(gold: Array, probabilities: Array, weights: Array) -> Array:
    """The mean log loss. A gold class unknown to the model has the probability 0, clipped as in scikit-learn."""
    of_gold = (probabilities * (gold[:, None] == np.arange(probabilities.shape[1]))).sum(axis=1)
    smallest = np.finfo(float).eps
    return weighted_mean(-np.log(np.clip(of_gold, smallest, 1 - smallest)), weights)


def _areas(is_positive: Array, scores: Array, weights: Array, positive_weights: Array, total_weight: Array) -> Areas:
    """One class's areas. `positive_weights` are the positive rows of `weights`; `total_weight` sums all rows."""
    # Both curves move only at the scores of positive rows. So bin 2k + 1 collects the rows that tie with the k-th
    # highest of those scores, and bin 2k collects the rows just above them.
    thresholds = np.unique(-scores[is_positive])
    bins = thresholds.searchsorted(-scores, "left") + thresholds.searchsorted(-scores, "right")
    # The rows below every positive row count only through the total. With many classes they are most of the rows.
    bin_weights = sum_by(bins, weights, 2 * len(thresholds), only=bins < 2 * len(thresholds))
    hits = sum_by(bins[is_positive] // 2, positive_weights, len(thresholds))

    rows_so_far = _running_totals(bin_weights)[1::2]
    hits_so_far = _running_totals(hits)
    positives = hits.sum(axis=0)
    tied_negatives = bin_weights[1::2] - hits
    negatives_ahead = rows_so_far - hits_so_far - tied_negatives / 2
    return Areas(
        roc_auc=1 - ratio((hits * negatives_ahead).sum(axis=0), positives * (total_weight - positives)),
        average_precision=ratio((hits * ratio(hits_so_far, rows_so_far)).sum(axis=0), positives),
    )


def _running_totals(values: Array) -> Array:
    """`values.cumsum(axis=0)`. numpy adds down one column at a time, which is ten times slower for a wide matrix."""
    if values.shape[1] < _WIDE:
        return values.cumsum(axis=0)
    totals = values.copy()
    for row in range(1, len(totals)):
        totals[row] += totals[row - 1]
    return totals
