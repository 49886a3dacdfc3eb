"""Metrics of a classifier's scores and probabilities, which do not depend on the labels that it predicts."""

from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.metrics.numbers import ratio, sum_by, weighted_mean


class Areas(NamedTuple):
    """The areas under the ROC curve and under the precision-recall curve, each (resamples,)."""

    roc_auc: Array
    average_precision: Array


def macro_areas(positive: Array, scores: Array, weights: Array, count_absent: bool) -> Areas:
    """The means over the columns of `positive` and `scores`, which are (rows, classes).

    A class with no row on one side has no ROC curve and is left out; if all are, the area is 0.5. A class with no
    positive row has an average precision of 0 if `count_absent`, and is otherwise left out too.
    """
    areas = [_areas(marks, column, weights) for marks, column in zip(positive.T, scores.T, strict=True)]
    roc_auc, precision = map(np.array, zip(*areas, strict=True))
    has_positives = positive.T @ weights > 0
    has_curve = has_positives & (~positive.T @ weights > 0)
    return Areas(
        np.where(has_curve.any(axis=0), weighted_mean(roc_auc, has_curve), 0.5),
        weighted_mean(precision, has_positives | count_absent),
    )


def log_loss(gold: Array, probabilities: Array, weights: Array) -> Array:
    """A gold class that the model does not know has the probability 0, clipped as in scikit-learn."""
    of_gold = (probabilities * (gold[:, None] == np.arange(probabilities.shape[1]))).sum(axis=1)
    smallest = np.finfo(float).eps
    return weighted_mean(-np.log(np.clip(of_gold, smallest, 1 - smallest)), weights)


def _areas(positive: Array, scores: Array, weights: Array) -> Areas:
    # Both curves move only at the scores of positive rows. So bin 2k + 1 collects the rows that tie with the k-th
    # highest of those scores, and the even bins collect the rows in between.
    thresholds = np.unique(-scores[positive])
    bins = thresholds.searchsorted(-scores, "left") + thresholds.searchsorted(-scores, "right")
    totals = sum_by(bins, weights, 2 * len(thresholds) + 1)
    hits = sum_by(bins[positive] // 2, weights[positive], len(thresholds))

    rows_so_far = totals.cumsum(axis=0)[1::2]
    hits_so_far = hits.cumsum(axis=0)
    positives = hits.sum(axis=0)
    negatives_ahead = rows_so_far - hits_so_far - (totals[1::2] - hits) / 2
    return Areas(
        1 - ratio((hits * negatives_ahead).sum(axis=0), positives * (totals.sum(axis=0) - positives)),
        ratio((hits * ratio(hits_so_far, rows_so_far)).sum(axis=0), positives),
    )
