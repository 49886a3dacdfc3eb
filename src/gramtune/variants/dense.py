"""What the `dense-*` and `pair-*` variants share: members that are linear in some of the dense inputs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs
from gramtune.encoders.encoder import Encoder
from gramtune.encoders.pairs import learn_overlap
from gramtune.member import PredictBatch, Terms
from gramtune.runtime.arrays import Array
from gramtune.runtime.dense import RawInputs, Scaling
from gramtune.runtime.errors import InputError
from gramtune.runtime.features import Ngram
from gramtune.studyfile.schema import Data
from gramtune.studyfile.space import Choice, Parameter, Params, Space
from gramtune.variants.base import ExactMember, MemberArrays, MemberSpec, Memory
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TextIndex, TrainSet
from gramtune.variants.linear import LinearFit, LinearModel, LinearVariant, Problem
from gramtune.variants.member import Scores

LAYERS = Parameter(Choice(("all", "inner", "last")), allowed=("all", "inner", "last"))
_NO_INPUTS = DenseInputs()
_BYTES_OF_AN_ENCODER = 1e9
DenseSolver = Callable[[MemberSpec], MemberArrays]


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


def dense_index(train: TrainSet) -> DenseIndex:
    assert isinstance(train.pool.index, DenseIndex)
    return train.pool.index


def scaling_of(train: TrainSet) -> Scaling:
    """The means and scales of the training documents' inputs."""
    if Scaling not in train.memo:
        train.memo[Scaling] = Scaling.fit(dense_index(train).raw.take(train.rows))
    scaling: Scaling = train.memo[Scaling]
    return scaling


class DenseMember(ExactMember):
    """An exact dense model.

    It holds the arrays of a `Scaling`, the `classes` of its fit, and (width + 1, outputs) `weights`, intercepts last.
    """

    variant: "DenseVariant"
    holds_training_data = False

    def check(self) -> None:
        if self.arrays["weights"].shape != (self.variant.dense_inputs.width + 1, len(self.arrays["classes"])):
            raise ValueError("the weights do not match the inputs")

    def scores(self, batch: PredictBatch) -> Scores:
        weights = self.arrays["weights"]
        # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
        outputs = np.einsum("ij,jk->ik", self._rows(batch).astype(np.float64), weights[:-1]) + weights[-1]
        return self.variant.scores(self.target, outputs, self.arrays["classes"], self.converged)

    def contributions(self, batch: PredictBatch) -> Terms:
        weights = self.arrays["weights"]
        names, totals = self.variant.dense_inputs.totals_by_input(self._rows(batch).T * weights[:-1])
        return Terms([Ngram("input", name) for name in names], totals, weights[-1], self.scores(batch).codes)

    def _rows(self, batch: PredictBatch) -> Array:
        scaling = Scaling(**{name: self.arrays[name] for name in Scaling._fields if name in self.arrays})
        return scaling.rows(batch.dense(self.variant.dense_inputs))


class DenseVariant(LinearVariant):
    """A linear model of the dense inputs. A subclass provides the `solver`."""

    member_type = DenseMember
    dense_inputs: DenseInputs

    def __init__(self, inputs: DenseInputs = _NO_INPUTS) -> None:
        self.dense_inputs = inputs
        if inputs is not _NO_INPUTS and all(len(widths) == 1 for widths in inputs.widths):
            self.parameters = {name: parameter for name, parameter in self.parameters.items() if name != "layers"}

    def configure(self, data: Data, tuning: Corpus, folder: Path, encoders: Sequence[Encoder]) -> Self:
        if not data.has_dense_inputs:
            raise InputError(f"`{self.name}` needs `embeddings`, `vectors` or `features` under [data]; add one.")
        return type(self)(DenseInputs.learn(data, tuning, encoders))

    def settings(self) -> dict[str, Any]:
        return self.dense_inputs.to_json()

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return type(self)(DenseInputs.from_json(settings))

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        return DenseIndex(inputs=self.dense_inputs, corpus=corpus)

    def exact_rows(self, train: TrainSet, params: Params) -> Array:
        if "scaled rows" not in train.memo:
            train.memo["scaled rows"] = scaling_of(train).rows(dense_index(train).raw)
        return np.asarray(train.memo["scaled rows"])

    def feature_arrays(self, train: TrainSet, params: Params) -> dict[str, Array]:
        return scaling_of(train)._asdict()

    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        """The weights are 0 for the columns that the spec does not read."""
        train = problem.train
        is_read = self.columns(dense_index(train).inputs, spec.params)
        key = (type(self), problem.warm, is_read.tobytes())
        if key not in train.memo:
            train.memo[key] = self.solver(problem.rows[train.rows].compress(is_read, axis=1), train, problem.warm)
        arrays, converged = train.memo[key](spec)
        weights = np.zeros((len(is_read) + 1, arrays["weights"].shape[1]))
        weights[np.append(is_read, True)] = arrays["weights"]
        model = LinearModel(weights[:-1], weights[-1])
        outputs = problem.rows[problem.scored] @ model.weights + model.intercepts
        return LinearFit(outputs, arrays["classes"], converged, arrays | {"weights": weights}, lambda: model)

    def columns(self, inputs: DenseInputs, params: Params) -> Array:
        """The mask of the columns that a trial reads. In a blend, `inputs` may have more than the variant's own."""
        return inputs.columns_of(params.get("layers", "all"))

    @abstractmethod
    def solver(self, rows: Array, train: TrainSet, warm: bool) -> DenseSolver:
        """Prepare to fit any spec on these rows of the training documents. If `warm`, a fit may use earlier ones."""

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        inputs = self.dense_inputs
        size = 4 * len(cv.corpus) * inputs.width
        texts = [text for corpus in cv.data.dataset.splits.values() for text in inputs.embedded_texts(corpus)]
        shared = 2.0 * size
        if any(encoder.seconds_for(texts) for encoder in inputs.encoders):  # Only uncached texts load an encoder.
            shared += _BYTES_OF_AN_ENCODER * len(inputs.encoders)
        return Memory(shared_bytes=shared, worker_bytes=(3 * cv.data.fold_count + 3) * size)


class PairVariant(DenseVariant):
    """A variant that reads only how the two texts of a document relate, which is a few columns."""

    def configure(self, data: Data, tuning: Corpus, folder: Path, encoders: Sequence[Encoder]) -> Self:
        if not data.has_pairs:
            raise InputError(f"`{self.name}` needs exactly two `text` columns under [data], and no `document`.")
        return type(self)(replace(DenseInputs.learn(data, tuning, encoders), overlap=learn_overlap(tuning)))

    def columns(self, inputs: DenseInputs, params: Params) -> Array:
        return np.arange(inputs.width) >= inputs.width - inputs.relations

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        size = 1e3 * len(cv.corpus)
        return Memory(shared_bytes=size, worker_bytes=size)
