"""What `dense-svm` and `dense-ridge` share: members that are linear in embeddings, vectors and side columns."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs, RawInputs, Scaling
from gramtune.errors import InputError
from gramtune.ngrams.config import Ngram
from gramtune.studyfile.schema import Data
from gramtune.studyfile.space import Params, Space
from gramtune.tasks.base import TuningTarget
from gramtune.tasks.prediction import ScoreKind
from gramtune.variants.base import Cost, ExactMember, LinearModel, MemberArrays, MemberSpec, Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import PredictBatch, TextIndex, TrainSet
from gramtune.variants.member import Scores, Terms
from gramtune.variants.one_vs_rest import with_every_class

_NO_INPUTS = DenseInputs(None, 0, {})
_BYTES_OF_AN_ENCODER = 1e9


@dataclass(frozen=True, eq=False)
class DenseIndex(TextIndex):
    """The inputs of a pool's documents, embedded when first needed."""

    inputs: DenseInputs = field(kw_only=True)
    corpus: Corpus = field(kw_only=True)

    @cached_property
    def raw(self) -> RawInputs:
        return self.inputs.raw(self.corpus)

    def prepare(self) -> None:
        _ = self.raw


class DenseMember(ExactMember):
    """It holds a `Scaling`'s arrays, (width + 1, outputs) `weights` with intercepts last, and `OneVsRest.classes`."""

    variant: "DenseVariant"
    holds_training_data = False

    def check(self) -> None:
        if self.arrays["weights"].shape != (self.variant.dense_inputs.width + 1, len(self.arrays["classes"])):
            raise ValueError("the weights do not match the inputs")

    def scores(self, batch: PredictBatch) -> Scores:
        return self.variant.score_rows(self._rows(batch), self.target, MemberArrays(self.arrays, self.converged))

    def contributions(self, batch: PredictBatch) -> Terms:
        weights = self.arrays["weights"]
        names, totals = self.variant.dense_inputs.totals_by_input(self._rows(batch).T * weights[:-1])
        return Terms([Ngram("input", name) for name in names], totals, weights[-1], self.scores(batch).codes)

    def _rows(self, batch: PredictBatch) -> Array:
        scaling = Scaling(self.arrays["vector_mean"], self.arrays["column_means"], self.arrays["column_scales"])
        return scaling.rows(batch.dense(self.variant.dense_inputs))


class DenseVariant(Variant):
    """A linear model of the dense inputs. A subclass provides `fit_rows`."""

    member_type = DenseMember
    dense_inputs: DenseInputs

    def __init__(self, inputs: DenseInputs = _NO_INPUTS) -> None:
        self.dense_inputs = inputs

    def configure(self, data: Data, tuning: Corpus, folder: Path, cache: Path | None) -> Self:
        if not data.has_dense_inputs:
            raise InputError(f"`{self.name}` needs `embeddings`, `vectors` or `features` under [data]; add one.")
        return type(self)(DenseInputs.learn(data, tuning, folder, cache))

    def settings(self) -> dict[str, Any]:
        return self.dense_inputs.to_json()

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return type(self)(DenseInputs.from_json(settings))

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        return DenseIndex(inputs=self.dense_inputs, corpus=corpus)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        scaling, rows = scaled_rows(train)
        stored = dict(zip(("vector_mean", "column_means", "column_scales"), scaling, strict=True))
        return [fit._replace(arrays=fit.arrays | stored) for fit in self.fit_rows(rows[train.rows], train, specs)]

    @abstractmethod
    def fit_rows(self, rows: Array, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        """The `weights` and `classes` of each spec, given the scaled `rows` of the training documents."""

    def vectorizing(self, params: Params) -> None:
        return None

    def fit_linear(self, rows: Array, train: TrainSet, target: str, params: Params, slack: float = 1) -> LinearModel:
        ((arrays, _),) = self.fit_rows(rows[train.rows], train, [MemberSpec(TuningTarget((target,)), params)])
        weights, outputs = arrays["weights"], train.pool.task.score_columns(target)
        return with_every_class(weights[:-1], weights[-1], arrays["classes"][:, 0], outputs)

    def score_rows(self, rows: Array, target: TuningTarget, fit: MemberArrays) -> Scores:
        weights, classes = fit.arrays["weights"], fit.arrays["classes"]
        # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
        values = np.einsum("ij,jk->ik", rows.astype(np.float64), weights[:-1]) + weights[-1]
        kind = ScoreKind.VALUES if self.numeric else ScoreKind.MARGINS
        return Scores(kind, values, dict(zip(target.targets, classes.T, strict=True)), fit.converged)

    def cost_with_embedding(self, cv: CrossValidation, preparation: float, trial: float, fit: float) -> Cost:
        """The forecast, given the CPU seconds of all but the embedding."""
        encoder, size = self.dense_inputs.encoder, 4 * len(cv.corpus) * self.dense_inputs.width
        texts = (text for corpus in cv.data.dataset.splits.values() for text in corpus.texts)
        embedding = encoder.seconds_for(texts) if encoder else 0
        shared = 2 * size + (_BYTES_OF_AN_ENCODER if embedding else 0.0)
        return Cost(preparation, trial, fit, shared, (cv.data.fold_count + 3) * size, embedding)


def scaled_rows(train: TrainSet) -> tuple[Scaling, Array]:
    """The training part's scaling, and the rows of the whole pool under it."""
    assert isinstance(train.pool.index, DenseIndex)
    raw = train.pool.index.raw
    scaling = Scaling.fit(raw.take(train.rows))
    return scaling, scaling.rows(raw)
