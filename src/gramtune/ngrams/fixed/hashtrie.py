"""A trie of a fixed set of n-grams, stored in one perfect hash table, and the counting of those n-grams in texts."""

from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.lexicon import GOLDEN, Packed
from gramtune.runtime.arrays import Array

_HALF = np.uint64(32)
_ONE = np.uint64(1)
_TWO = np.uint64(2)
_THREE = np.uint64(3)
_SCRAMBLE = np.uint64(0xBF58476D1CE4E5B9)
"""An odd multiplier other than `GOLDEN`, so that keys which share a bucket are far apart among the slots."""
_BUCKET_BITS = np.uint64(2)
"""There is one bucket for every four slots."""
_MULTIPLIERS = 1 << 16


class RowCounts(NamedTuple):
    """The three arrays of a CSR matrix. Within a row, the order of the columns depends on that text alone."""

    counts: Array
    columns: Array
    starts: Array


class HashTrie:
    """The n-grams of two streams of symbols, characters and tokens, with one root for each stream.

    An n-gram's node is its column plus one. The two roots follow, and then the prefixes that are no column; 0 is no
    node. An edge's key is its parent and its symbol. Keys are hashed to small buckets, and each bucket has a multiplier
    that sends its keys to slots of their own ("hash and displace"). So a search reads one slot of a dense table, with
    no branch for the processor to guess. The slot holds the whole key, so an absent edge is never taken for another.

    Attributes:
        repeated: the column of an n-gram that equals another n-gram, or None if all are different.
    """

    def __init__(self, characters: Packed, words: Packed) -> None:
        lengths = [np.diff(stream.starts) for stream in (characters, words)]
        self._orders = [int(stream.max(initial=0)) for stream in lengths]
        self._columns = sum(map(len, lengths))
        symbols = np.concatenate([characters.values, words.values])
        starts = np.concatenate([characters.starts[:-1], words.starts + len(characters.values)])
        roots = np.repeat([self._columns + 1, self._columns + 2], list(map(len, lengths)))
        keys, children = _edges(Packed(symbols, starts), roots)
        edges_by_column = np.bincount(children, minlength=self._columns + 1)[1 : self._columns + 1]
        unreachable = np.flatnonzero(edges_by_column == 0)
        self.repeated = int(unreachable[0]) if len(unreachable) else None
        self._nodes = int(children.max(initial=0)) + 1
        self._table = _perfect_table(keys, children)
        # Zeroing a tally would take longer than counting a short text, so each is handed back clean and used again.
        self._spare_tallies: list[Array] = []

    def count(self, characters: Packed, words: Packed) -> RowCounts:
        """How often each n-gram occurs in each text. Several threads may call this at once."""
        try:
            tally = self._spare_tallies.pop()
        except IndexError:
            tally = np.zeros(self._nodes, np.uint32)
        texts = len(characters.starts) - 1
        sizes = (len(characters.values), len(words.values))
        # One more than can be found, because the kernel writes each candidate before it knows whether to keep it.
        most = min(sizes[0] * self._orders[0] + sizes[1] * self._orders[1], texts * self._columns) + 1
        rows = RowCounts(np.empty(most, np.uint32), np.empty(most, np.uint32), np.zeros(texts + 1, np.int64))
        _count(*self._table, self._columns, *characters, *words, tally, np.empty((3, max(sizes)), np.uint32), *rows)
        self._spare_tallies.append(tally)
        return RowCounts(rows.counts[: rows.starts[-1]], rows.columns[: rows.starts[-1]], rows.starts)


def _edges(ngrams: Packed, roots: Array) -> tuple[Array, Array]:
    """The key and the child of every edge, found one depth at a time. Of equal n-grams, only one gets its node."""
    keys = [np.empty(0, np.int64)]
    children = [np.empty(0, np.int64)]
    columns = np.arange(len(roots))
    parents = roots.astype(np.int64)
    positions = ngrams.starts[:-1]
    next_prefix = len(roots) + 3
    while len(columns):
        distinct, edges = np.unique(parents << 32 | ngrams.values[positions], return_inverse=True)
        goes_on = positions + 1 < ngrams.starts[columns + 1]
        nodes = np.zeros(len(distinct), np.int64)
        nodes[edges[~goes_on]] = columns[~goes_on] + 1
        prefixes = np.flatnonzero(nodes == 0)
        nodes[prefixes] = next_prefix + np.arange(len(prefixes))
        next_prefix += len(prefixes)
        keys.append(distinct)
        children.append(nodes)
        columns = columns[goes_on]
        parents = nodes[edges[goes_on]]
        positions = positions[goes_on] + 1
    return np.concatenate(keys).astype(np.uint64), np.concatenate(children)


