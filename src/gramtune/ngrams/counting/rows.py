"""Tf-idf rows in the layout that the SVM solver reads fastest."""

from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import compiled, compiled_in_order
from gramtune.runtime.arrays import Array
from gramtune.runtime.tfidf import inverse_norms, term_frequency


class Rows(NamedTuple):
    """A sparse texts × `width` matrix in CSR form. The features of text `t` are its row times `scales[t]`.

    Attributes:
        squared_lengths: (texts,) each scaled row's squared length, or more. The SVM solver sizes its steps by it.
        copies: (width,) how many n-grams each column stands for.
    """

    starts: Array
    columns: Array
    values: Array
    scales: Array
    squared_lengths: Array
    copies: Array

    @classmethod
    def of_matrix(cls, matrix: Any, dtype: type[np.floating[Any]] = np.float32) -> "Rows":
        """The rows of a SciPy CSR array, as they are. The SVM solver needs them in float32, and no longer than 1."""
        ones = np.ones(matrix.shape[0])
        columns = np.asarray(matrix.indices, np.int32)
        values = np.asarray(matrix.data, dtype)
        return cls(matrix.indptr.astype(np.int64), columns, values, ones, ones, np.ones(matrix.shape[1]))

    @property
    def width(self) -> int:
        return len(self.copies)

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """What a compiled kernel needs in order to read the rows."""
        return self.starts, self.columns, self.values, self.scales

    def times(self, weights: Array, chosen: Array) -> Array:
        """`matrix() @ weights` for the rows with the `chosen` numbers. `weights` is a (width,) float32 vector."""
        return _times(*self.arrays, chosen, weights)

    def weighted_sum(self, factors: Array, chosen: Array) -> Array:
        """`factors @ matrix()` over the rows with the `chosen` numbers, as a (width,) float32 vector."""
        return _weighted_sum(*self.arrays, chosen, factors, self.width)

    def unscaled_matrix(self) -> Any:
        """A SciPy CSR array of the rows without their `scales`. It shares their memory."""
        from scipy.sparse import csr_array

        size = self.starts[-1]
        # With 64-bit starts SciPy would copy the columns, and liblinear would refuse them.
        starts = self.starts.astype(np.int32) if size < 2**31 else self.starts
        return csr_array((self.values[:size], self.columns[:size], starts), shape=(len(self.scales), self.width))

    def matrix(self) -> Any:
        """A SciPy CSR array of the features."""
        matrix = self.unscaled_matrix()
        matrix.data = matrix.data * np.repeat(self.scales.astype(matrix.dtype), np.diff(self.starts))
        return matrix


class CountsByRow:
    """A texts × columns matrix of counts, by row. The frequent columns come first, so their weights share the cache.

    Args:
        starts, rows, counts: the matrix by column, in CSC form.
        wanted: the columns to keep; by default all.

    Attributes:
        original_columns: for each of its own columns, the number that the column had before.
    """

    def __init__(self, starts: Array, rows: Array, counts: Array, texts: int, wanted: Array | None = None) -> None:
        sizes = np.diff(starts)
        if wanted is None:
            wanted = np.arange(len(sizes))
        self.original_columns: Array = wanted[np.argsort(-sizes[wanted], kind="stable")]
        self._highest_count = int(counts.max(initial=1))
        self._counts = np.empty(sizes[wanted].sum(), np.min_scalar_type(self._highest_count))
        self._starts, self._columns = _transpose(starts, rows, counts, self.original_columns, texts, self._counts)
        self.release_buffers()

    def release_buffers(self) -> None:
        """Give back the memory of the latest rows, as before a fork, after which each process fills its own."""
        # Every call of `weighted` reuses these buffers, because allocating them would take as long as filling them.
        self._column_buffer = np.empty(len(self._columns) + 1, np.int32)
        self._value_buffer = np.empty(len(self._columns) + 1, np.float32)

    def frequencies(self, texts: Array) -> Array:
        """For each column, how many of the texts in the mask have it."""
        return _frequencies(self._starts, self._columns, texts, len(self.original_columns))

    def group_frequencies(self, texts: Array, groups: Array) -> Array:
        """For each column, how many different `groups` the texts in the mask that have it belong to."""
        rows = np.flatnonzero(texts)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        return _group_frequencies(self._starts, self._columns, rows, groups, len(self.original_columns))

    def weighted(self, copies: Array, idf: Array, sublinear_tf: bool) -> Rows:
        """Tf-idf rows of unit length, without the columns whose `copies` or `idf` are 0. The next call overwrites them.

        A column that stands for k n-grams is scaled by √k, which gives the inner products of k separate columns.
        """
        weights = (np.sqrt(copies) * idf).astype(np.float32)
        is_kept = weights > 0
        renumbered = np.cumsum(is_kept, dtype=np.int32) - 1
        tf = term_frequency(np.arange(self._highest_count + 1), sublinear_tf).astype(np.float32)
        starts, squared_norms = _weigh(
            self._starts, self._columns, self._counts, tf, weights, renumbered, self._column_buffer, self._value_buffer
        )
        squared_lengths = (squared_norms > 0).astype(float)
        scales = inverse_norms(squared_norms)
        return Rows(starts, self._column_buffer, self._value_buffer, scales, squared_lengths, copies[is_kept])


