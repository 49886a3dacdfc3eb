"""Combining the members' outputs, the first step. Calibration and decision rules follow."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.tasks.base import Prediction, TargetKind, Task, TuningTarget
from gramtune.tasks.classification import label_levels
from gramtune.tasks.logistic import probabilities
from gramtune.variants.scores import ScoreKind

_PROBABILITY_FLOOR = 1e-3  # A forest gives probabilities of exactly 0, whose logarithm would outweigh all others.
_LOGIT_PER_MARGIN = 4.0  # Roughly the factor that calibration finds for an SVM.

Weights = Mapping[str, float]
"""A member's weight in each target that it contributes to."""


class MemberOutput(NamedTuple):
    """One member's prediction. `task` is the member's own, which in a blend may differ from the ensemble's."""

    target: TuningTarget
    kind: ScoreKind
    task: Task
    prediction: Prediction

    def linear_scores(self, name: str, task: Task) -> Array:
        """(documents, `task.score_columns(name)`) scores on which a weighted sum makes sense: numbers, or logits."""
        if self.kind is ScoreKind.VALUES:
            values = self.prediction.values[self.target.name][:, None]
            if task.numeric:
                return values
            # A class is the likelier the nearer its number is. This is −(value − level)² / 2, less a shared term.
            levels = label_levels(task.class_labels(name))
            return np.asarray((values - levels.mean()) * (levels - levels.mean()) - (levels - levels.mean()) ** 2 / 2)

        scores = self.prediction.scores[name]
        if task.numeric:
            shares = probabilities(_LOGIT_PER_MARGIN * scores, True) if self.kind is ScoreKind.MARGINS else scores
            return shares @ label_levels(self.task.class_labels(name))[:, None]
        if self.kind is ScoreKind.MARGINS:
            return scores
        logarithms: Array = np.log(scores + _PROBABILITY_FLOOR)
        if task.kind is TargetKind.LABEL_SET:
            return np.asarray(logarithms - np.log(1 - scores + _PROBABILITY_FLOOR))
        return np.asarray(logarithms - logarithms.mean(axis=1, keepdims=True))


class Combined(NamedTuple):
    """The ensemble's uncalibrated prediction, and the weighted sum of `linear_scores` that calibration reads."""

    prediction: Prediction
    linear_scores: dict[str, Array]


Combiner = Callable[[Task, Iterable[tuple[MemberOutput, Weights]]], Combined]


def weighted_sum(task: Task, outputs: Iterable[tuple[MemberOutput, Weights]]) -> Combined:
    """Add up the members' `linear_scores`. With weights that sum to 1, that is their mean."""
    totals: dict[str, Array] = {}
    for output, weights in outputs:
        for name, weight in weights.items():
            totals[name] = totals.get(name, 0.0) + weight * output.linear_scores(name, task)
    totals = {name: totals[name] for name in [*task.targets, *totals] if name in totals}
    if task.numeric:
        return Combined(Prediction({name: total[:, 0] for name, total in totals.items()}), totals)
    one_class = task.kind is TargetKind.CLASS
    values = {name: total.argmax(axis=1) if one_class else total > 0 for name, total in totals.items()}
    return Combined(Prediction(values, totals), totals)


def vote(task: Task, outputs: Iterable[tuple[MemberOutput, Weights]]) -> Combined:
    """A weighted vote on each tuning target's combination of classes. The earliest member breaks a tie."""
    ballots = defaultdict[TuningTarget, list[tuple[Array, float]]](list)
    scores: dict[str, Array] = {}
    linear_scores: dict[str, Array] = {}
    for output, weights in outputs:
        names = output.target.targets
        labels = np.column_stack([output.prediction.values[name] for name in names])
        ballots[TuningTarget(names)].append((labels, weights[names[0]]))
        for name, weight in weights.items():
            scores[name] = scores.get(name, 0.0) + weight * output.prediction.scores[name]
            linear_scores[name] = linear_scores.get(name, 0.0) + weight * output.linear_scores(name, task)

    values: dict[str, Array] = {}
    for target, cast in ballots.items():
        support = [sum(weight * (other == labels).all(axis=1) for other, weight in cast) for labels, _ in cast]
        winners = np.array([labels for labels, _ in cast])[np.argmax(support, axis=0), np.arange(len(cast[0][0]))]
        values |= dict(zip(target.targets, winners.T, strict=True))
    return Combined(Prediction(values, scores), linear_scores)


COMBINERS: dict[str, Combiner] = {"vote": vote, "sum": weighted_sum}
"""Model files store these keys, so they must not be renamed."""
