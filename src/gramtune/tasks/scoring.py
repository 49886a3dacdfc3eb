"""A model's score on a corpus by one metric. `evaluation` adds the other metrics and the intervals."""

from collections.abc import Callable, Sequence
from statistics import fmean

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task


def metric_function(
    task: Task, metric: Metric, corpus: Corpus, targets: Sequence[TuningTarget] | None = None
) -> Callable[[Prediction], float]:
    """A function that scores predictions of `corpus`: the mean over `targets`, by default the report targets."""
    targets = targets or task.scoring.report_targets_for(metric)
    functions = [task.scoring.scored_set_function(corpus, target) for target in targets]
    return lambda prediction: fmean(metric(scored_set(prediction)) for scored_set in functions)


def target_sets(task: Task, corpus: Corpus, prediction: Prediction, metric: Metric) -> dict[str, ScoredSet]:
    """What the metric scores, for each report target."""
    targets = task.scoring.report_targets_for(metric)
    return {target.name: task.scoring.scored_set_function(corpus, target)(prediction) for target in targets}


def scores_by_target(task: Task, metric: Metric, corpus: Corpus, prediction: Prediction) -> dict[str, float]:
    return {name: metric(scored) for name, scored in target_sets(task, corpus, prediction, metric).items()}
