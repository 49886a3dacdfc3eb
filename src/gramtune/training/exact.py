"""Fitting the exact models of some trials: out of fold, on the training documents, and with adaptation."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.batches import corpus_batches
from gramtune.data.corpus import Corpus
from gramtune.member import PredictBatch
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput
from gramtune.search.definition import VariantSearch
from gramtune.studyfile.space import space_of_trials
from gramtune.variants.base import Adapts, ExactMember, MemberArrays, MemberSpec, Variant
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainPool, TrainSet
from gramtune.variants.member import Scores

_CHARACTERS_WORTH_FORKING = 1_000_000  # summed over the fits; less work is done before the processes have started
_Result = TypeVar("_Result")


class ExactFitter:
    """Fits exact members of one variant for any of `specs`, which share one count of the n-grams."""

    def __init__(self, search: VariantSearch, specs: Sequence[MemberSpec], workers: int) -> None:
        self._variant = search.variant
        self._workers = workers
        self._cv = replace(search.cv, space=space_of_trials([spec.params for spec in specs]))
        self._characters = sum(map(len, search.cv.corpus.texts))

    def out_of_fold(self, specs: Sequence[MemberSpec]) -> list[MemberOutput]:
        """For each spec, every validated document's output from the member that was fitted without its fold."""
        data = self._cv.data
        task = self._cv.task
        outputs = []
        self._evaluator.plan([spec.params for spec in specs])
        calls = [(specs, fold) for fold in range(data.fold_count)]
        by_fold = self._map("Out-of-fold scores", _score_fold, self._evaluator, calls, len(calls) * len(specs))
        for spec, folds in zip(specs, zip(*by_fold, strict=True), strict=True):
            prediction = Prediction.concatenate([scores.prediction(task) for scores in folds])
            outputs.append(MemberOutput(spec.target, folds[0].kind, task, prediction.take(data.validated_order)))
        return outputs

    def train_set(self, training: Corpus, unlabelled: Corpus | None = None) -> TrainSet:
        """A member stores every text of its pool. So the pool gets dev and test texts only if the fit needs them."""
        cv = self._cv
        pool = self._evaluator.pool
        if unlabelled and unlabelled.weights is None and training.weights is not None:
            unlabelled = replace(unlabelled, weights=np.full(len(unlabelled), training.weights.mean()))
        if unlabelled or training.guessed is not None or not cv.data.refits_on_dev:
            corpus = training + replace(unlabelled, targets={}) if unlabelled else training
            pool = TrainPool(corpus, cv.task, self._variant.index(corpus, cv.space), cv.seed)
        gold = {name: _padded(values, len(pool.corpus)) for name, values in cv.task.gold(training).items()}
        pool.prepare()
        return TrainSet(pool, gold, np.arange(len(pool.corpus)) < len(training))

    def fit(self, specs: Sequence[MemberSpec], train: TrainSet) -> list[ExactMember]:
        """The members, each from a cold start."""
        call_count = self._processes(len(specs)) if self._variant.shares_work_between_fits else len(specs)
        calls = [(specs[first::call_count],) for first in range(call_count)]
        fits = self._map("Fitting members", _fit, (self._variant, train), calls, len(specs))
        members = []
        for place, spec in enumerate(specs):
            place_in_call, call = divmod(place, call_count)
            members.append(self._member(train, spec, fits[call][place_in_call]))
        return members

    def adapt(self, members: Sequence[ExactMember], train: TrainSet) -> list[ExactMember]:
        """Self-training: refit each member with the pool's other documents that it labels confidently."""
        assert isinstance(self._variant, Adapts)
        specs = [MemberSpec(member.target, member.params) for member in members]
        extended = [TrainSet(train.pool, deepcopy(train.gold), train.rows.copy()) for _ in specs]
        start = int(train.rows.sum())
        for batch in map(PredictBatch, corpus_batches(train.pool.corpus.take(~train.rows))):
            rows = slice(start, start + len(batch.corpus))
            start = start + len(batch.corpus)
            for member, labelled in zip(members, extended, strict=True):
                scores = member.scores(batch)
                labelled.rows[rows] = self._variant.confident(scores)
                for name, codes in scores.prediction(member.task).values.items():
                    labelled.gold[name][rows] = codes
        fits = self._map("Adapting members", _fit_one, (self._variant, extended), list(enumerate(specs)), len(specs))
        return [self._member(train, spec, fit) for spec, fit in zip(specs, fits, strict=True)]

    @cached_property
    def _evaluator(self) -> TrialEvaluator[Any]:
        return self._variant.evaluator(self._cv)

    def _member(self, train: TrainSet, spec: MemberSpec, fit: MemberArrays) -> ExactMember:
        return self._variant.member_type(self._variant, self._cv.task, train.pool.index, *spec, *fit)

    def _processes(self, fits: int) -> int:
        return min(self._workers, fits) if fits * self._characters > _CHARACTERS_WORTH_FORKING else 1

    def _map(
        self, title: str, function: Callable[..., _Result], shared: object, calls: Sequence[tuple[Any, ...]], fits: int
    ) -> list[_Result]:
        with ProgressBar(f"{title} of {self._variant.name}", len(calls)) as bar:
            return map_in_pool(function, shared, calls, self._processes(fits), lambda _: bar.advance())


def _padded(values: Array, size: int) -> Array:
    """The values, with rows of zeros after them up to `size` rows."""
    return np.pad(values, [(0, size - len(values))] + [(0, 0)] * (values.ndim - 1))


def _fit(shared: tuple[Variant, TrainSet], specs: Sequence[MemberSpec]) -> list[MemberArrays]:
    variant, train = shared
    return variant.fit(train, specs)


def _fit_one(shared: tuple[Variant, Sequence[TrainSet]], number: int, spec: MemberSpec) -> MemberArrays:
    variant, train_sets = shared
    return variant.fit(replace(train_sets[number]), [spec])[0]  # The copy's cached idf is freed after the fit.


def _score_fold(evaluator: TrialEvaluator[Any], specs: Sequence[MemberSpec], fold: int) -> list[Scores]:
    """Warm starts never cross folds, so the scores do not depend on which process gets which fold."""
    for _ in evaluator.prepare(fold):
        pass
    return [evaluator.scores(*spec, fold) for spec in specs]
