"""Predictions as the columns of an output table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gramtune.arrays import Array
from gramtune.console import warn
from gramtune.data.cells import objects
from gramtune.data.corpus import Corpus
from gramtune.data.writing import LabelSet
from gramtune.errors import InputError
from gramtune.tasks.base import Prediction, Task
from gramtune.tasks.classification import Classification, label_levels
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.regression import Regression

Columns = dict[str, Array]


@dataclass(frozen=True)
class ColumnOptions:
    """The flags of `predict` that add or change columns."""

    probabilities: bool = False
    scores: bool = False
    top: int | None = None
    min_confidence: float | None = None
    whole_numbers: bool = False
    original_units: bool = False

    def check(self, task: Task, calibrated: bool) -> None:
        """Raise an `InputError` if a model of this task cannot give what is asked."""
        if self.top is not None and self.top < 1:
            raise InputError(f"`top` is {self.top}; it must be at least 1.")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise InputError(f"`min_confidence` is {self.min_confidence}; it is a probability, from 0 to 1.")
        needs_probabilities = self.probabilities or self.min_confidence is not None
        if task.numeric and (needs_probabilities or self.scores or self.top):
            raise InputError("This model predicts numbers, so it has no classes to give scores or probabilities for.")
        if not task.numeric and (self.whole_numbers or self.original_units):
            raise InputError("This model predicts labels. Whole numbers and original units are for numeric targets.")
        if needs_probabilities and not calibrated:
            raise InputError(
                "This model file has no calibration, so it gives scores but no probabilities. "
                "Rebuild it with `gramtune ensemble`."
            )


def prediction_columns(task: Task, prediction: Prediction, options: ColumnOptions) -> Columns:
    """The columns that depend on each document alone."""
    if isinstance(task, Regression):
        return {
            f"predicted_{name}": _numbers(task, name, values, options) for name, values in prediction.values.items()
        }

    columns = {
        f"predicted_{name}": _labels(task, prediction, name, options.min_confidence) for name in prediction.values
    }
    if isinstance(task, Classification):
        for name, codes in prediction.values.items():
            columns[f"score_{name}"] = prediction.scores[name][np.arange(len(codes)), task.positives.get(name, codes)]
    if isinstance(task, MultiLabel) and task.from_columns:
        (name,) = task.targets
        marks = _label_marks(prediction, name, options.min_confidence)
        columns |= by_label(task, name, objects(["0", "1"])[marks.astype(int)], "predicted_")
        columns |= by_label(task, name, prediction.scores[name], "score_")
    for name in prediction.values if options.top else ():
        kind = "probability" if prediction.probabilities else "score"
        values = prediction.probabilities or prediction.scores
        for place, codes in enumerate(np.argsort(-values[name], axis=1, kind="stable")[:, : options.top].T, 1):
            columns[f"top{place}_{name}"] = objects(task.class_labels(name))[codes]
            columns[f"top{place}_{kind}_{name}"] = values[name][np.arange(len(codes)), codes]
    for name in prediction.values if options.scores else ():
        columns |= by_label(task, name, prediction.scores[name], f"score_{name}_")
    for name in prediction.values if options.probabilities else ():
        columns |= by_label(task, name, prediction.probabilities[name], f"probability_{name}_")
    return columns


def rank_columns(task: Task, values: Mapping[str, Array]) -> Columns:
    """The ranks of numeric predictions, given each target's unrounded `values`. Rank 1 is the highest."""
    targets = task.report_targets if task.numeric else []
    orders = {target.name: np.argsort(-values[target.name], kind="stable") for target in targets}
    return {"rank" if len(orders) == 1 else f"rank_{name}": np.argsort(order) + 1 for name, order in orders.items()}


def prediction_table(task: Task, corpus: Corpus, prediction: Prediction, options: ColumnOptions) -> Columns:
    """The columns of predictions.tsv."""
    columns = {"id": corpus.ids} | prediction_columns(task, prediction, options)
    return columns | rank_columns(task, prediction.values)


def gold_columns(task: Task, corpus: Corpus) -> Columns:
    gold = task.gold(corpus) if task.numeric else corpus.targets
    if isinstance(task, MultiLabel):
        gold = {name: objects(LabelSet(labels, task.separator) for labels in sets) for name, sets in gold.items()}
    return {f"gold_{name}": values for name, values in gold.items()}


def by_label(task: Task, name: str, values: Array, prefix: str = "") -> Columns:
    """One column of the (documents, classes) `values` for each label. Labels that are numbers go in numeric order."""
    labels = task.class_labels(name)
    return {prefix + labels[code]: values[:, code] for code in np.argsort(label_levels(labels), kind="stable")}


def _labels(task: Task, prediction: Prediction, name: str, min_confidence: float | None) -> Array:
    labels, values = objects(task.class_labels(name)), prediction.values[name]
    if isinstance(task, MultiLabel):
        marks = _label_marks(prediction, name, min_confidence)
        return objects(LabelSet(labels[row], task.separator) for row in marks)
    if not min_confidence:
        return labels[values]
    confident = prediction.probabilities[name][np.arange(len(values)), values] >= min_confidence
    return np.where(confident, labels[values], objects([None]))


def _label_marks(prediction: Prediction, name: str, min_confidence: float | None) -> Array:
    marks = prediction.values[name]
    return marks & (prediction.probabilities[name] >= min_confidence) if min_confidence else marks


def _numbers(task: Regression, name: str, values: Array, options: ColumnOptions) -> Array:
    if task.standardized and (options.original_units or options.whole_numbers):
        if name in task.targets:
            values = values * task.deviations[task.targets.index(name)] + task.means[task.targets.index(name)]
        else:
            warn("The sum of standardised targets has no units of its own, so it stays a sum of z-scores.")
            return values
    if options.whole_numbers:
        return np.clip(np.rint(values), *task.scales.get(name, (-(2**62), 2**62))).astype(np.int64)
    return values
