"""Weighted sums and means, and metrics of numbers. `gold` and `predicted` are (rows,), `weights` (rows, resamples)."""

import numpy as np

from gramtune.arrays import compiled
from gramtune.runtime.arrays import Array


def sum_by(codes: Array, weights: Array, size: int, only: Array | None = None) -> Array:
    """(size, resamples) the total weight of the rows that have each code. The mask `only` says which rows count."""
    from scipy.sparse import csc_array  # Predicting starts sooner without this import.

    if only is None:
        only = np.ones(len(codes), bool)
    # The matrix has a column for each row, with a 1 at the row's code.
    column_starts = np.concatenate([[0], np.cumsum(only)])
    indicator = csc_array((np.ones(column_starts[-1]), codes[only], column_starts), shape=(size, len(codes)))
    totals: Array = indicator @ weights
    return totals


def weighted_mean(values: Array, weights: Array) -> Array:
    """(resamples,) the mean of `values`, which are (rows,) or (rows, resamples)."""
    return ratio((values.reshape(len(weights), -1) * weights).sum(axis=0), weights.sum(axis=0))


def ratio(numerator: Array, denominator: Array, default: float = 0.0) -> Array:
    """The quotient, and `default` where the denominator is 0."""
    quotient = np.full(numerator.shape, default, float)
    np.divide(numerator, denominator, out=quotient, where=denominator > 0)
    return quotient


def ranks(values: Array) -> Array:
    """Rank 1 is the highest value, and ties share their mean rank."""
    return _resampled_ranks(values, np.ones((len(values), 1)))[:, 0]


def pearson(gold: Array, predicted: Array, weights: Array) -> Array:
    """The correlation, or 0 where either side is constant."""
    gold = _centred(gold, weights)
    predicted = _centred(predicted, weights)
    gold_length = np.sqrt((weights * gold**2).sum(axis=0))
    predicted_length = np.sqrt((weights * predicted**2).sum(axis=0))
    return ratio(ratio((weights * gold * predicted).sum(axis=0), gold_length), predicted_length)


def spearman(gold: Array, predicted: Array, weights: Array) -> Array:
    return pearson(_resampled_ranks(gold, weights), _resampled_ranks(predicted, weights), weights)


def rank_error_deviation(gold: Array, predicted: Array, weights: Array) -> Array:
    """The standard deviation of the differences between the gold and the predicted ranks."""
    errors = _resampled_ranks(gold, weights) - _resampled_ranks(predicted, weights)
    deviation: Array = np.sqrt(_variance(errors, weights))
    return deviation


def rmse(gold: Array, predicted: Array, weights: Array) -> Array:
    error: Array = np.sqrt(weighted_mean((gold - predicted) ** 2, weights))
    return error


def mae(gold: Array, predicted: Array, weights: Array) -> Array:
    return weighted_mean(np.abs(gold - predicted), weights)


def r2(gold: Array, predicted: Array, weights: Array) -> Array:
    """R². Where the gold values are constant, perfect predictions score 1 and any others 0."""
    error = weighted_mean((gold - predicted) ** 2, weights)
    variance = _variance(gold, weights)
    return np.where(variance > 0, 1 - ratio(error, variance), error == 0)


def quadratic_kappa(gold: Array, predicted: Array, weights: Array) -> Array:
    """Cohen's kappa with quadratic weights, or 0 if only one value occurs.

    As in scikit-learn, distances are between positions among the values that occur, not between the values.
    """
    levels, (gold_codes, predicted_codes) = np.unique([gold, predicted], return_inverse=True)
    gold_sizes = sum_by(gold_codes, weights, len(levels))
    predicted_sizes = sum_by(predicted_codes, weights, len(levels))
    positions = np.cumsum(gold_sizes + predicted_sizes > 0, axis=0)
    observed = weighted_mean((positions[gold_codes] - positions[predicted_codes]) ** 2, weights)
    shift = weighted_mean(positions, gold_sizes) - weighted_mean(positions, predicted_sizes)
    by_chance = _variance(positions, gold_sizes) + _variance(positions, predicted_sizes) + shift**2
    return np.round(1 - ratio(observed, by_chance, default=1), 14)  # Otherwise chance level is a rounding error, not 0.


def _resampled_ranks(values: Array, weights: Array) -> Array:
    """(rows, resamples) the ranks that the rows get when each is repeated as often as its weight says."""
    values = np.ascontiguousarray(values, float)
    return _ranks_in_order(values, np.argsort(-values), np.ascontiguousarray(weights, float))


@compiled
def _ranks_in_order(values: Array, order: Array, weights: Array) -> Array:
    """Walk down the rows in `order`, and give each run of equal values its mean rank in every resample.

    The loops over the resamples are written out, so that numba vectorises them and allocates nothing for a row.
    """
    result = np.empty(weights.shape)
    above = np.zeros(weights.shape[1])
    tied = np.zeros(weights.shape[1])
    first = 0
    for place, row in enumerate(order):
        for resample in range(len(tied)):
            tied[resample] += weights[row, resample]
        if place + 1 == len(order) or values[order[place + 1]] != values[row]:
            for tied_place in range(first, place + 1):
                for resample in range(len(tied)):
                    result[order[tied_place], resample] = above[resample] + (tied[resample] + 1) / 2
            for resample in range(len(tied)):
                above[resample] = above[resample] + tied[resample]
                tied[resample] = 0
            first = place + 1
    return result


def _centred(values: Array, weights: Array) -> Array:
    values = values.reshape(len(weights), -1)
    # Subtracting one of the counted values first makes a constant column exactly 0, with no rounding error.
    shifted = values - values[weights.argmax(axis=0), np.arange(values.shape[1])]
    centred: Array = shifted - weighted_mean(shifted, weights)
    return centred


def _variance(values: Array, weights: Array) -> Array:
    return weighted_mean(_centred(values, weights) ** 2, weights)
