"""A store of count columns that keeps each distinct column once."""

import numpy as np

from gramtune.arrays import Array, compiled


class ColumnStore:
    """A sparse texts × columns matrix of counts, by column, under construction.

    Column `t` is reserved for the n-grams that occur just once, in text `t`. The others are found again
    through a chained hash table and then compared in full, so merging is exact.
    """

    def __init__(self, texts: int, expected_columns: int) -> None:
        self._size = texts
        self._starts = np.arange(texts + 1, dtype=np.int64)
        self._rows = np.arange(texts, dtype=np.int32)
        self._counts = np.ones(texts, np.int32)
        self._next_in_bucket = np.zeros(texts, np.int32)
        self._buckets = np.full(1 << max(expected_columns, 16).bit_length(), -1, np.int32)

    def add(self, rows: Array, sizes: Array) -> Array:
        """Return the column of each n-gram, given the ascending rows of its `sizes[n]` occurrences in turn."""
        self._resize(self._size + int((sizes > 1).sum()), int(self._starts[self._size]) + len(rows))
        columns, self._size = _intern(
            rows, sizes, self._size, self._starts, self._rows, self._counts, self._buckets, self._next_in_bucket
        )
        return columns

    def finish(self) -> tuple[Array, Array, Array]:
        """The matrix: where each column starts, and each entry's row and count."""
        self._resize(self._size, int(self._starts[self._size]))
        return self._starts, self._rows, self._counts

    def _resize(self, columns: int, entries: int) -> None:
        self._starts.resize(columns + 1, refcheck=False)
        self._next_in_bucket.resize(columns, refcheck=False)
        self._rows.resize(entries, refcheck=False)
        self._counts.resize(entries, refcheck=False)


@compiled
def _intern(
    occurrences: Array,
    sizes: Array,
    size: int,
    starts: Array,
    rows: Array,
    counts: Array,
    buckets: Array,
    next_in_bucket: Array,
) -> tuple[Array, int]:
    columns = np.empty(len(sizes), np.int32)
    stop = 0
    for ngram in range(len(sizes)):
        start, stop = stop, stop + sizes[ngram]
        if sizes[ngram] == 1:
            columns[ngram] = occurrences[start]
            continue

        # Draft the column at the end of the store; it stays there only if it is new.
        first = starts[size]
        last = first - 1
        previous = -1
        digest = np.uint64(0)
        for row in occurrences[start:stop]:
            if row != previous:
                last += 1
                rows[last], counts[last], previous = row, 0, row
            counts[last] += 1
            digest = (digest + np.uint64(row + 1)) * np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(32)
        length = last + 1 - first

        bucket = digest & np.uint64(len(buckets) - 1)
        column = buckets[bucket]
        while column >= 0:
            other = starts[column]
            if starts[column + 1] - other == length:
                same = 0
                while (
                    same < length
                    and rows[other + same] == rows[first + same]
                    and counts[other + same] == counts[first + same]
                ):
                    same += 1
                if same == length:
                    break
            column = next_in_bucket[column]
        if column < 0:
            column, size = size, size + 1
            starts[size] = last + 1
            next_in_bucket[column], buckets[bucket] = buckets[bucket], column
        columns[ngram] = column
    return columns, size
