"""Precision-recall curves. A reader will choose a threshold by them, so they are computed on the tuning rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.result import EvaluatedResult
from gramtune.tasks.base import Subject
from gramtune.tasks.promises import Decisions, Point, ThresholdCurve, threshold_curves

_LEVELS = (0.8, 0.9, 0.95, 0.99)
_MOST_CURVES = 30
_MOST_POINTS = 150


class Offer(NamedTuple):
    """The precision and recall that `require = { <metric> = <level> }` would give."""

    metric: str
    level: float
    point: Point


class Curve(NamedTuple):
    """One label's curve. The model's own rule reaches `chosen` on the same rows, and `test` on the test set."""

    points: list[Point]
    chosen: Point
    test: Point | None


@dataclass(frozen=True)
class TargetCurves:
    """A curve for each of one target's `labels`. Sets of labels have no `offers`.

    A target with no positive class has no `labels`, and its one curve is the accuracy against the share answered.
    """

    target: str
    labels: list[str]
    curves: list[Curve]
    offers: list[Offer]


def precision_recall_curves(evaluated: EvaluatedResult) -> list[TargetCurves]:
    """The curves of what `require` is on, or would be on. Numbers have none."""
    if evaluated.cv.task.numeric:
        return []
    by_target: dict[str, list[Subject]] = {}
    for target, label in _subjects(evaluated):
        by_target.setdefault(target, []).append((target, label))
    return [_target_curves(evaluated, target, subjects) for target, subjects in by_target.items()]


def _subjects(evaluated: EvaluatedResult) -> list[Subject]:
    task = evaluated.cv.task
    subjects = [(promise.target, promise.label) for promise in evaluated.fitted.model.steps.promises]
    subjects = subjects or task.fitting.required_subjects("precision")
    if not task.multilabel:
        return subjects
    (target,) = task.targets
    marks = evaluated.held_out.class_sets[target].gold
    sizes = dict(zip(task.class_labels(target), marks.sum(axis=0).tolist(), strict=True))
    commonest_first = sorted(subjects, key=lambda subject: -sizes[subject[1] or ""])
    return commonest_first[:_MOST_CURVES]


def _target_curves(evaluated: EvaluatedResult, target: str, subjects: Sequence[Subject]) -> TargetCurves:
    task = evaluated.cv.task
    held_out = evaluated.held_out
    own_rule = next((rule for rule in evaluated.fitted.model.steps.decisions if rule.target == target), None)
    rules = {target: task.fitting.movable_rule(target, own_rule)}
    full_curves = list(threshold_curves(evaluated.cv.data, held_out.prediction, subjects, rules))

    chosen = _points_reached(held_out, subjects)
    tested = _points_reached(evaluated.main, subjects) if evaluated.main.on_test else None
    curves = []
    for place, full_curve in enumerate(full_curves):
        curves.append(Curve(_thinned(full_curve), chosen[place], tested[place] if tested else None))

    labels = [label for _, label in subjects if label is not None]
    offers = []
    if not task.multilabel:
        offers = _offers(full_curves[0], ["recall", "precision"] if labels else ["precision"])
    return TargetCurves(target, labels, curves, offers)


def _points_reached(evaluation: Evaluation, subjects: Sequence[Subject]) -> list[Point]:
    by_subject = Decisions.of(evaluation.task, evaluation.corpus, evaluation.prediction, subjects)
    return [decisions.point for decisions in by_subject]


def _thinned(curve: ThresholdCurve) -> list[Point]:
    """Enough points to draw: the first threshold at each even step of the recall, and the last threshold."""
    steps = np.linspace(0, curve.recall[-1], _MOST_POINTS)[1:]
    places = [*curve.recall.searchsorted(steps), len(curve.recall) - 1]
    return [curve.point(place) for place in np.unique(places)]


def _offers(curve: ThresholdCurve, metrics: Sequence[str]) -> list[Offer]:
    offers = []
    for metric in metrics:
        for level in _LEVELS:
            place = curve.best(metric, level)
            if place is not None:
                offers.append(Offer(metric, level, curve.point(place)))
    return offers
