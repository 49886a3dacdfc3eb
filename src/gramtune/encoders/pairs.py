"""Counting the n-grams by which the overlap of a pair's two texts is weighted."""

import math
from collections import Counter
from functools import lru_cache

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.runtime.pairs import NGRAM_KINDS, Overlap, ngram_sets

# These limits bound the time on large tables, and the size of the model.
_MOST_DOCUMENTS = 5000
_MOST_NGRAMS = 10_000


def learn_overlap(corpus: Corpus, min_texts: int = 3) -> Overlap:
    """Count in how many pairs each n-gram occurs, on an even sample of the distinct documents."""
    distinct = np.unique(corpus.first_copies)
    sample = corpus.take(distinct[:: math.ceil(len(distinct) / _MOST_DOCUMENTS)])
    firsts, seconds = sample.pairs
    frequencies = []
    for commonest in _commonest_ngrams(tuple(firsts), tuple(seconds)):
        frequencies.append({ngram: count for ngram, count in commonest if count >= min_texts})
    return Overlap(len(sample), frequencies)


@lru_cache(maxsize=1)  # The search and the shipped model mostly learn from the same pairs.
def _commonest_ngrams(firsts: tuple[str, ...], seconds: tuple[str, ...]) -> list[list[tuple[str, int]]]:
    """For each kind of n-gram, the commonest ones with their numbers of pairs."""
    counters = [Counter[str]() for _ in range(NGRAM_KINDS)]
    for first, second in zip(firsts, seconds, strict=True):
        for counter, of_first, of_second in zip(counters, ngram_sets(first), ngram_sets(second), strict=True):
            counter.update(of_first | of_second)
    # Sets have no fixed order, so the n-grams themselves break the ties.
    return [sorted(counter.items(), key=lambda item: (-item[1], item[0]))[:_MOST_NGRAMS] for counter in counters]
