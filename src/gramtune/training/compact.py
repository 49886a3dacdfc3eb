"""Fitting trials of linear variants on one shared list of common n-grams, so that their weights simply add up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.encoders.dense import DenseInputs
from gramtune.errors import InputError
from gramtune.model.linear import LinearMember
from gramtune.ngrams.fixed.learning import learn_vocabulary
from gramtune.ngrams.fixed.lookup import NgramLookup
from gramtune.ngrams.words import Matrix, weigh
from gramtune.processes import map_in_pool
from gramtune.runtime.calibration import Calibration
from gramtune.runtime.dense import Scaling
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.linear import DensePart, HalfWeights, linear_output
from gramtune.runtime.steps import MemberOutput
from gramtune.runtime.tfidf import smooth_idf
from gramtune.runtime.vocabulary import Vocabulary
from gramtune.studyfile.space import Params
from gramtune.tasks.base import Task
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import HasLinearForm, LinearModel
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.dense import DenseIndex
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet

_MOST_NGRAMS = 50_000  # Out of fold, twice as many gained under 0.002.
_MOST_WEIGHTS = 4_000_000  # At two bytes each, they keep the file under 10 MB.
# In few texts, the longer character n-grams that three of them share only repeat the commonest words.
_FEW_TEXTS = 100
_HIGHEST_ORDER_OF_FEW = 4
# Ranking n-grams and weighing models need less precision than the weights that ship.
_SLACK_TO_RANK = 300
_SLACK_OUT_OF_FOLD = 30
_COMMON_PER_KEPT = 8
_FEWEST_COMMON = 400_000


@dataclass(frozen=True)
class NgramLimits:
    """By default, `max_ngrams` is what keeps the file small."""

    max_ngrams: int | None = None
    min_texts: int = 3

    def __post_init__(self) -> None:
        if self.min_texts < 1 or (self.max_ngrams is not None and self.max_ngrams < 1):
            raise InputError("`max_ngrams` and `min_texts` must be at least 1.")


class LinearSpec(NamedTuple):
    """A trial's parameters, to fit for one target."""

    variant: HasLinearForm
    target: str
    params: Params


@dataclass(frozen=True)
class CompactFit:
    """The features of one training set, and a model on them for each of the `specs`."""

    task: Task
    vocabulary: Vocabulary
    idf: Array
    dense: tuple[DenseInputs, Scaling] | None
    specs: Sequence[LinearSpec]
    models: Sequence[LinearModel]

    def member(self, weights: Sequence[float] | Array, calibrations: Mapping[str, Calibration]) -> LinearMember:
        """The models' weighted sum. Calibration is linear too, so any that is given becomes part of the weights."""
        sparse = {}
        dense = {}
        intercepts = {}
        for spec, model, weight in zip(self.specs, self.models, weights, strict=True):
            if not weight:
                continue
            if (name := spec.target) not in intercepts:
                intercepts[name] = np.zeros(outputs := len(model.intercepts))
                sparse[name] = np.zeros((len(self.idf), outputs))
                dense[name] = np.zeros((self.dense[0].width if self.dense else 0, outputs))
            (dense if spec.variant.dense_inputs else sparse)[name] += weight * model.weights
            intercepts[name] += weight * model.intercepts
        for name, (matrix, offsets) in calibrations.items():
            sparse[name] = sparse[name] @ matrix
            dense[name] = dense[name] @ matrix
            intercepts[name] = intercepts[name] @ matrix + offsets
        names = [name for name in dict.fromkeys([*self.task.targets, *intercepts]) if name in intercepts]
        ngram_weights, dense_weights, all_intercepts = (
            np.hstack([table[name] for name in names]) for table in (sparse, dense, intercepts)
        )
        dense_part = DensePart(*self.dense, dense_weights).trimmed() if self.dense and dense_weights.any() else None
        target = TuningTarget(tuple(names))
        half_weights = HalfWeights.of(ngram_weights)
        return LinearMember(self.task, target, self.vocabulary, self.idf, half_weights, all_intercepts, dense_part)


