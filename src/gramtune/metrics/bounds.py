"""Confidence bounds on a share, such as a recall or a precision, of rows that may be weighted or come in groups."""

import numpy as np

from gramtune.arrays import Array
from gramtune.metrics.numbers import ratio


def lower_bound(hits: Array, misses: Array, unseen: float, design_effect: float, risk: float) -> Array:
    """The share of hits that the truth falls below with the probability `risk`.

    For independent rows of equal weight this is the bound of Clopper and Pearson (1934), which is a quantile of a beta
    distribution with one more miss. Otherwise that distribution gets the effective sample size.

    Args:
        hits, misses: (2, shares) the sums of their weights, and of their squared weights.
        unseen: the weight of the one more miss.
    """
    from scipy.special import betaincinv

    unseen *= design_effect
    total = hits[0] + misses[0] + unseen
    share = hits[0] / total
    squares = (1 - share) ** 2 * design_effect * hits[1] + share**2 * (design_effect * misses[1] + unseen**2)
    size = ratio(share * (1 - share) * total**2, squares)
    return np.where(share > 0, betaincinv(size * share, size * (1 - share), risk), 0)


def design_effect(values: Array, weights: Array, groups: Array) -> float:
    """How many rows tell as much about the mean of `values` as one independent row, since those of a group are alike.

    It is raised where few groups make it uncertain, but never beyond counting each group as one row.
    """
    from scipy.special import stdtrit

    groups = np.unique(groups, return_inverse=True)[1]
    if (count := groups.max(initial=-1) + 1) == len(groups):
        return 1.0
    most = float((np.bincount(groups, weights) ** 2).sum() / (weights**2).sum())
    if count == 1 or (values == values[0]).all():
        return most
    residuals = weights * (values - np.average(values, weights=weights))
    observed = (np.bincount(groups, residuals) ** 2).sum() / (residuals**2).sum() * count / (count - 1)
    return float(np.clip(observed * (stdtrit(count - 1, 0.9) / stdtrit(len(groups) - 1, 0.9)) ** 2, 1, most))
