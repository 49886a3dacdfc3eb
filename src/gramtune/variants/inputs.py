"""What members are fitted on and predict from, with the work that several members can share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.member import PredictBatch
from gramtune.ngrams.counting.counts import Counts
from gramtune.ngrams.counting.matches import Matches
from gramtune.ngrams.counting.rows import CountsByRow, Rows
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
    """The documents that training sets are drawn from, and what all fits on them share."""

    corpus: Corpus
    task: Task
    index: TextIndex
    seed: int

    @cached_property
    def counts_by_row(self) -> CountsByRow:
        """Kept here because transposing a large corpus takes as long as a fit, and predicting does not need it."""
        return CountsByRow(self.index.counts)

    def prepare(self) -> None:
        """Compute what all fits share, so that forked workers inherit it and do not each compute it again."""
        self.index.prepare()
        if self.index.transposed:
            _ = self.counts_by_row


@dataclass(frozen=True)
class TrainSet:
    """The documents of `pool` that the mask `rows` marks. `gold` spans the whole pool, but is read only at `rows`."""

    pool: TrainPool
    gold: Gold
    rows: Array
    row_weights: Array | float = 1.0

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
        return self.pool.counts_by_row.weighted(FeatureConfig.of(params), self.idf)
