"""What more labels would gain, judged by the untuned baseline after a quarter, half and all of a fold's rows.

Fitting the final model so often would take as long as the search. Only tuning rows are read.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.resampling import Resamples
from gramtune.evaluation.summary import CvScores
from gramtune.evaluation.untuned import UntunedModel
from gramtune.metrics.bootstrap import Interval, paired_difference
from gramtune.metrics.registry import METRICS, Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.tasks.scoring import target_sets
from gramtune.tasks.splitting import StudyData
from gramtune.variants.cross_validation import CrossValidation

_SHARES = (0.25, 0.5, 1)
_MOST_ROWS = 16_000
_MOST_CHARACTERS = 2_000_000
_ENOUGH_SCORED = 1000
_MOST_FOLDS = 5
_RESAMPLES = 200
_FEW_ROWS = 1000  # With fewer rows, noise often hides the rise of a learning curve, even a steep rise.
_MOST_OF_THE_GAP = 0.5  # Twice the rows are taken to remove at most half of what is left of the error.
_FADING = 0.7  # Each doubling of the rows is taken to gain this share of what the doubling before it gained.


class LearningCurve(NamedTuple):
    """An untuned model's `scores` after learning from so many `rows`, each number twice the one before.

    Attributes:
        gain: the last score minus the first.
        outlook: what twice the tuning rows may add to the final model's score.
        ranking: the name of a metric that needs no threshold, and so shows a rise sooner.
        ranking_gain: the gain in that metric. It is computed only for a curve of few rows.
        tuned: the tuned model's out-of-fold score on the same rows as the curve's scores.
    """

    rows: list[int]
    scores: list[Interval]
    gain: Interval
    outlook: float
    ranking: str = ""
    ranking_gain: Interval | None = None
    tuned: float | None = None


class _Fold(NamedTuple):
    """Row numbers in the tuning corpus: the rows to score, and the training rows for each of the shares."""

    scored: Array
    training_sets: list[Array]


class CurvePredictions(NamedTuple):
    """The numbers of the scored rows, and for each share the mean number of training rows and the prediction."""

    scored: Array
    sizes: list[int]
    by_share: list[Prediction]


def curve_predictions(cv: CrossValidation, model: UntunedModel) -> CurvePredictions | None:
    """Fit `model`, whose first texts are the tuning texts, on each share. None if the rows or groups are too few."""
    folds = _folds(cv.data, cv.seed)
    if not folds:
        return None
    sizes = []
    by_share = []
    for share in range(len(_SHARES)):
        by_fold = []
        for fold in folds:
            training_rows = fold.training_sets[share]
            prediction = model.predict(cv.corpus.take(training_rows), training_rows, fold.scored)
            scored = cv.corpus.take(fold.scored)
            by_fold.append(cv.task.fitting.for_trial(prediction, ScoreKind.MARGINS, scored, cv.metric))
        sizes.append(round(fmean(len(fold.training_sets[share]) for fold in folds)))
        by_share.append(Prediction.concatenate(by_fold))
    return CurvePredictions(np.concatenate([fold.scored for fold in folds]), sizes, by_share)


def learning_curves(
    cv: CrossValidation, predictions: CurvePredictions, final: CvScores, out_of_fold: Evaluation
) -> dict[str, LearningCurve]:
    """The curves by target, given the `final` model's scores and its `out_of_fold` predictions."""
    corpus = cv.corpus.take(predictions.scored)
    places = np.flatnonzero(cv.data.folds >= 0).searchsorted(predictions.scored)
    tuned_sets = target_sets(cv.task, corpus, out_of_fold.prediction.take(places), cv.metric)
    sizes = predictions.sizes
    resamples = Resamples(corpus.groups, cv.task.sampling_strata(corpus), _RESAMPLES)
    by_share = [target_sets(cv.task, corpus, prediction, cv.metric) for prediction in predictions.by_share]
    ranking = METRICS["pearson" if cv.task.numeric else "roc-auc"]

    curves = {}
    for target in by_share[0]:
        scored_sets = [sets[target] for sets in by_share]
        points = resamples.estimate([(scored, cv.metric) for scored in scored_sets])
        scores = [point.value for point in points]
        if not np.isfinite(scores).all():
            continue
        curves[target] = LearningCurve(
            rows=sizes,
            scores=[point.interval for point in points],
            gain=paired_difference(points[-1], points[0]),
            outlook=_outlook(cv, scores, sizes[-1], final.of(target).best),
            ranking=ranking.name,
            ranking_gain=_ranking_gain(scored_sets, ranking, resamples) if sizes[-1] < _FEW_ROWS else None,
            tuned=cv.metric(tuned_sets[target]),
        )
    return curves


def _ranking_gain(scored_sets: Sequence[ScoredSet], ranking: Metric, resamples: Resamples) -> Interval | None:
    if not ranking.can_score(scored_sets[0]):
        return None
    first, last = resamples.estimate([(scored_sets[0], ranking), (scored_sets[-1], ranking)])
    return paired_difference(last, first) if np.isfinite(first.value) else None


def _outlook(cv: CrossValidation, scores: list[float], rows: int, final_score: float) -> float:
    """What twice the tuning rows may add to `final_score`, from a curve whose last point had so many `rows`."""
    gains = cv.metric.sign * np.diff(scores)
    last_gain = max(min(gains[-1], gains.mean()), 0)
    doublings = 1 + np.log2(len(cv.corpus) / rows)
    gain = last_gain * _FADING**doublings
    # A better model has less left to gain. That is known only of a built-in metric, whose best value is 1 or 0.
    if cv.metric.name in METRICS:
        best_value = 1 if cv.metric.direction == "maximize" else 0
        final_gap = abs(best_value - final_score)
        untuned_gap = abs(best_value - scores[-1])
        if final_gap < untuned_gap:
            gain *= final_gap / untuned_gap
        gain = min(gain, _MOST_OF_THE_GAP * final_gap)
    return float(gain)


def _folds(data: StudyData, seed: int) -> list[_Fold]:
    """The study's folds from the last one back, until enough rows are scored.

    A share is drawn from the fold's own training rows, in whole groups, so it holds nothing later than the fold.
    """
    random = np.random.RandomState(seed)
    mean_length = max(fmean(map(len, data.tuning.texts)), 1)
    most_rows = min(_MOST_ROWS, int(_MOST_CHARACTERS / mean_length))
    groups = data.tuning.groups
    group_ranks = random.permutation(groups.max() + 1)[groups]
    has_weight = data.task.weights(data.tuning) > 0

    folds = []
    scored_count = 0
    for fold in range(data.fold_count)[::-1][:_MOST_FOLDS]:
        if scored_count >= min(_ENOUGH_SCORED, most_rows):
            break
        rows = np.flatnonzero(data.train_masks[fold] & has_weight)
        rows = rows[np.argsort(group_ranks[rows], kind="stable")][:most_rows]
        if not len(rows):
            continue
        training_sets = []
        for share in _SHARES:
            last_row = rows[int(share * (len(rows) - 1))]
            training_sets.append(rows[group_ranks[rows] <= group_ranks[last_row]])  # The last group is taken whole.
        if len({len(training_rows) for training_rows in training_sets}) == len(_SHARES):
            scored = np.sort(random.permutation(np.flatnonzero(data.folds == fold))[: most_rows // 2])
            scored_count += len(scored)
            folds.append(_Fold(scored, training_sets))
    return folds
