"""Fitting trials as a compact model has them: inside the folds, and on the final training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs
from gramtune.ngrams.common import KeptNgrams, Subset
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.labels import TuningTarget
from gramtune.studyfile.space import Params, Space, candidates
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import MemberSpec
from gramtune.variants.cache import SharedCache, name_for
from gramtune.variants.compact.choice import NgramChoice
from gramtune.variants.compact.limits import NgramLimits
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.dense import DenseIndex
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet
from gramtune.variants.linear import LinearFit, LinearModel, LinearVariant, Problem
from gramtune.variants.one_vs_rest import margins_of_every_class, model_of_every_class
from gramtune.variants.vectors import VectorVariant
from gramtune.wordvectors.sums import VectorSums

# In few texts, the longer character n-grams that three of them share only repeat the commonest words.
_FEW_TEXTS = 100
_HIGHEST_ORDER_OF_FEW = 4
_FOLD_TOLERANCE_FACTOR = 30  # Scoring and weighing models needs less precision than the weights that ship.
_MOST_FITTERS = 2  # A blend may have one for classes and one for numbers.


class CompactSpec(NamedTuple):
    """A trial's parameters, to fit for one target.

    Attributes:
        ngrams: the orders and weighting of the whole model's n-grams, or None if the variant reads none. A trial with
            lower orders reads only the `subset` of them.
    """

    variant: LinearVariant
    target: str
    params: Params
    ngrams: FeatureConfig | None

    @property
    def subset(self) -> Subset:
        config = self.variant.feature_config(self.params)
        assert config
        return Subset(config.char_ngrams, config.word_ngrams, self.params.get("max_df", 1.0))


class FoldOutputs(NamedTuple):
    """One model's (held-out documents, score columns) `outputs`, and what a blend subtracts from each column."""

    outputs: Array
    centres: Array
    converged: bool

    @property
    def centred(self) -> Array:
        return np.asarray(self.outputs - self.centres.astype(self.outputs.dtype))


class FinalFit(NamedTuple):
    """Models of one training set, one for each spec. They have weights for the columns of their own rows.

    Attributes:
        ngrams: those that the training set keeps, if any spec reads n-grams.
        dense: the training set with the dense inputs, if any spec reads those.
        sums: the training set's sums of word vectors, if any spec reads those.
    """

    models: list[LinearModel]
    ngrams: KeptNgrams | None
    dense: TrainSet | None
    sums: VectorSums | None


