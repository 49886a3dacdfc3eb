"""Finding the n-grams of a vocabulary in texts, in plain Python. gramtune also has a faster, compiled lookup."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .features import token_pattern
from .tfidf import term_frequency, unit_length
from .vocabulary import Vocabulary, repeated_ngram_error


class PlainLookup:
    """A dictionary from each n-gram of a vocabulary to its column."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        vocabulary.check()
        self._config = vocabulary.config
        self._character_columns = _columns_by_ngram(vocabulary.characters, first=0)
        self._word_columns = _columns_by_ngram(vocabulary.words, first=len(vocabulary.characters))
        self._character_orders = sorted({len(ngram) for ngram in vocabulary.characters})
        self._word_orders = sorted({ngram.count(" ") + 1 for ngram in vocabulary.words})
        self._stop_words = frozenset(self._config.stop_words)

    def counts(self, text: str) -> tuple[Array, Array]:
        """The ascending columns of the n-grams that the text has, and how often it has each."""
        columns = self._find_characters(text) + self._find_words(text)
        return np.unique(np.array(columns, np.int64), return_counts=True)

    def outputs(self, texts: Sequence[str], idf: Array, weights: Array) -> Array:
        """(texts, outputs) each text's tf-idf row times the (columns, outputs) `weights`, in float64."""
        outputs = np.zeros((len(texts), weights.shape[1]))
        for row, text in enumerate(texts):
            columns, counts = self.counts(text)
            values = term_frequency(counts, self._config.sublinear_tf) * idf[columns]
            outputs[row] = unit_length(values, self._config.norm) @ weights[columns]
        return outputs

    def _find_characters(self, text: str) -> list[int]:
        if self._config.lowercase == "all":
            text = text.lower()
        ngrams = []
        for order in self._character_orders:
            ngrams += [text[start : start + order] for start in range(len(text) - order + 1)]
        return _known_columns(ngrams, self._character_columns)

    def _find_words(self, text: str) -> list[int]:
        if self._config.lowercase != "none":
            text = text.lower()
        tokens = [token for token in token_pattern(self._config.tokens).findall(text) if token not in self._stop_words]
        ngrams = []
        for order in self._word_orders:
            ngrams += [" ".join(tokens[start : start + order]) for start in range(len(tokens) - order + 1)]
        return _known_columns(ngrams, self._word_columns)


def _columns_by_ngram(ngrams: Sequence[str], first: int) -> dict[str, int]:
    columns = {ngram: column for column, ngram in enumerate(ngrams, first)}
    if len(columns) < len(ngrams):
        repeated = next(ngram for column, ngram in enumerate(ngrams, first) if columns[ngram] != column)
        raise repeated_ngram_error(repeated)
    return columns


def _known_columns(ngrams: list[str], columns: dict[str, int]) -> list[int]:
    return [column for column in map(columns.get, ngrams) if column is not None]
