"""Fitting decision rules, so that the calibrated outputs give the labels that do best on the study's metric.

Each rule has very few free parameters, because more would fit the noise of the out-of-fold outputs.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric, Needs
from gramtune.runtime.arrays import Array
from gramtune.runtime.decisions import ClassOffsets, CutPoints, DecisionRule, LabelThresholds
from gramtune.runtime.prediction import Prediction

_PRIOR_POWERS = np.linspace(0, 1, 11)
_LOGIT_SHIFTS = np.linspace(-8, 8, 161)
_STRETCHES = np.linspace(1, 2.5, 16)
_SHIFTS = np.linspace(-0.2, 0.2, 5)
_TINY_CLASS_PENALTY = 5.0
_MARGIN_AGAINST_TIES = 1e-4  # in log odds
_LARGEST_SHARE_OF_TYPOS = 0.05
_MOST_TYPOS_IN_A_SMALL_TABLE = 5
_FEWEST_STANDARD_ERRORS = 2.5
_THRESHOLD_OF_NOISE = 0.9
_SHARE_OF_A_COMMON_LABEL = 0.25
_FEWEST_POSITIVES = 5  # With fewer, a label's F1 is a guess, and a low guess would predict the label everywhere.


class OutOfFold(NamedTuple):
    """What a rule is fitted on.

    Attributes:
        corpus, calibrated: the validated documents and their out-of-fold outputs.
        training: the documents of the final model, which have the classes that may be predicted.
        metric: scores a prediction of `corpus`.
        sign: 1 if a higher value of the metric is better, and otherwise −1.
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
    """Divide each probability by its class's prior. Then tune a threshold for two classes, or else the priors' power.

    Args:
        gold, sample_weight: the (documents, targets) codes and the weights of `rows.training`.
        validated: the codes of `rows.corpus`.
        positive: the class that the metric is of, if any. Among many classes, it gets a threshold of its own.
    """
    combinations, codes = np.unique(gold, axis=0, return_inverse=True)
    # Calibration cannot tell a class that weighs less than one row from a class that weighs that much.
    class_weights = np.maximum(np.bincount(codes, sample_weight), sample_weight.mean())
    log_priors = np.log(class_weights / sample_weight.sum())
    if (validated == validated[0]).all():  # On rows of one class, the best rule would always predict that class.
        if rows.training.picked is not None and combinations.shape == (2, 1):
            return _matching_the_priors(ClassOffsets(targets, combinations, np.zeros(2)), log_priors, rows)
        return ClassOffsets(targets, combinations, -log_priors)
    if len(combinations) == 2:
        return _best_shift(ClassOffsets(targets, combinations, -log_priors), np.arange(2), rows)

    # A class of a handful of rows among far larger classes is often a typo, so its prior does not favour it.
    is_tiny = _likely_typos(np.bincount(codes, rows.training.copy_weights * rows.training.relative_weights))
    log_priors[is_tiny] = log_priors.max()
    penalties = _tiny_class_penalties(ClassOffsets(targets, combinations, -log_priors), is_tiny, validated, rows)

    rules = [ClassOffsets(targets, combinations, -power * log_priors - penalties) for power in _PRIOR_POWERS]
    if positive is not None:
        return _best_shift(rules[-1], combinations[:, 0] == positive, rows)
    return _best_beyond_noise(rules, rows, window=3, neutral=len(rules) - 1)


def _matching_the_priors(rule: ClassOffsets, log_priors: Array, rows: OutOfFold) -> ClassOffsets:
    """The rule that predicts the rarer of two classes for as large a share of the rows as its prior.

    It is for a class of which only picked rows are known, as in screening. Such a class has nearly flat probabilities,
    and a large part of all texts lies above its prior.
    """
    rarer = int(rule.combinations[log_priors.argmin(), 0])
    threshold = np.quantile(rule.ranking(rows.calibrated, rarer), 1 - np.exp(log_priors.min()))
    return rule.with_threshold(rarer, float(threshold) + _MARGIN_AGAINST_TIES)


def _likely_typos(sizes: Array) -> Array:
    """The mask of the tiny classes. If small classes have more rows than typos would, they are a real long tail."""
    is_small = sizes < _FEWEST_POSITIVES
    if sizes[is_small].sum() > max(_LARGEST_SHARE_OF_TYPOS * sizes.sum(), _MOST_TYPOS_IN_A_SMALL_TABLE):
        return np.zeros(len(sizes), bool)
    second_largest = np.sort(sizes)[-2:][0]
    return np.asarray(is_small & (3 * sizes <= second_largest))


def _tiny_class_penalties(rule: ClassOffsets, is_tiny: Array, validated: Array, rows: OutOfFold) -> Array:
    """A penalty for each tiny class, unless the rule predicts the class out of fold and is right half of the time."""
    decided = _as_matrix(rule.decide(rows.calibrated))
    is_right = (decided == validated).all(axis=1)
    penalties = np.zeros(len(is_tiny))
    for place in np.flatnonzero(is_tiny):
        is_predicted = (decided == rule.combinations[place]).all(axis=1)
        if not is_predicted.any() or is_right[is_predicted].mean() < 0.5:
            penalties[place] = _TINY_CLASS_PENALTY
    return penalties


