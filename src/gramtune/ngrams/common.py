"""The n-grams that a compact model may use: those that several training texts have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.rows import CountsByRow, Rows
from gramtune.ngrams.counting.symbols import Symbols
from gramtune.ngrams.words import count_words
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.tfidf import smooth_idf
from gramtune.runtime.vocabulary import Vocabulary


class _NgramList(NamedTuple):
    """The character n-grams or the word n-grams of some counts. `spell` turns their numbers into strings."""

    columns: Array
    orders: Array
    spell: Callable[[Array], list[str]]


_NO_NGRAMS = _NgramList(np.zeros(0, np.int64), np.zeros(0, np.int64), lambda _: [])


class CommonNgrams:
    """The counts of the n-grams that at least `min_texts` of the texts have. Every fit on these texts shares them.

    The n-grams are numbered, those of characters first, and become strings only if a model keeps them. N-grams with
    the same counts in every text share a column.

    Attributes:
        columns, orders, of_characters: (n-grams,) each one's column in `counts`, its length and its kind.
    """

    def __init__(self, texts: Sequence[str], config: FeatureConfig, min_texts: int) -> None:
        self.min_texts = min_texts
        count = _count_words if config.tokens == "sklearn" else _count_streams
        self.counts, self._characters, self._words = count(texts, config, min_texts)
        original_columns = self.counts.original_columns
        renumbered = np.zeros(original_columns.max(initial=0) + 1, np.int32)
        renumbered[original_columns] = np.arange(len(original_columns))
        self.columns = renumbered[np.concatenate([self._characters.columns, self._words.columns])]
        self.orders = np.concatenate([self._characters.orders, self._words.orders]).astype(np.int8)
        self.of_characters = np.arange(len(self.columns)) < len(self._characters.columns)

    def of_training(self, training: Array, relations: Sequence[Array] = ()) -> "KeptNgrams":
        """The n-grams that `min_texts` of the texts in the mask `training` have. No other text has any say.

        Args:
            relations: numberings of the texts. Texts with the same number in any of them count once.
        """
        frequencies = self.counts.frequencies(training)
        is_common = frequencies >= self.min_texts
        for relation in relations:
            is_common &= self.counts.group_frequencies(training, relation) >= self.min_texts
        ngrams = np.flatnonzero(is_common[self.columns])
        return KeptNgrams(self, ngrams, frequencies, int(training.sum()))

    def spell(self, ngrams: Array) -> tuple[list[str], list[str]]:
        """The character n-grams and the word n-grams among these numbers, as strings."""
        of_characters = self.of_characters[ngrams]
        word_numbers = ngrams[~of_characters] - len(self._characters.columns)
        return self._characters.spell(ngrams[of_characters]), self._words.spell(word_numbers)


class Subset(NamedTuple):
    """The part of a model's n-grams that one trial reads, in the words of the trials' parameters."""

    char_ngrams: int
    word_ngrams: int
    max_df: float = 1.0


@dataclass(frozen=True, eq=False)
class KeptNgrams:
    """The n-grams that a model of one training set has.

    A trial may read only a subset of them. Its rows still get the norm of all, as they do in the model that ships, so
    the weights of trials with different orders can be added up.

    Attributes:
        ngrams: their numbers in `common`, ascending.
        frequencies: (columns,) how many of the training set's `texts` have each column of `common`.
    """

    common: CommonNgrams
    ngrams: Array
    frequencies: Array
    texts: int
    _row_scales: dict[FeatureConfig, Array] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.ngrams)

    def count(self, subset: Subset) -> int:
        """How many of the n-grams belong to the subset."""
        return int(np.count_nonzero(self._is_read(subset)))

    def only(self, ngrams: Array) -> "KeptNgrams":
        return replace(self, ngrams=np.sort(ngrams))

    def rows(self, config: FeatureConfig, subset: Subset | None = None) -> Rows:
        """A row for every counted text, with the subset's n-grams or else all. The next call overwrites the rows."""
        copies = self._copies(self._is_read(subset))
        if subset is None and config.norm == "l2":
            return self._unit_rows(config, copies)
        scales = self._scales(config)
        rows = self._unit_rows(config, copies)
        lengths = np.divide(scales, rows.scales, out=np.zeros(len(scales)), where=rows.scales > 0)
        return rows._replace(scales=scales, squared_lengths=lengths**2)

    def by_ngram(self, weights: Array, subset: Subset | None = None) -> Array:
        """From the (columns, outputs) weights of a fit on `rows` to (n-grams, outputs), with 0 outside the subset."""
        is_read = self._is_read(subset)
        if not is_read.any():
            return np.zeros((len(self), weights.shape[1]), weights.dtype)
        copies = self._copies(is_read)
        columns = self.common.columns[self.ngrams]
        places = np.cumsum(copies > 0) - 1
        shares = is_read / np.sqrt(np.maximum(copies[columns], 1))
        by_ngram: Array = weights[places[columns]]
        by_ngram *= shares.astype(weights.dtype)[:, None]
        return by_ngram

    def idf(self, config: FeatureConfig) -> Array:
        """(n-grams,) what each one's term frequency is multiplied by."""
        return np.asarray(self._column_idf(config)[self.common.columns[self.ngrams]])

    def vocabulary(self, config: FeatureConfig) -> tuple[Vocabulary, Array]:
        """The n-grams as strings, and for each string its place in `ngrams`.

        Each kind is in alphabetical order, which compresses well and hides the order of the training texts.
        """
        characters, words = self.common.spell(self.ngrams)
        character_order = sorted(range(len(characters)), key=characters.__getitem__)
        word_order = sorted(range(len(words)), key=words.__getitem__)
        places = character_order + [len(characters) + place for place in word_order]
        sorted_characters = [characters[place] for place in character_order]
        sorted_words = [words[place] for place in word_order]
        return Vocabulary(config, sorted_characters, sorted_words), np.array(places, np.int64)

    def _is_read(self, subset: Subset | None) -> Array:
        """(n-grams,) the mask of the subset."""
        if subset is None:
            return np.ones(len(self), bool)
        common = self.common
        highest_orders = np.where(common.of_characters[self.ngrams], subset.char_ngrams, subset.word_ngrams)
        is_rare_enough = self.frequencies[common.columns[self.ngrams]] <= subset.max_df * self.texts
        return np.asarray((common.orders[self.ngrams] <= highest_orders) & is_rare_enough)

    def _copies(self, is_read: Array) -> Array:
        """(columns,) how many of the marked n-grams each column stands for."""
        return np.bincount(self.common.columns[self.ngrams[is_read]], minlength=len(self.frequencies)).astype(float)

    def _column_idf(self, config: FeatureConfig) -> Array:
        if config.use_idf:
            return smooth_idf(self.frequencies, self.texts)
        return np.ones(len(self.frequencies))

    def _unit_rows(self, config: FeatureConfig, copies: Array) -> Rows:
        return self.common.counts.weighted(copies, self._column_idf(config), config.sublinear_tf)

    def _scales(self, config: FeatureConfig) -> Array:
        """(texts,) what gives each text's row of all the n-grams a norm of 1."""
        if config not in self._row_scales:
            rows = self._unit_rows(config, self._copies(self._is_read(None)))
            if config.norm == "l2":
                scales = rows.scales
            elif config.norm == "l1":
                totals = rows.unscaled_matrix() @ np.sqrt(rows.copies)
                scales = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
            else:
                scales = np.ones(len(rows.scales))
            self._row_scales[config] = scales
        return self._row_scales[config]


