"""From the members' outputs to a prediction: combine, calibrate, decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .calibration import Calibration
from .decisions import DecisionRule, MinConfidence, Promise
from .labels import Labels, TuningTarget, label_levels
from .prediction import Prediction, ScoreKind


class MemberOutput(NamedTuple):
    """One member's prediction. `labels` are the member's own, which in a blend may differ from the ensemble's."""

    target: TuningTarget
    kind: ScoreKind
    labels: Labels
    prediction: Prediction

    def linear_scores(self, name: str, ensemble_labels: Labels) -> Array:
        """The member's (documents, columns) term in the weighted sum for the ensemble's target `name`."""
        if self.kind is not ScoreKind.VALUES:
            values = self.prediction.scores[name]
        elif name in self.target.targets:
            values = self.prediction.values[name][:, None]
        else:  # A member of one numeric target also adds to the targets' sum.
            values = self.prediction.values[self.target.name][:, None]

        levels = None
        if ensemble_labels.numeric != self.labels.numeric:
            classes = self.labels if ensemble_labels.numeric else ensemble_labels
            levels = label_levels(classes.class_labels(name), classes.class_order(name))
        return ensemble_labels.linear_scores(values, self.kind, levels)


Weights = Mapping[str, float]
"""A member's weight in each target that it contributes to."""
WeightedOutputs = Sequence[tuple[MemberOutput, Weights]]


@dataclass(frozen=True)
class OutputSteps:
    """How a model combines its members' outputs, calibrates the result and decides.

    Attributes:
        combiner: "sum" or "vote". The probabilities always come from the weighted sum.
        calibrations: by target; None where the members' weights already include the calibration. A model with no
            entry at all gives no probabilities.
        decisions: a target with no decision rule keeps the vote's value, or else the likeliest value.
        promises: what the decisions were required to meet.
    """

    combiner: str = "sum"
    calibrations: Mapping[str, Calibration | None] = field(default_factory=dict)
    decisions: Sequence[DecisionRule] = ()
    promises: Sequence[Promise] = ()

    def apply(self, labels: Labels, outputs: WeightedOutputs) -> Prediction:
        scores = weighted_sum(labels, outputs)
        calibrated = {}
        for name, calibration in self.calibrations.items():
            calibrated[name] = calibration.linear(scores[name]) if calibration else scores[name]
        prediction = labels.prediction(scores, calibrated)
        if self.combiner == "vote":
            prediction = Prediction(_vote(outputs), _mean_scores(outputs), prediction.probabilities)
        return self.decide(prediction)

    def decide(self, prediction: Prediction) -> Prediction:
        prediction = replace(prediction, values=dict(prediction.values), answered={})
        for rule in self.decisions:
            prediction.values.update(rule.decide(prediction))
            if isinstance(rule, MinConfidence):
                prediction.answered[rule.target] = rule.ranking(prediction) >= rule.threshold
        return prediction


def weighted_sum(labels: Labels, outputs: WeightedOutputs) -> dict[str, Array]:
    """Add up the members' `linear_scores` for each target, in the order of the targets."""
    totals: dict[str, Array] = {}
    for output, weights in outputs:
        for name, weight in weights.items():
            scores = output.linear_scores(name, labels)
            if weight != 1:
                scores = weight * scores
            totals[name] = totals[name] + scores if name in totals else scores
    return {name: totals[name] for name in [*labels.targets, *totals] if name in totals}


def _mean_scores(outputs: WeightedOutputs) -> dict[str, Array]:
    """The weighted mean of the members' own scores, for each target."""
    scores: dict[str, Array] = {}
    for output, weights in outputs:
        for name, weight in weights.items():
            scores[name] = scores.get(name, 0.0) + weight * output.prediction.scores[name]
    return scores


def _vote(outputs: WeightedOutputs) -> dict[str, Array]:
    """The codes that win a weighted vote. Targets that are predicted together are voted on together."""
    values: dict[str, Array] = {}
    for names in dict.fromkeys(output.target.targets for output, _ in outputs):
        ballots = []
        ballot_weights = []
        for output, weights in outputs:
            if output.target.targets == names:
                ballots.append(np.column_stack([output.prediction.values[name] for name in names]))
                ballot_weights.append(weights[names[0]])
        winners = _winners(np.array(ballots), ballot_weights)
        values.update(zip(names, winners.T, strict=True))
    return values


def _winners(ballots: Array, weights: Sequence[float]) -> Array:
    """(documents, targets) the winners among (members, documents, targets) codes. The earliest member breaks a tie."""
    support = np.zeros(ballots.shape[:2])
    for ballot, weight in zip(ballots, weights, strict=True):
        support += weight * (ballots == ballot).all(axis=2)
    return np.asarray(ballots[support.argmax(axis=0), np.arange(ballots.shape[1])])
