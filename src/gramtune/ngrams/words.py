"""The word features of Effland et al. (2018): counted once, then only masked and weighted."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from gramtune.arrays import compiled_exactly
from gramtune.data.corpus import Corpus
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import warn
from gramtune.runtime.features import word_pattern
from gramtune.runtime.tfidf import smooth_idf

Matrix = Any
"""A SciPy CSR array."""


def count_words(
    texts: Sequence[str], order: int, stop_words: Sequence[str], vocabulary: Mapping[str, int] | None = None
) -> tuple[Matrix, Array]:
    """The counts of the word n-grams, and their names: in alphabetical order, or in that of `vocabulary`."""
    stopped = frozenset(stop_words)
    return count_tokens([_word_ngrams(text, order, stopped) for text in texts], vocabulary)


def _word_ngrams(text: str, order: int, stop_words: frozenset[str]) -> list[str]:
    words = [word for word in word_pattern().findall(text.lower()) if word not in stop_words]
    return [" ".join(words[at : at + n]) for n in range(1, order + 1) for at in range(len(words) - n + 1)]


def count_tokens(texts: Sequence[Sequence[str]], vocabulary: Mapping[str, int] | None = None) -> tuple[Matrix, Array]:
    """Count tokens as `CountVectorizer` does, which takes longer to import than a small study takes to search."""
    from scipy.sparse import csr_array

    if vocabulary is None:
        tokens = sorted(set(chain.from_iterable(texts)))
        vocabulary = {token: column for column, token in enumerate(tokens)}
    # Each token's column, or -1. `map` keeps this loop over all tokens out of Python.
    columns = np.fromiter(map(vocabulary.get, chain.from_iterable(texts), repeat(-1)), np.int32)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))
    known = columns >= 0
    counts = csr_array((np.ones(known.sum()), (rows[known], columns[known])), (len(texts), len(vocabulary)))
    return counts, np.array(sorted(vocabulary, key=vocabulary.__getitem__), object)


def warn_of_wordless_texts(corpus: Corpus, stop_words: Sequence[str] | None, reader: str) -> None:
    """Warn of texts, other than empty ones, that have no words. `stop_words` is None for a model of characters."""
    if stop_words is None or not corpus.sources:
        return
    pattern = word_pattern()
    stopped = frozenset(stop_words)
    wordless = np.zeros(len(corpus), bool)
    for row, text in enumerate(corpus.texts):
        wordless[row] = bool(text.strip()) and stopped.issuperset(pattern.findall(text.lower()))
    if wordless.any():
        warn(
            f"{reader} finds no words in {wordless.sum():,} of {len(corpus):,} texts: {corpus.where(wordless)}. "
            "It reads words of two letters or more, apart from `stop_words`; `svm` reads characters too."
        )


class WordPart:
    """The `counts` of all rows, for the n-grams up to `order` that the rows in the mask `training` have."""

    def __init__(self, counts: Matrix, names: Array, training: Array, order: int) -> None:
        train = counts[training]
        frequencies = np.bincount(train.indices, minlength=counts.shape[1])
        seen = np.flatnonzero(frequencies)
        kept = seen[np.array([name.count(" ") < order for name in names[seen]], bool)]
        self.counts = counts[:, kept]
        self._texts = train.shape[0]
        self.names = names[kept]
        self._frequencies = frequencies[kept]
        self._idf = smooth_idf(self._frequencies, train.shape[0])

    def weights(self, max_df: float, idf: bool) -> Array:
        """Each column's weight; 0 for those that `max_df` removes."""
        return np.where(self._frequencies <= max_df * self._texts, self._idf if idf else 1.0, 0.0)


def weigh(counts: Matrix, weights: Array, norm: str) -> Matrix:
    """Tf-idf rows, without the columns of weight 0."""
    if not weights.all():
        counts = counts[:, weights > 0]
        weights = weights[weights > 0]
    values = weights[counts.indices] * counts.data
    if norm != "none":
        _normalize(counts.indptr, values, norm == "l2")
    return type(counts)((values, counts.indices, counts.indptr), shape=counts.shape)


@compiled_exactly
def _normalize(starts: Array, values: Array, squared: bool) -> None:
    for row in range(len(starts) - 1):
        entries = values[starts[row] : starts[row + 1]]
        total = 0.0
        for value in entries:
            total += value * value if squared else value
        entries /= np.sqrt(total) if squared else total
