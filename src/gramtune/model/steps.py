"""From the members' outputs to a prediction: combine, calibrate, decide."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gramtune.arrays import Array
from gramtune.tasks.base import Task
from gramtune.tasks.calibration import Calibration
from gramtune.tasks.decisions import DecisionRule, MinConfidence
from gramtune.tasks.prediction import Prediction
from gramtune.tasks.promises import Promise
from gramtune.variants.member import MemberOutput

Weights = Mapping[str, float]
"""A member's weight in each target that it contributes to."""
WeightedOutputs = Sequence[tuple[MemberOutput, Weights]]


@dataclass(frozen=True)
class OutputSteps:
    """A target with no decision rule keeps the vote's or the likeliest value.

    Attributes:
        combiner: "sum" or "vote". The probabilities always come from the weighted sum.
        calibrations: by target; None where the members' weights already include it. A model without any gives no
            probabilities.
        promises: what the decisions were required to meet.
    """

    combiner: str = "sum"
    calibrations: Mapping[str, Calibration | None] = field(default_factory=dict)
    decisions: Sequence[DecisionRule] = ()
    promises: Sequence[Promise] = ()

    def apply(self, task: Task, outputs: WeightedOutputs) -> Prediction:
        scores = weighted_sum(task, outputs)
        calibrated = {
            name: one.linear(scores[name]) if one else scores[name] for name, one in self.calibrations.items()
        }
        prediction = task.prediction(scores, calibrated)
        if self.combiner == "vote":
            prediction = Prediction(*_vote(outputs), prediction.probabilities)
        return self.decide(prediction)

    def decide(self, prediction: Prediction) -> Prediction:
        prediction = replace(prediction, values=dict(prediction.values), answered={})
        for rule in self.decisions:
            prediction.values.update(rule.decide(prediction))
            if isinstance(rule, MinConfidence):
                prediction.answered[rule.target] = rule.ranking(prediction) >= rule.threshold
        return prediction


def weighted_sum(task: Task, outputs: WeightedOutputs) -> dict[str, Array]:
    """Add up the members' `linear_scores`. With weights that sum to 1, that is their mean."""
    totals: dict[str, Array] = {}
    for output, weights in outputs:
        for name, weight in weights.items():
            scores = output.linear_scores(name, task)
            scores = scores if weight == 1 else weight * scores
            totals[name] = totals[name] + scores if name in totals else scores
    return {name: totals[name] for name in [*task.targets, *totals] if name in totals}


def _vote(outputs: WeightedOutputs) -> tuple[dict[str, Array], dict[str, Array]]:
    """A weighted vote on each tuning target's classes, and the mean scores. The earliest member breaks a tie."""
    ballots = defaultdict[tuple[str, ...], list[tuple[Array, float]]](list)
    scores: dict[str, Array] = {}
    for output, weights in outputs:
        names = output.target.targets
        ballots[names].append((np.column_stack([output.prediction.values[name] for name in names]), weights[names[0]]))
        for name, weight in weights.items():
            scores[name] = scores.get(name, 0.0) + weight * output.prediction.scores[name]
    values: dict[str, Array] = {}
    for names, cast in ballots.items():
        support = [sum(weight * (other == labels).all(axis=1) for other, weight in cast) for labels, _ in cast]
        winners = np.array([labels for labels, _ in cast])[np.argmax(support, axis=0), np.arange(len(cast[0][0]))]
        values |= dict(zip(names, winners.T, strict=True))
    return values, scores
