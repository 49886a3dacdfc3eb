"""How well a classifier is calibrated, and how its accuracy rises if it labels only the most confident texts."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.bounds import design_effect, lower_bound
from gramtune.metrics.numbers import ratio
from gramtune.metrics.scored_set import ScoredSet

BINS = 10
_SHARES_ANSWERED = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4, 0.25, 0.1)


class Bin(NamedTuple):
    mean_probability: float
    share_right: float
    size: int


class Coverage(NamedTuple):
    """What `--min-confidence` at that value gives."""

    min_confidence: float
    share_answered: float
    accuracy: Interval


@dataclass(frozen=True)
class Reliability:
    """`error` is the expected calibration error: the mean gap over the `bins`, weighted by their sizes."""

    error: float
    bins: list[Bin]
    coverage: list[Coverage]


def reliability(scored: ScoredSet, out_of_fold: ScoredSet, groups: Array) -> Reliability:
    """For classes this looks at each document's likeliest class, and for sets of labels at every label.

    The coverage invites a choice, which would spend a test set, so it is that of the `out_of_fold` predictions.
    """
    assert scored.probabilities is not None
    probabilities = scored.probabilities
    gold = scored.gold
    weights = scored.sample_weight
    if gold.ndim == 2:
        claimed = probabilities.ravel()
        right = gold.ravel()
        weights = weights.repeat(gold.shape[1])
    else:
        claimed = probabilities.max(axis=1)
        right = probabilities.argmax(axis=1) == gold
    bin_numbers = np.minimum((claimed * BINS).astype(int), BINS - 1)
    _, places, sizes = np.unique(bin_numbers, return_inverse=True, return_counts=True)
    totals = np.bincount(places, weights)
    means, shares = (ratio(np.bincount(places, weights * values), totals) for values in (claimed, right))
    bins = [Bin(*row) for row in zip(means.tolist(), shares.tolist(), sizes.tolist(), strict=True)]
    bins = list(compress(bins, totals > 0))
    error = float(np.average(np.abs(means - shares), weights=totals))
    return Reliability(error, bins, _coverage(out_of_fold, groups) if gold.ndim == 1 else [])


def _coverage(scored: ScoredSet, groups: Array) -> list[Coverage]:
    assert scored.probabilities is not None
    confidence = scored.probabilities[np.arange(len(scored.gold)), scored.predicted]
    weights = scored.sample_weight
    # The limits are rounded down, so that each can be typed as it is printed.
    quantiles = np.quantile(confidence, 1 - np.array(_SHARES_ANSWERED), weights=weights, method="inverted_cdf")
    limits = [0.0, *np.floor(1000 * quantiles) / 1000]
    rows = []
    right = scored.predicted == scored.gold
    effect = design_effect(right[weights > 0], weights[weights > 0], groups[weights > 0])
    for limit in dict.fromkeys(limits):
        answered = weights * (confidence >= limit)
        hits, misses = (np.array([answered @ side, answered**2 @ side]) for side in (right, ~right))
        low, high = (
            float(lower_bound(*sums, answered.max(), effect, 0.025)) for sums in ((hits, misses), (misses, hits))
        )
        accuracy = Interval(float(hits[0] / answered.sum()), low, 1 - high)
        rows.append(Coverage(float(limit), float(answered.sum() / weights.sum()), accuracy))
    return rows
