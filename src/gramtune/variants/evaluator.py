"""Cross-validating a trial's parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.space import Params, Space
from gramtune.tasks.scoring import metric_function
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet
from gramtune.variants.member import Scores


class FoldScore(NamedTuple):
    score: float
    converged: bool


class _Indexes(Protocol):
    def index(self, corpus: Corpus, space: Space) -> TextIndex: ...

    def ngram_count(self, pool: TrainPool, params: Params) -> int | None: ...


_Variant = TypeVar("_Variant", bound=_Indexes)


class TrialEvaluator(ABC, Generic[_Variant]):
    """Scores parameters on the folds. A subclass keeps whatever trials can share.

    The search first calls `plan`, and then forks its workers. Usually they score the trials. If trials are `cheap`,
    the workers only `prepare` the folds, leaving their results in `folder`, and the parent scores every trial.
    Scoring must also work when neither method has been called.

    An evaluator with `path_parameters` scores trials that differ only in those more cheaply together than one by one.
    A search whose trials are known beforehand then scores them by `path_scores`, in groups, if these have at
    least `smallest_useful_group` trials on average.
    """

    cheap = False
    path_parameters: Sequence[str] = ()
    smallest_useful_group = 2

    def __init__(self, variant: _Variant, cv: CrossValidation, folder: Path | None) -> None:
        self.variant = variant
        self.cv = cv
        self.folder = folder
        self.pool = TrainPool(cv.corpus, cv.task, variant.index(cv.corpus, cv.space), cv.seed)
        gold = cv.task.gold(cv.corpus)
        self.train_sets = [TrainSet(self.pool, gold, rows) for rows in cv.data.train_masks]
        self.validation = [cv.corpus.take(rows) for rows in cv.data.fold_masks]

    def __reduce__(self) -> tuple[Any, ...]:
        """Where workers cannot fork, each builds its own caches."""
        return type(self), (self.variant, self.cv, self.folder)

    def plan(self, upcoming: Iterable[Params], workers: int = 1) -> None:
        """Compute what all processes will need for the `upcoming` trials, in up to `workers` processes."""
        self.pool.prepare()

    def prepare(self, fold: int) -> Iterator[float]:
        """Prepare one fold for the planned trials, yielding the share of the work that each step did."""
        return iter(())

    @abstractmethod
    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        """The scores that a member fitted on the other folds gives the documents of this one."""

    def path_scores(self, target: TuningTarget, trials: Sequence[Params], fold: int) -> Iterator[tuple[int, Scores]]:
        """The place and the scores of each of the `trials`, in any order. They all have the same `path_key`."""
        for place, params in enumerate(trials):
            yield place, self.scores(target, params, fold)

    def path_key(self, params: Params) -> Hashable:
        """What the trials of one path have in common."""
        return frozenset((name, value) for name, value in params.items() if name not in self.path_parameters)

    def path_fold_scores(self, target: TuningTarget, trials: Sequence[Params], fold: int) -> list[FoldScore]:
        """The `fold_score` of each of the `trials`, which have the same `path_key`."""
        by_place = {}
        for place, scores in self.path_scores(target, trials, fold):
            by_place[place] = self._fold_score_of(scores, target, fold)
        return [by_place[place] for place in range(len(trials))]

    def fold_score(self, target: TuningTarget, params: Params, fold: int) -> FoldScore:
        """The metric on one fold. It is NaN for a model whose output is not finite."""
        return self._fold_score_of(self.scores(target, params, fold), target, fold)

    def _fold_score_of(self, scores: Scores, target: TuningTarget, fold: int) -> FoldScore:
        task = self.cv.task
        if not (scores.labels or np.isfinite(scores.values).all()):
            return FoldScore(np.nan, scores.converged)
        prediction = task.fitting.for_trial(scores.prediction(task), scores.kind, self.validation[fold], self.cv.metric)
        return FoldScore(self._metric_functions[target][fold](prediction), scores.converged)

    def fold_scores(self, target: TuningTarget, params: Params) -> Iterator[FoldScore]:
        return (self.fold_score(target, params, fold) for fold in range(len(self.train_sets)))

    def ngram_count(self, params: Params) -> int | None:
        """How many n-grams the trial's model has when it is fitted on all the tuning texts; None if it reads none."""
        return self.variant.ngram_count(self.pool, params)

    @cached_property
    def _metric_functions(self) -> dict[TuningTarget, list[Callable[[Prediction], float]]]:
        cv = self.cv
        return {
            target: [metric_function(cv.task, cv.metric, part, [target]) for part in self.validation]
            for target in cv.targets
        }
