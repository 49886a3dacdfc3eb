"""The parts of tf-idf, as scikit-learn defines them."""

import numpy as np

from .arrays import Array


def smooth_idf(frequencies: Array, texts: int) -> Array:
    return np.where(frequencies > 0, np.log((1 + texts) / (1 + frequencies)) + 1, 0.0)


def term_frequency(counts: Array, sublinear: bool) -> Array:
    return 1 + np.log(np.maximum(counts, 1)) if sublinear else counts.astype(np.float64)


def inverse_norms(squared_norms: Array) -> Array:
    """What scales each row to unit length; 0 for a row with no features."""
    scales: Array = np.divide(1, np.sqrt(squared_norms), out=np.zeros(len(squared_norms)), where=squared_norms > 0)
    return scales
