"""Finding every n-gram of one stream, storing their columns of counts, and finding them again in new texts.

The positions of a stream start as one group. Splitting each group by its next symbol turns the occurrences
of the n-grams of one order into those of the next, and keeps them in text order: a column of counts each.
An n-gram that occurs once is not split further, since the text itself tells its extensions.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.console import ProgressBar
from gramtune.ngrams.counting.symbols import END, Symbols
from gramtune.runtime.arrays import Array

_ORDER_BITS = 5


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
        store = (self._starts, self._rows, self._counts, self._buckets, self._next_in_bucket)
        columns, self._size = _intern(rows, sizes, self._size, *store)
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
    """Find or add the column of each n-gram. Return the columns, and the new `size` of the store."""
    columns = np.empty(len(sizes), np.int32)
    stop = 0
    for ngram in range(len(sizes)):
        start = stop
        stop += sizes[ngram]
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
                rows[last] = row
                counts[last] = 0
                previous = row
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
            column = size
            size += 1
            starts[size] = last + 1
            next_in_bucket[column] = buckets[bucket]
            buckets[bucket] = column
        columns[ngram] = column
    return columns, size


class Block(NamedTuple):
    """The n-grams of one order: `copies[i]` of them have the counts of column `columns[i]`."""

    columns: Array
    copies: Array


@dataclass(frozen=True)
class Trie:
    """The n-grams as nodes, order by order. Node 0 is the empty n-gram, and siblings are sorted by symbol.

    The arrays give each node's last symbol, its first `position` in the texts, its `column` and its first child.
    """

    symbols: Symbols
    max_order: int
    last_symbol: Array
    position: Array
    column: Array
    first_child: Array

    def orders(self, nodes: Array) -> Array:
        """The order of each node's n-gram."""
        firsts = [1]
        for _ in range(self.max_order - 1):
            firsts.append(int(self.first_child[firsts[-1]]))
        return np.searchsorted(firsts, nodes, side="right")

    def find(self, new: Symbols) -> tuple[Array, Array, Array, Array]:
        """The known n-grams of each new text, as four arrays: text, node, order and count."""
        nodes = (self.last_symbol, self.position, self.first_child)
        rows, keys, counts = _find(new.values, new.starts, self.max_order, self.symbols.values, *nodes)
        # A key holds the node in its high bits, and the order in its low bits.
        orders = (keys & ((1 << _ORDER_BITS) - 1)).astype(np.int8)
        return rows, keys >> _ORDER_BITS, orders, counts


def grow(symbols: Symbols, max_order: int, store: ColumnStore, bar: ProgressBar) -> tuple[Trie, list[Block]]:
    """Add the columns of orders 1..`max_order` to `store`."""
    values = symbols.values
    texts = len(symbols.starts) - 1
    positions = np.arange(len(values), dtype=np.int32)
    rows = np.repeat(np.arange(texts, dtype=np.int32), np.diff(symbols.starts))
    sizes = np.array([len(values)], np.int32)
    tally = np.zeros(values.max(initial=0) + 1, np.int32)  # scratch space for `_split`, by symbol
    lone_extensions = np.zeros((texts, max_order), np.int32)  # how many n-grams extend one that occurs only once

    root = np.zeros(1, np.int32)
    last_symbols = [root]
    first_positions = [root]
    node_columns = [root]
    children = [np.ones(1, np.int32)]
    blocks = []
    for depth in range(max_order):
        split = _split(values, depth, positions, rows, sizes, tally)
        positions, rows, sizes, last_symbol, first_position, child_counts = split
        columns = store.add(rows, sizes)
        last_symbols.append(last_symbol)
        first_positions.append(first_position)
        node_columns.append(columns)
        children.append(child_counts)
        copies = np.bincount(columns, minlength=texts)
        copies[:texts] += lone_extensions[:, depth]
        used = np.flatnonzero(copies)
        blocks.append(Block(used.astype(np.int32), copies[used].astype(np.int32)))
        _extend_lone(values, depth + 1, first_position, columns, sizes, lone_extensions)
        bar.advance(len(values))

    children.append(np.zeros(len(sizes), np.int32))
    trie = Trie(
        symbols,
        max_order,
        last_symbol=np.concatenate(last_symbols),
        position=np.concatenate(first_positions),
        column=np.concatenate(node_columns),
        first_child=np.cumsum(np.concatenate(children), dtype=np.int32),
    )
    return trie, blocks


