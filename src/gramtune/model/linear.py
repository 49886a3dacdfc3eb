"""The member of a compact model: the runtime's linear model, with the compiled lookup, encoders and explanations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramtune.encoders.dense import DenseInputs
from gramtune.machine import cores
from gramtune.member import NO_CLASS, Member, OutputCodes, PredictBatch, Terms
from gramtune.ngrams.fixed.lookup import NgramLookup
from gramtune.ngrams.fixed.subwords import SubwordLookup
from gramtune.ngrams.words import weigh
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Ngram
from gramtune.runtime.linear import DensePart, LinearScorer, SubwordPart
from gramtune.runtime.steps import MemberOutput
from gramtune.runtime.texts import blanked
from gramtune.tasks.base import Task

_CHARACTERS_WORTH_THREADS = 300_000
_OUTPUTS_RANKED_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class LinearMember(LinearScorer, Member):
    """A `LinearScorer` as a member of an ensemble. Its `labels` are a whole task."""

    holds_training_data = False

    labels: Task
    dense: DensePart[DenseInputs] | None

    @property
    def task(self) -> Task:  # type: ignore[override]
        return self.labels

    @cached_property
    def lookup(self) -> NgramLookup:
        return NgramLookup(self.vocabulary)

    @cached_property
    def subword_lookup(self) -> SubwordLookup:
        assert self.subword_part
        return SubwordLookup(self.subword_part.subwords)

    @property
    def title(self) -> str:
        return "a regressor" if self.task.numeric else "a classifier"

    @property
    def stop_words(self) -> Sequence[str] | None:
        config = self.vocabulary.config
        if config.tokens == "sklearn" and not (self.dense or self.subword_part):
            return config.stop_words
        return None

    @property
    def dense_inputs(self) -> DenseInputs | None:
        return self.dense.inputs if self.dense else None

    def output(self, batch: PredictBatch) -> MemberOutput:
        raw = batch.dense(self.dense.inputs) if self.dense else None
        return self.score(blanked(batch.corpus.texts, batch.unfamiliar), raw)

    def contributions(self, batch: PredictBatch) -> Terms:
        texts = blanked(batch.corpus.texts, batch.unfamiliar)
        row = weigh(self.lookup.term_frequencies(texts), self.idf, self.vocabulary.config.norm)
        ngrams = [self.vocabulary.ngram(column) for column in row.indices]
        terms = row.data[:, None] * self.weights.at(row.indices)
        if self.subword_part:
            subwords, root_idf, weights = self.subword_part
            row = weigh(self.subword_lookup.term_frequencies(texts), root_idf, "l2")
            ngrams += [subwords.ngram(column) for column in row.indices]
            terms = np.vstack([terms, row.data[:, None] * weights.at(row.indices)])
        if self.dense:
            dense_row = self.dense.rows(batch.dense(self.dense.inputs))
            names, totals = self.dense.inputs.totals_by_input(dense_row.T * self.dense.weights)
            ngrams += [Ngram("input", name) for name in names]
            terms = np.vstack([terms, totals])
        return Terms(ngrams, terms, self.intercepts, self._output_codes())

    def strongest(self, top_n: int) -> Terms | None:
        from gramtune.ngrams.counting.matches import extreme_rows  # Predicting needs nothing of the counting engine.

        if not len(self.vocabulary):
            return None
        # Ranking takes three times the memory of the weights that are ranked, so it goes through them in parts.
        columns = np.zeros(0, np.int64)
        for first in range(0, len(self.intercepts), _OUTPUTS_RANKED_AT_ONCE):
            weights = self.weights.values[:, first : first + _OUTPUTS_RANKED_AT_ONCE]
            columns = np.union1d(columns, extreme_rows(weights, top_n))
        ngrams = [self.vocabulary.ngram(column) for column in columns.tolist()]
        return Terms(ngrams, self.weights.at(columns), self.intercepts, self._output_codes())

    def _ngram_outputs(self, texts: Sequence[str]) -> Array:
        return self.lookup.outputs(texts, self.idf, self.weights.values, _threads_for(texts))

    def _subword_outputs(self, texts: Sequence[str], part: SubwordPart) -> Array:
        return self.subword_lookup.outputs(texts, part.root_idf, part.weights.values, _threads_for(texts))

    def _output_codes(self) -> OutputCodes:
        codes = {}
        for name, outputs in self.output_slices.items():
            codes[name] = np.full(len(self.intercepts), NO_CLASS)
            codes[name][outputs] = np.arange(self.task.score_columns(name))
        return codes


def _threads_for(texts: Sequence[str]) -> int:
    return cores() if sum(map(len, texts)) > _CHARACTERS_WORTH_THREADS else 1
