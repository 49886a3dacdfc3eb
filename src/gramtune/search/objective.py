"""A variant as a plain Optuna objective."""

import math
import threading
from statistics import fmean
from typing import Literal

import optuna
from threadpoolctl import ThreadpoolController

from gramtune.errors import InputError
from gramtune.metrics import MINIMISED
from gramtune.search.sampling import complete, distributions
from gramtune.studyfile.space import Choice, Params
from gramtune.variants.contract import Scorer
from gramtune.variants.tasks.base import Head


def direction_of(metric: str) -> Literal["minimize", "maximize"]:
    return "minimize" if metric in MINIMISED else "maximize"


class Objective:
    """Returns a trial's mean fold score, and reports the running mean after each fold.

    Attributes:
        direction: what the study's `direction` must be.
    """

    def __init__(self, scorer: Scorer, head: Head) -> None:
        self._scorer, self._head = scorer, head
        self._one_at_a_time = threading.Lock()  # a scorer reuses its buffers, and `n_jobs` means threads
        self._thread_pools = ThreadpoolController()
        self.direction = direction_of(scorer.problem.metric)

    def __call__(self, trial: optuna.trial.BaseTrial) -> float:
        if isinstance(trial, optuna.Trial) and trial.study.direction.name.lower() != self.direction:
            raise InputError(
                f"The study's direction does not suit {self._scorer.problem.metric}. "
                f'Create it with `optuna.create_study(direction="{self.direction}")`.'
            )
        params, scores = self._suggest(trial), []
        with self._one_at_a_time, self._thread_pools.limit(limits=1):
            for fold, (score, converged) in enumerate(self._scorer.fold_scores(self._head, params)):
                if math.isnan(score):
                    return score
                scores.append(score)
                trial.set_user_attr("fold_scores", scores.copy())
                if not converged:
                    trial.set_user_attr("converged", False)
                trial.report(fmean(scores), fold)
                if len(scores) < self._scorer.problem.fold_count and trial.should_prune():
                    raise optuna.TrialPruned
        return fmean(scores)

    def _suggest(self, trial: optuna.trial.BaseTrial) -> Params:
        space = self._scorer.problem.space
        params: Params = {}
        for name in distributions(space):
            if isinstance(part := space[name], Choice):
                params[name] = trial.suggest_categorical(name, part.values)
            elif part.integer:
                params[name] = trial.suggest_int(name, int(part.low), int(part.high), log=part.log)
            else:
                params[name] = trial.suggest_float(name, part.low, part.high, log=part.log)
        return complete(space, params)
