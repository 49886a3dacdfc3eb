"""The word features of Effland et al. (2018): counted once, then only masked and weighted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.errors import warn
from gramtune.ngrams.config import word_pattern
from gramtune.ngrams.tfidf import smooth_idf

Matrix = Any
"""A SciPy CSR array."""


def count_words(
    texts: Sequence[str], order: int, stop_words: Sequence[str], vocabulary: Mapping[str, int] | None = None
) -> tuple[Matrix, Array]:
    """The counts of the word n-grams, and their names: in alphabetical order, or in that of `vocabulary`."""
    from sklearn.feature_extraction.text import CountVectorizer

    pattern, stopped = word_pattern(), frozenset(stop_words)

    def analyzer(text: str) -> list[str]:
        words = [word for word in pattern.findall(text.lower()) if word not in stopped]
        return [" ".join(words[at : at + n]) for n in range(1, order + 1) for at in range(len(words) - n + 1)]

    if not (any(map(analyzer, texts)) if vocabulary is None else vocabulary):
        return csr_array((len(texts), 0)), np.array([], object)
    vectorizer = CountVectorizer(analyzer=analyzer, vocabulary=vocabulary, dtype=np.float64)
    counts = csr_array(vectorizer.fit_transform(texts))
    counts.sort_indices()
    return counts, vectorizer.get_feature_names_out()


def warn_of_wordless_texts(corpus: Corpus, stop_words: Sequence[str] | None, reader: str) -> None:
    """`stop_words` are None for a model that finds n-grams in any text. Empty texts have a warning of their own."""
    if stop_words is None or not corpus.sources:
        return
    pattern, stopped = word_pattern(), frozenset(stop_words)
    marks = [bool(text.strip()) and stopped.issuperset(pattern.findall(text.lower())) for text in corpus.texts]
    if (wordless := np.array(marks)).any():
        warn(
            f"{reader} finds no words in {wordless.sum():,} of {len(corpus):,} texts: {corpus.where(wordless)}. "
            "It reads words of two letters or more, apart from `stop_words`; `svm` reads characters too."
        )


class WordPart:
    """The counts of one training part and of the other rows, over the n-grams up to `order` seen in training."""

    def __init__(self, counts: Matrix, names: Array, training: Array, order: int) -> None:
        train = counts[training]
        frequencies = np.bincount(train.indices, minlength=counts.shape[1])
        seen = np.flatnonzero(frequencies)
        kept = seen[np.array([name.count(" ") < order for name in names[seen]], bool)]
        self.train, self.others = train[:, kept], counts[~training][:, kept]
        self.names, self._frequencies = names[kept], frequencies[kept]
        self._idf = smooth_idf(self._frequencies, train.shape[0])

    def weights(self, max_df: float, idf: bool) -> Array:
        """Each column's weight; 0 for those that `max_df` removes."""
        return np.where(self._frequencies <= max_df * self.train.shape[0], self._idf if idf else 1.0, 0.0)


def weigh(counts: Matrix, weights: Array, norm: str) -> Matrix:
    """Tf-idf rows, without the columns of weight 0."""
    from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l1, inplace_csr_row_normalize_l2

    if not weights.all():
        counts, weights = counts[:, weights > 0], weights[weights > 0]
    rows = csr_array((counts.data * weights[counts.indices], counts.indices, counts.indptr), shape=counts.shape)
    if norm != "none":
        (inplace_csr_row_normalize_l1 if norm == "l1" else inplace_csr_row_normalize_l2)(rows)
    return rows
