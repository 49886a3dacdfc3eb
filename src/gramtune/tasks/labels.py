"""What classes and sets of labels share: a trial's quick calibration, the output columns, and finding a label."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramtune.data.cells import TRUTH
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric, Needs
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import InputError, quoted, suggestion, warn
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.tasks.base import Fitting, Tables, Task, TaskType
from gramtune.tasks.columns import ColumnOptions, Columns
from gramtune.tasks.records import Suspects

MOST_CLASSES = 1000
MOST_CONSTANTS = 50
_OPPOSITES = ((True, False), (True, "-1"), ("positive", "negative"), ("pos", "neg"))


@dataclass(frozen=True)
class LabelTask(Task):
    """A task with classes or with sets of labels."""

    @property
    @abstractmethod
    def tables(self) -> "LabelTables[Task]": ...


class LabelFitting(Fitting[TaskType]):
    def for_trial(self, prediction: Prediction, kind: ScoreKind, fold: Corpus, metric: Metric) -> Prediction:
        """Each half of the fold is calibrated on the other half, so that no row sees its own label."""
        if metric.needs is not Needs.PROBABILITIES:
            return prediction
        if kind is ScoreKind.PROBABILITIES:
            return replace(prediction, probabilities=prediction.scores)
        # The halves are drawn at random, because the labels may alternate in the file.
        is_first = np.random.RandomState(0).permutation(len(fold)) % 2 == 0
        logits = {}
        for name, margins in prediction.scores.items():
            loss = self.loss(fold, name)
            logits[name] = margins.copy()
            if metric.calibrates_on_scored_rows:
                logits[name] = loss.calibration(margins).linear(margins)
            elif len(fold) > 1:
                for half in (is_first, ~is_first):
                    calibration = loss.weighted(~half).calibration(margins)
                    logits[name][half] = calibration.linear(margins[half])
        return replace(self.task.prediction(prediction.scores, logits), values=prediction.values)


class LabelTables(Tables[TaskType]):
    def check_options(self, options: ColumnOptions, calibrated: bool) -> None:
        if options.whole_numbers or options.original_units:
            raise InputError("This model predicts labels. Whole numbers and original units are for numeric targets.")
        if options.need_probabilities and not calibrated:
            raise InputError(
                "This model file has no calibration, so it gives scores but no probabilities. Rebuild it with "
                "`gramtune ensemble STUDY`."
            )

    @abstractmethod
    def suspects(self, corpus: Corpus, prediction: Prediction, name: str) -> Suspects:
        """What the probabilities would put in the place of each document's label."""

    @abstractmethod
    def label_columns(self, prediction: Prediction, min_confidence: float | None) -> Columns:
        """The columns that the table has under any options: the predicted labels and their scores."""

    def columns(self, prediction: Prediction, options: ColumnOptions) -> Columns:
        columns = self.label_columns(prediction, options.min_confidence)
        if options.asked_for and (options.top or options.min_confidence):
            self._warn_of_disagreement(prediction, options)
        if options.top:
            columns |= self._top_columns(prediction, options.top)
        if options.scores:
            for name in prediction.values:
                columns |= by_label(self.task, name, prediction.scores[name], f"score_{name}_")
        if options.probabilities:
            for name in prediction.values:
                columns |= by_label(self.task, name, prediction.probabilities[name], f"probability_{name}_")
        return columns

    def _top_columns(self, prediction: Prediction, top: int) -> Columns:
        """The `top` likeliest labels, each with its probability, or with its score if the model is not calibrated."""
        kind = "probability" if prediction.probabilities else "score"
        columns = {}
        for name, values in (prediction.probabilities or prediction.scores).items():
            labels = objects(self.task.class_labels(name))
            ranked_codes = np.argsort(-values, axis=1, kind="stable")[:, :top]
            for place, codes in enumerate(ranked_codes.T, 1):
                columns[f"top{place}_{name}"] = labels[codes]
                columns[f"top{place}_{kind}_{name}"] = values[np.arange(len(codes)), codes]
        return columns

    def _warn_of_disagreement(self, prediction: Prediction, options: ColumnOptions) -> None:
        """`top` and `min_confidence` follow the probabilities. Warn where the decision rule went against them."""
        for name, probabilities in prediction.probabilities.items():
            values = prediction.values[name]
            if self.task.multilabel:
                favoured = probabilities[values & (probabilities < 0.5)]
            else:
                chosen = probabilities[np.arange(len(values)), values]
                favoured = chosen[chosen < probabilities.max(axis=1)]
            if options.top and len(favoured) and not self.task.multilabel:
                warn(
                    f"For some texts, `predicted_{name}` is not `top1_{name}`, the likeliest label. That is intended: "
                    "the model's thresholds were tuned for the study's metric, or for its required recall or "
                    "precision."
                )
            if options.min_confidence and (favoured < options.min_confidence).any():
                warn(
                    f"A minimum confidence of {options.min_confidence:g} leaves out labels of {name!r} that the "
                    "model's tuned thresholds chose on purpose at a lower probability. So the reported scores, and "
                    "any required recall, no longer hold. For surer labels, let the study choose the threshold: it "
                    "does so for a required precision, such as `require = { precision = 0.9 }` at the top of the "
                    "study file."
                )


