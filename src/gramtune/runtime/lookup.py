"""Finding the n-grams of a vocabulary in texts, with numpy. gramtune also has a faster, compiled lookup."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .features import split_into_tokens
from .strings import HashedTexts, PackedStrings, StringTable
from .tfidf import Counts, count, weighted_outputs
from .vocabulary import Vocabulary, repeated_ngram_error


class PlainLookup:
    """Searches all n-grams of some texts at once, by their hashes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        vocabulary.check()
        characters = PackedStrings.of(vocabulary.characters)
        words = PackedStrings.of(vocabulary.words)
        self._config = vocabulary.config
        self._stop_words = frozenset(self._config.stop_words)
        self._characters = _table_of(characters)
        self._words = _table_of(words)
        self._first_word = len(characters)
        self._character_orders = characters.lengths()
        self._word_orders = range(1, _most_tokens(words) + 1)

    def counts(self, texts: Sequence[str]) -> Counts:
        """How often each of the texts has each n-gram."""
        character_rows, character_columns = self._find_characters(texts)
        word_rows, word_columns = self._find_words(texts)
        rows = np.concatenate([character_rows, word_rows])
        columns = np.concatenate([character_columns, word_columns + self._first_word])
        return count(rows, columns, len(texts))

    def outputs(self, texts: Sequence[str], idf: Array, weights: Array) -> Array:
        """(texts, outputs) each text's tf-idf row times the (columns, outputs) `weights`, in float64."""
        return weighted_outputs(texts, self.counts, idf, weights, self._config.sublinear_tf, self._config.norm)

    def _find_characters(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The row and the column of each occurrence of a character n-gram."""
        if not self._character_orders:
            return _NOTHING_FOUND
        if self._config.lowercase == "all":
            texts = [text.lower() for text in texts]
        hashed = HashedTexts(texts)
        hashes = [hashed.window_hashes(order) for order in self._character_orders]
        return _find(self._characters, hashes, hashed.rows)

    def _find_words(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The row and the column of each occurrence of a word n-gram."""
        if not self._word_orders:
            return _NOTHING_FOUND
        if self._config.lowercase != "none":
            texts = [text.lower() for text in texts]
        spaced_texts = []
        for tokens in split_into_tokens(texts, self._config.tokens):
            if self._stop_words:
                tokens = [token for token in tokens if token not in self._stop_words]
            spaced_texts.append(f" {' '.join(tokens)} ")
        # An n-gram of order n is what lies between a space and the nth space after it.
        hashed = HashedTexts(spaced_texts)
        spaces = (hashed.codes == ord(" ")).nonzero()[0]
        starts = spaces + 1
        hashes = [hashed.hashes(starts[:-order], spaces[order:]) for order in self._word_orders]
        return _find(self._words, hashes, hashed.rows.take(spaces))


_NOTHING_FOUND = (np.zeros(0, np.intp), np.zeros(0, np.int32))


def _find(table: StringTable, hashes_by_order: list[Array], rows_by_start: Array) -> tuple[Array, Array]:
    rows = np.concatenate([rows_by_start[: len(hashes)] for hashes in hashes_by_order])
    found, columns = table.find(np.concatenate(hashes_by_order))
    return rows.take(found), columns


def _table_of(ngrams: PackedStrings) -> StringTable:
    table = StringTable(ngrams)
    repeated = table.repeated_place()
    if repeated is not None:
        raise repeated_ngram_error(ngrams[repeated])
    return table


def _most_tokens(words: PackedStrings) -> int:
    """The highest order among these word n-grams."""
    most = 0
    for joined, lengths in words.blocks:
        if joined:
            is_space = HashedTexts([joined]).codes == ord(" ")
            spaces = np.add.reduceat(is_space, lengths.cumsum() - lengths, dtype=np.intp)
            most = max(most, int(spaces.max()) + 1)
    return most
