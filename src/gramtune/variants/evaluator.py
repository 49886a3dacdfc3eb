"""Cross-validating a trial's parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramtune.metrics.registry import Needs
from gramtune.studyfile.space import Params
from gramtune.tasks import logistic
from gramtune.tasks.base import Gold, Prediction, TargetKind, TuningTarget
from gramtune.tasks.scoring import metric_function
from gramtune.tasks.thresholds import best_f1_thresholds
from gramtune.variants.base import MemberSpec, Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import PredictBatch, TrainPool, TrainSet
from gramtune.variants.scores import ScoreKind, Scores


class FoldScore(NamedTuple):
    score: float
    converged: bool


class TrialEvaluator:
    """Scores parameters on a problem's folds. A subclass keeps whatever trials can share.

    The search first calls `plan`, and then forks its workers. Usually they score the trials. If trials are `cheap`,
    the workers only `prepare` the folds, leaving their results in `folder`, and the parent scores every trial.
    Scoring must also work when neither method has been called.
    """

    cheap = False

    def __init__(self, variant: Variant, cv: CrossValidation, folder: Path | None) -> None:
        self.variant, self.cv, self.folder = variant, cv, folder
        index = variant.index(cv.corpus, variant.covering_params(cv.space))
        self.pool = TrainPool(cv.corpus, cv.task, index, cv.seed)
        gold = cv.task.gold(cv.corpus)
        self.train_sets = [TrainSet(self.pool, gold, ~rows) for rows in cv.data.fold_masks]
        self.validation = [cv.corpus.take(rows) for rows in cv.data.fold_masks]

    def __reduce__(self) -> tuple[Any, ...]:
        """Where workers cannot fork, each builds its own caches."""
        return type(self), (self.variant, self.cv, self.folder)

    def plan(self, upcoming: Sequence[Params]) -> None:
        """Compute now what all workers will need for these trials."""
        self.variant.prepare_fits(self.train_sets[0])

    def prepare(self, fold: int) -> Iterator[float]:
        """Prepare one fold for the planned trials, yielding the share of the work that each step did."""
        return iter(())

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        """The scores that a member fitted on the other folds gives the documents of this one."""
        train, spec = self.train_sets[fold], MemberSpec(target, params)
        (fit,) = self.variant.fit(train, [spec])
        return self.variant.member(train, spec, fit).scores(PredictBatch(self.validation[fold]))

    def fold_score(self, target: TuningTarget, params: Params, fold: int) -> FoldScore:
        """The metric on one fold. It is NaN for a model whose output is not finite."""
        scores, metric = self.scores(target, params, fold), self._metric_functions[target][fold]
        usable = scores.labels is not None or np.isfinite(scores.values).all()
        return FoldScore(metric(self._prediction(scores, fold)) if usable else np.nan, scores.converged)

    def fold_scores(self, target: TuningTarget, params: Params) -> Iterator[FoldScore]:
        return (self.fold_score(target, params, fold) for fold in range(len(self.train_sets)))

    @cached_property
    def _metric_functions(self) -> dict[TuningTarget, list[Callable[[Prediction], float]]]:
        cv = self.cv
        return {
            target: [metric_function(cv.task, cv.metric, part, [target]) for part in self.validation]
            for target in cv.targets
        }

    def _prediction(self, scores: Scores, fold: int) -> Prediction:
        """A final model gets its thresholds and calibration later, so a trial gets quick ones if it needs them."""
        task, needs, train = self.cv.task, self.cv.metric.needs, self.train_sets[fold]
        prediction = self.variant.predict(scores, task)
        if task.kind is not TargetKind.LABEL_SET and needs is not Needs.PROBABILITIES:
            return prediction
        gold = {name: values[~train.rows] for name, values in train.gold.items()}
        if task.kind is TargetKind.LABEL_SET:
            return _with_cross_fitted_thresholds(prediction, gold)
        if scores.kind is ScoreKind.PROBABILITIES:
            return replace(prediction, probabilities=prediction.scores)
        ((name, margins),) = prediction.scores.items()
        in_class = gold[name][:, None] == np.arange(margins.shape[1])
        matrix, intercepts = logistic.fit_logistic(margins, in_class, task.weights(self.validation[fold]), True)
        return replace(prediction, probabilities={name: logistic.probabilities(margins @ matrix + intercepts, True)})


def _with_cross_fitted_thresholds(prediction: Prediction, gold: Gold) -> Prediction:
    """Decide each half of the documents by the thresholds that suit the other, so that none sees its own labels."""
    ((name, scores),) = prediction.scores.items()
    is_even, decided = np.arange(len(scores)) % 2 == 0, prediction.values[name].copy()
    for half in (is_even, ~is_even):
        thresholds, best_f1 = best_f1_thresholds(scores[~half], gold[name][~half])
        decided[half] = np.where(best_f1 > 0, scores[half] > thresholds, decided[half])
    return replace(prediction, values={name: decided})
