"""How far a mean over small classes may lie below the score that many more rows would give.

The bootstrap sees only a part of this bias, because a class with one row looks the same in every resample that has it.
Each function takes the rows, and their (rows,) groups.
"""

import numpy as np

from gramtune.metrics.numbers import ratio, weighted_mean
from gramtune.metrics.ranking import macro_areas
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array

_MOST_ROWS_OF_A_SMALL_CLASS = 10


def macro_f1_shortfall(scored: ScoredSet, groups: Array) -> float:
    """The bias of macro-F1 if the small classes are equally hard. If they differ, the bias is smaller.

    Of the n rows that have a class or are predicted as it, the share J of hits is unbiased. But F1 = 2J / (1 + J) is
    concave in J, so the noise of J lowers it on average.
    """
    totals = scored.averaged_totals
    is_averaged = totals.averaged[:, 0]
    sizes = _effective_sizes(scored, groups)[is_averaged]
    hit_shares = ratio(totals.hits, totals.support + totals.predicted - totals.hits)[is_averaged, 0]
    occurs = sizes > 0
    if not occurs.any():
        return 0.0
    share = np.average(hit_shares[occurs], weights=1 / sizes[occurs])  # The smallest classes have most of the bias.
    f1 = 2 * share / (1 + share)
    # This is exact for n = 1, and tends to the second-order term of Taylor's series as n grows.
    shortfalls = f1 * (1 - share) / (2 + (sizes[occurs] - 1) * (1 + share) ** 2)
    absent_classes = np.count_nonzero(~occurs)  # Each of them is scored 0.
    return float((shortfalls.sum() + absent_classes * f1) / len(sizes))


def macro_pr_f1_shortfall(scored: ScoredSet, groups: Array) -> float:
    """What `macro-pr-f1` loses because a precision or a recall with no rows to count is scored 0."""
    totals = scored.averaged_totals
    precision = weighted_mean(totals.precision, totals.predicted > 0)
    recall = weighted_mean(totals.recall, totals.support > 0)
    # A class that the model never predicts keeps its precision of 0 on any number of rows. So only as many classes are
    # taken to be unpredicted by chance as are missing from the gold labels by chance.
    classes = totals.averaged.sum(axis=0)
    unpredicted = classes - (totals.predicted > 0).sum(axis=0)
    missing = classes - (totals.support > 0).sum(axis=0)
    precision *= 1 - np.maximum(unpredicted - missing, 0) / classes
    return float((ratio(2 * precision * recall, precision + recall) - totals.macro_pr_f1())[0])


def balanced_accuracy_shortfall(scored: ScoredSet, groups: Array) -> float:
    """The change if the classes that no row has were counted, with the recall of the smallest classes that occur.

    It is mostly negative, because the classes that a test set misses are rare, and rare classes tend to be hard.
    """
    totals = scored.totals
    occurs = totals.support[:, 0] > 0
    if not occurs.any():
        return 0.0
    class_count = len(occurs) if scored.labels is None else len(scored.labels)
    recalls = totals.recall[occurs, 0]
    recall_of_smallest = np.average(recalls, weights=totals.support[occurs, 0] ** -2)
    return float((1 - len(recalls) / class_count) * (recall_of_smallest - recalls.mean()))


def average_precision_shortfall(scored: ScoredSet, groups: Array) -> float | None:
    """The change if the small classes shared one precision-recall curve, or None if fewer than two are small.

    A curve of very few rows is too high, since each of them counts toward the precision at its own score.
    """
    scores = scored.scores if scored.probabilities is None else scored.probabilities
    assert scores is not None
    is_multilabel = scored.gold.ndim == 2
    positive = scored.gold if is_multilabel else scored.gold[:, None] == np.arange(scores.shape[1])
    sizes = positive.sum(axis=0)
    is_averaged = (sizes > 0) | is_multilabel
    is_small = is_averaged & (sizes <= _MOST_ROWS_OF_A_SMALL_CLASS)
    if is_small.sum() < 2 or scored.positive is not None:
        return None
    positive = positive[:, is_small]
    scores = scores[:, is_small]
    apart = macro_areas(positive, scores, scored.weights, count_absent=True)
    pooled_weights = np.repeat(scored.weights, is_small.sum(), axis=0)
    pooled = macro_areas(positive.reshape(-1, 1), scores.reshape(-1, 1), pooled_weights, count_absent=True)
    return float(is_small.sum() / is_averaged.sum() * (pooled.average_precision - apart.average_precision)[0])


def _effective_sizes(scored: ScoredSet, groups: Array) -> Array:
    """For each class of `averaged_totals`, Kish's effective number of groups that have it or are predicted as it."""
    from scipy.sparse import csr_array

    if scored.gold.ndim == 2:
        rows, classes = np.nonzero(scored.gold | scored.predicted)
    else:
        wrong_rows = np.flatnonzero(scored.is_wrong)
        rows = np.concatenate([np.arange(len(groups)), wrong_rows])
        classes = np.concatenate([scored.gold, scored.predicted[wrong_rows]])
    codes = np.arange(len(scored.totals.hits)) if scored.averaged is None else scored.averaged
    shape = (max(len(scored.totals.hits), codes.max() + 1), groups.max() + 1)
    weights = csr_array((scored.sample_weight[rows].astype(float), (classes, groups[rows])), shape)
    return np.asarray(ratio(weights.sum(axis=1) ** 2, weights.power(2).sum(axis=1))[codes])
