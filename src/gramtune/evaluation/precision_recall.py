"""The trade between precision and recall. It invites a choice, so it is that of the tuning rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import OutputSteps
from gramtune.tasks.promises import Decisions, Point, ThresholdCurve, threshold_curves
from gramtune.tasks.splitting import StudyData

_LEVELS = (0.8, 0.9, 0.95, 0.99)
_MOST_CURVES = 30
_MOST_POINTS = 150


class Offer(NamedTuple):
    """What `require` would give."""

    metric: str
    level: float
    point: Point


class Curve(NamedTuple):
    """One label's trade, with the points of the model's own rule on the same rows and on the test set."""

    points: list[Point]
    chosen: Point
    test: Point | None


@dataclass(frozen=True)
class TargetTrade:
    """Sets of labels have a curve for each of `labels`, and no offers. With no label it is that of answering."""

    target: str
    labels: list[str]
    curves: list[Curve]
    offers: list[Offer]


def target_trades(
    data: StudyData, steps: OutputSteps, out_of_fold: Prediction, test: Prediction | None
) -> list[TargetTrade]:
    task = data.task
    corpus = data.validated
    if task.numeric:
        return []
    subjects = [(one.target, one.label) for one in steps.promises] or task.fitting.required_subjects("precision")
    if task.multilabel:
        (marks,) = task.gold(corpus).values()
        sizes = dict(zip(task.class_labels(task.targets[0]), marks.sum(axis=0).tolist(), strict=True))
        subjects = sorted(subjects, key=lambda subject: -sizes[subject[1] or ""])[:_MOST_CURVES]
    result = []
    for name in dict.fromkeys(name for name, _ in subjects):
        own = [subject for subject in subjects if subject[0] == name]
        usual = next((rule for rule in steps.decisions if rule.target == name), None)
        of_labels = list(threshold_curves(data, out_of_fold, own, {name: task.fitting.movable_rule(name, usual)}))
        chosen = [one.point for one in Decisions.of(task, corpus, out_of_fold, own)]
        tested: list[Point | None] = [None] * len(own)
        if test and data.dataset.test:
            tested = [one.point for one in Decisions.of(task, data.dataset.test, test, own)]
        labels = [label for _, label in own if label is not None]
        offers = [] if task.multilabel else _offers(of_labels[0], ["recall", "precision"] if labels else ["precision"])
        result.append(TargetTrade(name, labels, list(map(Curve, map(_points, of_labels), chosen, tested)), offers))
    return result


def _points(trade: ThresholdCurve) -> list[Point]:
    """The first threshold at each step of the recall, and the last of all."""
    places = [*trade.recall.searchsorted(np.linspace(0, trade.recall[-1], _MOST_POINTS)[1:]), len(trade.recall) - 1]
    return [trade.point(place) for place in np.unique(places)]


def _offers(trade: ThresholdCurve, metrics: list[str]) -> list[Offer]:
    places = {(metric, level): trade.best(metric, level) for metric in metrics for level in _LEVELS}
    return [Offer(*requirement, trade.point(place)) for requirement, place in places.items() if place is not None]
