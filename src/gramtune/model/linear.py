"""The member of a compact model: a list of common n-grams and one matrix of weights, with no training text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.encoders.dense import DenseInputs, Scaling
from gramtune.machine import cores
from gramtune.ngrams.counting.matches import extreme_rows
from gramtune.ngrams.fixed.lookup import NgramLookup
from gramtune.ngrams.words import weigh
from gramtune.runtime.features import Ngram
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.runtime.steps import MemberOutput
from gramtune.runtime.vocabulary import Vocabulary
from gramtune.tasks.base import Task
from gramtune.variants.inputs import PredictBatch
from gramtune.variants.member import NO_CLASS, Member, OutputCodes, Terms

_CHARACTERS_WORTH_THREADS = 300_000


class HalfWeights(NamedTuple):
    """Weights in the precision that a file stores, so that the model which is scored is the one that is saved.

    Attributes:
        values: (n-grams, outputs) float32 that float16 holds exactly.
        exponents: (outputs,) the power of two that each output's values are multiplied by.
    """

    values: Array
    exponents: Array

    @classmethod
    def of(cls, weights: Array) -> "HalfWeights":
        exponents = np.frexp(np.abs(weights).max(axis=0, initial=0))[1] - 12
        return cls(np.ldexp(weights, -exponents).astype(np.float16).astype(np.float32, order="C"), exponents)

    def at(self, columns: Array) -> Array:
        return np.asarray(np.ldexp(self.values[columns].astype(float), self.exponents))


class DensePart(NamedTuple):
    """(width, outputs) `weights` on the scaled embeddings and side columns."""

    inputs: DenseInputs
    scaling: Scaling
    weights: Array

    def trimmed(self) -> "DensePart":
        """Without the relations of a pair if they have no weight, and with weights that a file stores in float32."""
        inputs, scaling, weights = self
        if (unused := inputs.relations) and not weights[-unused:].any():
            inputs = replace(inputs, overlap=None)
            means = scaling.column_means[:-unused]
            scales = scaling.column_scales[:-unused]
            weights = weights[:-unused]
            scaling = scaling._replace(column_means=means, column_scales=scales)
        return DensePart(inputs, scaling, weights.astype(np.float32))

    def rows(self, batch: PredictBatch) -> Array:
        return self.scaling.rows(batch.dense(self.inputs)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class LinearMember(Member):
    """Each target takes `task.score_columns` of the outputs, in the order of `target`."""

    holds_training_data = False

    task: Task
    target: TuningTarget
    vocabulary: Vocabulary
    idf: Array
    weights: HalfWeights
    intercepts: Array
    dense: DensePart | None

    @cached_property
    def lookup(self) -> NgramLookup:
        return NgramLookup(self.vocabulary)

    @cached_property
    def output_slices(self) -> dict[str, slice]:
        ends = np.cumsum([self.task.score_columns(name) for name in self.target.targets]).tolist()
        return dict(zip(self.target.targets, map(slice, [0, *ends], ends), strict=True))

    @property
    def title(self) -> str:
        return "a regressor" if self.task.numeric else "a classifier"

    @property
    def stop_words(self) -> Sequence[str] | None:
        vectorizing = self.vocabulary.config
        return vectorizing.stop_words if vectorizing.tokens == "sklearn" and not self.dense else None

    @property
    def dense_inputs(self) -> DenseInputs | None:
        return self.dense.inputs if self.dense else None

    def output(self, batch: PredictBatch) -> MemberOutput:
        texts = batch.corpus.texts
        vectorizing = self.vocabulary.config
        threads = cores() if sum(map(len, texts)) > _CHARACTERS_WORTH_THREADS else 1
        lookup = self.lookup
        weights = self.weights.values
        outputs = lookup.outputs(texts, self.idf, weights, vectorizing.sublinear_tf, vectorizing.norm, threads)
        outputs *= np.exp2(self.weights.exponents.astype(float))
        outputs += self.intercepts
        if self.dense:
            outputs += np.einsum("ij,jk->ik", self.dense.rows(batch), self.dense.weights)
        return linear_output(self.task, {name: outputs[:, columns] for name, columns in self.output_slices.items()})

    def contributions(self, batch: PredictBatch) -> Terms:
        row = weigh(self.lookup.term_frequencies(batch.corpus.texts), self.idf, self.vocabulary.config.norm)
        ngrams = list(map(self.vocabulary.ngram, row.indices))
        terms = row.data[:, None] * self.weights.at(row.indices)
        if self.dense:
            names, totals = self.dense.inputs.totals_by_input(self.dense.rows(batch).T * self.dense.weights)
            ngrams = ngrams + [Ngram("input", name) for name in names]
            terms = np.vstack([terms, totals])
        return Terms(ngrams, terms, self.intercepts, self._codes)

    def strongest(self, top_n: int) -> Terms | None:
        columns = extreme_rows(self.weights.values, top_n)
        ngrams = list(map(self.vocabulary.ngram, columns.tolist()))
        return Terms(ngrams, self.weights.at(columns), self.intercepts, self._codes) if ngrams else None

    @property
    def _codes(self) -> OutputCodes:
        codes = {name: np.full(len(self.intercepts), NO_CLASS) for name in self.target.targets}
        for name, columns in self.output_slices.items():
            codes[name][columns] = np.arange(self.task.score_columns(name))
        return codes


def linear_output(task: Task, outputs: dict[str, Array]) -> MemberOutput:
    """The record of a linear model's (documents, columns) `outputs` for each target."""
    kind = ScoreKind.VALUES if task.numeric else ScoreKind.MARGINS
    return MemberOutput(TuningTarget(tuple(outputs)), kind, task, task.prediction(outputs, {}))
