"""Keeping the best texts of a pool that is read part by part, so that its size does not matter to the memory."""

from dataclasses import dataclass, replace

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.copies import find_copies, fingerprints_of, has_earlier_copy
from gramtune.data.corpus import Corpus, first_seen_codes
from gramtune.runtime.arrays import Array, objects

_FEWEST_TO_SIFT = 1000  # Each search for copies goes through all of the study's texts, so it must be worth its while.


@dataclass(frozen=True)
class Candidates:
    """Documents of the pool.

    Attributes:
        corpus: has their fingerprints.
        cells: for each document, the `Cells` of its rows.
        ranks: the lower, the more the document is wanted.
    """

    corpus: Corpus
    cells: Array
    ranks: Array

    def __len__(self) -> int:
        return len(self.ranks)

    def __add__(self, other: "Candidates") -> "Candidates":
        cells = np.concatenate([self.cells, other.cells])
        return Candidates(self.corpus + other.corpus, cells, np.concatenate([self.ranks, other.ranks]))

    def take(self, rows: Array) -> "Candidates":
        return Candidates(self.corpus.take(rows), self.cells[rows], self.ranks[rows])

    def first(self, count: int) -> "Candidates":
        return self.take(np.arange(min(count, len(self))))

    @property
    def fingerprints(self) -> Array:
        assert self.corpus.fingerprints is not None
        return self.corpus.fingerprints

    def without_copies(self, known: Array) -> "Candidates":
        """Those that are no near copy of an earlier candidate, or of a text with the `known` fingerprints."""
        new = self.take(find_copies(self.fingerprints, known) < 0)
        return new.take(~has_earlier_copy(new.fingerprints, known))


class Shortlist:
    """The `size` documents with the lowest ranks, without near copies of each other or of the `known` fingerprints.

    Args:
        document_column: joins the rows of a document, if there is such a column.
    """

    def __init__(self, size: int, known: Array, document_column: str | None) -> None:
        self._size = size
        self._known = known
        self._document_column = document_column
        self._kept: Candidates | None = None
        self._worst_rank = np.inf

    def offer(self, cells: Cells, corpus: Corpus, ranks: Array) -> None:
        """Consider the documents of one part of the pool. A document with an infinite rank is never kept."""
        step = max(self._size, _FEWEST_TO_SIFT)
        best_first = np.argsort(ranks, kind="stable")
        for start in range(0, len(best_first), step):
            documents = best_first[start : start + step]
            documents = documents[ranks[documents] < self._worst_rank]
            if not len(documents):
                return
            offered = corpus.take(documents)
            offered = replace(offered, fingerprints=fingerprints_of(offered))
            candidates = Candidates(offered, self._cells_of(cells, documents), ranks[documents])
            self._kept = self._kept + candidates if self._kept else candidates
            if len(self._kept) >= 2 * step:
                self.best()

    def best(self) -> Candidates | None:
        """The shortlist so far, the lowest rank first."""
        if self._kept:
            in_order = self._kept.take(np.argsort(self._kept.ranks, kind="stable"))
            self._kept = in_order.without_copies(self._known).first(self._size)
            if len(self._kept) == self._size:
                self._worst_rank = self._kept.ranks[-1]
        return self._kept

    def _cells_of(self, cells: Cells, documents: Array) -> Array:
        document_of_row = np.arange(len(cells))
        if self._document_column:
            document_of_row = first_seen_codes(cells.labels(self._document_column))
        return objects(cells.take(np.flatnonzero(document_of_row == document)) for document in documents)