@compiled
def _split(
    values: Array, depth: int, positions: Array, rows: Array, sizes: Array, tally: Array
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Sort each group of two or more positions, stably, by the symbol `depth` places on. This is a counting sort.

    Returns the sorted positions and their rows; each new group's size, last symbol and first position; and the number
    of new groups that each old group has.
    """
    following = np.empty_like(positions)
    for at in range(len(positions)):  # a loop of its own, so that the cache misses overlap
        following[at] = values[positions[at] + depth]

    new_positions = np.empty_like(positions)
    new_rows = np.empty_like(rows)
    new_sizes = np.empty_like(positions)
    last_symbol = np.empty_like(positions)
    first_position = np.empty_like(positions)
    child_counts = np.zeros_like(sizes)
    nodes = np.int64(0)  # For a plain 0, numba would compile `_sort` twice more.
    kept = np.int64(0)
    stop = np.int64(0)
    for group in range(len(sizes)):
        start = stop
        stop += sizes[group]
        if sizes[group] == 1:
            continue
        first = nodes
        for at in range(start, stop):
            symbol = following[at]
            if symbol != END:
                if tally[symbol] == 0:
                    last_symbol[nodes] = symbol
                    nodes += 1
                tally[symbol] += 1
        _sort(last_symbol, first, nodes)
        for node in range(first, nodes):  # From here on, the tally holds the next free place for each symbol.
            new_sizes[node] = tally[last_symbol[node]]
            tally[last_symbol[node]] = kept
            kept += new_sizes[node]
        for at in range(start, stop):
            symbol = following[at]
            if symbol != END:
                new_positions[tally[symbol]] = positions[at]
                new_rows[tally[symbol]] = rows[at]
                tally[symbol] += 1
        for node in range(first, nodes):
            first_position[node] = new_positions[tally[last_symbol[node]] - new_sizes[node]]
            tally[last_symbol[node]] = 0
        child_counts[group] = nodes - first
    return (
        new_positions[:kept], new_rows[:kept], new_sizes[:nodes].copy(), last_symbol[:nodes].copy(),
        first_position[:nodes].copy(), child_counts,
    )  # fmt: skip


@compiled
def _sort(values: Array, start: np.int64, stop: np.int64) -> None:
    """Shell sort. Most ranges hold two or three values, where numba's own sort spends its time allocating."""
    gap = 1
    while 3 * gap < stop - start:
        gap = 3 * gap + 1
    while gap:
        for at in range(start + gap, stop):
            value = values[at]
            to = at
            while to - gap >= start and values[to - gap] > value:
                values[to] = values[to - gap]
                to -= gap
            values[to] = value
        gap //= 3


@compiled
def _extend_lone(values: Array, order: int, positions: Array, rows: Array, sizes: Array, totals: Array) -> None:
    """Count, by text and order, the longer n-grams that begin with one that occurs once."""
    for node in range(len(sizes)):
        if sizes[node] == 1:
            for depth in range(order, totals.shape[1]):
                if values[positions[node] + depth] == END:
                    break
                totals[rows[node], depth] += 1


@compiled
def _find(
    values: Array, starts: Array, max_order: int, known: Array, last_symbol: Array, position: Array,
    first_child: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Walk the trie from every position of the new texts. Return the row, key and count of each n-gram found."""
    keys = np.empty(len(values) * max_order, np.int64)
    rows = np.empty(len(keys), np.int32)
    counts = np.empty(len(keys), np.int32)
    size = np.int64(0)
    for row in range(len(starts) - 1):
        first = size
        stop = size
        for at in range(starts[row], starts[row + 1]):
            node = 0
            for depth in range(max_order):
                symbol = values[at + depth]
                if symbol == END:
                    break
                low = first_child[node]
                high = first_child[node + 1]
                if low < high:
                    while high - low > 1:  # a binary search among the children
                        middle = (low + high) // 2
                        if last_symbol[middle] <= symbol:
                            low = middle
                        else:
                            high = middle
                    if last_symbol[low] != symbol:
                        break
                    node = low
                elif node == 0 or known[position[node] + depth] != symbol:  # A leaf goes on as its only occurrence.
                    break
                keys[stop] = (node << _ORDER_BITS) + depth + 1
                stop += 1
        _sort(keys, first, stop)
        for at in range(first, stop):
            if size == first or keys[at] != keys[size - 1]:
                keys[size] = keys[at]
                rows[size] = row
                counts[size] = 0
                size += 1
            counts[size - 1] += 1
    return rows[:size].copy(), keys[:size], counts[:size].copy()
