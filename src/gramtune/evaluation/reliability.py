"""How well a classifier is calibrated, and how its accuracy rises if it labels only the most confident texts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.bounds import design_effect, lower_bound
from gramtune.metrics.numbers import ratio
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array

_BINS = 10
_SHARES_ANSWERED = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4, 0.25, 0.1)
_RISK_ON_EACH_SIDE = 0.025


class Bin(NamedTuple):
    """The predictions whose probabilities fall into one tenth of the scale."""

    mean_probability: float
    share_right: float
    size: int


class Coverage(NamedTuple):
    """The share of texts that get an answer under one value of `--min-confidence`, and the accuracy on them."""

    min_confidence: float
    share_answered: float
    accuracy: Interval


@dataclass(frozen=True)
class Reliability:
    """`error` is the expected calibration error: the mean gap in the `bins`, weighted by their sizes."""

    error: float
    bins: list[Bin]
    coverage: list[Coverage]


def reliability(scored: ScoredSet, out_of_fold: ScoredSet, groups: Array) -> Reliability:
    """The calibration of each document's likeliest class, or for sets of labels of every label.

    A reader will choose a threshold by the coverage, and that choice must not use the test set. So the coverage is
    computed on the `out_of_fold` predictions, whose rows have the `groups`.
    """
    assert scored.probabilities is not None
    is_multilabel = scored.gold.ndim == 2
    if is_multilabel:
        probabilities = scored.probabilities.ravel()
        is_right = scored.gold.ravel()
        weights = scored.sample_weight.repeat(scored.gold.shape[1])
    else:
        probabilities = scored.probabilities.max(axis=1)
        is_right = scored.probabilities.argmax(axis=1) == scored.gold
        weights = scored.sample_weight

    tenths = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    _, bin_of_row, sizes = np.unique(tenths, return_inverse=True, return_counts=True)
    bin_weights = np.bincount(bin_of_row, weights)
    means = ratio(np.bincount(bin_of_row, weights * probabilities), bin_weights)
    shares_right = ratio(np.bincount(bin_of_row, weights * is_right), bin_weights)
    bins = [Bin(float(means[at]), float(shares_right[at]), int(sizes[at])) for at in np.flatnonzero(bin_weights > 0)]
    error = float(np.average(np.abs(means - shares_right), weights=bin_weights))
    return Reliability(error, bins, [] if is_multilabel else _coverage(out_of_fold, groups))


def _coverage(scored: ScoredSet, groups: Array) -> list[Coverage]:
    assert scored.probabilities is not None
    confidence = scored.probabilities[np.arange(len(scored.gold)), scored.predicted]
    weights = scored.sample_weight
    is_right = ~scored.is_wrong
    counts = weights > 0
    effect = design_effect(is_right[counts], weights[counts], groups[counts])

    quantiles = np.quantile(confidence, 1 - np.array(_SHARES_ANSWERED), weights=weights, method="inverted_cdf")
    # The thresholds are rounded down, so that each can be typed as it is printed.
    thresholds = [0.0, *np.floor(1000 * quantiles) / 1000]
    rows = []
    for threshold in dict.fromkeys(thresholds):
        answered_weights = weights * (confidence >= threshold)
        share_answered = float(answered_weights.sum() / weights.sum())
        rows.append(Coverage(float(threshold), share_answered, _accuracy(is_right, answered_weights, effect)))
    return rows


def _accuracy(is_right: Array, weights: Array, effect: float) -> Interval:
    """The weighted accuracy with its Clopper-Pearson interval, given the design `effect` of the groups."""
    hits = np.array([weights @ is_right, weights**2 @ is_right])
    misses = np.array([weights @ ~is_right, weights**2 @ ~is_right])
    low = float(lower_bound(hits, misses, weights.max(), effect, _RISK_ON_EACH_SIDE))
    high = 1 - float(lower_bound(misses, hits, weights.max(), effect, _RISK_ON_EACH_SIDE))
    return Interval(float(hits[0] / weights.sum()), low, high)
