"""Tf-idf rows in the layout that the SVM solver reads fastest."""

from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import Array, compiled
from gramtune.ngrams.counting.counts import Counts
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.tfidf import inverse_norms


class Rows(NamedTuple):
    """A sparse texts × `width` matrix, by row. Row `t` times `scales[t]` has unit length, unless it is empty."""

    starts: Array
    columns: Array
    values: Array
    scales: Array
    copies: Array  # how many n-grams each column stands for

    @classmethod
    def of_matrix(cls, matrix: Any) -> "Rows":
        """The rows of a SciPy CSR array, as they are."""
        columns = np.asarray(matrix.indices, np.int32)
        values = np.asarray(matrix.data, np.float32)
        return cls(matrix.indptr.astype(np.int64), columns, values, np.ones(matrix.shape[0]), np.ones(matrix.shape[1]))

    @property
    def width(self) -> int:
        return len(self.copies)

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.starts, self.columns, self.values, self.scales


class CountsByRow:
    """The counts transposed, with the frequent columns first so that their weights share the cache."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._by_frequency = np.argsort(-np.diff(counts.starts), kind="stable")
        self._matrix = _transpose(counts.starts, counts.rows, counts.counts, self._by_frequency, counts.texts)
        # Every call reuses these buffers, because allocating them would take as long as filling them.
        self._columns = np.empty(len(counts.rows) + 1, np.int32)
        self._values = np.empty(len(counts.rows) + 1, np.float32)

    def weighted(self, config: FeatureConfig, idf: Array) -> Rows:
        """The config's rows, without the columns whose `idf` is 0. The next call overwrites them."""
        copies = self._counts.copies(config)
        weights = (np.sqrt(copies) * idf).astype(np.float32)[self._by_frequency]
        renumbered = np.cumsum(weights > 0, dtype=np.int32) - 1
        tf = self._counts.tf_table(config.sublinear_tf).astype(np.float32)
        starts, squared_norms = _weigh(*self._matrix, tf, weights, renumbered, self._columns, self._values)
        kept_copies = copies[self._by_frequency[weights > 0]]
        return Rows(starts, self._columns, self._values, inverse_norms(squared_norms), kept_copies)


@compiled
def _transpose(starts: Array, rows: Array, counts: Array, order: Array, texts: int) -> tuple[Array, Array, Array]:
    row_starts = np.zeros(texts + 1, np.int64)
    for row in rows:
        row_starts[row + 1] += 1
    row_starts = np.cumsum(row_starts)
    cursors = row_starts.copy()
    columns = np.empty(len(rows), np.uint32)
    row_counts = np.empty(len(rows), np.uint32)
    for rank, column in enumerate(order):
        for entry in range(starts[column], starts[column + 1]):
            to = cursors[rows[entry]]
            columns[to] = rank
            row_counts[to] = counts[entry]
            cursors[rows[entry]] += 1
    return row_starts, columns, row_counts


@compiled
def _weigh(
    starts: Array, columns: Array, counts: Array, tf: Array, weights: Array, renumbered: Array,
    new_columns: Array, values: Array,
) -> tuple[Array, Array]:  # fmt: skip
    new_starts = np.zeros_like(starts)
    squared_norms = np.zeros(len(starts) - 1)
    kept = np.uint64(0)
    for row in range(len(squared_norms)):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = tf[counts[entry]] * weights[columns[entry]]
            new_columns[kept] = renumbered[columns[entry]]
            values[kept] = value
            kept += np.uint64(value > 0)  # An `if` would be slower, since the processor cannot predict it.
            total += np.float64(value) ** 2
        new_starts[row + 1] = kept
        squared_norms[row] = total
    return new_starts, squared_norms
