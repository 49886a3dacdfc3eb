"""The weights of `naive-bayes`, and the column scales of `nb-svm` after Wang and Manning (2012).

For one class, a column's scale is |r| ** power. Here r = log(p / ‖p‖₁) − log(q / ‖q‖₁), where p and q are the
columns' add-one document frequencies inside and outside the class. N-grams that share a column have the same r.
"""

from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.counting.rows import Rows
from gramtune.runtime.arrays import Array

_SMALLEST_RATIO = 1e-12  # keeps the logarithm of |r| finite


class LogRatios(NamedTuple):
    """Turns the sums of n-grams' values on each side into the weights of multinomial naive Bayes.

    A side is a class. For sets of labels, the sides are the rows without each label, and then the rows with each.
    """

    smoothing: float
    log_totals: Array  # (sides,) of the smoothed sums of all n-grams
    exclusive: bool  # whether the sides are classes

    def weights(self, sums: Array) -> Array:
        return self.contrasts(np.log(sums + self.smoothing) - self.log_totals)

    def contrasts(self, by_side: Array) -> Array:
        """Each class less the mean of all, or each label's log odds."""
        if self.exclusive:
            return np.asarray(by_side - by_side.mean(axis=-1, keepdims=True))
        without, with_label = np.split(by_side, 2, axis=-1)
        return np.asarray(with_label - without)


class NaiveBayes(NamedTuple):
    """The statistics from which `nb-svm` gets the scale of any column, for several classes at once."""

    in_class: Array  # (texts, classes) the mask of each class's training texts
    offsets: Array  # (classes,) log(‖q‖₁ / ‖p‖₁)
    power: float

    @classmethod
    def fit(cls, rows: Rows, training: Array, in_class: Array, power: float) -> "NaiveBayes":
        ngrams_in_text = _row_totals(rows.starts, rows.columns, rows.copies) * training
        inside = ngrams_in_text @ in_class
        vocabulary = max(rows.copies.sum(), 1)
        return cls(in_class, np.log((vocabulary + ngrams_in_text.sum() - inside) / (vocabulary + inside)), power)

    def of_classes(self, classes: slice | list[int]) -> "NaiveBayes":
        return NaiveBayes(np.ascontiguousarray(self.in_class[:, classes]), self.offsets[classes], self.power)

    def squared_scales(self, frequencies: Array, in_class_frequencies: Array) -> Array:
        """Turn the (columns, classes) document frequencies inside each class into squared scales, in place."""
        scales = in_class_frequencies
        _to_ratios(frequencies, scales, self.offsets, np.log1p(np.arange(len(self.in_class) + 1)))
        # NumPy's log and exp use vector instructions, which makes them several times as fast as its power.
        np.log(scales, out=scales)
        scales *= 2 * self.power
        np.exp(scales, out=scales)
        return scales

    def fill_squared_scales(self, rows: Rows, training: Array, scales: Array) -> None:
        """Fill the first classes' places in `scales`, a (columns, at least classes) matrix of zeros."""
        frequencies = _count(rows.starts, rows.columns, training, self.in_class, scales)
        self.squared_scales(frequencies, scales)


@compiled
def _row_totals(starts: Array, columns: Array, values: Array) -> Array:
    totals = np.zeros(len(starts) - 1)
    for row in range(len(totals)):
        for column in columns[starts[row] : starts[row + 1]]:
            totals[row] += values[column]
    return totals


@compiled
def _count(starts: Array, columns: Array, training: Array, in_class: Array, in_class_frequencies: Array) -> Array:
    """Add up each column's document frequency inside each class, and return its frequency in all training rows."""
    frequencies = np.zeros(len(in_class_frequencies), np.int32)
    for row in range(len(training)):
        if training[row]:
            for column in columns[starts[row] : starts[row + 1]]:
                frequencies[column] += 1
            for code in range(in_class.shape[1]):
                if in_class[row, code]:
                    for column in columns[starts[row] : starts[row + 1]]:
                        in_class_frequencies[column, code] += 1
    return frequencies


@compiled
def _to_ratios(frequencies: Array, table: Array, offsets: Array, log1p: Array) -> None:
    """Replace each frequency inside a class by |r|. Any further places of `table` are padding, and become 1."""
    for column in range(len(table)):
        for code in range(len(offsets)):
            inside = np.uint32(table[column, code])
            ratio = log1p[inside] - log1p[np.uint32(frequencies[column] - inside)] + offsets[code]
            table[column, code] = max(abs(ratio), _SMALLEST_RATIO)
        for code in range(len(offsets), table.shape[1]):
            table[column, code] = 1
