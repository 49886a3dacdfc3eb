"""From a model's scores to calibrated logits or numbers, and from logits to probabilities."""

from typing import NamedTuple

import numpy as np

from .arrays import Array


class Calibration(NamedTuple):
    """A linear map with a (columns, columns) matrix and (columns,) intercepts. A numeric target has one column."""

    matrix: Array
    intercepts: Array

    def linear(self, scores: Array) -> Array:
        """The calibrated logits or numbers."""
        # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
        return np.asarray(np.einsum("ij,jk->ik", scores, self.matrix) + self.intercepts)


def probabilities(logits: Array, exclusive: bool) -> Array:
    """The softmax of each row if the classes exclude each other, and otherwise the sigmoid of each logit."""
    if not exclusive:
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
    odds = logits - logits.max(axis=1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return np.asarray(odds)
