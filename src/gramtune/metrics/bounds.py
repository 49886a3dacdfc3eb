"""Confidence bounds on a share, such as a recall or a precision, of rows that may be weighted or come in groups."""

import numpy as np

from gramtune.metrics.numbers import ratio
from gramtune.runtime.arrays import Array


def lower_bound(hits: Array, misses: Array, unseen: float, design_effect: float, risk: float) -> Array:
    """A lower confidence bound on the share of hits: the true share is below it with the probability `risk`.

    For independent rows of equal weight this is the bound of Clopper and Pearson (1934), which is a quantile of a beta
    distribution with one more miss. Otherwise that distribution gets the effective sample size.

    Args:
        hits, misses: (2, shares) the sums of the rows' weights, and the sums of their squared weights.
        unseen: the weight of the added miss.
    """
    from scipy.special import betaincinv

    unseen *= design_effect
    total = hits[0] + misses[0] + unseen
    share = hits[0] / total
    squares = (1 - share) ** 2 * design_effect * hits[1] + share**2 * (design_effect * misses[1] + unseen**2)
    effective_size = ratio(share * (1 - share) * total**2, squares)
    return np.where(share > 0, betaincinv(effective_size * share, effective_size * (1 - share), risk), 0)


def design_effect(values: Array, weights: Array, groups: Array) -> float:
    """How many rows tell as much about the mean of `values` as one independent row, where the rows are grouped.

    The estimate is raised where few groups make it uncertain, but never beyond counting each group as one row.
    """
    from scipy.special import stdtrit

    groups = np.unique(groups, return_inverse=True)[1]
    group_count = groups.max(initial=-1) + 1
    if group_count == len(groups):
        return 1.0
    largest_effect = float((np.bincount(groups, weights) ** 2).sum() / (weights**2).sum())
    if group_count == 1 or (values == values[0]).all():
        return largest_effect
    residuals = weights * (values - np.average(values, weights=weights))
    observed = (np.bincount(groups, residuals) ** 2).sum() / (residuals**2).sum() * group_count / (group_count - 1)
    for_few_groups = (stdtrit(group_count - 1, 0.9) / stdtrit(len(groups) - 1, 0.9)) ** 2
    return float(np.clip(observed * for_few_groups, 1, largest_effect))
