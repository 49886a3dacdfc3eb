"""Decision rules, the third step: from calibrated outputs to the labels that do best on the study's metric.

Each rule has very few free parameters, because more would fit the noise of the out-of-fold outputs.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric, Needs
from gramtune.tasks.base import Prediction, TargetKind, Task, TuningTarget
from gramtune.tasks.classification import label_levels
from gramtune.tasks.regression import Regression
from gramtune.tasks.scoring import metric_function
from gramtune.tasks.thresholds import best_f1_thresholds

_PRIOR_POWERS = np.linspace(0, 1, 11)
_LOGIT_SHIFTS = np.linspace(-5, 5, 101)
_STRETCHES, _SHIFTS = np.linspace(1, 2.5, 16), np.linspace(-0.2, 0.2, 5)
_FEWEST_DOCUMENTS = 30  # With fewer, the rule that does best is often to predict one class for all.
_FEWEST_POSITIVES = 5  # With fewer, a label's F1 is a guess, and a low guess would predict the label everywhere.


class ClassOffsets(NamedTuple):
    """Predicts the combination of classes with the highest sum of log probabilities plus its offset.

    Attributes:
        combinations: (combinations, targets) the codes that may be predicted together.
        offsets: (combinations,).
    """

    targets: tuple[str, ...]
    combinations: Array
    offsets: Array

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        totals = np.exp(self.offsets)  # Products have the same order as sums of logarithms, and cost far less.
        for name, codes in zip(self.targets, self.combinations.T, strict=True):
            probabilities = prediction.probabilities[name]
            in_order = np.array_equal(codes, np.arange(probabilities.shape[1]))
            totals = totals * (probabilities if in_order else probabilities[:, codes])
        return dict(zip(self.targets, self.combinations[totals.argmax(axis=1)].T, strict=True))


class LabelThresholds(NamedTuple):
    """Predicts each label whose probability is above its threshold."""

    target: str
    thresholds: Array

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        return {self.target: prediction.probabilities[self.target] > self.thresholds}


class CutPoints(NamedTuple):
    """Predicts `values[k]` if k of the `cuts` lie below the predicted number, or below the expected class position."""

    target: str
    cuts: Array
    values: Array

    def position(self, prediction: Prediction) -> Array:
        if self.target not in prediction.probabilities:
            return prediction.values[self.target]
        expected: Array = (prediction.probabilities[self.target][:, self.values] * np.arange(len(self.values))).sum(1)
        return expected

    def decide(self, prediction: Prediction) -> dict[str, Array]:
        return {self.target: self.values[self.cuts.searchsorted(self.position(prediction))]}


DecisionRule = ClassOffsets | LabelThresholds | CutPoints
_Scorer = Callable[[DecisionRule], float]
"""The metric under a rule, signed so that higher is better."""


def fit_decision_rules(
    task: Task, metric: Metric, corpus: Corpus, calibrated: Prediction, training: Corpus | None = None
) -> list[DecisionRule]:
    """The rules under which the `calibrated` out-of-fold outputs of `corpus` score best.

    The classes that may be predicted, and their priors, are those of `training`, which is `corpus` by default.
    """
    targets = task.report_targets_for(metric)
    if len(targets[0].targets) > 2:  # Few of the possible combinations of many targets occur in training.
        targets = [TuningTarget((name,)) for name in task.targets]
    rules = (_fit_rule(task, metric, corpus, calibrated, target, training or corpus) for target in targets)
    return [rule for rule in rules if rule is not None]


def rounding(task: Regression, name: str) -> CutPoints:
    """Rounds to the nearest whole number of a target's scale."""
    low, high = task.scales[name]
    values = np.arange(int(low), int(high) + 1)
    return CutPoints(name, values[:-1] + 0.5, values)


