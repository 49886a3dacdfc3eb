"""The one record of a model's predictions of labelled rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from gramtune.data.corpus import Corpus
from gramtune.evaluation.classes import ClassTable, class_table
from gramtune.evaluation.mistakes import find_mistakes
from gramtune.evaluation.resampling import Resamples
from gramtune.evaluation.scores import BaselineScore, Intervals
from gramtune.metrics.bootstrap import Estimate, paired_difference
from gramtune.metrics.registry import METRICS, Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array
from gramtune.runtime.decisions import Promise
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.promises import Outcome, outcomes
from gramtune.tasks.records import Mistake, ScoreGroup
from gramtune.tasks.scoring import target_sets

_Requests = dict[tuple[str, str], tuple[ScoredSet, Metric]]
"""What to score and with which metric, by the names of the target and of the score."""


class Evaluation:
    """A model's predictions of labelled documents. Each score and table is computed on first use, and only once.

    Attributes:
        task: gives the codes of `prediction`, and the weights of the documents.
        split: what the documents are called in outputs, such as `test` or `out-of-fold`.
    """

    def __init__(self, task: Task, corpus: Corpus, prediction: Prediction, split: str = "test") -> None:
        self.task = task
        self.corpus = corpus
        self.prediction = prediction
        self.split = split
        self._estimates: dict[tuple[str, str], Estimate] = {}

    @property
    def on_test(self) -> bool:
        return self.split == "test"

    def take(self, rows: Array) -> "Evaluation":
        """The evaluation of some of the documents."""
        return Evaluation(self.task, self.corpus.take(rows), self.prediction.take(rows), self.split)

    def with_prediction(self, prediction: Prediction, task: Task | None = None) -> "Evaluation":
        """Another model's evaluation on the same documents and resamples. Give its `task` if its codes differ."""
        other = Evaluation(task or self.task, self.corpus, prediction, self.split)
        other._resamples = self._resamples
        return other

    def scores(self, own_metric: Metric | None = None) -> Intervals:
        """Every built-in metric that applies, and the study's `own_metric`, which may be a user's function."""
        requests: _Requests = {}
        for group in self._score_groups:
            for name in group.metrics:
                if METRICS[name].can_score(group.scored):
                    requests[group.target, group.prefix + name] = (group.scored, METRICS[name])
        if own_metric:
            for target, scored in self.metric_inputs(own_metric).items():
                requests.setdefault((target, own_metric.name), (scored, own_metric))

        intervals: Intervals = defaultdict(dict)
        for (target, name), estimate in self._estimate(requests).items():
            intervals[target][name] = estimate.interval
        return dict(intervals)

    def estimates(self, metric: Metric) -> dict[str, Estimate]:
        """One metric's score with its resamples, by report target."""
        requests = {(target, metric.name): (scored, metric) for target, scored in self.metric_inputs(metric).items()}
        return {target: estimate for (target, _), estimate in self._estimate(requests).items()}

    def metric_inputs(self, metric: Metric) -> dict[str, ScoredSet]:
        """What `metric` is computed from, by report target. A metric of ranks gets a shared task's official ranks."""
        inputs = target_sets(self.task, self.corpus, self.prediction, metric)
        for group in self._score_groups:
            if group.target in inputs and metric.name in group.metrics and not group.prefix:
                inputs[group.target] = group.scored
        return inputs

    def against(self, baseline: Mapping[str, Estimate], metric: Metric, kind: str, title: str) -> list[BaselineScore]:
        """The paired differences from a baseline's `estimates` on the same documents, for the targets of both."""
        scores = []
        for target, ours in self.estimates(metric).items():
            if target in baseline:
                theirs = baseline[target]
                difference = paired_difference(ours, theirs)
                scores.append(
                    BaselineScore(kind, title, self.split, target, theirs.interval, ours.interval, difference)
                )
        return scores

    def outcomes(self, promises: Sequence[Promise]) -> list[Outcome]:
        """Whether what `require` promised holds on these documents."""
        return outcomes(self.task, self.corpus, self.prediction, promises)

    @cached_property
    def class_sets(self) -> dict[str, ScoredSet]:
        """The gold and predicted values of each target that has classes or labels."""
        names = [name for name in self.task.targets if self.task.class_labels(name)]
        return {name: self.task.scoring.scored_set(self.corpus, name, self.prediction) for name in names}

    @cached_property
    def class_tables(self) -> dict[str, ClassTable]:
        return {name: class_table(scored) for name, scored in self.class_sets.items()}

    @cached_property
    def mistakes(self) -> dict[str, list[Mistake]]:
        """By target, the largest mistake first."""
        return find_mistakes(self.task, self.corpus, self.prediction)

    @cached_property
    def _score_groups(self) -> list[ScoreGroup]:
        return list(self.task.scoring.score_groups(self.corpus, self.prediction))

    @cached_property
    def _resamples(self) -> Resamples:
        return Resamples(self.corpus.groups, self.task.sampling_strata(self.corpus))

    def _estimate(self, requests: _Requests) -> dict[tuple[str, str], Estimate]:
        missing = [key for key in requests if key not in self._estimates]
        new_estimates = self._resamples.estimate([requests[key] for key in missing])
        self._estimates.update(zip(missing, new_estimates, strict=True))
        return {key: self._estimates[key] for key in requests}
