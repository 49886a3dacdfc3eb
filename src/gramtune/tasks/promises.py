"""A required recall or precision: the threshold that can promise it, and whether the promise holds on other rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.bounds import design_effect, lower_bound
from gramtune.metrics.numbers import ratio
from gramtune.runtime.arrays import Array
from gramtune.runtime.decisions import MinConfidence, MovableRule, Promise
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Subject, Task
from gramtune.tasks.splitting import StudyData

# The risk that a lower bound is too high. Recall falls steadily with the threshold, so one test decides. Precision may
# cross its level several times, and taking the last crossing about doubles the risk.
RISKS = {"recall": 0.1, "precision": 0.05}


class Point(NamedTuple):
    """A point of a precision-recall curve. `share` is the share of the texts that get the label, or an answer."""

    precision: float
    recall: float
    share: float


@dataclass(frozen=True)
class Outcome:
    """How a promise fares on some labelled rows. The fields are keys of summary.json and of `evaluate --json`.

    Attributes:
        score: the value of `metric`, with its 95% interval.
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
            f"the model gives this label to {self.share:.1%} of the texts, with a precision of {self.precision:.3f} "
            f"and a recall of {self.recall:.3f}"
        )


@dataclass(frozen=True)
class Decisions:
    """One label's decisions, or with no label the decisions to answer, for rows that have any weight.

    Attributes:
        of_answers: whether the decisions are those to answer.
        rows: the mask of those rows in the corpus.
        is_right: whether it would be right to give the row the label, or its answer.
        is_chosen: whether the row gets the label, or an answer.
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
            values = prediction.values[name]
            if label is None:
                is_right = gold[name] == values
                is_chosen = prediction.answered.get(name, rows)
            elif task.multilabel:
                code = task.class_labels(name).index(label)
                is_right = gold[name][:, code]
                is_chosen = values[:, code]
            else:
                code = task.class_labels(name).index(label)
                is_right = gold[name] == code
                is_chosen = values == code
            yield cls(label is None, rows, is_right[rows], is_chosen[rows], weights[rows], corpus.groups[rows])

    @property
    def unseen_weight(self) -> float:
        """The weight to assume for an error that the sample lacks: the mean weight, if rows count by their weight."""
        return float(self.weights @ self.weights / self.weights.sum())

    @property
    def point(self) -> Point:
        hits = float(self.weights[self.is_right & self.is_chosen].sum())
        chosen = float(self.weights[self.is_chosen].sum())
        right = float(self.weights[self.is_right].sum())
        return Point(
            precision=hits / (chosen or 1), recall=hits / (right or 1), share=chosen / float(self.weights.sum())
        )

    def outcome(self, promise: Promise) -> Outcome:
        is_counted = self.is_right if promise.metric == "recall" else self.is_chosen
        is_hit = (self.is_right & self.is_chosen)[is_counted]
        weights = self.weights[is_counted]
        hits = _sum_and_sum_of_squares(weights[is_hit])
        misses = _sum_and_sum_of_squares(weights[~is_hit])
        effect = design_effect(is_hit, weights, self.groups[is_counted])
        low = lower_bound(hits, misses, self.unseen_weight, effect, 0.025).item()
        high = 1 - lower_bound(misses, hits, self.unseen_weight, effect, 0.025).item()
        score = Interval(getattr(self.point, promise.metric), low, high)
        if round(score.value, 12) >= promise.level:
            return Outcome(*promise, score, "holds", *self.point)
        if high >= promise.level:
            return Outcome(*promise, score, "unclear", *self.point)
        return Outcome(*promise, score, "fails", *self.point)


def _sum_and_sum_of_squares(weights: Array) -> Array:
    """(2, 1) as `lower_bound` takes them."""
    return np.array([[weights.sum()], [weights @ weights]])


def outcomes(task: Task, corpus: Corpus, prediction: Prediction, promises: Sequence[Promise]) -> list[Outcome]:
    """How each promise fares on a labelled corpus."""
    subjects = [(promise.target, promise.label) for promise in promises]
    all_decisions = Decisions.of(task, corpus, prediction, subjects)
    return [decisions.outcome(promise) for decisions, promise in zip(all_decisions, promises, strict=True)]


def failures(outcomes: Sequence[Outcome], where: str) -> Iterator[str]:
    """A warning for each promise that fails on the texts that `where` names."""
    for outcome in outcomes:
        if outcome.verdict == "fails":
            yield (
                f"The required {outcome.metric} of {outcome.level:g} does not hold for {outcome.subject} on {where}: "
                f"it is {outcome.score.value:.3f}. If new texts are like those, add such texts to the training data."
            )


class ThresholdCurve:
    """The precision-recall curve of one subject, with lower bounds. Its arrays run from the highest threshold down.

    Args:
        scores: a row is chosen if its score is above the threshold.
        periods: each row's fold, if the folds follow one another in time.

    Attributes:
        thresholds, precision, recall, share: (thresholds,).
        support: the number of rows that it would be right to choose.
    """

    def __init__(self, decisions: Decisions, scores: Array, periods: Array | None) -> None:
        self._decisions = decisions
        self._periods = None if periods is None else periods[decisions.rows]
        # A row's place is the first threshold that chooses it. Each threshold lies midway between two scores.
        negated_scores, self._places = np.unique(-scores[decisions.rows], return_inverse=True)
        next_negated_scores = np.append(negated_scores[1:], negated_scores[-1] + 2)
        self.thresholds = -(negated_scores + next_negated_scores) / 2
        self._hits = self._sums(decisions.is_right)
        self._false_alarms = self._sums(~decisions.is_right)
        chosen = self._hits[0] + self._false_alarms[0]
        self.precision = self._hits[0] / chosen
        self.share = chosen / chosen[-1]
        self.recall = self._hits[0] / (self._hits[0, -1] or 1)
        self.support = int(decisions.is_right.sum())

    def best(self, metric: str, level: float) -> int | None:
        """Of the thresholds that can promise the level, the place of the threshold that is best on the other metric."""
        places = np.flatnonzero(self.bounds[metric] >= level)
        if not len(places):
            return None
        coverage = (self.share if self._decisions.of_answers else self.recall)[places]
        precision = self.precision[places]
        # `lexsort` sorts by its last key, and breaks ties by the key before it.
        keys = (coverage, precision) if metric == "recall" else (precision, coverage)
        return int(places[np.lexsort(keys)[-1]])

    def point(self, place: int) -> Point:
        return Point(float(self.precision[place]), float(self.recall[place]), float(self.share[place]))

    @cached_property
    def bounds(self) -> dict[str, Array]:
        """For "recall" and "precision", the (thresholds,) level that can be promised."""
        decisions = self._decisions
        is_right = decisions.is_right
        # The design effect says how alike the rows of a group are. The rows that go wrong at one threshold are too
        # few to show that, so it is measured on the ranks of all right rows, and on as many rows from the top.
        ranks = np.unique(self._places[is_right], return_inverse=True)[1]
        recall_effect = design_effect(ranks, decisions.weights[is_right], decisions.groups[is_right])
        is_top = self._places <= np.sort(self._places)[max(self.support - 1, 0)]
        precision_effect = design_effect(is_right[is_top], decisions.weights[is_top], decisions.groups[is_top])
        recall = self._lower_bounds(self._hits[:, -1:] - self._hits, recall_effect, RISKS["recall"])
        precision = self._lower_bounds(self._false_alarms, precision_effect, RISKS["precision"])

        if self._periods is not None:  # The next period may be as bad as the worst period so far.
            for period in np.unique(self._periods):
                in_period = self._periods == period
                hits = self._sums(in_period & is_right)[0]
                chosen = self._sums(in_period)[0]
                recall = np.minimum(recall, _share_or_one(hits, np.full(len(hits), hits[-1])))
                precision = np.minimum(precision, _share_or_one(hits, chosen))
        return {"recall": recall, "precision": precision}

    def _lower_bounds(self, misses: Array, effect: float, risk: float) -> Array:
        """A lower bound of hits / (hits + misses) at each threshold that is worth using, and 0 at the others."""
        # A threshold that adds no hit is no better, unless it answers every text. Skipping those saves most work.
        is_useful = np.diff(self._hits[0], prepend=0) > 0
        is_useful[-1] = True
        bounds = np.zeros(len(is_useful))
        unseen_weight = self._decisions.unseen_weight
        bounds[is_useful] = lower_bound(self._hits[:, is_useful], misses[:, is_useful], unseen_weight, effect, risk)
        return bounds

    def _sums(self, mask: Array) -> Array:
        """(2, thresholds) the weights and the squared weights of the marked rows above each threshold."""
        weights = self._decisions.weights * mask
        return np.cumsum([np.bincount(self._places, weights), np.bincount(self._places, weights**2)], axis=1)


def _share_or_one(hits: Array, totals: Array) -> Array:
    return np.where(totals > 0, ratio(hits, totals), 1)


def threshold_curves(
    data: StudyData, prediction: Prediction, subjects: Sequence[Subject], rules: Mapping[str, MovableRule]
) -> Iterator[ThresholdCurve]:
    """Each subject's curve on the validated documents, as the threshold of its target's rule moves."""
    periods = data.folds[data.folds >= 0] if data.forward else None
    values = dict(prediction.values)
    for name, rule in rules.items():
        if isinstance(rule, MinConfidence):  # Such a rule answers with the likeliest class.
            values[name] = rule.decide(prediction)[name]
    all_decisions = Decisions.of(data.task, data.validated, Prediction(values), subjects)
    for (name, label), decisions in zip(subjects, all_decisions, strict=True):
        code = 0 if label is None else data.task.class_labels(name).index(label)
        yield ThresholdCurve(decisions, rules[name].ranking(prediction, code), periods)