def by_label(task: Task, name: str, values: Array, prefix: str = "") -> Columns:
    """One column of the (documents, classes) `values` for each label. Labels that are numbers go in numeric order."""
    labels = task.class_labels(name)
    return {prefix + labels[code]: values[:, code] for code in task.codes_in_order(name)}


def label_scored_set_function(
    task: Task, corpus: Corpus, name: str, labels: Array, positive: int | None = None, levels: Array | None = None
) -> Callable[[Prediction], ScoredSet]:
    """`Scoring.scored_set_function` for one target with labels. The last three arguments are as for `ScoredSet`."""
    gold = task.gold(corpus)[name]
    weights = task.weights(corpus)
    averaged = None
    if task.metric_labels:
        averaged = np.array([task.class_labels(name).index(label) for label in task.metric_labels])

    def scored_set(prediction: Prediction) -> ScoredSet:
        scores = prediction.scores.get(name)
        probabilities = prediction.probabilities.get(name)
        predicted = prediction.values[name]
        return ScoredSet(gold, predicted, weights, scores, probabilities, positive, labels, levels, averaged)

    return scored_set


def with_metric_labels(task: Task, wanted: Sequence[str]) -> Task:
    """The task whose averages run over the `wanted` classes alone, as with scikit-learn's `labels=`."""
    if len(task.targets) > 1:
        raise InputError(
            f"`metric_labels` names the classes of one target, but there are several: {quoted(task.targets)}. Remove "
            "it, or keep one target."
        )
    labels = task.class_labels(task.targets[0])
    found = set()
    for label in wanted:
        code = find_label(labels, label)
        if code is None:
            raise InputError(f"`metric_labels` has {label!r}, which no training row has. {suggestion(label, labels)}")
        found.add(labels[code])
    return replace(task, metric_labels=sorted(found))


def find_label(labels: Sequence[str], wanted: str) -> int | None:
    """The place of `wanted` among the labels, or of another way to write the same number, yes or no."""
    wanted = wanted.strip()
    if wanted in labels:
        return labels.index(wanted)
    meanings = [_meaning(label) for label in labels]
    if _meaning(wanted) in meanings:
        return meanings.index(_meaning(wanted))
    return None


def evident_positive(labels: Sequence[str]) -> int | None:
    """The place of the positive label among two that say which it is, such as yes and no, or 1 and 0."""
    meanings = [_meaning(label.casefold()) for label in labels]
    for positive, negative in _OPPOSITES:
        if set(meanings) == {positive, negative}:
            return meanings.index(positive)
    return None


def _meaning(label: str) -> str | bool:
    key = label_key(label)
    return TRUTH.get(key.casefold(), key)
