"""What more labels would buy, by the untuned baseline's scores after a quarter, half and all of a fold's rows.

The final model would take as long as the search to fit so often. Only tuning rows are read.
"""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.evaluation.baselines import count_words, predict_untuned
from gramtune.evaluation.summary import CvScores
from gramtune.metrics.bootstrap import Interval, paired_difference
from gramtune.metrics.registry import METRICS
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.tasks.scoring import estimate, target_sets
from gramtune.tasks.splitting import StudyData
from gramtune.variants.cross_validation import CrossValidation

_SHARES = (0.25, 0.5, 1)
_MOST_ROWS = 16_000
_MOST_CHARACTERS = 2_000_000
_ENOUGH_SCORED = 1000
_MOST_FOLDS = 5
_RESAMPLES = 200
_FEW_ROWS = 1000  # With fewer, noise often hides the rise of a learning curve, even a steep one.
_FADING = 0.7  # Each doubling of the rows is taken to gain this share of what the one before gained.


class LearningCurve(NamedTuple):
    """An untuned model's `scores` after learning from so many `rows`, each twice those before.

    `gain` is the last score minus the first, and `outlook` what twice the tuning rows may add to the final model.
    Only a curve of few rows has a `ranking_gain`: the gain in the metric `ranking`, which needs no threshold, and so
    shows a rise sooner.
    """

    rows: list[int]
    scores: list[Interval]
    gain: Interval
    outlook: float
    ranking: str = ""
    ranking_gain: Interval | None = None


def learning_curves(cv: CrossValidation, final: CvScores) -> dict[str, LearningCurve]:
    """By target. There are none if the rows or their groups are too few to divide."""
    task = cv.task
    metric = cv.metric
    tuning = cv.corpus
    folds = list(_folds(cv.data, cv.seed))
    if not folds:
        return {}
    used = np.unique(np.concatenate([rows for scored, trains in folds for rows in (scored, trains[-1])]))
    counts = count_words([tuning.texts[row] for row in used])
    by_fold = []
    for scored, trains in folds:
        fits = (
            predict_untuned(task, tuning.take(rows), counts[used.searchsorted([*rows, *scored])]) for rows in trains
        )
        by_fold.append([task.fitting.for_trial(one, ScoreKind.MARGINS, tuning.take(scored), metric) for one in fits])
    corpus = tuning.take(np.concatenate([scored for scored, _ in folds]))
    sets = [target_sets(task, corpus, Prediction.concatenate(parts), metric) for parts in zip(*by_fold, strict=True)]
    sizes = [round(fmean(len(trains[place]) for _, trains in folds)) for place in range(len(_SHARES))]
    curves = {}
    ranking = METRICS["pearson" if task.numeric else "roc-auc"]
    for name, first in sets[0].items():
        requests = [(one[name], [metric]) for one in sets]
        if sizes[-1] < _FEW_ROWS and ranking.can_score(first):
            requests += [(first, [ranking]), (sets[-1][name], [ranking])]
        estimates = estimate(requests, corpus.groups, task.sampling_strata(corpus), _RESAMPLES)
        points = estimates[: len(sets)]
        ends = estimates[len(sets) :]
        if np.isfinite(scores := [point.value for point in points]).all():
            curves[name] = LearningCurve(
                sizes,
                [point.interval for point in points],
                gain=paired_difference(points[-1], points[0]),
                outlook=_outlook(cv, scores, sizes[-1], final.of(name).best),
                ranking=ranking.name,
                ranking_gain=paired_difference(ends[1], ends[0]) if ends and np.isfinite(ends[0].value) else None,
            )
    return curves


def _outlook(cv: CrossValidation, scores: list[float], rows: int, final: float) -> float:
    gains = cv.metric.sign * np.diff(scores)
    gain = max(min(gains[-1], gains.mean()), 0) * _FADING ** (1 + np.log2(len(cv.corpus) / rows))
    if cv.metric.name in METRICS:  # A better model has less left to gain. A user's function has no known best value.
        ours, theirs = (abs((cv.metric.sign > 0) - score) for score in (final, scores[-1]))
        gain *= ours / theirs if ours < theirs else 1
    return float(gain)


def _folds(data: StudyData, seed: int) -> Iterator[tuple[Array, list[Array]]]:
    """From the last fold back until enough rows are scored: those rows, and the training rows for each share.

    A share is drawn from the fold's own training rows, in whole groups, so it holds nothing later than the fold.
    """
    groups = data.tuning.groups
    random = np.random.RandomState(seed)
    scored = 0
    most = min(_MOST_ROWS, int(_MOST_CHARACTERS / max(fmean(map(len, data.tuning.texts)), 1)))
    places = random.permutation(groups.max() + 1)[groups]
    weights = data.task.weights(data.tuning)
    for fold in range(data.fold_count)[::-1][:_MOST_FOLDS]:
        rows = np.flatnonzero(data.train_masks[fold] & (weights > 0))
        rows = rows[np.argsort(places[rows], kind="stable")][:most]
        # A share ends with the group that it reaches.
        trains = [rows[places[rows] <= places[rows[int(share * (len(rows) - 1))]]] for share in _SHARES if len(rows)]
        if scored < min(_ENOUGH_SCORED, most) and len(set(map(len, trains))) == len(_SHARES):
            held_out = np.sort(random.permutation(np.flatnonzero(data.folds == fold))[: most // 2])
            scored += len(held_out)
            yield held_out, trains
