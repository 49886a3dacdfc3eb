"""A variant as a plain Optuna objective."""

import math
import threading
from statistics import fmean
from typing import Any

import optuna

from gramtune.errors import InputError
from gramtune.processes import one_thread
from gramtune.search.sampling import complete, distributions
from gramtune.studyfile.space import Choice, Params, is_inside
from gramtune.tasks.base import TuningTarget
from gramtune.variants.evaluator import TrialEvaluator


class Objective:
    """A trial's mean fold score, with the running mean reported after each fold. A study must have its `direction`."""

    def __init__(self, evaluator: TrialEvaluator[Any], target: TuningTarget, problem_digest: str) -> None:
        self._evaluator, self._target, self._problem_digest = evaluator, target, problem_digest
        # Optuna's `n_jobs` runs trials in threads, and an evaluator reuses its buffers.
        self._one_at_a_time = threading.Lock()
        self.direction = evaluator.cv.metric.direction

    def __call__(self, trial: optuna.trial.BaseTrial) -> float:
        if isinstance(trial, optuna.Trial) and trial.study.direction.name.lower() != self.direction:
            raise InputError(
                f"The study's direction does not suit {self._evaluator.cv.metric.name}. "
                f'Create it with `optuna.create_study(direction="{self.direction}")`.'
            )
        params, scores = self._suggest(trial), []
        # With these, a study that `run` made can tell that the trial is comparable with its own.
        if is_inside(self._evaluator.cv.space, params):
            trial.set_user_attr("problem_digest", self._problem_digest)
            trial.set_user_attr("all_params", params)
        with self._one_at_a_time, one_thread():
            for fold, (score, converged) in enumerate(self._evaluator.fold_scores(self._target, params)):
                if math.isnan(score):
                    return score
                scores.append(score)
                trial.set_user_attr("fold_scores", scores.copy())
                if not converged:
                    trial.set_user_attr("converged", False)
                trial.report(fmean(scores), fold)
                if len(scores) < self._evaluator.cv.data.fold_count and trial.should_prune():
                    raise optuna.TrialPruned
        return fmean(scores)

    def _suggest(self, trial: optuna.trial.BaseTrial) -> Params:
        space = self._evaluator.cv.space
        params: Params = {}
        for name in distributions(space):
            if isinstance(part := space[name], Choice):
                params[name] = trial.suggest_categorical(name, part.values)
            elif part.integer:
                params[name] = trial.suggest_int(name, int(part.low), int(part.high), log=part.log)
            else:
                params[name] = trial.suggest_float(name, part.low, part.high, log=part.log)
        return complete(space, params)
