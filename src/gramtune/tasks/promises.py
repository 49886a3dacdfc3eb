"""A required recall or precision: the threshold that can promise it, and whether the promise holds on other rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.bounds import design_effect, lower_bound
from gramtune.metrics.numbers import ratio
from gramtune.runtime.decisions import MinConfidence, MovableRule, Promise
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Subject, Task
from gramtune.tasks.splitting import StudyData

# Recall falls steadily with the threshold, so one test decides. Precision may cross its level several times, and
# taking the last crossing about doubles the risk.
RISKS = {"recall": 0.1, "precision": 0.05}


class Point(NamedTuple):
    """What some decisions give. `share` is that of the texts that get the label, or an answer."""

    precision: float
    recall: float
    share: float


@dataclass(frozen=True)
class Outcome:
    """A promise on some labelled rows. The fields are keys of summary.json and of `evaluate --json`.

    Attributes:
        score: that of `metric`, with its 95% interval.
        verdict: `unclear` if the score is below the level, but its interval is not.
    """

    target: str
    label: str | None
    metric: str
    level: float
    score: Interval
    verdict: Literal["holds", "unclear", "fails"]
    precision: float
    recall: float
    share: float

    @property
    def subject(self) -> str:
        return f"the answers for {self.target}" if self.label is None else f"{self.target} = {self.label}"

    @property
    def cost(self) -> str:
        if self.label is None:
            return f"{self.share:.1%} of the texts get an answer, and {self.precision:.1%} of those are right"
        return (
            f"to find {self.recall:.1%}, you read {self.share:.1%} of the texts, and {self.precision:.1%} of those "
            "are right"
        )


@dataclass(frozen=True)
class Decisions:
    """One label's decisions, or with no label the decisions to answer, for rows that have any weight.

    Attributes:
        rows: the mask of those rows in the corpus.
        is_right: whether it would be right to give the row the label, or its answer.
    """

    of_answers: bool
    rows: Array
    is_right: Array
    is_chosen: Array
    weights: Array
    groups: Array

    @classmethod
    def of(cls, task: Task, corpus: Corpus, prediction: Prediction, subjects: Sequence[Subject]) -> Iterator[Self]:
        gold = task.gold(corpus)
        weights = task.weights(corpus)
        rows = weights > 0
        for name, label in subjects:
            true = gold[name]
            values = prediction.values[name]
            if label is None:
                marks = true == values, prediction.answered.get(name, rows)
            else:
                code = task.class_labels(name).index(label)
                marks = (true[:, code], values[:, code]) if task.multilabel else (true == code, values == code)
            yield cls(label is None, rows, marks[0][rows], marks[1][rows], weights[rows], corpus.groups[rows])

    @property
    def unseen_weight(self) -> float:
        """That of a row which is drawn by weight. An error that the sample lacks is likely to be of a heavy kind."""
        return float(self.weights @ self.weights / self.weights.sum())

    @property
    def point(self) -> Point:
        masks = (self.is_right & self.is_chosen, self.is_chosen, self.is_right)
        hits, chosen, right = (float(self.weights[mask].sum()) for mask in masks)
        return Point(hits / (chosen or 1), hits / (right or 1), chosen / float(self.weights.sum()))

    def outcome(self, promise: Promise) -> Outcome:
        counted = self.is_right if promise.metric == "recall" else self.is_chosen
        is_hit = (self.is_right & self.is_chosen)[counted]
        weights = self.weights[counted]
        hits, misses = (np.array([[one.sum()], [one @ one]]) for one in (weights[is_hit], weights[~is_hit]))
        margin = self.unseen_weight, design_effect(is_hit, weights, self.groups[counted]), 0.025
        low = lower_bound(hits, misses, *margin).item()
        high = 1 - lower_bound(misses, hits, *margin).item()
        score = Interval(getattr(self.point, promise.metric), low, high)
        if round(score.value, 12) >= promise.level:
            return Outcome(*promise, score, "holds", *self.point)
        return Outcome(*promise, score, "unclear" if high >= promise.level else "fails", *self.point)


def outcomes(task: Task, corpus: Corpus, prediction: Prediction, promises: Sequence[Promise]) -> list[Outcome]:
    decisions = Decisions.of(task, corpus, prediction, [(one.target, one.label) for one in promises])
    return [of_label.outcome(promise) for of_label, promise in zip(decisions, promises, strict=True)]


def failures(outcomes: Sequence[Outcome], where: str) -> Iterator[str]:
    for one in outcomes:
        if one.verdict == "fails":
            yield (
                f"The required {one.metric} of {one.level:g} does not hold for {one.subject} on {where}: it is "
                f"{one.score.value:.3f}. If new texts are like those, add such texts to the training data."
            )


class ThresholdCurve:
    """What each threshold on `scores` would give, from the highest down. The arrays are (thresholds,).

    Args:
        periods: each row's fold, if the folds follow one another in time.
    """

    def __init__(self, decisions: Decisions, scores: Array, periods: Array | None) -> None:
        self._decisions = decisions
        self._periods = None if periods is None else periods[decisions.rows]
        negated, self._places = np.unique(-scores[decisions.rows], return_inverse=True)
        self.thresholds = -(negated + np.append(negated[1:], negated[-1] + 2)) / 2
        self._hits = self._sums(decisions.is_right)
        self._false = self._sums(~decisions.is_right)
        chosen = self._hits[0] + self._false[0]
        self.precision = self._hits[0] / chosen
        self.share = chosen / chosen[-1]
        self.recall = self._hits[0] / (self._hits[0, -1] or 1)
        self.support = int(decisions.is_right.sum())

    def best(self, metric: str, level: float) -> int | None:
        """Of the thresholds that can promise the level, the place of the one that does best on the other metric."""
        places = np.flatnonzero(self.bounds[metric] >= level)
        found = self.share if self._decisions.of_answers else self.recall
        order = (found, self.precision) if metric == "recall" else (self.precision, found)
        return int(places[np.lexsort([values[places] for values in order])[-1]]) if len(places) else None

    def point(self, place: int) -> Point:
        return Point(*(float(values[place]) for values in (self.precision, self.recall, self.share)))

    @cached_property
    def bounds(self) -> dict[str, Array]:
        """What can be promised of each metric."""
        rows = self._decisions
        is_right = self._decisions.is_right
        # The rows that go wrong at one threshold are too few to show how alike a group is, so wider sets show it.
        is_top = self._places <= np.sort(self._places)[max(self.support - 1, 0)]
        ranks = np.unique(self._places[is_right], return_inverse=True)[1]
        alike = {"recall": (ranks, is_right), "precision": (is_right[is_top], is_top)}
        # A threshold that adds no hit is no better, unless it answers every text. That spares most of the work.
        gains = np.diff(self._hits[0], prepend=0) > 0
        bounds = {}
        gains[-1] = True
        for metric, misses in (("recall", self._hits[:, -1:] - self._hits), ("precision", self._false)):
            values, among = alike[metric]
            margin = rows.unseen_weight, design_effect(values, rows.weights[among], rows.groups[among]), RISKS[metric]
            bounds[metric] = np.zeros(len(gains))
            bounds[metric][gains] = lower_bound(self._hits[:, gains], misses[:, gains], *margin)
        # The next period is a single one, and may be as bad as any so far.
        for period in () if self._periods is None else np.unique(self._periods):
            hits, chosen = (self._sums((self._periods == period) & mask)[0] for mask in (is_right, True))
            for metric, totals in (("recall", np.full(len(hits), hits[-1])), ("precision", chosen)):
                bounds[metric] = np.minimum(bounds[metric], np.where(totals > 0, ratio(hits, totals), 1))
        return bounds

    def _sums(self, mask: Array) -> Array:
        """(2, thresholds) the weights and the squared weights of the marked rows above each threshold."""
        weights = self._decisions.weights * mask
        return np.cumsum([np.bincount(self._places, weights**power) for power in (1, 2)], axis=1)


def threshold_curves(
    data: StudyData, prediction: Prediction, subjects: Sequence[Subject], rules: Mapping[str, MovableRule]
) -> Iterator[ThresholdCurve]:
    """Each subject's trade on the validated documents, as its target's rule moves."""
    task = data.task
    periods = data.folds[data.folds >= 0] if data.forward else None
    answers = {name: rule.decide(prediction)[name] for name, rule in rules.items() if isinstance(rule, MinConfidence)}
    decisions = Decisions.of(task, data.validated, Prediction(prediction.values | answers), subjects)
    for (name, label), of_label in zip(subjects, decisions, strict=True):
        code = 0 if label is None else task.class_labels(name).index(label)
        yield ThresholdCurve(of_label, rules[name].ranking(prediction, code), periods)
