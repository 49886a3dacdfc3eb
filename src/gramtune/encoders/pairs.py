"""Counting the n-grams by which the overlap of a pair's two texts is weighted."""

import math
from collections import Counter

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
    counters = [Counter[str]() for _ in range(NGRAM_KINDS)]
    for first, second in zip(*sample.pairs, strict=True):
        for counter, of_first, of_second in zip(counters, ngram_sets(first), ngram_sets(second), strict=True):
            counter.update(of_first | of_second)
    return Overlap(len(sample), [_commonest(counter, min_texts) for counter in counters])


def _commonest(counter: Counter[str], min_texts: int) -> dict[str, int]:
    # Sets have no fixed order, so the n-grams themselves break the ties.
    ranked = sorted(counter, key=lambda ngram: (-counter[ngram], ngram))
    return {ngram: counter[ngram] for ngram in ranked[:_MOST_NGRAMS] if counter[ngram] >= min_texts}
