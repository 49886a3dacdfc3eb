"""The parts of tf-idf, as scikit-learn defines them."""

import numpy as np

from .arrays import Array
from .features import Norm


def smooth_idf(frequencies: Array, texts: int) -> Array:
    """The idf of n-grams that occur in `frequencies` of so many `texts`. An n-gram that no text has gets 0."""
    return np.where(frequencies > 0, np.log((1 + texts) / (1 + frequencies)) + 1, 0.0)


def term_frequency(counts: Array, sublinear: bool) -> Array:
    if sublinear:
        return 1 + np.log(np.maximum(counts, 1))
    return counts.astype(np.float64)


def inverse_norms(squared_norms: Array) -> Array:
    """The factor that scales each row to unit length, or 0 for a row with no features."""
    scales: Array = np.divide(1, np.sqrt(squared_norms), out=np.zeros(len(squared_norms)), where=squared_norms > 0)
    return scales


def unit_length(values: Array, norm: Norm) -> Array:
    """One row's values, divided by their norm. A row of zeros stays as it is."""
    if norm == "none":
        return values
    length = np.sqrt(values @ values) if norm == "l2" else np.abs(values).sum()
    return values / length if length > 0 else values
