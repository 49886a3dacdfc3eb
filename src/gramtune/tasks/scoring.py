"""Scoring a model's predictions of a corpus: with one metric, or with all of them and their bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.bootstrap import RESAMPLES, Estimate, Interval, bootstrap
from gramtune.metrics.registry import METRICS, Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task

Intervals = dict[str, dict[str, Interval]]
"""By target, then by metric."""


def metric_function(
    task: Task, metric: Metric, corpus: Corpus, targets: Sequence[TuningTarget] | None = None
) -> Callable[[Prediction], float]:
    """A function that scores predictions of `corpus`: the mean over `targets`, by default the report targets."""
    functions = [
        task.scoring.scored_set_function(corpus, target)
        for target in targets or task.scoring.report_targets_for(metric)
    ]
    return lambda prediction: fmean(metric(scored_set(prediction)) for scored_set in functions)


def target_sets(task: Task, corpus: Corpus, prediction: Prediction, metric: Metric) -> dict[str, ScoredSet]:
    return {
        one.name: task.scoring.scored_set_function(corpus, one)(prediction)
        for one in task.scoring.report_targets_for(metric)
    }


def scores_by_target(task: Task, metric: Metric, corpus: Corpus, prediction: Prediction) -> dict[str, float]:
    return {name: metric(scored) for name, scored in target_sets(task, corpus, prediction, metric).items()}


def estimate_all(task: Task, corpus: Corpus, prediction: Prediction, own_metric: Metric | None = None) -> Intervals:
    """Every score that applies. The bootstrap covers the draw of the scored documents, not of the training data."""
    names = []
    requests = []
    for group in task.scoring.score_groups(corpus, prediction):
        metrics = [METRICS[name] for name in group.metrics if METRICS[name].can_score(group.scored)]
        names += [(group.target, group.prefix + metric.name) for metric in metrics]
        requests.append((group.scored, metrics))
    if own_metric:
        for name, scored in target_sets(task, corpus, prediction, own_metric).items():
            if (name, own_metric.name) not in names:
                names.append((name, own_metric.name))
                requests.append((scored, [own_metric]))

    intervals: Intervals = {}
    in_order = estimate(requests, corpus.groups, task.sampling_strata(corpus), RESAMPLES)
    for (target_name, metric_name), result in zip(names, in_order, strict=True):
        intervals.setdefault(target_name, {})[metric_name] = result.interval
    return intervals


def estimate_metric(task: Task, corpus: Corpus, prediction: Prediction, metric: Metric) -> dict[str, Estimate]:
    """One metric for each report target, just as `estimate_all` gives it."""
    sets = reported_sets(task, corpus, prediction, metric)
    requests = [(scored, [metric]) for scored in sets.values()]
    return dict(zip(sets, estimate(requests, corpus.groups, task.sampling_strata(corpus), RESAMPLES), strict=True))


def reported_sets(task: Task, corpus: Corpus, prediction: Prediction, metric: Metric) -> dict[str, ScoredSet]:
    """The input from which a summary computes `metric`, for each report target."""
    sets = target_sets(task, corpus, prediction, metric)
    for group in task.scoring.score_groups(corpus, prediction):
        if group.target in sets and metric.name in group.metrics and not group.prefix:
            sets[group.target] = group.scored
    return sets


def estimate(
    requests: Sequence[tuple[ScoredSet, Sequence[Metric]]], groups: Array, strata: Array, resamples: int
) -> list[Estimate]:
    """Each request's metrics in turn, all on the same bootstrap resamples."""
    values = [(metric, metric(scored)) for scored, metrics in requests for metric in metrics]
    estimates = [Estimate(value, [], _unseen_margin(metric, value, len(np.unique(groups)))) for metric, value in values]
    for repeats in bootstrap(groups, strata, resamples):
        unfilled = iter(estimates)
        for scored, metrics in requests:
            resampled = replace(scored, repeats=repeats)
            for metric in metrics:
                next(unfilled).resampled.extend(metric.function(resampled).tolist())
    return estimates


def _unseen_margin(metric: Metric, value: float, units: int) -> tuple[float, float]:
    """Resampling cannot show an outcome that no unit had, though this share may have it (Clopper and Pearson 1934)."""
    share = 1 - 0.025 ** (1 / units)
    if metric.direction == "minimize" or not 0 <= value <= 1:
        return value - share * abs(value), value + share * (abs(value) or 1)
    return value * (1 - share), value + share * (1 - value)
