"""How much the two texts of a pair have in common, as a few numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array

_CHARACTER_ORDERS = (2, 3, 5)
_MOST_CHARACTERS = 500  # This bounds the time on long texts.
NGRAM_KINDS = 1 + len(_CHARACTER_ORDERS)
"""The kinds of n-gram that are compared: words, and character n-grams of each order."""
OVERLAP_COLUMNS = 2 * NGRAM_KINDS + 3

Pairs = tuple[Sequence[str], Sequence[str]]
"""The first texts of some pairs, and their second texts."""


class Overlap(NamedTuple):
    """The idf by which the shared n-grams of a pair are weighted.

    Attributes:
        documents: the number of documents that were counted.
        frequencies: for each kind of n-gram, the number of those documents that have each common n-gram.
    """

    documents: int
    frequencies: Sequence[Mapping[str, int]]

    def columns(self, pairs: Pairs) -> Array:
        """(pairs, OVERLAP_COLUMNS) the idf-weighted cosine of each kind of n-gram, their roots, and the lengths.

        An n-gram that is not common counts most, since a shared rare name says more than a shared article.
        """
        highest_idf = math.log1p(self.documents)
        idfs = []
        for frequencies in self.frequencies:
            idfs.append({ngram: highest_idf - math.log(count) for ngram, count in frequencies.items()})

        cosines = np.zeros((len(pairs[0]), NGRAM_KINDS))
        lengths = np.zeros((len(pairs[0]), 2))
        for row, (first, second) in enumerate(zip(*pairs, strict=True)):
            by_kind = zip(ngram_sets(first), ngram_sets(second), idfs, strict=True)
            cosines[row] = [_cosine(of_first, of_second, idf, highest_idf) for of_first, of_second, idf in by_kind]
            lengths[row] = [len(first), len(second)]
        log_lengths = np.log1p(lengths)
        return np.hstack([cosines, np.sqrt(cosines), log_lengths, np.abs(np.diff(log_lengths))])


def ngram_sets(text: str) -> list[set[str]]:
    """The distinct n-grams of each kind in the start of a text, without case and punctuation."""
    words = re.findall(r"\w+", text[:_MOST_CHARACTERS].casefold())
    spaced = f" {' '.join(words)} " if words else ""
    sets = [set(words)]
    for order in _CHARACTER_ORDERS:
        sets.append({spaced[start : start + order] for start in range(len(spaced) - order + 1)})
    return sets


def _cosine(first: set[str], second: set[str], idf: Mapping[str, float], highest_idf: float) -> float:
    def weight(ngrams: set[str]) -> float:
        # Sets have no fixed order, and `fsum` gives the same result in any order.
        return math.fsum([idf.get(ngram, highest_idf) for ngram in ngrams])

    shared = weight(first & second)
    if not shared:
        return 0.0
    return shared / math.sqrt(weight(first) * weight(second))
