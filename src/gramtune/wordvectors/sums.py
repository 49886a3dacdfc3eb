"""Texts as weighted sums of word vectors, and how a linear model of those sums becomes one weight for each subword."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramtune.ngrams.words import weigh
from gramtune.runtime.arrays import Array
from gramtune.runtime.tfidf import inverse_norms
from gramtune.wordvectors.table import VectorTable


class CountedTexts:
    """The subwords of some texts, with the vectors of those that occur.

    Attributes:
        columns: the table's numbers of the subwords that occur.
        frequencies: (texts, columns) a SciPy `csr_array` of 1 + log(count).
        vectors: (columns, dimension).
    """

    def __init__(self, table: VectorTable, texts: Sequence[str]) -> None:
        self.table = table
        self.texts = texts
        frequencies = table.lookup.term_frequencies(texts)
        self.columns = np.flatnonzero(np.bincount(frequencies.indices))
        self.frequencies = frequencies[:, self.columns]
        self.vectors = table.vectors(self.columns)

    def document_frequencies(self, training: Array, relation: Array) -> Array:
        """For each column, how many texts in the mask `training` have it. Equal numbers in `relation` count once."""
        from scipy.sparse import csr_array

        rows = np.flatnonzero(training)
        membership = csr_array((np.ones(len(rows), np.float32), (relation[rows], rows)), (len(training),) * 2)
        return np.bincount((membership @ self.frequencies).indices, minlength=len(self.columns))

    def weighted(self, root_idf: Array) -> Any:
        """(texts, columns) a float32 `csr_array` with rows of unit length. `root_idf` spans the whole table."""
        return weigh(self.frequencies, root_idf[self.columns], "l2").astype(np.float32)


@dataclass(frozen=True, eq=False)
class VectorSums:
    """A training set's way to make a dense row of a text: `scale` × Σ weight × (vector − `centre`), over its subwords.

    The row is linear in the subwords' weights, which is why a model of it can ship without the vectors.

    Attributes:
        root_idf: (subwords,). A subword's weight is its sublinear tf times this, scaled to unit length in each text.
        centre: (dimension,) makes the mean of the training rows 0.
        scale: makes their mean squared length 1.
        rows: (texts, dimension) the float32 row of each of the counted texts.
    """

    table: VectorTable
    root_idf: Array
    centre: Array
    scale: float
    rows: Array

    @classmethod
    def fit(cls, texts: CountedTexts, training: Array, relations: Sequence[Array], min_texts: int) -> "VectorSums":
        """Fit on the texts in the mask `training`.

        A subword that fewer than `min_texts` unrelated texts have gets the idf of an unseen subword, so the idf does
        not reveal it. Texts are related if they have the same number in any of the `relations`.
        """
        by_relation = [texts.document_frequencies(training, relation) for relation in relations]
        frequencies = np.zeros(len(texts.table.subwords))
        frequencies[texts.columns] = by_relation[0] * (np.min(by_relation, axis=0) >= min_texts)
        distinct_texts = len(np.unique(relations[0][training]))
        root_idf = np.sqrt(np.log((1 + distinct_texts) / (1 + frequencies)) + 1)

        weights = texts.weighted(root_idf)
        totals = weights[training].sum(axis=0, dtype=np.float64)
        seen = np.flatnonzero(totals)  # The other texts' subwords must not even change how the sum rounds.
        centre = (totals[seen] / totals[seen].sum()).astype(np.float32) @ texts.vectors[seen]
        rows = weights @ (texts.vectors - centre)
        mean_square = np.vecdot(rows, rows)[training].mean(dtype=np.float64, keepdims=True)
        scale = float(inverse_norms(mean_square)[0])
        rows *= scale
        return cls(texts.table, root_idf, centre, scale, rows)

    def subword_weights(self, weights: Array) -> Array:
        """(subwords, outputs) the weights that give the same outputs as (dimension, outputs) `weights` on the rows."""
        scaled = self.scale * weights
        products = self.table.times(scaled)
        products -= self.centre @ scaled
        return products
