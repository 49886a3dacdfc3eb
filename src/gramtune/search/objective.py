"""A variant as a plain Optuna objective."""

import math
import threading
from statistics import fmean
from typing import Any

import optuna

from gramtune.processes import one_thread
from gramtune.runtime.errors import InputError
from gramtune.runtime.labels import TuningTarget
from gramtune.search.attempt import intermediate_values
from gramtune.search.sampling import suggested
from gramtune.studyfile.space import is_inside
from gramtune.variants.estimator import selector_of
from gramtune.variants.evaluator import TrialEvaluator


class Objective:
    """An objective that returns a trial's mean fold score, and reports after each fold.

    The Optuna study must be created with this objective's `direction`. In a study with several objectives, where
    Optuna cannot prune, it reports nothing. It can be pickled, and then builds its caches anew.
    """

    def __init__(self, evaluator: TrialEvaluator[Any], target: TuningTarget, problem_digest: str) -> None:
        self._evaluator = evaluator
        self._target = target
        self._problem_digest = problem_digest
        # Optuna's `n_jobs` runs trials in threads, and an evaluator reuses its buffers.
        self._one_at_a_time = threading.Lock()
        self.direction = evaluator.cv.metric.direction

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._evaluator, self._target, self._problem_digest)

    def __call__(self, trial: optuna.trial.BaseTrial) -> float:
        study = trial.study if isinstance(trial, optuna.Trial) else None
        is_only_objective = study is None or len(study.directions) == 1
        if study and is_only_objective and study.direction.name.lower() != self.direction:
            raise InputError(
                f"The study's direction does not suit {self._evaluator.cv.metric.name}. "
                f'Create it with `optuna.create_study(direction="{self.direction}")`.'
            )
        pruner = study.pruner if study else None
        params = suggested(trial, self._evaluator.cv.space, selector_of(self._evaluator.variant))
        scores = []
        # These attributes let a study that `run` made recognise the trial as comparable with its own.
        if is_inside(self._evaluator.cv.space, params):
            trial.set_user_attr("problem_digest", self._problem_digest)
            trial.set_user_attr("all_params", params)
        with self._one_at_a_time, one_thread():
            ngrams = self._evaluator.ngram_count(params)
            if ngrams is not None:
                trial.set_user_attr("ngrams", ngrams)
            for fold, (score, converged) in enumerate(self._evaluator.fold_scores(self._target, params)):
                if math.isnan(score):
                    return score
                scores.append(score)
                trial.set_user_attr("fold_scores", scores.copy())
                if not converged:
                    trial.set_user_attr("converged", False)
                if not is_only_objective:
                    continue
                trial.report(intermediate_values(scores, pruner)[fold], fold)
                if len(scores) < self._evaluator.cv.data.fold_count and trial.should_prune():
                    raise optuna.TrialPruned
        return fmean(scores)
