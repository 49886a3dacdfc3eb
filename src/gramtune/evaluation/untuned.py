"""The model that a user would write in ten lines of scikit-learn, fitted with this project's faster solvers.

    make_pipeline(
        make_union(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True),
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        ),
        LinearSVC(),  # or Ridge()
    )

Like that script, it reads the texts as they were written. Single characters count, since in Chinese they are words.
"""

from collections.abc import Sequence

import numpy as np

from gramtune.arrays import compiled
from gramtune.data.corpus import Corpus
from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.lexicon import RULES, STOCK_RULE, numbered_tokens
from gramtune.ngrams.words import Matrix
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Stream
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.tfidf import smooth_idf, term_frequency
from gramtune.solvers import ridge, svm
from gramtune.tasks.base import Task
from gramtune.variants.member import ABSENT_MARGIN


class UntunedModel:
    """The counts of some texts, from which the model is fitted on any of them and predicts any others."""

    def __init__(self, task: Task, texts: Sequence[str]) -> None:
        from scipy.sparse import block_diag, csr_array, eye_array, hstack

        self._task = task
        # The n-grams of "char_wb" stay within a piece of text between white space, so each distinct piece is read once.
        (numbers, starts), pieces = numbered_tokens(texts, RULES["whitespace"], lowercase=True)
        entries = (np.ones(len(numbers), np.int32), numbers.view(np.int32) - 1, starts.astype(np.int32))
        piece_counts = csr_array(entries, (len(texts), len(pieces)))
        padded_pieces = [f" {piece} " for piece in pieces]
        by_piece, character_copies = _count(padded_pieces, Stream.CHARACTERS, highest_order=5)
        word_counts, word_copies = _count(texts, Stream.LOWER_WORDS, highest_order=2)

        # This is `hstack([piece_counts @ by_piece, word_counts])`, without copies of the largest matrix.
        to_ngrams = block_diag([by_piece, eye_array(len(word_copies))], "csr", np.int32)
        self._counts = hstack([piece_counts, word_counts], "csr", np.int32) @ to_ngrams
        self._copies = np.concatenate([character_copies, word_copies])
        self._first_word_column = len(character_copies)

    def predict(
        self, train: Corpus, training_rows: Array, new_rows: Array, min_texts: int = 1, overwrite: bool = False
    ) -> Prediction:
        """Fit a `Ridge` or a `LinearSVC` for each target, and predict.

        Args:
            training_rows, new_rows: the numbers of the texts of `train`, and of the texts to predict.
            min_texts: the fewest distinct training texts that must have an n-gram.
            overwrite: whether the fit may take the counts' memory for its rows, after which no other fit is possible.
                The numbers of the training rows and then of the new rows must be ascending.
        """
        task = self._task
        idf = smooth_idf(self._frequencies(training_rows), len(train))
        if min_texts > 1:
            idf[self._frequencies(training_rows[np.unique(train.first_copies)]) < min_texts] = 0
        rows = self._tfidf(np.concatenate([training_rows, new_rows]), idf, overwrite)
        gold = task.gold(train)
        weights = task.weights(train)

        values = {}
        scores = {}
        for name in task.output_names:
            if task.numeric:
                values[name] = _ridge_values(rows, gold[name], weights)
            elif task.multilabel:
                scores[name] = svm_margins(rows, gold[name], weights)
                values[name] = scores[name] > 0
            else:
                scores[name] = _class_margins(rows, gold[name], weights, task.score_columns(name))
                values[name] = scores[name].argmax(axis=1)
        return Prediction(values, scores)

    def _frequencies(self, texts: Array) -> Array:
        """For each column, how many of the texts with these numbers have it."""
        return _frequencies(self._counts.indptr, self._counts.indices, texts, len(self._copies))

    def _tfidf(self, texts: Array, idf: Array, overwrite: bool) -> Rows:
        """The rows of the texts with these numbers, without the columns whose `idf` is 0."""
        counts = self._counts
        is_kept = idf > 0
        if overwrite:
            del self._counts
            columns = counts.indices.astype(np.int32, copy=False)
            values = counts.data.view(np.float32)
        else:
            size = np.diff(counts.indptr)[texts].sum()
            columns = np.empty(size, np.int32)
            values = np.empty(size, np.float32)
        starts, squared_lengths = _weigh_both_kinds(
            counts.indptr,
            counts.indices,
            counts.data,
            texts,
            term_frequency(np.arange(counts.data.max(initial=1) + 1), sublinear=True),
            (idf * np.sqrt(self._copies)).astype(np.float32),
            np.cumsum(is_kept, dtype=np.int32) - 1,
            self._first_word_column,
            columns,
            values,
        )
        return Rows(starts, columns, values, np.ones(len(texts)), squared_lengths, self._copies[is_kept])


