"""Choosing one set of n-grams, and refitting a result's members on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.encoders.dense import DenseInputs, RawInputs, Scaling
from gramtune.ngrams.counting.counts import smooth_idf
from gramtune.ngrams.fixed.vocabulary import Vectorizing, Vocabulary
from gramtune.ngrams.words import Matrix, weigh
from gramtune.studyfile.space import Params
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import LinearModel, Variant
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet

_CANDIDATES_PER_NGRAM = 8
_FEWEST_CANDIDATES = 400_000


class LinearMember(NamedTuple):
    """A trial to refit, for one target."""

    variant: Variant
    target: str
    params: Params


class Refit(NamedTuple):
    """The members as fitted on one training set.

    Attributes:
        columns: the indices of the candidate n-grams that were kept.
        models: one for each member, on those columns or on the dense inputs.
        held_out: each member's (documents, outputs) outputs for the documents outside the training part.
    """

    columns: Array
    idf: Array
    scaling: Scaling | None
    models: list[LinearModel]
    held_out: list[Array]


@dataclass(frozen=True)
class Pruner:
    """What the refits of all training parts share. `members` come heaviest first.

    Attributes:
        frequencies: (documents, candidates) the term frequencies.
        distinct: the mask of the documents that repeat no earlier one.
    """

    pool: TrainPool
    members: Sequence[LinearMember]
    candidates: Vocabulary
    frequencies: Matrix
    distinct: Array
    dense: RawInputs | None
    max_ngrams: int
    min_texts: int

    @classmethod
    def prepare(
        cls, data: StudyData, seed: int, members: Sequence[LinearMember], inputs: DenseInputs | None,
        max_ngrams: int, min_texts: int,
    ) -> "Pruner":  # fmt: skip
        corpus, texts, distinct = data.tuning, data.tuning.texts, distinct_mask(data.tuning.texts)
        most = max(_CANDIDATES_PER_NGRAM * max_ngrams, _FEWEST_CANDIDATES)
        candidates = Vocabulary(Vectorizing(0, 0, "none", "whitespace"), [], [])
        if vectorizing := _shared_vectorizing(members):
            training = distinct & (np.arange(len(corpus)) < len(data.final_training))
            candidates = Vocabulary.learn(corpus.take(training).texts, vectorizing, min_texts, most)
        pool, dense = TrainPool(corpus, data.task, TextIndex(), seed), inputs.raw(corpus) if inputs else None
        return cls(
            pool, members, candidates, candidates.term_frequencies(texts), distinct, dense, max_ngrams, min_texts
        )

    def refit(self, rows: Array) -> Refit:
        """Choose the n-grams and fit the members on the documents that the mask `rows` marks, and on no others."""
        train = TrainSet(self.pool, self.pool.task.gold(self.pool.corpus), rows)
        columns = np.flatnonzero(self._document_frequencies(rows & self.distinct) >= self.min_texts)
        if len(columns) > self.max_ngrams:
            columns = np.sort(columns[np.argsort(-self._importances(train, columns), kind="stable")[: self.max_ngrams]])
        idf, sparse = self._tfidf(rows, columns)
        scaling = Scaling.fit(self.dense.take(rows)) if self.dense else None
        dense = scaling.rows(self.dense) if scaling and self.dense else None

        models, held_out = [], []
        for variant, target, params in self.members:
            matrix: Matrix = dense if variant.reads_side_inputs else sparse
            models.append(model := variant.fit_linear(matrix, train, target, params))
            held_out.append(matrix[~rows] @ model.weights + model.intercepts)
        return Refit(columns, idf, scaling, models, held_out)

    def _importances(self, train: TrainSet, columns: Array) -> Array:
        """How much each column moves the outputs of each variant's heaviest member: weight × √(document frequency).

        Every output gets the same total, so that a rare class keeps its n-grams too.
        """
        _, matrix = self._tfidf(train.rows, columns)
        frequencies, importances = self._document_frequencies(train.rows)[columns], np.zeros(len(columns))
        heaviest = {(member.variant.name, member.target): member for member in reversed(self.members)}
        for variant, target, params in heaviest.values():
            if not variant.reads_side_inputs:
                squares = variant.fit_linear(matrix, train, target, params).weights ** 2
                totals = frequencies @ squares
                importances += frequencies * (squares @ (1 / np.where(totals > 0, totals, 1))) / len(totals)
        return importances

    def _document_frequencies(self, rows: Array) -> Array:
        return np.bincount(self.frequencies[rows].indices, minlength=len(self.candidates))

    def _tfidf(self, rows: Array, columns: Array) -> tuple[Array, Matrix]:
        """The idf of the training `rows`, and all documents' rows under it."""
        vectorizing, idf = self.candidates.vectorizing, np.ones(len(columns))
        if vectorizing.use_idf:
            idf = smooth_idf(self._document_frequencies(rows)[columns], int(rows.sum()))
        return idf, weigh(self.frequencies[:, columns], idf, vectorizing.norm)


def distinct_mask(texts: Sequence[str]) -> Array:
    """Marks the first copy of each text. Texts that differ only in case or spacing are copies."""
    first_copies = {" ".join(texts[row].lower().split()): row for row in reversed(range(len(texts)))}
    return np.isin(np.arange(len(texts)), list(first_copies.values()))


def _shared_vectorizing(members: Sequence[LinearMember]) -> Vectorizing | None:
    """The settings of the heaviest member with characters (else with words), at the highest orders of any member."""
    wanted = [vectorizing for variant, _, params in members if (vectorizing := variant.vectorizing(params))]
    if not wanted:
        return None
    return max(wanted, key=lambda vectorizing: vectorizing.char_ngrams > 0)._replace(
        char_ngrams=max(vectorizing.char_ngrams for vectorizing in wanted),
        word_ngrams=max(vectorizing.word_ngrams for vectorizing in wanted),
    )
