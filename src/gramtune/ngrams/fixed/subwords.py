"""The compiled lookup of subwords. It gives the results of the runtime's `PlainSubwordLookup`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.fixed.hashtrie import RowCounts
from gramtune.ngrams.fixed.lookup import CountingLookup
from gramtune.ngrams.lexicon import GOLDEN, characters_of, code_points, spaced_words
from gramtune.runtime.arrays import Array
from gramtune.runtime.subwords import SKIPPING_COST, Subwords

_NONE = -1
_SPACE = ord(" ")
_BITS_OF_A_CHARACTER = 21


class SubwordLookup(CountingLookup):
    """A trie of the subwords, as one hash table. A node is a slot, whose key is its parent and its character."""

    def __init__(self, subwords: Subwords) -> None:
        super().__init__(len(subwords), sublinear_tf=True, norm="l2")
        self.subwords = subwords
        self._costs = np.array(subwords.costs, np.int64)
        points = code_points(subwords.texts)
        slots = 1 << len(points.values).bit_length()
        self._trie = np.full((slots, 2), _NONE, np.int64)  # each node's key, and the column of its subword
        _insert(self._trie, *points)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.subwords,)

    def _count(self, texts: Sequence[str]) -> RowCounts:
        spelling = self.subwords.spelling
        texts = [spelling.apply(text) for text in texts]
        characters, kinds = characters_of(texts, code_points(texts), lowercase=False)
        words = spaced_words(characters, kinds, spelling.tokens)
        counts = np.empty(len(words.values), np.uint32)
        columns = np.empty(len(words.values), np.uint32)
        starts = np.zeros(len(texts) + 1, np.int64)
        _count_subwords(self._trie, self._costs, *words, counts, columns, starts)
        return RowCounts(counts[: starts[-1]], columns[: starts[-1]], starts)


@compiled
def _slot(trie: Array, key: int) -> int:
    """The slot that has the key, or the free slot where it belongs."""
    mask = np.uint64(len(trie) - 1)
    slot = (np.uint64(key) * GOLDEN >> np.uint64(32)) & mask
    while trie[slot, 0] != key and trie[slot, 0] != _NONE:
        slot = (slot + np.uint64(1)) & mask
    return np.int64(slot)  # type: ignore[return-value]


@compiled
def _key(parent: int, character: int) -> int:
    return (parent + 1) << _BITS_OF_A_CHARACTER | character


@compiled
def _insert(trie: Array, characters: Array, starts: Array) -> None:
    for column in range(len(starts) - 1):
        node = _NONE
        for at in range(starts[column], starts[column + 1]):
            key = _key(node, characters[at])
            node = _slot(trie, key)
            trie[node, 0] = key
        trie[node, 1] = column


@compiled
def _whole_word(trie: Array, word: Array) -> int:
    """The column of the subword that is the whole word, if there is one."""
    node = _NONE
    for character in word:
        node = _slot(trie, _key(node, character))
        if trie[node, 0] == _NONE:
            return _NONE
    return trie[node, 1]  # type: ignore[no-any-return]


@compiled
def _cut(trie: Array, costs: Array, word: Array, best: Array, found: Array) -> int:
    """Write the word's subwords to the start of `found`, and return their number.

    `best` is scratch space. For each start it gets the lowest cost of the rest of the word, and the end and the column
    of the first subword of that cut.
    """
    best[len(word), 0] = 0
    for start in range(len(word) - 1, -1, -1):
        best[start, 0] = best[start + 1, 0] + SKIPPING_COST
        best[start, 1] = start + 1
        best[start, 2] = _NONE
        node = _NONE
        for end in range(start + 1, len(word) + 1):
            node = _slot(trie, _key(node, word[end - 1]))
            if trie[node, 0] == _NONE:
                break
            column = trie[node, 1]
            if column != _NONE and costs[column] + best[end, 0] <= best[start, 0]:
                best[start, 0] = costs[column] + best[end, 0]
                best[start, 1] = end
                best[start, 2] = column
    size = 0
    start = 0
    while start < len(word):
        if best[start, 2] != _NONE:
            found[size] = best[start, 2]
            size += 1
        start = best[start, 1]
    return size


@compiled
def _count_subwords(
    trie: Array, costs: Array, characters: Array, text_starts: Array, counts: Array, columns: Array, starts: Array
) -> None:
    """Fill the arrays of a `RowCounts`. In `characters`, each word begins with a space."""
    longest_text = np.diff(text_starts).max() if len(text_starts) > 1 else 0
    best = np.empty((longest_text + 1, 3), np.int64)
    found = np.empty(longest_text, np.uint32)
    entries = 0
    for text in range(len(text_starts) - 1):
        size = 0
        begin = text_starts[text]
        while begin < text_starts[text + 1]:
            end = begin + 1
            while end < text_starts[text + 1] and characters[end] != _SPACE:
                end += 1
            column = _whole_word(trie, characters[begin:end])
            if column == _NONE:
                size += _cut(trie, costs, characters[begin:end], best, found[size:])
            else:
                found[size] = column
                size += 1
            begin = end

        found[:size].sort()
        for at in range(size):
            if at == 0 or found[at] != found[at - 1]:
                columns[entries] = found[at]
                counts[entries] = 0
                entries += 1
            counts[entries - 1] += 1
        starts[text + 1] = entries