def _fit_rule(
    task: Task, metric: Metric, corpus: Corpus, calibrated: Prediction, target: TuningTarget, training: Corpus
) -> DecisionRule | None:
    score, gold = metric_function(task, metric, corpus, [target]), task.gold(corpus)

    def scorer(rule: DecisionRule) -> float:
        return metric.sign * score(Prediction(rule.decide(calibrated)))

    if task.kind is TargetKind.LABEL_SET:
        return _fit_thresholds(target.name, calibrated.probabilities[target.name], gold[target.name], metric, scorer)
    if metric.name == "qwk" and isinstance(task, Regression):
        return _fit_cut_points(rounding(task, target.name), calibrated, scorer)
    if metric.name == "qwk":
        in_order = np.argsort(label_levels(task.class_labels(target.name)))
        halfway = CutPoints(target.name, np.arange(len(in_order) - 1) + 0.5, in_order)
        return _fit_cut_points(halfway, calibrated, scorer)
    if task.numeric or metric.needs is not Needs.PREDICTIONS:
        return None
    known = task.gold(training)
    codes = np.column_stack([known[name] for name in target.targets])
    return _fit_offsets(
        target.targets, codes, task.weights(training), scorer if len(corpus) >= _FEWEST_DOCUMENTS else None
    )


def _fit_offsets(targets: tuple[str, ...], gold: Array, sample_weight: Array, scorer: _Scorer | None) -> DecisionRule:
    """Tune a threshold for two classes. For more, divide each probability by prior ** power and tune the power."""
    combinations, codes = np.unique(gold, axis=0, return_inverse=True)
    if scorer is None:
        return ClassOffsets(targets, combinations, np.zeros(len(combinations)))
    if len(combinations) == 2:
        rules = [ClassOffsets(targets, combinations, np.array([0, shift])) for shift in _LOGIT_SHIFTS]
        return _best_when_smoothed(rules, scorer, window=9, neutral=len(rules) // 2)
    log_priors = np.log(np.bincount(codes, sample_weight) / sample_weight.sum())
    rules = [ClassOffsets(targets, combinations, -power * log_priors) for power in _PRIOR_POWERS]
    return _best_when_smoothed(rules, scorer, window=3, neutral=0)


def _fit_thresholds(name: str, probabilities: Array, gold: Array, metric: Metric, scorer: _Scorer) -> DecisionRule:
    """A label's F1 is highest at a calibrated threshold of half that F1 (Lipton et al. 2014), which is far steadier
    than the threshold that happens to do best. Metrics that pool the labels get one threshold for all."""
    if metric.name in ("macro-f1", "weighted-f1") or metric.needs is not Needs.PREDICTIONS:
        _, best_f1 = best_f1_thresholds(probabilities, gold)
        return LabelThresholds(name, np.where(gold.sum(axis=0) >= _FEWEST_POSITIVES, best_f1 / 2, 0.5))
    rules = [LabelThresholds(name, np.full(gold.shape[1], threshold)) for threshold in np.linspace(0.05, 0.95, 19)]
    return _best_when_smoothed(rules, scorer, window=3, neutral=len(rules) // 2)


def _fit_cut_points(halfway: CutPoints, calibrated: Prediction, scorer: _Scorer) -> DecisionRule:
    """Calibrated values vary less than the gold ones, which kappa punishes. So the cuts move in toward the mean."""
    positions = halfway.position(calibrated)
    mean, deviation = positions.mean(), positions.std()
    rules = [
        halfway._replace(cuts=mean + (halfway.cuts - mean) / stretch + shift * deviation)
        for shift, stretch in product(sorted(_SHIFTS, key=abs), _STRETCHES)
    ]
    return max(rules, key=scorer)


def _best_when_smoothed(rules: Sequence[DecisionRule], scorer: _Scorer, window: int, neutral: int) -> DecisionRule:
    """The rule whose neighbourhood scores best on average. A tie goes to the rule nearest to `rules[neutral]`."""
    padded = np.pad([scorer(rule) for rule in rules], window // 2, mode="edge")
    smoothed = np.convolve(padded, np.ones(window), "valid").round(12)
    return rules[max(range(len(rules)), key=lambda place: (smoothed[place], -abs(place - neutral)))]
