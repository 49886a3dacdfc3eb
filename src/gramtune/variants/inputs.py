"""What members are fitted on and predict from, with the work that several members can share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.member import PredictBatch
from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.matches import Matches
from gramtune.ngrams.counting.rows import CountsByRow, Rows
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig, Orders
from gramtune.studyfile.space import Params
from gramtune.tasks.base import Gold, Task


@dataclass(frozen=True, eq=False)
class TextIndex:
    """The training texts that members refer to by number. Their n-grams are counted when first needed."""

    texts: Sequence[str] = ()
    orders: Orders = field(default_factory=dict)
    transposed: bool = False  # whether fits read the counts by row

    @cached_property
    def counts(self) -> Counts:
        return Counts(self.texts, self.orders)

    def prepare(self) -> None:
        if self.orders:
            _ = self.counts

    def matches(self, batch: PredictBatch, by_row: bool) -> Matches:
        """The index's n-grams in each document of the batch, or in each row. Members share one search for them."""

        def search() -> Matches:
            return Matches(self.counts, batch.corpus.row_texts if by_row else batch.corpus.texts)

        return batch.shared((self, by_row), search)


@dataclass(frozen=True)
class TrainPool:
    """The documents that training sets are drawn from, and what all fits on them share, some of it in `memo`."""

    corpus: Corpus
    task: Task
    index: TextIndex
    seed: int
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def counts_by_row(self) -> CountsByRow:
        """The counts as fits read them. Transposing them takes as long as a fit, and predicting does without it."""
        counts = self.index.counts
        return CountsByRow(counts.starts, counts.rows, counts.counts, counts.texts)

    @property
    def weight_unit(self) -> float:
        """The user's weight of an average document."""
        return 1.0 if self.corpus.weights is None else float(self.corpus.weights.mean())

    def prepare(self) -> None:
        """Compute what all fits share, so that forked workers inherit it and do not each compute it again."""
        self.index.prepare()
        if self.index.transposed:
            _ = self.counts_by_row


@dataclass(frozen=True)
class TrainSet:
    """The documents of `pool` that the mask `rows` marks.

    Attributes:
        gold: spans the whole pool, but is read only at `rows`.
        row_weights: multiply the task's own sample weights.
        memo: where a variant keeps what its fits on this training set share.
    """

    pool: TrainPool
    gold: Gold
    rows: Array
    row_weights: Array | float = 1.0
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def sample_weight(self) -> Array:
        """A weight for each document of the pool, which is 0 outside `rows`."""
        weights = np.zeros(len(self.rows))
        weights[self.rows] = self.pool.task.weights(self.pool.corpus.take(self.rows))
        return weights * self.row_weights

    @cached_property
    def idf(self) -> Array:
        return self.pool.index.counts.idf(self.rows)

    def tfidf(self, params: Params) -> Rows:
        """A row for each document of the pool, under this set's idf."""
        config = FeatureConfig.of(params)
        by_row = self.pool.counts_by_row
        copies = self.pool.index.counts.copies(config)
        return by_row.weighted(copies[by_row.original_columns], self.idf[by_row.original_columns], config.sublinear_tf)
