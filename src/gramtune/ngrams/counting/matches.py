"""Applying a model that is kept as one coefficient for each training text.

An n-gram's weight is its idf times the sum, over the training texts, of its term frequency times the text's
coefficient. Only the weights of the n-grams at hand are ever worked out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.naive_bayes import LogRatios, NaiveBayes
from gramtune.ngrams.counting.symbols import Symbols
from gramtune.ngrams.intrinsics import prefetch
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig, Ngram, Stream
from gramtune.runtime.tfidf import inverse_norms, smooth_idf, term_frequency

_TEXTS_OF_A_COMMON_COLUMN = 128
_ENTRIES_AHEAD = 32
_WEIGHTS_AT_ONCE = 10**7


class DualModel(NamedTuple):
    """A linear function of tf-idf rows, without its intercept."""

    config: FeatureConfig
    training: Array  # (texts,) the mask of the counted texts that it was fitted on
    coefficients: Array  # (texts, outputs) the dual coefficients, divided by each text's norm
    naive_bayes: NaiveBayes | None = None  # the scales that the columns had for each output
    ratios: LogRatios | None = None  # for naive Bayes, whose `coefficients` give the sums on each of its sides

    @property
    def outputs(self) -> int:
        sides: int = self.coefficients.shape[1]
        return sides // 2 if self.ratios and not self.ratios.exclusive else sides


class ColumnWeights:
    """A model's `column_weights`, remembering those of the common columns.

    Common columns are few, but they recur in every batch of new texts and hold most of the counts that it would read.
    """

    def __init__(self, counts: Counts, model: DualModel) -> None:
        self._counts = counts
        self.model = model
        self._common = np.flatnonzero(np.diff(counts.starts) >= _TEXTS_OF_A_COMMON_COLUMN)
        self._known = np.zeros(len(self._common), bool)
        self._idf = np.zeros(len(self._common))
        self._weights = np.zeros((len(self._common), model.outputs))

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts afresh: joblib gives its workers read-only arrays, which could not be filled in."""
        return ColumnWeights, (self._counts, self.model)

    def of(self, columns: Array) -> tuple[Array, Array]:
        """The idf and the weights of the columns, as `column_weights` gives them."""
        common = self._counts.starts[columns + 1] - self._counts.starts[columns] >= _TEXTS_OF_A_COMMON_COLUMN
        places = np.searchsorted(self._common, columns[common])
        new = places[~self._known[places]]
        self._idf[new], self._weights[new] = column_weights(self._counts, self.model, self._common[new])
        self._known[new] = True

        idf = np.empty(len(columns))
        weights = np.empty((len(columns), self._weights.shape[1]))
        idf[common] = self._idf[places]
        weights[common] = self._weights[places]
        idf[~common], weights[~common] = column_weights(self._counts, self.model, columns[~common])
        return idf, weights


class _StreamMatches(NamedTuple):
    rows: Array
    nodes: Array
    orders: Array
    counts: Array
    columns: Array


class Matches:
    """The counted n-grams that some new texts contain."""

    def __init__(self, counts: Counts, texts: Sequence[str]) -> None:
        self._counts = counts
        self._texts = len(texts)
        self._by_stream = {}
        for stream, trie in counts.tries.items():
            rows, nodes, orders, repeats = trie.find(Symbols(texts, stream, like=trie.symbols))
            self._by_stream[stream] = _StreamMatches(rows, nodes, orders, repeats, trie.column[nodes])

    def outputs(self, weighting: ColumnWeights) -> Array:
        """(texts, outputs) the model's value for each text."""
        totals = np.zeros((self._texts, weighting.model.outputs))
        squared_norms = np.zeros(self._texts)
        for matches, tfidf, weights, places in self._weighted(weighting).values():
            _accumulate(matches.rows, tfidf, weights, places, totals, squared_norms)
        return totals * inverse_norms(squared_norms)[:, None]

    def contributions(self, weighting: ColumnWeights) -> tuple[list[Ngram], Array]:
        """The n-grams of the only text, and the (n-grams, outputs) terms that add up to `outputs`."""
        ngrams = []
        terms = [np.zeros((0, weighting.model.outputs))]
        squared_norm = np.zeros(1)
        for stream, (matches, tfidf, weights, places) in self._weighted(weighting).items():
            seen = tfidf > 0
            ngrams += spell(self._counts, stream, matches.nodes[seen], matches.orders[seen])
            terms.append(tfidf[seen, None] * weights[places[seen]])
            squared_norm += tfidf @ tfidf
        return ngrams, np.concatenate(terms) * inverse_norms(squared_norm)

    def _weighted(self, weighting: ColumnWeights) -> dict[Stream, tuple[_StreamMatches, Array, Array, Array]]:
        """For each stream: its matches, their tf-idf, the weights of their columns, and each match's place in those."""
        result = {}
        config = weighting.model.config
        for stream, order in config.orders.items():
            wanted = self._by_stream[stream].orders <= order
            matches = _StreamMatches(*(array[wanted] for array in self._by_stream[stream]))
            used = np.zeros(self._counts.columns, bool)
            used[matches.columns] = True
            places = (np.cumsum(used, dtype=np.int32) - 1)[matches.columns]
            idf, weights = weighting.of(np.flatnonzero(used))
            tfidf = term_frequency(matches.counts, config.sublinear_tf) * idf[places]
            result[stream] = (matches, tfidf, weights, places)
        return result


