"""The forms in which an evaluation gives its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from gramtune.metrics.bootstrap import Interval
from gramtune.tasks.promises import Outcome

Intervals = dict[str, dict[str, Interval]]
"""Scores by target, and then by metric."""


def with_required_intervals(scores: Intervals, outcomes: Sequence[Outcome]) -> Intervals:
    """The scores, in which a required recall or precision has the exact interval that its verdict rests on.

    Its bootstrap interval is slightly different, and a reader should not meet two intervals of one score.
    """
    shown = {target: dict(by_metric) for target, by_metric in scores.items()}
    for outcome in outcomes:
        if outcome.label is not None and outcome.metric in shown.get(outcome.target, {}):
            shown[outcome.target][outcome.metric] = outcome.score
    return shown


@dataclass(frozen=True)
class BaselineScore:
    """Another model's `score` by the study's metric, beside the score of the `result` and their paired difference.

    Attributes:
        kind: `best-member`, `untuned` or `constant`; `previous` for a refit; `full` for an export. The report
            also has `without-require`, `unadapted` and `teacher`.
        split: `test`; with no labelled test set, `out-of-fold` or `dev`.
    """

    kind: str
    title: str
    split: str
    target: str
    score: Interval
    result: Interval
    difference: Interval


@dataclass(frozen=True)
class EntryScore:
    """One entry's score in `compare`. `difference` is that score minus the first entry's."""

    entry: str
    target: str
    score: Interval
    difference: Interval | None


@dataclass(frozen=True)
class SeedScore:
    """The mean and the sample standard deviation of the scores of `entries`, which differ only in their seed."""

    entries: list[str]
    target: str
    mean: float
    deviation: float


@dataclass(frozen=True)
class ComparisonTable:
    """What `compare` prints. The fields of this record and of its parts are the keys of `--format json`."""

    metric: str
    metric_labels: list[str]
    documents: int
    entries: list[EntryScore]
    seeds: list[SeedScore]