class CompactFitter:
    """Fits trials of any linear variant on one study's documents. They all share its counts and its n-grams.

    A trial leaves its out-of-fold outputs in `folder` for the blend. Outputs that are missing there are computed again
    by the same code. No fit starts from an earlier one, so the model is the same either way.
    """

    def __init__(self, data: StudyData, seed: int, limits: NgramLimits, folder: Path | None) -> None:
        self.data = data
        self.limits = limits
        self._seed = seed
        self._folder = folder
        self._cache = SharedCache(folder, memory_bytes=0)
        self._choices: dict[FeatureConfig, NgramChoice] = {}
        self._train_sets: dict[DenseInputs | None, list[TrainSet]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Where workers cannot fork, each counts the texts again."""
        return type(self), (self.data, self._seed, self.limits, self._folder)

    def spec(self, variant: LinearVariant, space: Space, target: str, params: Params) -> CompactSpec:
        """A trial as it is fitted. The model has the highest orders of the space, so that all its trials add up."""
        params = {name: value for name, value in params.items() if name not in variant.exact_only_parameters}
        config = variant.feature_config(params)
        if config is None:
            return CompactSpec(variant.with_min_texts(self.limits.min_texts), target, params, None)
        orders = {}
        for name in ("char_ngrams", "word_ngrams"):
            if name in params:  # A trial that was copied from another study may lie outside the space.
                orders[name] = max(params[name], *candidates(space[name]))
        if self._has_few_texts and "char_ngrams" in params:
            orders["char_ngrams"] = min(orders["char_ngrams"], _HIGHEST_ORDER_OF_FEW)
            params["char_ngrams"] = min(params["char_ngrams"], _HIGHEST_ORDER_OF_FEW)
        return CompactSpec(variant, target, params, config._replace(**orders))

    def prepare(self, specs: Sequence[CompactSpec], workers: int) -> None:
        """Compute what all fits of these specs share, so that forked workers inherit it."""
        for config in dict.fromkeys(spec.ngrams for spec in specs if spec.ngrams):
            self.choice(config).prepare(workers)
        for variant in dict.fromkeys(spec.variant for spec in specs):
            pool = self._fold_train_sets(variant.dense_inputs)[0].pool
            pool.prepare()
            variant.prepare(pool)

    def fit_fold(self, spec: CompactSpec, fold: int) -> FoldOutputs:
        """Fit the spec without the fold, and keep its outputs for the fold's documents."""
        train = self._fold_train_sets(spec.variant.dense_inputs)[fold]
        ngrams = self.choice(spec.ngrams).of_fold(fold) if spec.ngrams else None
        # The scores on dev are reported as those of the model that ships, so they need its precision.
        tolerance_factor = 1 if self.data.on_dev else _FOLD_TOLERANCE_FACTOR
        _, result = _fit(spec, train, ngrams, self.data.folds == fold, tolerance_factor)
        self._cache.put(self._cache_name(spec, fold), result.centred)
        return result

    def out_of_fold(self, specs: Sequence[CompactSpec], workers: int) -> list[Array]:
        """For each spec, every validated document's centred outputs from the model that was fitted without its fold."""
        folds = range(self.data.fold_count)
        outputs = {}
        missing = []
        for fold in folds:
            for place, spec in enumerate(specs):
                stored = self._cache.get(self._cache_name(spec, fold))
                if stored is None:
                    missing.append((place, fold))
                else:
                    outputs[place, fold] = stored
        if missing:
            self.prepare([specs[place] for place, _ in missing], workers)
            with ProgressBar("Out-of-fold scores", len(missing)) as bar:
                computed = map_in_pool(_centred_outputs, (self, specs), missing, workers, lambda _: bar.advance())
            outputs.update(zip(missing, computed, strict=True))
        order = self.data.validated_order
        return [np.concatenate([outputs[place, fold] for fold in folds])[order] for place in range(len(specs))]

    def fit(self, specs: Sequence[CompactSpec], training: Corpus, workers: int) -> FinalFit:
        """Fit the final models of specs that share their n-grams. `training` is as for `Recipe.fit`."""
        corpus = self.data.tuning if training.guessed is None else training
        rows = np.arange(len(corpus)) < len(training)
        sparse = self._new_train_sets(corpus, None, [rows])[0]
        configs = [spec.ngrams for spec in specs if spec.ngrams]
        all_inputs = [spec.variant.dense_inputs for spec in specs if spec.variant.dense_inputs]
        with ProgressBar("Fitting the model", len(specs)) as bar:
            ngrams = self.choice(configs[0]).of_training(sparse) if configs else None
            dense = None
            if all_inputs:  # The inputs of a pair variant are those of a dense one, and some more columns.
                dense = self._new_train_sets(corpus, max(all_inputs, key=lambda inputs: inputs.width), [rows])[0]
                dense.pool.prepare()
            vector_variants = [spec.variant for spec in specs if isinstance(spec.variant, VectorVariant)]
            sums = vector_variants[0].sums(sparse) if vector_variants else None
            calls = [(place,) for place in range(len(specs))]
            models = map_in_pool(_final_model, (specs, sparse, ngrams, dense), calls, workers, lambda _: bar.advance())
        return FinalFit(models, ngrams, dense, sums)

    def choice(self, config: FeatureConfig) -> NgramChoice:
        """The n-grams for a config. Configs that differ only in how they weight the counts share them."""
        counted = config._replace(sublinear_tf=False, norm="l2", use_idf=True)
        if counted not in self._choices:
            held_out = map(np.flatnonzero, self.data.fold_masks)
            folds = list(zip(self._fold_train_sets(None), held_out, strict=True))
            final_rows = np.arange(len(self.data.tuning)) < len(self.data.final_training)
            final_training = replace(self._fold_train_sets(None)[0], rows=final_rows)
            self._choices[counted] = NgramChoice(counted, folds, final_training, self.limits, self._cache, self.key)
        return self._choices[counted]

    @cached_property
    def key(self) -> str:
        """A digest of all that the fits depend on, apart from their specs."""
        corpus = self.data.tuning
        task = self.data.task
        texts = [np.array(list(map(len, corpus.texts))), "".join(corpus.texts), *corpus.relations]
        side_inputs = [corpus.vectors, corpus.first_lengths, *map(list, corpus.features.values())]
        labels = [task.targets, *task.gold(corpus).values(), task.weights(corpus), corpus.copy_weights]
        folds = [self.data.folds, *self.data.train_masks, self.data.refits_on_dev]
        return name_for(version("gramtune"), self._seed, self.limits, *texts, *side_inputs, *labels, *folds)

    @cached_property
    def _has_few_texts(self) -> bool:
        return len(np.unique(self.data.final_training.first_copies)) < _FEW_TEXTS

    def _cache_name(self, spec: CompactSpec, fold: int) -> str:
        variant = spec.variant
        params = sorted(spec.params.items())
        return name_for(self.key, variant.name, variant.settings(), spec.target, params, spec.ngrams, fold)

    def _fold_train_sets(self, inputs: DenseInputs | None) -> list[TrainSet]:
        if inputs not in self._train_sets:
            self._train_sets[inputs] = self._new_train_sets(self.data.tuning, inputs, self.data.train_masks)
        return self._train_sets[inputs]

    def _new_train_sets(self, corpus: Corpus, inputs: DenseInputs | None, masks: Sequence[Array]) -> list[TrainSet]:
        """Training sets of one pool. In all of them, the copies of a text share the weight of one row."""
        index = TextIndex()
        if inputs:
            trained = self.data.final_training if corpus is self.data.tuning else corpus
            index = DenseIndex(inputs=inputs.without_rare_values(trained, self.limits.min_texts), corpus=corpus)
        pool = TrainPool(corpus, self.data.task, index, self._seed)
        gold = self.data.task.gold(corpus)
        return [TrainSet(pool, gold, rows, corpus.copy_weights) for rows in masks]


@dataclass(frozen=True)
class CompactFitters:
    """Gives the searches and the blend of one command the same fitter, wherever they have the same documents."""

    limits: NgramLimits = field(default_factory=NgramLimits)
    folder: Path | None = None
    _latest: list[CompactFitter] = field(default_factory=list, init=False, compare=False, repr=False)

    def of(self, cv: CrossValidation) -> CompactFitter:
        for fitter in self._latest:
            if fitter.data is cv.data:
                return fitter
        self._latest.append(CompactFitter(cv.data, cv.seed, self.limits, self.folder))
        del self._latest[:-_MOST_FITTERS]
        return self._latest[-1]

    def free_memory(self) -> None:
        self._latest.clear()


def _fit(
    spec: CompactSpec, train: TrainSet, ngrams: KeptNgrams | None, held_out: Array, tolerance_factor: float
) -> tuple[LinearFit, FoldOutputs]:
    """The fit, and its outputs for the documents in the mask `held_out`."""
    task = train.pool.task
    if spec.ngrams:
        assert ngrams is not None
        make_rows = partial(ngrams.rows, spec.ngrams, spec.subset)
        rows_key = (spec.ngrams, spec.subset)
    else:
        make_rows = partial(spec.variant.exact_rows, train, spec.params)
        rows_key = None
    is_scored = held_out if task.numeric else held_out | train.rows  # A classifier is centred on its training rows.
    problem = Problem(train, make_rows, np.flatnonzero(is_scored), rows_key, tolerance_factor)
    fit = spec.variant.fit_rows(problem, MemberSpec(TuningTarget((spec.target,)), spec.params))
    if task.numeric:
        return fit, FoldOutputs(fit.outputs, np.zeros(1), fit.converged)
    margins = margins_of_every_class(fit.outputs.astype(np.float32), fit.classes[:, 0], task.score_columns(spec.target))
    centres = _centres(margins[train.rows[is_scored]], train)
    return fit, FoldOutputs(margins[held_out[is_scored]], centres, fit.converged)


def _centres(margins: Array, train: TrainSet) -> Array:
    """The mean of each column of the training rows' margins. With few rows, the intercepts are mostly noise.

    A constant column is left as it is, since it only says that the training set lacks the class.
    """
    weights = train.sample_weight
    if train.pool.corpus.guessed is not None:  # The calibration expects the classes' shares of the labelled rows.
        weights = weights * ~train.pool.corpus.guessed
    shares = weights[train.rows] / weights.sum()
    return np.where(np.ptp(margins, axis=0) > 0, shares.astype(np.float32) @ margins, 0)


def _centred_outputs(shared: tuple[CompactFitter, Sequence[CompactSpec]], place: int, fold: int) -> Array:
    fitter, specs = shared
    return fitter.fit_fold(specs[place], fold).centred


def _final_model(
    shared: tuple[Sequence[CompactSpec], TrainSet, KeptNgrams | None, TrainSet | None], place: int
) -> LinearModel:
    """The centred model of one spec, with an output for every class."""
    specs, sparse, ngrams, dense = shared
    spec = specs[place]
    train = dense if spec.variant.dense_inputs else sparse
    assert train
    fit, result = _fit(spec, train, ngrams, np.zeros(len(train.rows), bool), tolerance_factor=1)
    model = model_of_every_class(fit.model(), fit.classes[:, 0], train.pool.task.score_columns(spec.target))
    return model._replace(intercepts=model.intercepts - result.centres)