def column_weights(counts: Counts, model: DualModel, columns: Array) -> tuple[Array, Array]:
    """The idf, (columns,), and the weights, (columns, outputs), that the n-grams of each of `columns` share."""
    tf = counts.tf_table(model.config.sublinear_tf)
    matrix = (counts.starts, counts.rows, counts.counts)
    frequencies, weights = _expand(*matrix, tf, columns, model.training, model.coefficients)
    idf = smooth_idf(frequencies, int(model.training.sum()))
    weights *= idf[:, None]
    if model.naive_bayes:
        in_class = model.naive_bayes.in_class.astype(np.float32)
        _, inside = _expand(*matrix, np.ones(len(tf)), columns, model.training, in_class)
        weights *= model.naive_bayes.squared_scales(frequencies, inside)
    if model.ratios:
        weights = model.ratios.weights(weights)
    return idf, weights


def common_weights(counts: Counts, model: DualModel, top_n: int) -> tuple[list[Ngram], Array]:
    """The n-grams with the `top_n` highest and lowest weights for each output, and their weights.

    Of n-grams that share a column only one is named, and n-grams that occur in a single text are left out.
    """
    shared = np.flatnonzero((counts.copies(model.config) > 0) & (np.diff(counts.starts) > 1))
    extremes = [np.zeros(0, np.int64)]
    chunks = 1 + len(shared) * model.coefficients.shape[1] // _WEIGHTS_AT_ONCE
    for columns in np.array_split(shared, chunks):
        _, weights = column_weights(counts, model, columns)
        extremes.append(columns[extreme_rows(weights, top_n)])
    columns = np.concatenate(extremes)
    _, weights = column_weights(counts, model, columns)
    strongest = extreme_rows(weights, top_n)

    unnamed = np.zeros(counts.columns, bool)
    unnamed[columns[strongest]] = True
    names: dict[int, Ngram] = {}
    for stream, max_order in reversed(model.config.orders.items()):  # a word reads better than its pieces
        trie = counts.tries[stream]
        start = 1
        for order in range(1, max_order + 1):
            stop = int(trie.first_child[start])
            nodes = start + np.flatnonzero(unnamed[trie.column[start:stop]])
            spelled = spell(counts, stream, nodes, np.full(len(nodes), order))
            names.update(zip(trie.column[nodes].tolist(), spelled, strict=True))
            unnamed[trie.column[nodes]] = False
            start = stop
    return [names[column] for column in columns[strongest].tolist()], weights[strongest]


def spell(counts: Counts, stream: Stream, nodes: Array, orders: Array) -> list[Ngram]:
    trie = counts.tries[stream]
    kind = "characters" if stream.of_characters else "words"
    return [Ngram(kind, text) for text in trie.symbols.spell(trie.position[nodes], orders)]


def extreme_rows(weights: Array, top_n: int) -> Array:
    """The rows that have one of the `top_n` highest or lowest weights of any output."""
    if len(weights) <= 2 * top_n:
        return np.arange(len(weights))
    ranked = np.argpartition(np.ascontiguousarray(weights.T), (top_n, -top_n), axis=1)
    return np.union1d(ranked[:, :top_n], ranked[:, -top_n:])


@compiled
def _expand(
    starts: Array, rows: Array, counts: Array, tf: Array, columns: Array, training: Array, coefficients: Array
) -> tuple[Array, Array]:
    """Each column's document frequency in the training texts, and its sum of term frequencies times coefficients."""
    outputs = coefficients.shape[1]
    last_column = len(columns) - 1
    last_entry = len(rows) - 1
    frequencies = np.zeros(len(columns), np.int32)
    sums = np.zeros((len(columns), outputs))
    for at, column in enumerate(columns):
        later = starts[columns[min(at + 2, last_column)]]
        prefetch(rows, later, later + _ENTRIES_AHEAD)
        prefetch(counts, later, later + _ENTRIES_AHEAD)
        for entry in range(starts[column], starts[column + 1]):
            ahead = rows[min(entry + _ENTRIES_AHEAD, last_entry)]
            prefetch(coefficients, ahead * outputs, (ahead + 1) * outputs)
            row = np.uint64(rows[entry])
            value = tf[counts[entry]]
            frequencies[at] += training[row]
            for output in range(outputs):
                sums[at, output] += value * coefficients[row, output]
    return frequencies, sums


@compiled
def _accumulate(rows: Array, tfidf: Array, weights: Array, places: Array, totals: Array, norms: Array) -> None:
    for entry in range(len(rows)):
        row = rows[entry]
        value = tfidf[entry]
        place = places[entry]
        norms[row] += value * value
        for output in range(totals.shape[1]):
            totals[row, output] += value * weights[place, output]
