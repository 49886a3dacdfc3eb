"""The linear model that ships: a list of common n-grams and one matrix of weights, with no training text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from .arrays import Array, row_blocks
from .dense import DenseLayout, RawInputs, Scaling
from .labels import Labels, TuningTarget
from .lookup import PlainLookup
from .prediction import ScoreKind
from .steps import MemberOutput
from .subwords import PlainSubwordLookup, Subwords
from .vocabulary import Vocabulary

Layout = TypeVar("Layout", bound=DenseLayout, covariant=True)
_LARGEST_EXPONENT = 12  # Each output's values stay below 2¹², well within the range of float16.


class HalfWeights(NamedTuple):
    """Weights in the precision that a file stores, so that the model which is scored is the model that is saved.

    Attributes:
        values: (n-grams, outputs) numbers that float16 holds exactly, usually as float32.
        exponents: (outputs,) the power of two that each output's values are multiplied by.
    """

    values: Array
    exponents: Array

    @classmethod
    def of(cls, weights: Array) -> "HalfWeights":
        """Round (n-grams, outputs) weights. They may take hundreds of megabytes, so no further copy is made."""
        largest = np.maximum(weights.max(axis=0, initial=0), -weights.min(axis=0, initial=0))
        exponents = np.frexp(largest)[1] - _LARGEST_EXPONENT
        values = np.empty(weights.shape, np.float32)
        for rows in row_blocks(weights):
            values[rows] = np.ldexp(weights[rows], -exponents).astype(np.float16)
        return cls(values, exponents)

    def at(self, columns: Array) -> Array:
        """(columns, outputs) the float64 weights of some n-grams."""
        weights = self.values[columns].astype(float)
        return np.asarray(np.ldexp(weights, self.exponents, out=weights))


class DensePart(NamedTuple, Generic[Layout]):
    """(width, outputs) `weights` on the scaled embeddings, side columns and relations within a pair."""

    inputs: Layout
    scaling: Scaling
    weights: Array

    def trimmed(self) -> "DensePart[Layout]":
        """This part as a file stores it: in float32, and without the relations of a pair if they have no weight."""
        relations = self.inputs.relations
        if not relations or self.weights[-relations:].any():
            return DensePart(self.inputs, self.scaling, self.weights.astype(np.float32))
        scaling = self.scaling._replace(
            column_means=self.scaling.column_means[:-relations],
            column_scales=self.scaling.column_scales[:-relations],
        )
        return DensePart(replace(self.inputs, overlap=None), scaling, self.weights[:-relations].astype(np.float32))

    def rows(self, raw: RawInputs) -> Array:
        return self.scaling.rows(raw).astype(np.float64)


class SubwordPart(NamedTuple):
    """What is left of a linear model of word vectors: (subwords, outputs) `weights`, and (subwords,) `root_idf`."""

    subwords: Subwords
    root_idf: Array
    weights: HalfWeights


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """A linear model of tf-idf rows, and of any subwords and dense inputs.

    Attributes:
        target: each of its targets takes `labels.score_columns` of the outputs, in this order.
        idf: (n-grams,).
        intercepts: (outputs,).
    """

    labels: Labels
    target: TuningTarget
    vocabulary: Vocabulary
    idf: Array
    weights: HalfWeights
    intercepts: Array
    dense: DensePart[DenseLayout] | None
    subword_part: SubwordPart | None = None

    @cached_property
    def output_slices(self) -> dict[str, slice]:
        """The outputs that belong to each target."""
        slices = {}
        start = 0
        for name in self.target.targets:
            slices[name] = slice(start, start + self.labels.score_columns(name))
            start = slices[name].stop
        return slices

    def score(self, texts: Sequence[str], raw: RawInputs | None) -> MemberOutput:
        """The output for some documents. `raw` are their dense inputs, if the model has a dense part."""
        outputs = self._ngram_outputs(texts)
        outputs *= np.exp2(self.weights.exponents.astype(float))
        outputs += self.intercepts
        if self.subword_part:
            subword_outputs = self._subword_outputs(texts, self.subword_part)
            subword_outputs *= np.exp2(self.subword_part.weights.exponents.astype(float))
            outputs += subword_outputs
        if self.dense and raw:
            # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
            outputs += np.einsum("ij,jk->ik", self.dense.rows(raw), self.dense.weights)
        return linear_output(self.labels, {name: outputs[:, columns] for name, columns in self.output_slices.items()})

    def _ngram_outputs(self, texts: Sequence[str]) -> Array:
        """(texts, outputs) the tf-idf rows times `weights.values`. A subclass may use a faster lookup."""
        return self._plain_lookup.outputs(texts, self.idf, self.weights.values)

    @cached_property
    def _plain_lookup(self) -> PlainLookup:
        return PlainLookup(self.vocabulary)

    def _subword_outputs(self, texts: Sequence[str], part: SubwordPart) -> Array:
        """(texts, outputs) the weighted subwords times `part.weights.values`. A subclass may use a faster lookup."""
        return self._plain_subword_lookup.outputs(texts, part.root_idf, part.weights.values)

    @cached_property
    def _plain_subword_lookup(self) -> PlainSubwordLookup:
        assert self.subword_part
        return PlainSubwordLookup(self.subword_part.subwords)


def linear_output(labels: Labels, outputs: dict[str, Array]) -> MemberOutput:
    """The record of a linear model's (documents, columns) `outputs` for each target."""
    kind = ScoreKind.VALUES if labels.numeric else ScoreKind.MARGINS
    return MemberOutput(TuningTarget(tuple(outputs)), kind, labels, labels.prediction(outputs, {}))