def svm_margins(rows: Rows, is_positive: Array, weights: Array) -> Array:
    """For each column of `is_positive`, the decision values of a `LinearSVC()`.

    The first rows are the training rows, which `is_positive` and `weights` describe. The others get the values.
    """
    counted = is_positive[weights > 0]
    has_both_sides = counted.any(axis=0) & ~counted.all(axis=0)
    new_rows = np.arange(len(weights), len(rows.scales))
    margins = np.tile(np.where(counted.any(axis=0), -ABSENT_MARGIN, ABSENT_MARGIN), (len(new_rows), 1))
    if has_both_sides.any():
        costs = np.zeros((len(rows.scales), has_both_sides.sum()), np.float32)
        costs[: len(weights)] = np.where(is_positive[:, has_both_sides], weights[:, None], -weights[:, None])
        intercept_column = np.ones((len(costs), 1))
        solution = svm.solve(rows, intercept_column, costs, new_rows)
        margins[:, has_both_sides] = solution.distances[new_rows]
    return margins


def _class_margins(rows: Rows, codes: Array, weights: Array, class_count: int) -> Array:
    """(new rows, classes) margins, with a column also for each class that the training rows lack."""
    if class_count == 2:
        margins = svm_margins(rows, codes[:, None] == 1, weights)
        return np.hstack([-margins, margins])
    return svm_margins(rows, codes[:, None] == np.arange(class_count), weights)


def _ridge_values(rows: Rows, target: Array, weights: Array) -> Array:
    """What a `Ridge()` of the first rows predicts for the others."""
    slopes, intercept = ridge.solve(rows, target, weights, alpha=1)
    unit = np.abs(slopes).max(initial=0) or 1.0  # The slopes' own scale might not fit into single precision.
    new_rows = np.arange(len(target), len(rows.scales))
    return np.asarray(unit * rows.times((slopes / unit).astype(np.float32), new_rows) + intercept)


def _count(texts: Sequence[str], stream: Stream, highest_order: int) -> tuple[Matrix, Array]:
    """The (texts, columns) counts, and how many n-grams each column stands for."""
    from scipy.sparse import csc_array

    counts = Counts(texts, {stream: highest_order}, STOCK_RULE)
    copies = np.zeros(counts.columns)
    for block in counts.blocks[stream]:
        copies[block.columns] += block.copies
    # With 64-bit starts, SciPy would widen every index.
    starts = counts.starts.astype(np.int32) if len(counts.rows) < 2**31 else counts.starts
    matrix = csc_array((counts.counts.astype(np.int32), counts.rows, starts), (len(texts), counts.columns))
    # The frequent columns come first, so that their weights share the processor's cache.
    columns = np.argsort(-np.diff(starts), kind="stable")
    return matrix[:, columns].tocsr(), copies[columns]


@compiled
def _frequencies(starts: Array, columns: Array, texts: Array, width: int) -> Array:
    frequencies = np.zeros(width, np.int32)
    for text in texts:
        for column in columns[starts[text] : starts[text + 1]]:
            frequencies[column] += 1
    return frequencies


@compiled
def _weigh_both_kinds(
    starts: Array, columns: Array, counts: Array, texts: Array, tf: Array, weights: Array, renumbered: Array,
    first_word_column: int, new_columns: Array, values: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Fill `new_columns` and `values` with the rows of `texts`. Return the rows' starts and squared lengths.

    A row's character n-grams get a length of 1, and so do its word n-grams.
    """
    new_starts = np.zeros(len(texts) + 1, np.int64)
    squared_lengths = np.zeros(len(texts))
    kept = 0
    for row, text in enumerate(texts):
        character_total = 0.0
        word_total = 0.0
        for entry in range(starts[text], starts[text + 1]):
            squared_value = (tf[counts[entry]] * weights[columns[entry]]) ** 2
            if columns[entry] < first_word_column:
                character_total += squared_value
            else:
                word_total += squared_value
        character_length = np.sqrt(character_total)
        word_length = np.sqrt(word_total)
        for entry in range(starts[text], starts[text + 1]):
            column = columns[entry]
            if weights[column] > 0:
                length = character_length if column < first_word_column else word_length
                values[kept] = tf[counts[entry]] * weights[column] / length
                new_columns[kept] = renumbered[column]
                kept += 1
        new_starts[row + 1] = kept
        squared_lengths[row] = int(character_total > 0) + int(word_total > 0)
    return new_starts, squared_lengths
