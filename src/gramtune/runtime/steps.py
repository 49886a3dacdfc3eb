"""From the members' outputs to a prediction: combine, calibrate, decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .calibration import Calibration
from .decisions import DecisionRule, MinConfidence, Promise
from .familiarity import Familiarity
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
        familiarity: which texts the model knows too little of. None if it predicts every text.
    """

    combiner: str = "sum"
    calibrations: Mapping[str, Calibration | None] = field(default_factory=dict)
    decisions: Sequence[DecisionRule] = ()
    promises: Sequence[Promise] = ()
    familiarity: Familiarity | None = None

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

    def unfamiliar(self, texts: Sequence[str]) -> Array:
        """The mask of the texts that the model knows too little of."""
        if not self.familiarity:
            return np.zeros(len(texts), bool)
        return self.familiarity.unfamiliar(texts)

    def with_unfamiliar(
        self, labels: Labels, prediction: Prediction, unfamiliar: Array, has_other_inputs: bool
    ) -> Prediction:
        """Give the `unfamiliar` documents the usual prediction, and withhold what a required precision is about.

        A model that `has_other_inputs` than n-grams keeps the prediction that it made from those.
        """
        if not (self.familiarity and unfamiliar.any()):
            return prediction
        rows = np.arange(len(unfamiliar))
        if has_other_inputs:
            prediction = prediction.take(rows)  # a copy
        else:
            scores = {name: np.array([usual]) for name, usual in self.familiarity.usual.items()}
            usual = self.decide(labels.prediction(scores, scores if self.calibrations else {}))
            prediction = Prediction.concatenate([prediction, usual]).take(np.where(unfamiliar, len(rows), rows))
        for answered in prediction.answered.values():
            answered[unfamiliar] = False
        for promise in self.promises:
            if promise.metric == "precision" and promise.label is not None:
                _withhold_label(labels, prediction, promise.target, promise.label, unfamiliar)
        return replace(prediction, unfamiliar=int(unfamiliar.sum()))


def _withhold_label(labels: Labels, prediction: Prediction, name: str, label: str, documents: Array) -> None:
    """Take the label from the documents in the mask. Where a class is needed, the likeliest other one replaces it."""
    code = labels.class_labels(name).index(label)
    values = prediction.values[name]
    if labels.multilabel:
        values[documents, code] = False
        return
    has_label = documents & (values == code)
    probabilities = prediction.probabilities[name][has_label]
    probabilities[:, code] = -1
    values[has_label] = probabilities.argmax(axis=1)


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
