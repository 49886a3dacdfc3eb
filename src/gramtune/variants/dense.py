"""What the `dense-*` and `pair-*` variants share: members that are linear in some of the dense inputs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs
from gramtune.encoders.encoder import Encoder
from gramtune.encoders.pairs import learn_overlap
from gramtune.errors import InputError
from gramtune.member import PredictBatch, Terms
from gramtune.runtime.dense import RawInputs, Scaling
from gramtune.runtime.features import Ngram
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.schema import Data
from gramtune.studyfile.space import Choice, Parameter, Params, Space
from gramtune.variants.base import ExactMember, LinearModel, MemberArrays, MemberSpec, Memory, Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TextIndex, TrainSet
from gramtune.variants.member import Scores
from gramtune.variants.one_vs_rest import with_every_class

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
        scaling = Scaling(**{name: self.arrays[name] for name in Scaling._fields if name in self.arrays})
        return scaling.rows(batch.dense(self.variant.dense_inputs))


class DenseFitter:
    """Fits specs on one training set, with one solver for each set of columns. `rows` are the pool's, if scaled."""

    def __init__(self, variant: "DenseVariant", train: TrainSet, rows: Array | None = None, warm: bool = False) -> None:
        assert isinstance(train.pool.index, DenseIndex)
        self._variant = variant
        self._train = train
        self._index = train.pool.index
        self._rows = rows
        self._warm = warm
        self._solvers: dict[bytes, DenseSolver] = {}

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.fit(self._index.raw.take(self._train.rows))

    def scaled(self, mask: Array) -> Array:
        return self.scaling.rows(self._index.raw.take(mask)) if self._rows is None else self._rows[mask]

    def fit(self, spec: MemberSpec) -> MemberArrays:
        """The `classes`, and `weights` that are 0 for the columns which the spec does not read."""
        columns = self._variant.columns(self._index.inputs, spec.params)
        if (key := columns.tobytes()) not in self._solvers:
            rows = self.scaled(self._train.rows).compress(columns, axis=1)
            self._solvers[key] = self._variant.solver(rows, self._train, self._warm)
        fit = self._solvers[key](spec)
        weights = np.zeros((len(columns) + 1, fit.arrays["weights"].shape[1]))
        weights[np.append(columns, True)] = fit.arrays["weights"]
        return fit._replace(arrays=fit.arrays | {"weights": weights})


class DenseEvaluator(TrialEvaluator["DenseVariant"]):
    """Scales and decomposes each fold once."""

    def __init__(self, variant: "DenseVariant", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self.cheap = variant.numeric  # One decomposition gives ridge's weights for every `alpha`.
        self._folds: dict[int, tuple[DenseFitter, Array]] = {}

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        if fold not in self._folds:
            fitter = DenseFitter(self.variant, self.train_sets[fold], warm=True)
            self._folds[fold] = fitter, fitter.scaled(self.cv.data.folds == fold)
        fitter, validation = self._folds[fold]
        return self.variant.score_rows(validation, target, fitter.fit(MemberSpec(target, params)))


class DenseVariant(Variant):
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

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> DenseEvaluator:
        return DenseEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        fitter = DenseFitter(self, train)
        return [fit._replace(arrays=fit.arrays | fitter.scaling._asdict()) for fit in map(fitter.fit, specs)]

    def columns(self, inputs: DenseInputs, params: Params) -> Array:
        """The mask of the columns that it reads. In a blend, `inputs` may have more than its own."""
        return inputs.columns_of(params.get("layers", "all"))

    @abstractmethod
    def solver(self, rows: Array, train: TrainSet, warm: bool) -> DenseSolver:
        """Prepare to fit any spec on these rows of the training documents. If `warm`, a fit may use earlier ones."""

    def vectorizing(self, params: Params) -> None:
        return None

    def fit_linear(self, rows: Array, train: TrainSet, target: str, params: Params, slack: float = 1) -> LinearModel:
        arrays, _ = DenseFitter(self, train, rows).fit(MemberSpec(TuningTarget((target,)), params))
        weights = arrays["weights"]
        outputs = train.pool.task.score_columns(target)
        return with_every_class(weights[:-1], weights[-1], arrays["classes"][:, 0], outputs)

    def score_rows(self, rows: Array, target: TuningTarget, fit: MemberArrays) -> Scores:
        weights = fit.arrays["weights"]
        classes = fit.arrays["classes"]
        # Unlike BLAS, einsum rounds a row in the same way however many rows there are.
        values = np.einsum("ij,jk->ik", rows.astype(np.float64), weights[:-1]) + weights[-1]
        kind = ScoreKind.VALUES if self.numeric else ScoreKind.MARGINS
        return Scores(kind, values, dict(zip(target.targets, classes.T, strict=True)), fit.converged)

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        inputs = self.dense_inputs
        size = 4 * len(cv.corpus) * inputs.width
        texts = [text for corpus in cv.data.dataset.splits.values() for text in inputs.embedded_texts(corpus)]
        shared = 2.0 * size
        if any(encoder.seconds_for(texts) for encoder in inputs.encoders):  # Only uncached texts load an encoder.
            shared += _BYTES_OF_AN_ENCODER * len(inputs.encoders)
        return Memory(shared_bytes=shared, worker_bytes=(2 * cv.data.fold_count + 3) * size)


class PairVariant(DenseVariant):
    """It reads only how the two texts of a document relate, which is a few columns."""

    def configure(self, data: Data, tuning: Corpus, folder: Path, encoders: Sequence[Encoder]) -> Self:
        if not data.has_pairs:
            raise InputError(f"`{self.name}` needs exactly two `text` columns under [data], and no `document`.")
        return type(self)(replace(DenseInputs.learn(data, tuning, encoders), overlap=learn_overlap(tuning)))

    def columns(self, inputs: DenseInputs, params: Params) -> Array:
        return np.arange(inputs.width) >= inputs.width - inputs.relations

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        size = 1e3 * len(cv.corpus)
        return Memory(shared_bytes=size, worker_bytes=size)
