"""Scoring a model's predictions of a corpus: with one metric, or with all of them and their bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.bootstrap import RESAMPLES, Estimate, Interval, bootstrap
from gramtune.metrics.registry import METRICS, Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.prediction import Prediction

Estimates = dict[str, dict[str, Estimate]]
"""By target, then by metric."""
Intervals = dict[str, dict[str, Interval]]
"""By target, then by metric."""


def metric_function(
    task: Task, metric: Metric, corpus: Corpus, targets: Sequence[TuningTarget] | None = None
) -> Callable[[Prediction], float]:
    """A function that scores predictions of `corpus`: the mean over `targets`, by default the report targets."""
    functions = [task.scored_set_function(corpus, target) for target in targets or task.report_targets_for(metric)]
    return lambda prediction: fmean(metric(scored_set(prediction)) for scored_set in functions)


def scores_by_target(task: Task, metric: Metric, corpus: Corpus, prediction: Prediction) -> dict[str, float]:
    targets = task.report_targets_for(metric)
    return {target.name: metric_function(task, metric, corpus, [target])(prediction) for target in targets}


def estimate_all(
    task: Task, corpus: Corpus, prediction: Prediction, study_metric: Metric | None = None, resamples: int = RESAMPLES
) -> Estimates:
    """Every score that applies. The bootstrap covers the draw of the scored documents, not of the training data."""
    names, requests = [], []
    for group in task.score_groups(corpus, prediction):
        metrics = [METRICS[name] for name in group.metrics if METRICS[name].can_score(group.scored)]
        names += [(group.target, group.prefix + metric.name) for metric in metrics]
        requests.append((group.scored, metrics))
    for target in task.report_targets_for(study_metric) if study_metric else ():
        if study_metric and (target.name, study_metric.name) not in names:
            names.append((target.name, study_metric.name))
            requests.append((task.scored_set_function(corpus, target)(prediction), [study_metric]))

    estimates: Estimates = {}
    in_order = estimate(requests, corpus.groups, task.sampling_strata(corpus), resamples)
    for (target_name, metric_name), result in zip(names, in_order, strict=True):
        estimates.setdefault(target_name, {})[metric_name] = result
    return estimates


def estimate_metric(task: Task, corpus: Corpus, prediction: Prediction, metric: Metric) -> dict[str, Estimate]:
    """One metric for each report target, just as `estimate_all` gives it."""
    sets = reported_sets(task, corpus, prediction, metric)
    requests = [(scored, [metric]) for scored in sets.values()]
    return dict(zip(sets, estimate(requests, corpus.groups, task.sampling_strata(corpus), RESAMPLES), strict=True))


def reported_sets(task: Task, corpus: Corpus, prediction: Prediction, metric: Metric) -> dict[str, ScoredSet]:
    """The input from which a summary computes `metric`, for each report target."""
    sets = {
        target.name: task.scored_set_function(corpus, target)(prediction) for target in task.report_targets_for(metric)
    }
    for group in task.score_groups(corpus, prediction):
        if group.target in sets and metric.name in group.metrics and not group.prefix:
            sets[group.target] = group.scored
    return sets


def estimate(
    requests: Sequence[tuple[ScoredSet, Sequence[Metric]]], groups: Array, strata: Array, resamples: int
) -> list[Estimate]:
    """Each request's metrics in turn, all on the same bootstrap resamples."""
    estimates = [Estimate(metric(scored), []) for scored, metrics in requests for metric in metrics]
    for repeats in bootstrap(groups, strata, resamples):
        unfilled = iter(estimates)
        for scored, metrics in requests:
            resampled = replace(scored, repeats=repeats)
            for metric in metrics:
                next(unfilled).resampled.extend(metric.function(resampled).tolist())
    return estimates


def intervals(estimates: Estimates) -> Intervals:
    return {
        target: {name: result.interval for name, result in by_metric.items()} for target, by_metric in estimates.items()
    }
