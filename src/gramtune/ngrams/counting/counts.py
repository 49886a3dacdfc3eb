"""Exact n-gram counts of a set of texts, and their tf-idf weights for any training part."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gramtune.arrays import compiled
from gramtune.console import ProgressBar
from gramtune.ngrams.counting.symbols import Symbols
from gramtune.ngrams.counting.trie import Block, ColumnStore, Trie, grow
from gramtune.ngrams.lexicon import TokenRule
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig, Orders, Stream
from gramtune.runtime.tfidf import smooth_idf, term_frequency


class Counts:
    """A texts × columns matrix, by column, in which n-grams with the same counts in every text share a column.

    Merging changes no inner product between texts, if a column that stands for k n-grams is scaled by √k.

    Attributes:
        starts: (columns + 1,) where each column begins in `rows` and `counts`.
        rows, counts: (entries,) with the rows ascending within a column.
        blocks: for each stream, the columns of orders 1, 2, ...
    """

    def __init__(self, texts: Sequence[str], orders: Orders, rule: TokenRule | None = None) -> None:
        """A `rule` finds the words, in place of each stream's own rule."""
        self.texts = len(texts)
        self.tries: dict[Stream, Trie] = {}
        self.blocks: dict[Stream, list[Block]] = {}
        streams = [Symbols(texts, stream, rule=rule) for stream in orders]
        work = sum(len(symbols.values) * orders[symbols.stream] for symbols in streams)
        store = ColumnStore(len(texts), expected_columns=work // 20)
        with ProgressBar("Counting n-grams", work) as bar:
            for symbols in streams:
                stream = symbols.stream
                self.tries[stream], self.blocks[stream] = grow(symbols, orders[stream], store, bar)
        self.starts, self.rows, self.counts = store.finish()
        self.columns = len(self.starts) - 1
        self._highest_count = int(self.counts.max(initial=1))

    def copies(self, config: FeatureConfig) -> Array:
        """For each column, how many of the config's n-grams it stands for."""
        copies = np.zeros(self.columns)
        for stream, order in config.orders.items():
            for block in self.blocks[stream][:order]:
                copies[block.columns] += block.copies
        return copies

    def ngram_count(self, config: FeatureConfig) -> int:
        """How many different n-grams of the config the texts have."""
        return sum(sum(self._ngrams_by_order[stream][:order]) for stream, order in config.orders.items())

    @cached_property
    def _ngrams_by_order(self) -> dict[Stream, list[int]]:
        return {stream: [int(block.copies.sum()) for block in blocks] for stream, blocks in self.blocks.items()}

    def idf(self, training: Array) -> Array:
        """Each column's smooth idf among the texts in the mask `training`, or 0 if none of them has the column."""
        return smooth_idf(_frequencies(self.starts, self.rows, training), int(training.sum()))

    def tf_table(self, sublinear: bool) -> Array:
        """The term frequency of every count that occurs."""
        return term_frequency(np.arange(self._highest_count + 1), sublinear)


@compiled
def _frequencies(starts: Array, rows: Array, training: Array) -> Array:
    frequencies = np.zeros(len(starts) - 1, np.int32)
    for column in range(len(frequencies)):
        for row in rows[starts[column] : starts[column + 1]]:
            frequencies[column] += training[row]
    return frequencies