def _perfect_table(keys: Array, children: Array) -> tuple[Array, Array, int]:
    """The slots (parent, symbol and child, flattened), the buckets' multipliers, and the shift that gives a slot."""
    bits = (len(keys) * 5 // 4 + 8).bit_length()
    while True:
        shift = 64 - bits
        buckets = (keys * GOLDEN >> (np.uint64(shift) + _BUCKET_BITS)).astype(np.int64)
        slots = np.zeros(3 << bits, np.uint32)
        multipliers = np.zeros(1 << (bits - int(_BUCKET_BITS)), np.uint16)
        sizes = np.bincount(buckets)[buckets]
        # Large buckets are the hardest to place, so they go first, while the table is empty.
        order = np.argsort(buckets - (sizes << bits))
        if _place(keys[order], children[order], buckets[order], sizes[order], shift, slots, multipliers):
            return slots, multipliers, shift
        bits += 1


# The kernels index with unsigned integers, which spares numba's test for a negative index.


@compiled
def _slot(key: np.uint64, multiplier: np.uint64, shift: np.uint64) -> np.uint64:
    """Where a key's three numbers begin in the table."""
    return (key * _SCRAMBLE * multiplier >> shift) * _THREE


@compiled
def _place(
    keys: Array, children: Array, buckets: Array, sizes: Array, shift: int, slots: Array, multipliers: Array
) -> bool:
    """Find each bucket a multiplier that takes all its keys to free slots; False if some bucket has none."""
    first = 0
    multiplier = 1
    while first < len(keys):
        edge = first
        end = first + sizes[first]
        while edge < end:
            slot = _slot(keys[edge], np.uint64(multiplier), np.uint64(shift))
            if slots[slot]:
                break
            slots[slot] = keys[edge] >> _HALF
            slots[slot + _ONE] = keys[edge]
            slots[slot + _TWO] = children[edge]
            edge += 1
        if edge == end:
            multipliers[buckets[first]] = multiplier
            first = end
            multiplier = 1
            continue
        # No parent is 0, so a parent of 0 frees a slot, whatever else is left in the slot.
        for placed in range(first, edge):
            slots[_slot(keys[placed], np.uint64(multiplier), np.uint64(shift))] = 0
        multiplier += 2
        if multiplier >= _MULTIPLIERS:
            return False
    return True


@compiled
def _count(
    slots: Array,
    multipliers: Array,
    shift: int,
    width: int,
    characters: Array,
    character_starts: Array,
    tokens: Array,
    token_starts: Array,
    tally: Array,
    scratch: Array,
    counts: Array,
    columns: Array,
    starts: Array,
) -> None:
    """Fill the CSR arrays `counts`, `columns` and `starts`. The columns' nodes have a `tally` of 0 before and after.

    A walk down the trie begins at every position of a text. All walks take one step before any takes the next, so
    that their memory reads overlap. For the same reason, no loop lets a slow read decide where it writes.
    """
    nodes = scratch[0]
    positions = scratch[1]
    fetched = scratch[2]
    size = np.uint64(0)
    for text in range(len(starts) - 1):
        first = size
        for stream in range(2):
            symbols = tokens if stream else characters
            bounds = token_starts if stream else character_starts
            begin = np.uint64(bounds[text])
            end = np.uint64(bounds[text + 1])
            live = end - begin
            for walk in range(live):
                nodes[walk] = width + 1 + stream
                positions[walk] = begin + walk
            while live:
                for walk in range(live):
                    parent = nodes[walk]
                    symbol = symbols[positions[walk]]
                    key = np.uint64(parent) << _HALF | np.uint64(symbol)
                    bucket = key * GOLDEN >> (np.uint64(shift) + _BUCKET_BITS)
                    slot = _slot(key, np.uint64(multipliers[bucket]), np.uint64(shift))
                    fetched[walk] = slots[slot + _TWO] * ((slots[slot] == parent) & (slots[slot + _ONE] == symbol))
                kept = np.uint64(0)
                for walk in range(live):
                    node = fetched[walk]
                    nodes[kept] = node
                    positions[kept] = positions[walk] + _ONE
                    kept += np.uint64(node != 0)
                for walk in range(kept):
                    node = nodes[walk]
                    before = tally[node]
                    fetched[walk] = before
                    tally[node] = before + _ONE
                for walk in range(kept):
                    node = nodes[walk]
                    columns[size] = node - _ONE
                    size += np.uint64((fetched[walk] == 0) & (node <= width))
                # The walks stay in the order of the text, so only the last can have reached its end.
                live = kept - _ONE if kept and positions[kept - _ONE] == end else kept
        for entry in range(first, size):
            node = columns[entry] + _ONE
            counts[entry] = tally[node]
            tally[node] = 0
        starts[text + 1] = size