def _best_shift(neutral: ClassOffsets, is_moved: Array, rows: OutOfFold) -> DecisionRule:
    """The best of the rules that add one amount to the offsets of the marked classes."""
    rules = [neutral._replace(offsets=neutral.offsets + shift * is_moved) for shift in _LOGIT_SHIFTS]
    return _best_beyond_noise(rules, rows, window=9, neutral=len(rules) // 2)


def fit_thresholds(name: str, gold: Array, metric: Metric, rows: OutOfFold) -> DecisionRule:
    """A threshold for each label of the (documents, labels) `gold`. Metrics that pool the labels get one for all."""
    if metric.name in ("macro-f1", "weighted-f1") or metric.needs is not Needs.PREDICTIONS:
        weights = rows.corpus.relative_weights
        has_weight = weights > 0
        probabilities = rows.calibrated.probabilities[name]
        return LabelThresholds(name, _f1_thresholds(probabilities[has_weight], gold[has_weight], weights[has_weight]))
    rules = [LabelThresholds(name, np.full(gold.shape[1], threshold)) for threshold in np.linspace(0.05, 0.95, 19)]
    return _best_beyond_noise(rules, rows, window=3, neutral=len(rules) // 2)


def _f1_thresholds(probabilities: Array, gold: Array, weights: Array) -> Array:
    """For each label, half of its best F1.

    On calibrated probabilities, a label's F1 is highest at that threshold (Lipton et al. 2014). It is far steadier
    than the threshold that happens to do best.
    """
    _, best_f1 = best_f1_thresholds(probabilities, gold, weights)
    # If a label's rows rank no higher than chance would put them, its best F1 comes from predicting it everywhere.
    # A rank-sum test finds such labels. They are held back only if they are rare, since most such predictions of a
    # rare label are wrong and gain little, while a common label would lose an F1 of 0.4 or more.
    sizes = gold.sum(axis=0)
    centred_ranks = (probabilities.argsort(axis=0).argsort(axis=0) + 0.5) / len(gold) - 0.5
    standard_errors = np.sqrt(sizes * (1 - sizes / len(gold)) / 12)
    is_learnt = (centred_ranks * gold).sum(axis=0) > _FEWEST_STANDARD_ERRORS * standard_errors
    is_common = np.average(gold, axis=0, weights=weights) >= _SHARE_OF_A_COMMON_LABEL
    thresholds = np.where(is_learnt | is_common, best_f1 / 2, _THRESHOLD_OF_NOISE)
    return np.where(sizes >= _FEWEST_POSITIVES, thresholds, 0.5)


def fit_cut_points(halfway: CutPoints, rows: OutOfFold) -> DecisionRule:
    """Move the cuts in toward the mean. Calibrated values vary less than the gold values, which kappa punishes."""
    positions = halfway.position(rows.calibrated)
    mean = positions.mean()
    deviation = positions.std()
    rules = []
    for shift in sorted(_SHIFTS, key=abs):  # Of equally good rules, the first is kept.
        for stretch in _STRETCHES:
            rules.append(halfway._replace(cuts=mean + (halfway.cuts - mean) / stretch + shift * deviation))
    return max(rules, key=rows.score)


def _best_beyond_noise(rules: Sequence[DecisionRule], rows: OutOfFold, window: int, neutral: int) -> DecisionRule:
    """The best of a sequence of rules, by a cautious estimate of their scores.

    Each score is averaged over a `window` of neighbouring rules, and lowered by a standard error of its difference
    from the score of `rules[neutral]`. Of equally good rules, the nearest to the neutral rule wins.
    """
    decisions = [rule.decide(rows.calibrated) for rule in rules]
    scores = [rows.sign * rows.metric(Prediction(decided)) for decided in decisions]
    smoothed = np.convolve(np.pad(scores, window // 2, mode="edge"), np.ones(window) / window, "valid")
    neutral_decisions = _as_matrix(decisions[neutral])
    changed_rows = [(_as_matrix(decided) != neutral_decisions).any(axis=1).sum() for decided in decisions]
    standard_errors = np.sqrt(changed_rows) / len(rows.corpus)
    lower_bounds = (smoothed - standard_errors).round(12)
    best = max(range(len(rules)), key=lambda place: (lower_bounds[place], -abs(place - neutral)))
    return rules[best]


def _as_matrix(decided: dict[str, Array]) -> Array:
    """The decisions for all targets, with one row for each document."""
    return np.column_stack(list(decided.values()))


def best_f1_thresholds(scores: Array, gold: Array, weights: Array) -> tuple[Array, Array]:
    """For each column of the (rows, labels) arrays, the score above which to predict the label, and the F1 there.

    A label with no positive row gets an infinite threshold.
    """
    thresholds = np.full(scores.shape[1], np.inf)
    best_f1 = np.zeros(scores.shape[1])
    for label in np.flatnonzero(weights @ gold):
        negated_scores, places = np.unique(-scores[:, label], return_inverse=True)  # The highest score comes first.
        hits = np.bincount(places, weights * gold[:, label]).cumsum()
        predicted = np.bincount(places, weights).cumsum()
        f1 = 2 * hits / (predicted + hits[-1])
        best = int(f1.argmax())
        best_f1[label] = f1[best]
        if best + 1 < len(f1):
            thresholds[label] = -negated_scores[best : best + 2].mean()
        else:
            thresholds[label] = -np.inf
    return thresholds, best_f1
