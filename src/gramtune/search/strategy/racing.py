"""Racing: giving up the trials that have no real chance of a place among the top trials.

A trial's fold scores are paired with the top trials' on the same folds. The folds that it has yet to run are predicted
from its own so far and from similar trials', so a trial among hopeless neighbours is pruned before its first fold.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.search.attempt import Attempt
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.strategy.fold_model import FoldModel, Hyperparameters, Observations, Points, fit_hyperparameters
from gramtune.studyfile.space import Choice, Params, is_inside, searched
from gramtune.variants.cross_validation import TrialResult, best_trials

FEWEST_FINISHED = 10
"""No trial is pruned until this many have finished."""
_MARGIN_IN_DEVIATIONS = 2.0
_DEFICIT_SCALE = 3.0
_MOST_SCORES = 1000
_MOST_SCORES_FOR_HYPERPARAMETERS = 300
_GROWTH_BEFORE_REFIT = 1.3


class _Standings(NamedTuple):
    """The scale on which trials are compared."""

    fold_means: Array  # the best trials' mean score on each fold
    unit: float  # how far their scores stray from those means between folds; negative where lower scores are better
    cutoff: float  # the sum of the `gaps` of the last of the top trials

    def gaps(self, fold_scores: Sequence[float]) -> Array:
        """How many units better than the best trials' mean each of these scores is."""
        gaps: Array = (np.array(fold_scores) - self.fold_means[: len(fold_scores)]) / self.unit
        return gaps


class Race:
    """The race of one study for its best `top_trials` places."""

    def __init__(self, trials: StudyTrials, top_trials: int) -> None:
        self._trials = trials
        self._top_trials = top_trials
        self._space = trials.space
        self._folds = trials.study.definition["folds"]
        self._names = searched(trials.space)
        self._scored: list[TrialResult] = []  # the trials inside the space that have a fold score
        self._finished_read = 0
        self._pruned_read = 0
        self._scores_at_last_fit = 0
        self._hyperparameters: Hyperparameters | None = None
        self._state: tuple[_Standings, FoldModel] | None = None

    def should_prune(self, attempt: Attempt) -> bool:
        state = self._current_state()
        if not state:
            return False
        standings, model = state
        gaps = standings.gaps(attempt.fold_scores)
        mean, deviation = model.remainder(self._points([attempt.params]), _softened(gaps))
        return bool(gaps.sum() + mean + _MARGIN_IN_DEVIATIONS * deviation < standings.cutoff)

    def contenders(self, params: Sequence[Params]) -> list[int]:
        """The places in `params` of the settings that still have a chance, the most promising first."""
        state = self._current_state() if params else None
        if not state:
            return list(range(len(params)))
        standings, model = state
        means, deviations = model.totals(self._points(params))
        in_order = np.argsort(-(means + deviations), kind="stable")
        has_a_chance = means + _MARGIN_IN_DEVIATIONS * deviations >= standings.cutoff
        return [place for place in in_order.tolist() if has_a_chance[place]]

    def _current_state(self) -> tuple[_Standings, FoldModel] | None:
        """The standings and the model after the latest trials, or None while too few trials have finished."""
        finished = self._trials.finished
        pruned = self._trials.pruned
        new = finished[self._finished_read :] + pruned[self._pruned_read :]
        self._finished_read = len(finished)
        self._pruned_read = len(pruned)
        if not any(trial.fold_scores for trial in new):
            return self._state
        self._scored += [trial for trial in new if trial.fold_scores and is_inside(self._space, trial.params)]
        standings = self._standings() if len(self._scored) >= FEWEST_FINISHED else None
        if standings:
            scores = sum(len(trial.fold_scores) for trial in self._scored)
            if not self._hyperparameters or scores > _GROWTH_BEFORE_REFIT * self._scores_at_last_fit:
                sample = self._observations(standings, _MOST_SCORES_FOR_HYPERPARAMETERS)
                self._hyperparameters = fit_hyperparameters(sample)
                self._scores_at_last_fit = scores
            observed = self._observations(standings, _MOST_SCORES)
            self._state = standings, FoldModel(observed, self._hyperparameters, self._folds)
        return self._state

    def _standings(self) -> _Standings | None:
        direction = self._trials.study.direction
        wanted = max(self._top_trials, FEWEST_FINISHED)
        best = best_trials(self._trials.finished, direction, wanted)
        if len(best) < wanted:
            return None
        scores = np.array([trial.fold_scores for trial in best])
        fold_means = scores.mean(axis=0)
        unit = math.sqrt((scores - fold_means).var(axis=1, ddof=1).sum() / (len(best) - 1))
        rounding_error = 1e-9 * np.abs(fold_means).max()
        if unit <= rounding_error:  # The best trials tie on every fold, so the others must give the scale.
            unit = float(np.std([trial.score for trial in self._trials.finished]))
        if unit <= rounding_error:
            return None
        if direction == "minimize":
            unit = -unit
        return _Standings(fold_means, unit, (scores[self._top_trials - 1] - fold_means).sum() / unit)

    def _observations(self, standings: _Standings, most: int) -> Observations:
        """An even sample of about `most` fold scores, since the model's time grows with the cube of their number."""
        share = min(most / sum(len(trial.fold_scores) for trial in self._scored), 1)
        places = np.linspace(0, len(self._scored) - 1, math.ceil(share * len(self._scored))).round().astype(int)
        trials = [self._scored[place] for place in places]
        gaps = [standings.gaps(trial.fold_scores) for trial in trials]
        return Observations(
            points=self._points([trial.params for trial in trials]),
            trials=np.repeat(np.arange(len(trials)), list(map(len, gaps))),
            folds=np.concatenate([np.arange(len(of_trial)) for of_trial in gaps]),
            scores=_softened(np.concatenate(gaps)),
        )

    def _points(self, params: Sequence[Params]) -> Points:
        places = np.zeros((len(params), len(self._names)))
        for column, name in enumerate(self._names):
            dimension = self._space[name]
            using = [row for row, setting in enumerate(params) if name in setting]
            values = [params[row][name] for row in using]
            if isinstance(dimension, Choice):
                places[using, column] = list(map(dimension.values.index, values))
            else:
                places[using, column] = dimension.places(values)
        return Points(places, np.array([isinstance(self._space[name], Choice) for name in self._names], bool))


def _softened(gaps: Array) -> Array:
    """Shrink large deficits, which would otherwise dominate the model. This only ever flatters a trial."""
    return np.where(gaps < 0, -_DEFICIT_SCALE * np.log1p(np.abs(gaps) / _DEFICIT_SCALE), gaps)
