"""Sums, means and ratios under a (rows, resamples) matrix of weights."""

import numpy as np
from scipy.sparse import csc_array

from gramtune.arrays import Array


def sum_by(codes: Array, weights: Array, size: int) -> Array:
    """(size, resamples) the total weight of the rows that have each code."""
    indicator = csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(size, len(codes)))
    totals: Array = indicator @ weights
    return totals


def weighted_mean(values: Array, weights: Array) -> Array:
    """(resamples,) the mean of `values`, which are (rows,) or (rows, resamples)."""
    return ratio((values.reshape(len(weights), -1) * weights).sum(axis=0), weights.sum(axis=0))


def ratio(numerator: Array, denominator: Array, default: float = 0.0) -> Array:
    """The quotient, and `default` where the denominator is 0."""
    quotient: Array = np.divide(
        numerator, denominator, out=np.full(numerator.shape, default, float), where=denominator > 0
    )
    return quotient
