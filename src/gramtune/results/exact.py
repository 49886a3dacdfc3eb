"""Fitting chosen trials again: on any part of the tuning documents, out of fold, and with adaptation."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gramtune.arrays import Array
from gramtune.console import ProgressBar
from gramtune.data.batches import corpus_batches
from gramtune.data.corpus import Corpus
from gramtune.model.combiners import MemberOutput
from gramtune.processes import map_in_pool
from gramtune.studyfile.space import Choice, Space
from gramtune.tasks.base import Prediction
from gramtune.variants.base import Member, MemberArrays, MemberSpec, Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import PredictBatch, TrainPool, TrainSet
from gramtune.variants.scores import Scores

_SECONDS_WORTH_FORKING = 0.5
_Result = TypeVar("_Result")


class Refitter:
    """Refits one variant's trials, and remembers the results, so that a blend need not fit them again.

    Args:
        unlabelled: further documents to adapt on, which are numbered after the tuning ones.
        training: the first of the tuning documents, if the members must know of no others.
    """

    def __init__(
        self,
        variant: Variant,
        cv: CrossValidation,
        workers: int = 1,
        unlabelled: Corpus | None = None,
        training: Corpus | None = None,
    ) -> None:
        self.variant, self.cv, self._workers = variant, cv, workers
        training = training or cv.corpus
        self._corpus = training + replace(unlabelled, targets={}) if unlabelled else training
        self._gold = {name: self._padded(values) for name, values in cv.task.gold(training).items()}
        self._seconds_per_fit = variant.cost(cv, 1).fit_seconds if workers > 1 else 0
        self._pool: TrainPool | None = None
        self._fits: dict[Hashable, MemberArrays] = {}
        self._out_of_fold: dict[Hashable, MemberOutput] = {}

    def fit(self, specs: Sequence[MemberSpec], rows: Array) -> list[Member]:
        """The members, fitted from a cold start on the tuning documents that the mask `rows` marks.

        A mask that is too short leaves the last documents out.
        """
        train, keys = self._train_set(specs, rows), [(rows.tobytes(), _key(spec)) for spec in specs]
        if missing := {key: spec for key, spec in zip(keys, specs, strict=True) if key not in self._fits}:
            self.variant.prepare_fits(train)
            processes = self._processes(len(missing))
            call_count = processes if self.variant.shares_work_between_fits else len(missing)
            shares = [list(missing)[first::call_count] for first in range(call_count)]
            calls = [([missing[key] for key in share],) for share in shares]
            fits = self._map(f"Fitting {self.variant.name} members", _fit, (self.variant, train), calls, processes)
            for share, fitted in zip(shares, fits, strict=True):
                self._fits.update(zip(share, fitted, strict=True))
        return [self.variant.member(train, spec, self._fits[key]) for key, spec in zip(keys, specs, strict=True)]

    def adapt(self, members: Sequence[Member], rows: Array, new_rows: Array) -> list[Member]:
        """Self-training: refit each member on `rows` plus those of `new_rows` that it labels confidently."""
        specs = [MemberSpec(member.target, member.params) for member in members]
        train = self._train_set(specs, rows)
        labelled = [
            TrainSet(train.pool, {name: gold.copy() for name, gold in train.gold.items()}, train.rows.copy())
            for _ in specs
        ]
        start = 0
        for batch in map(PredictBatch, corpus_batches(self._corpus.take(new_rows))):
            batch_rows, start = new_rows[start : start + len(batch.corpus)], start + len(batch.corpus)
            for member, extended in zip(members, labelled, strict=True):
                scores = member.scores(batch)
                extended.rows[batch_rows] = self.variant.confident(scores)
                for name, codes in self.variant.decide(scores, member.task).items():
                    extended.gold[name][batch_rows] = codes

        self.variant.prepare_fits(train)
        title, processes = f"Adapting {self.variant.name} members", self._processes(len(specs))
        fits = self._map(title, _fit_one, (self.variant, labelled), list(enumerate(specs)), processes)
        return [self.variant.member(train, spec, fit) for spec, fit in zip(specs, fits, strict=True)]

    def out_of_fold(self, specs: Sequence[MemberSpec], fitted_next: Sequence[MemberSpec] = ()) -> list[MemberOutput]:
        """For each spec, every validated document's output from the member that was fitted without its fold.

        The n-grams of `fitted_next` are counted too, so that fitting those members need not count again.
        """
        if missing := [spec for spec in specs if _key(spec) not in self._out_of_fold]:
            data, task = self.cv.data, self.cv.task
            # With only these values in its space, the evaluator counts no more n-grams than it needs.
            keeps_counts = self._corpus is self.cv.corpus and self._pool is None
            params = [spec.params for spec in [*missing, *(fitted_next if keeps_counts else ())]]
            space: Space = {name: Choice(tuple(dict.fromkeys(one[name] for one in params))) for name in params[0]}
            evaluator = self.variant.evaluator(replace(self.cv, space=space))
            evaluator.plan([spec.params for spec in missing])
            if keeps_counts:
                self._pool = evaluator.pool
            title = f"Out-of-fold scores of {self.variant.name}"
            calls = [(missing, fold) for fold in range(data.fold_count)]
            by_fold = self._map(title, _score_fold, evaluator, calls, self._processes(data.fold_count * len(missing)))
            for spec, folds in zip(missing, zip(*by_fold, strict=True), strict=True):
                prediction = Prediction.concatenate([self.variant.predict(scores, task) for scores in folds])
                self._out_of_fold[_key(spec)] = MemberOutput(
                    spec.target, folds[0].kind, task, prediction.take(data.validated_order)
                )
        return [self._out_of_fold[_key(spec)] for spec in specs]

    def free_counts(self) -> None:
        """Let go of the n-gram counts, which take far more memory than the remembered results."""
        self._pool = None

    def _train_set(self, specs: Sequence[MemberSpec], rows: Array) -> TrainSet:
        index = self.variant.index(self._corpus, [spec.params for spec in specs])
        counted = self._pool.index.orders if self._pool else {}
        if self._pool is None or any(order > counted.get(stream, 0) for stream, order in index.orders.items()):
            self._pool = TrainPool(self._corpus, self.cv.task, index, self.cv.seed)
        return TrainSet(self._pool, self._gold, self._padded(rows))

    def _padded(self, values: Array) -> Array:
        return np.pad(values, [(0, len(self._corpus) - len(values))] + [(0, 0)] * (values.ndim - 1))

    def _processes(self, fits: int) -> int:
        return min(self._workers, fits) if fits * self._seconds_per_fit > _SECONDS_WORTH_FORKING else 1

    @staticmethod
    def _map(
        title: str, function: Callable[..., _Result], shared: object, calls: Sequence[tuple[Any, ...]], processes: int
    ) -> list[_Result]:
        with ProgressBar(title, len(calls)) as bar:
            return map_in_pool(function, shared, calls, processes, lambda _: bar.advance())


def _key(spec: MemberSpec) -> Hashable:
    return spec.target, frozenset(spec.params.items())


def _fit(shared: tuple[Variant, TrainSet], specs: Sequence[MemberSpec]) -> list[MemberArrays]:
    variant, train = shared
    return variant.fit(train, specs)


def _fit_one(shared: tuple[Variant, Sequence[TrainSet]], number: int, spec: MemberSpec) -> MemberArrays:
    variant, train_sets = shared
    return variant.fit(replace(train_sets[number]), [spec])[0]  # The copy's cached idf is freed after the fit.


def _score_fold(evaluator: TrialEvaluator, specs: Sequence[MemberSpec], fold: int) -> list[Scores]:
    """Warm starts never cross folds, so the scores do not depend on which process gets which fold."""
    for _ in evaluator.prepare(fold):
        pass
    return [evaluator.scores(*spec, fold) for spec in specs]
