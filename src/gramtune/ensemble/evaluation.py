"""Scores with bootstrap intervals."""

from dataclasses import dataclass

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics import bootstrap
from gramtune.variants.tasks.base import Output, Task

RESAMPLES = 1000

Interval = dict[str, float]
"""`value`, `low` and `high`."""
Intervals = dict[str, dict[str, Interval]]
"""Target, then metric."""


@dataclass(frozen=True)
class Evaluation:
    """Every score of one output, and its value in each resample, both by target and metric."""

    intervals: Intervals
    resampled: dict[str, dict[str, Array]]


def evaluate(task: Task, corpus: Corpus, output: Output, resamples: int = RESAMPLES) -> Evaluation:
    """The intervals reflect the draw of the scored documents, not that of the training data."""
    measure = task.measure(corpus, output)
    draws = [measure(rows) for rows in bootstrap(corpus.groups, task.sampling_strata(corpus), resamples)]
    scores = measure(np.arange(len(corpus)))
    resampled = {
        target: {metric: np.array([draw[target][metric] for draw in draws]) for metric in own}
        for target, own in scores.items()
    }
    intervals = {
        target: {metric: interval(value, resampled[target][metric]) for metric, value in own.items()}
        for target, own in scores.items()
    }
    return Evaluation(intervals, resampled)


def interval(value: float, resampled: Array) -> Interval:
    """The middle 95% of the resampled values."""
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return {"value": value, "low": low, "high": high}