def _count_streams(
    texts: Sequence[str], config: FeatureConfig, min_texts: int
) -> tuple[CountsByRow, _NgramList, _NgramList]:
    """The counts of the common columns, and their character and word n-grams."""
    counts = Counts(texts, config.orders)
    is_common = np.diff(counts.starts) >= min_texts
    lists = {}
    for stream, trie in counts.tries.items():
        nodes = 1 + np.flatnonzero(is_common[trie.column[1:]])  # Node 0 is the empty n-gram.
        orders = trie.orders(nodes)
        spell = partial(_spell, *trie.symbols.excerpt(trie.position[nodes], orders), orders)
        lists[stream] = _NgramList(trie.column[nodes], orders, spell)
    by_row = CountsByRow(counts.starts, counts.rows, counts.counts, len(texts), np.flatnonzero(is_common))
    return by_row, lists.get(config.character_stream, _NO_NGRAMS), lists.get(config.word_stream, _NO_NGRAMS)


def _spell(symbols: Symbols, positions: Array, orders: Array, numbers: Array) -> list[str]:
    return symbols.spell(positions[numbers], orders[numbers])


def _count_words(
    texts: Sequence[str], config: FeatureConfig, min_texts: int
) -> tuple[CountsByRow, _NgramList, _NgramList]:
    """As `_count_streams`, for words as scikit-learn finds them."""
    matrix, names = count_words(texts, config.word_ngrams, config.stop_words)
    matrix = matrix.tocsc()
    columns = np.flatnonzero(np.diff(matrix.indptr) >= min_texts)
    names = names[columns]
    orders = np.array([name.count(" ") + 1 for name in names], np.int64)
    starts = matrix.indptr.astype(np.int64)
    by_row = CountsByRow(starts, matrix.indices.astype(np.int32), matrix.data.astype(np.int32), len(texts), columns)
    return by_row, _NO_NGRAMS, _NgramList(columns, orders, lambda numbers: names[numbers].tolist())
