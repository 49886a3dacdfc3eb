"""Decision rules: from calibrated outputs to the labels that do best on the study's metric.

Each rule has very few free parameters, because more would fit the noise of the out-of-fold outputs.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric, Needs
from gramtune.runtime.decisions import ClassOffsets, CutPoints, DecisionRule, LabelThresholds
from gramtune.runtime.prediction import Prediction

_PRIOR_POWERS = np.linspace(0, 1, 11)
_LOGIT_SHIFTS = np.linspace(-8, 8, 161)
_STRETCHES = np.linspace(1, 2.5, 16)
_SHIFTS = np.linspace(-0.2, 0.2, 5)
_STRAY_PENALTY = 5.0
_FEWEST_STANDARD_ERRORS = 2.5
_THRESHOLD_OF_NOISE = 0.9
_FEWEST_POSITIVES = 5  # With fewer, a label's F1 is a guess, and a low guess would predict the label everywhere.


class OutOfFold(NamedTuple):
    """What a rule is fitted on.

    Attributes:
        corpus, calibrated: the validated documents and their out-of-fold outputs.
        training: the documents of the final model, which have the classes that may be predicted.
        metric: scores a prediction of `corpus`.
        sign: the factor that makes a higher score the better one.
    """

    corpus: Corpus
    calibrated: Prediction
    training: Corpus
    metric: Callable[[Prediction], float]
    sign: int

    def score(self, rule: DecisionRule) -> float:
        return self.sign * self.metric(Prediction(rule.decide(self.calibrated)))


def fit_offsets(
    targets: tuple[str, ...], gold: Array, validated: Array, sample_weight: Array, rows: OutOfFold, positive: int | None
) -> DecisionRule:
    """Divide each probability by its class's prior. Then tune a threshold for two classes, or the priors' power.

    `gold` and `validated` are the (documents, targets) codes of `rows.training` and of `rows.corpus`. A metric of
    one `positive` class among many gets a threshold for that class.
    """
    combinations, codes = np.unique(gold, axis=0, return_inverse=True)
    # Calibration cannot tell a class that weighs less than one row from one that weighs that much.
    log_priors = np.log(np.maximum(np.bincount(codes, sample_weight), sample_weight.mean()) / sample_weight.sum())
    if (validated == validated[0]).all():  # On one class, the best rule would be to always predict it.
        return ClassOffsets(targets, combinations, -log_priors)
    if len(combinations) == 2:
        return _best_shift(ClassOffsets(targets, combinations, -log_priors), np.arange(2), rows)

    # A class of a handful of rows among far larger ones is often a typo. It is never favoured, and it is held back
    # unless it is found out of fold.
    sizes = np.bincount(codes, rows.training.copy_weights * rows.training.relative_weights)
    is_stray = (sizes < _FEWEST_POSITIVES) & (3 * sizes <= np.sort(sizes)[-2:][0])
    log_priors[is_stray] = log_priors.max()
    penalties = np.zeros(len(sizes))
    decided = np.column_stack(list(ClassOffsets(targets, combinations, -log_priors).decide(rows.calibrated).values()))
    is_right = (decided == validated).all(axis=1)
    for place in np.flatnonzero(is_stray):
        hits = is_right[(decided == combinations[place]).all(axis=1)]
        penalties[place] = 0 if len(hits) and hits.mean() >= 0.5 else _STRAY_PENALTY
    rules = [ClassOffsets(targets, combinations, -power * log_priors - penalties) for power in _PRIOR_POWERS]
    if positive is not None:
        return _best_shift(rules[-1], combinations[:, 0] == positive, rows)
    return _best_beyond_noise(rules, rows, window=3, neutral=len(rules) - 1)


def _best_shift(neutral: ClassOffsets, is_moved: Array, rows: OutOfFold) -> DecisionRule:
    rules = [neutral._replace(offsets=neutral.offsets + shift * is_moved) for shift in _LOGIT_SHIFTS]
    return _best_beyond_noise(rules, rows, window=9, neutral=len(rules) // 2)


def fit_thresholds(name: str, gold: Array, metric: Metric, rows: OutOfFold) -> DecisionRule:
    """A label's F1 is highest at a calibrated threshold of half that F1 (Lipton et al. 2014), which is far steadier
    than the threshold that happens to do best. Metrics that pool the labels get one threshold for all."""
    if metric.name in ("macro-f1", "weighted-f1") or metric.needs is not Needs.PREDICTIONS:
        counts = rows.corpus.relative_weights > 0
        weights = rows.corpus.relative_weights
        probabilities = rows.calibrated.probabilities[name][counts]
        gold = gold[counts]
        weights = weights[counts]
        sizes = gold.sum(axis=0)
        # If a label's rows rank no higher than chance would put them, its best F1 is that of predicting it everywhere.
        places = (probabilities.argsort(axis=0).argsort(axis=0) + 0.5) / len(gold) - 0.5
        deviations = np.sqrt(sizes * (1 - sizes / len(gold)) / 12)
        is_learnt = (places * gold).sum(axis=0) > _FEWEST_STANDARD_ERRORS * deviations
        thresholds = np.where(is_learnt, best_f1_thresholds(probabilities, gold, weights)[1] / 2, _THRESHOLD_OF_NOISE)
        return LabelThresholds(name, np.where(sizes >= _FEWEST_POSITIVES, thresholds, 0.5))
    rules = [LabelThresholds(name, np.full(gold.shape[1], threshold)) for threshold in np.linspace(0.05, 0.95, 19)]
    return _best_beyond_noise(rules, rows, window=3, neutral=len(rules) // 2)


def fit_cut_points(halfway: CutPoints, rows: OutOfFold) -> DecisionRule:
    """Calibrated values vary less than the gold ones, which kappa punishes. So the cuts move in toward the mean."""
    positions = halfway.position(rows.calibrated)
    mean = positions.mean()
    deviation = positions.std()
    rules = [
        halfway._replace(cuts=mean + (halfway.cuts - mean) / stretch + shift * deviation)
        for shift, stretch in product(sorted(_SHIFTS, key=abs), _STRETCHES)
    ]
    return max(rules, key=rows.score)


def _best_beyond_noise(rules: Sequence[DecisionRule], rows: OutOfFold, window: int, neutral: int) -> DecisionRule:
    """The rule whose neighbourhood scores best, less a standard error of its difference from `rules[neutral]`."""
    decisions = [rule.decide(rows.calibrated) for rule in rules]
    scores = [rows.sign * rows.metric(Prediction(decided)) for decided in decisions]
    smoothed = np.convolve(np.pad(scores, window // 2, mode="edge"), np.ones(window) / window, "valid")
    cells = [np.column_stack(list(decided.values())) for decided in decisions]
    errors = np.sqrt([(one != cells[neutral]).any(axis=1).sum() for one in cells]) / len(rows.corpus)
    bounds = (smoothed - errors).round(12)
    return rules[max(range(len(rules)), key=lambda place: (bounds[place], -abs(place - neutral)))]


def best_f1_thresholds(scores: Array, gold: Array, weights: Array) -> tuple[Array, Array]:
    """For each column of the (rows, labels) arrays, the score above which to predict the label, and the F1 there.

    A label with no positive row gets an infinite threshold.
    """
    thresholds = np.full(scores.shape[1], np.inf)
    best_f1 = np.zeros(scores.shape[1])
    for label in np.flatnonzero(weights @ gold):
        negated, places = np.unique(-scores[:, label], return_inverse=True)
        hits, predicted = (np.bincount(places, one).cumsum() for one in (weights * gold[:, label], weights))
        f1 = 2 * hits / (predicted + hits[-1])
        last = int(f1.argmax())
        thresholds[label] = -negated[last : last + 2].mean() if last + 1 < len(f1) else -np.inf
        best_f1[label] = f1[last]
    return thresholds, best_f1
