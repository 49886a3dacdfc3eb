"""Counting the n-grams by which the overlap of a pair's two texts is weighted."""

import math
from collections import defaultdict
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
    sample = distinct[:: math.ceil(len(distinct) / _MOST_DOCUMENTS)]
    firsts, seconds = corpus.take(sample).pairs
    frequencies = []
    for commonest in _commonest_ngrams(tuple(firsts), tuple(seconds)):
        common = {}
        for ngram, pairs in commonest:
            if corpus.unrelated_count(sample[pairs]) >= min_texts:
                common[ngram] = len(pairs)
        frequencies.append(common)
    return Overlap(len(sample), frequencies)


@lru_cache(maxsize=1)  # The search and the shipped model mostly learn from the same pairs.
def _commonest_ngrams(firsts: tuple[str, ...], seconds: tuple[str, ...]) -> list[list[tuple[str, list[int]]]]:
    """For each kind of n-gram, the commonest ones with the numbers of the pairs that have them."""
    by_kind = [defaultdict[str, list[int]](list) for _ in range(NGRAM_KINDS)]
    for number, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        for pairs, of_first, of_second in zip(by_kind, ngram_sets(first), ngram_sets(second), strict=True):
            for ngram in of_first | of_second:
                pairs[ngram].append(number)
    # Sets have no fixed order, so the n-grams themselves break the ties.
    return [sorted(pairs.items(), key=lambda item: (-len(item[1]), item[0]))[:_MOST_NGRAMS] for pairs in by_kind]
