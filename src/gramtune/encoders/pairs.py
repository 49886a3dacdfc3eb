"""How much the two texts of a pair have in common, as a few numbers."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus

_CHARACTER_ORDERS = (2, 3, 5)
# These bound the time on long texts and large tables, and the size of the model.
_MOST_CHARACTERS = 500
_MOST_DOCUMENTS = 5000
_MOST_NGRAMS = 10_000
OVERLAP_COLUMNS = 2 * (1 + len(_CHARACTER_ORDERS)) + 3


class Overlap(NamedTuple):
    """For words, and for character n-grams of each order: in how many of so many `documents` the common ones occur."""

    documents: int
    frequencies: Sequence[Mapping[str, int]]

    @classmethod
    def learn(cls, corpus: Corpus, min_texts: int = 3) -> "Overlap":
        distinct = np.unique(corpus.first_copies)
        sample = corpus.take(distinct[:: math.ceil(len(distinct) / _MOST_DOCUMENTS)])
        counters = [Counter[str]() for _ in _ngrams("")]
        for first, second in zip(*sample.pairs, strict=True):
            for counter, ours, theirs in zip(counters, _ngrams(first), _ngrams(second), strict=True):
                counter.update(ours | theirs)
        # Sets have no fixed order, so the n-grams themselves break the ties.
        ranked = (sorted(counter.items(), key=lambda item: (-item[1], item[0]))[:_MOST_NGRAMS] for counter in counters)
        return cls(len(sample), [{ngram: count for ngram, count in items if count >= min_texts} for items in ranked])

    def columns(self, corpus: Corpus) -> Array:
        """(documents, OVERLAP_COLUMNS) the idf-weighted cosine of each kind of n-gram, their roots, and the lengths.

        An n-gram that is not common counts most, since a shared rare name says more than a shared article.
        """
        highest = math.log1p(self.documents)
        idfs = [{ngram: highest - math.log(count) for ngram, count in kind.items()} for kind in self.frequencies]

        def cosine(idf: Mapping[str, float], ours: set[str], theirs: set[str]) -> float:
            shared, first, second = (
                math.fsum([idf.get(ngram, highest) for ngram in ngrams]) for ngrams in (ours & theirs, ours, theirs)
            )
            return shared and shared / math.sqrt(first * second)

        pairs = list(zip(*corpus.pairs, strict=True))
        by_pair = [list(map(cosine, idfs, _ngrams(first), _ngrams(second))) for first, second in pairs]
        cosines = np.reshape(by_pair, (len(pairs), len(idfs)))
        lengths = np.log1p([(len(first), len(second)) for first, second in pairs]).reshape(-1, 2)
        return np.hstack([cosines, np.sqrt(cosines), lengths, np.abs(np.diff(lengths))])


def _ngrams(text: str) -> list[set[str]]:
    words = re.findall(r"\w+", text[:_MOST_CHARACTERS].casefold())
    spaced = f" {' '.join(words)} " if words else ""
    return [set(words), *({spaced[at : at + n] for at in range(len(spaced) - n + 1)} for n in _CHARACTER_ORDERS)]