class CompactFitter:
    """Each fit chooses its n-grams from its own training documents, so its outputs for the others are honest.

    Args:
        specs: all that may be fitted. The first of each variant and target is its best.
    """

    def __init__(self, cv: CrossValidation, specs: Sequence[LinearSpec], limits: NgramLimits, workers: int) -> None:
        self.task = cv.task
        self._data = cv.data
        self._workers = workers
        self._min_texts = limits.min_texts
        self._cv = cv
        self._specs = specs
        self._limits = limits
        self._best = list({(spec.variant, spec.target): spec for spec in reversed(specs)}.values())[::-1]
        outputs = sum(map(cv.task.score_columns, {spec.target for spec in specs}))
        self._max_ngrams = limits.max_ngrams or min(_MOST_NGRAMS, _MOST_WEIGHTS // outputs)
        self._gold = cv.task.gold(cv.corpus)

        self._is_first_copy = cv.corpus.first_copies == np.arange(len(cv.corpus))
        distinct = cv.corpus.take(np.flatnonzero(self._is_first_copy[: len(cv.data.final_training)]))
        self._common = Vocabulary(FeatureConfig(0, 0, "none"), [], [])
        if vectorizing := _shared_vectorizing(specs):
            if len(distinct) < _FEW_TEXTS:
                vectorizing = vectorizing._replace(char_ngrams=min(vectorizing.char_ngrams, _HIGHEST_ORDER_OF_FEW))
            most = max(_COMMON_PER_KEPT * self._max_ngrams, _FEWEST_COMMON)
            self._common = learn_vocabulary(distinct.texts, vectorizing, limits.min_texts, most)
        self._frequencies = NgramLookup(self._common).term_frequencies(cv.corpus.texts)
        index = TextIndex()
        if all_inputs := [spec.variant.dense_inputs for spec in specs if spec.variant.dense_inputs]:
            widest = max(all_inputs, key=lambda inputs: inputs.width)
            index = DenseIndex(inputs=widest.without_rare_values(distinct, limits.min_texts), corpus=cv.corpus)
        self._pool = TrainPool(cv.corpus, cv.task, index, cv.seed)
        self._pool.prepare()

    def out_of_fold(self, specs: Sequence[LinearSpec]) -> list[MemberOutput]:
        """For each spec, every validated document's output from the model that was fitted without its fold."""
        data = self._data
        # The scores on dev are reported as those of the model that ships, so they need its precision.
        slack = 1 if data.on_dev else _SLACK_OUT_OF_FOLD
        calls = [(*masks, slack) for masks in zip(data.train_masks, data.fold_masks, strict=True)]
        with ProgressBar("Out-of-fold scores on the common n-grams", len(calls)) as bar:
            by_fold = map_in_pool(_score_fold, (self, specs), calls, self._workers, lambda _: bar.advance())
        return [
            linear_output(data.task, {spec.target: np.concatenate(folds)[data.validated_order]})
            for spec, folds in zip(specs, zip(*by_fold, strict=True), strict=True)
        ]

    def fit(self, specs: Sequence[LinearSpec], training: Corpus) -> CompactFit:
        """Fit on the first tuning documents, or count the n-grams of other ones anew."""
        if training.guessed is not None and training is not self._pool.corpus:
            cv = replace(self._cv, data=StudyData(Dataset(training), self.task, np.zeros(len(training), np.int64)))
            return CompactFitter(cv, self._specs, self._limits, self._workers).fit(specs, training)
        with ProgressBar("Fitting the model", 1):
            features = self.features(np.arange(len(self._pool.corpus)) < len(training))
            models = map_in_pool(_Features.fit, features, [(spec,) for spec in specs], self._workers, lambda _: None)
        index = self._pool.index
        dense = (index.inputs, features.scaling) if isinstance(index, DenseIndex) and features.scaling else None
        return CompactFit(self.task, self._common.take(features.columns), features.idf, dense, specs, models)

    def features(self, rows: Array) -> "_Features":
        """Choose the n-grams and the scales by the documents that the mask `rows` marks, and by no others."""
        train = TrainSet(self._pool, self._gold, rows, self._pool.corpus.copy_weights)
        frequencies = np.bincount(self._frequencies[rows & self._is_first_copy].indices, minlength=len(self._common))
        columns = np.flatnonzero(frequencies >= self._min_texts)
        if len(columns) > self._max_ngrams:
            importances = self._importances(self._weighted(train, columns, frequencies), frequencies[columns])
            columns = np.sort(columns[np.argsort(-importances, kind="stable")[: self._max_ngrams]])
        features = self._weighted(train, columns, frequencies)
        if not isinstance(index := self._pool.index, DenseIndex):
            return features
        scaling = Scaling.fit(index.raw.take(rows))
        return features._replace(scaling=scaling, dense_rows=scaling.rows(index.raw))

    def _weighted(self, train: TrainSet, columns: Array, frequencies: Array) -> "_Features":
        vectorizing = self._common.config
        texts = int((train.rows & self._is_first_copy).sum())
        idf = smooth_idf(frequencies[columns], texts) if vectorizing.use_idf else np.ones(len(columns))
        rows = weigh(self._frequencies[:, columns], idf.astype(np.float32), vectorizing.norm)
        return _Features(train, columns, idf, rows)

    def _importances(self, features: "_Features", frequencies: Array) -> Array:
        """How much each column moves the outputs of each variant's best trial: weight × √(document frequency).

        Every output gets the same total, so that a rare class keeps its n-grams too.
        """
        importances = np.zeros(len(frequencies))
        for spec in self._best:
            if not spec.variant.dense_inputs:
                squares = features.fit(spec, _SLACK_TO_RANK).weights ** 2
                totals = frequencies @ squares
                importances += frequencies * (squares @ (1 / np.where(totals > 0, totals, 1))) / len(totals)
        return importances


class _Features(NamedTuple):
    """The rows of all tuning documents, under what was learnt from `train`. `columns` index the common n-grams."""

    train: TrainSet
    columns: Array
    idf: Array
    ngram_rows: Matrix
    scaling: Scaling | None = None
    dense_rows: Array | None = None

    def rows(self, spec: LinearSpec) -> Matrix:
        return self.dense_rows if spec.variant.dense_inputs else self.ngram_rows

    def fit(self, spec: LinearSpec, slack: float = 1) -> LinearModel:
        """A classifier's scores are centred, since with few rows its intercepts are mostly noise of its own."""
        rows = self.rows(spec)
        train = self.train
        model = spec.variant.fit_linear(rows, train, spec.target, spec.params, slack)
        if train.pool.task.numeric:
            return model
        seen = model.weights.any(axis=0)
        # The calibration expects the classes' shares of the labelled rows, which guessed rows need not have.
        guessed = train.pool.corpus.guessed
        weights = train.sample_weight if guessed is None else train.sample_weight * ~guessed
        centres = (weights / weights.sum()).astype(rows.dtype) @ rows @ model.weights
        return model._replace(intercepts=np.where(seen, -centres, model.intercepts))


def _score_fold(
    shared: tuple[CompactFitter, Sequence[LinearSpec]], training: Array, held_out: Array, slack: float
) -> list[Array]:
    fitter, specs = shared
    features = fitter.features(training)
    models = ((spec, features.fit(spec, slack)) for spec in specs)
    return [features.rows(spec)[held_out] @ weights + intercepts for spec, (weights, intercepts) in models]


def _shared_vectorizing(specs: Sequence[LinearSpec]) -> FeatureConfig | None:
    """The settings of the first spec with characters (else with words), at the highest orders of any."""
    wanted = [vectorizing for variant, _, params in specs if (vectorizing := variant.vectorizing(params))]
    if not wanted:
        return None
    return max(wanted, key=lambda vectorizing: vectorizing.char_ngrams > 0)._replace(
        char_ngrams=max(vectorizing.char_ngrams for vectorizing in wanted),
        word_ngrams=max(vectorizing.word_ngrams for vectorizing in wanted),
    )