@compiled_in_order
def _times(starts: Array, columns: Array, values: Array, scales: Array, chosen: Array, weights: Array) -> Array:
    """Each row has four partial sums, so that no addition has to wait for the one before it."""
    products = np.empty(len(chosen))
    for place, row in enumerate(chosen):
        row_columns = columns[starts[row] : starts[row + 1]].view(np.uint32)
        row_values = values[starts[row] : starts[row + 1]]
        first = second = third = fourth = np.float32(0)
        blocks = len(row_values) // 4
        for block in range(blocks):
            first += row_values[4 * block] * weights[row_columns[4 * block]]
            second += row_values[4 * block + 1] * weights[row_columns[4 * block + 1]]
            third += row_values[4 * block + 2] * weights[row_columns[4 * block + 2]]
            fourth += row_values[4 * block + 3] * weights[row_columns[4 * block + 3]]
        for entry in range(4 * blocks, len(row_values)):
            first += row_values[entry] * weights[row_columns[entry]]
        products[place] = (first + second + third + fourth) * scales[row]
    return products


@compiled_in_order
def _weighted_sum(
    starts: Array, columns: Array, values: Array, scales: Array, chosen: Array, factors: Array, width: int
) -> Array:
    total = np.zeros(width, np.float32)
    for place, row in enumerate(chosen):
        factor = np.float32(factors[place] * scales[row])
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total[np.uint32(columns[entry])] += factor * values[entry]
    return total


@compiled
def _transpose(
    starts: Array, rows: Array, counts: Array, order: Array, texts: int, row_counts: Array
) -> tuple[Array, Array]:
    """From CSC to CSR, with only the columns in `order`, which are numbered by their place there.

    Fills `row_counts`, and returns the rows' starts and the entries' columns.
    """
    row_starts = np.zeros(texts + 1, np.int64)
    for column in order:
        for row in rows[starts[column] : starts[column + 1]]:
            row_starts[row + 1] += 1
    row_starts = np.cumsum(row_starts)
    cursors = row_starts.copy()
    columns = np.empty(row_starts[-1], np.uint32)
    for place, column in enumerate(order):
        for entry in range(starts[column], starts[column + 1]):
            destination = cursors[rows[entry]]
            columns[destination] = place
            row_counts[destination] = counts[entry]
            cursors[rows[entry]] += 1
    return row_starts, columns


@compiled
def _frequencies(starts: Array, columns: Array, is_counted: Array, width: int) -> Array:
    frequencies = np.zeros(width, np.int32)
    for row in range(len(is_counted)):
        if is_counted[row]:
            for column in columns[starts[row] : starts[row + 1]]:
                frequencies[column] += 1
    return frequencies


@compiled
def _group_frequencies(starts: Array, columns: Array, rows: Array, groups: Array, width: int) -> Array:
    """The `rows` of each group must follow each other."""
    frequencies = np.zeros(width, np.int32)
    last_groups = np.full(width, -1, np.int32)
    for row in rows:
        for column in columns[starts[row] : starts[row + 1]]:
            frequencies[column] += last_groups[column] != groups[row]
            last_groups[column] = groups[row]
    return frequencies


@compiled
def _weigh(
    starts: Array, columns: Array, counts: Array, tf: Array, weights: Array, renumbered: Array,
    new_columns: Array, values: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Fill `new_columns` and `values` with the entries of weight above 0. Return row starts and squared norms."""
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
