"""Predictions from elsewhere in the codes of one task, so that all can be scored alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import Cells, objects
from gramtune.data.corpus import Corpus
from gramtune.data.lists import label_sets
from gramtune.data.readers.table import as_cell
from gramtune.data.spellings import respelled, single_labels
from gramtune.errors import InputError, quoted, warn
from gramtune.metrics.bootstrap import Estimate
from gramtune.metrics.registry import Metric
from gramtune.runtime.cells import label_key
from gramtune.runtime.labels import label_numbers
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.scoring import estimate_metric, reported_sets

_ByLabel = dict[str, dict[str, Array]]


class LabelledOutput(NamedTuple):
    """A `Prediction` with no codes: `values` are numbers, labels or tuples of labels, and the others are by label."""

    values: dict[str, Array]
    scores: _ByLabel
    probabilities: _ByLabel


def comparable(value: Any) -> Any:
    """The same for a number and for every spelling of it as a label."""
    return tuple(sorted(map(comparable, value))) if isinstance(value, tuple) else label_key(as_cell(value))


def output_of_model(task: Task, prediction: Prediction) -> LabelledOutput:
    values = dict(prediction.values)
    for name, codes in prediction.values.items():
        if len(labels := objects(task.class_labels(name))):
            values[name] = objects(tuple(labels[row]) for row in codes) if codes.ndim == 2 else labels[codes]
    scores, probabilities = (
        {name: dict(zip(task.class_labels(name), columns.T, strict=False)) for name, columns in table.items()}
        for table in (prediction.scores, prediction.probabilities)
    )
    return LabelledOutput(values, scores, probabilities)


def output_of_cells(task: Task, cells: Cells, targets: Sequence[str]) -> LabelledOutput:
    def numbers(column: str) -> Array:
        if np.isnan(values := cells.numbers(column)).any():
            cells.refuse(np.isnan(values), column, "is not a number; fix it.")
        return values

    values = {}
    probabilities = {}
    for name in targets:
        if isinstance(task, MultiLabel):
            values[name] = label_sets(cells, [name], task.separator)
        elif task.numeric:
            values[name] = numbers(name)
        elif ((labels := cells.labels(name)) == "").any():
            cells.refuse(labels == "", name, "is no prediction; every row needs one.")
        else:
            values[name] = labels
        columns = {label: f"probability_{name}_{label}" for label in task.class_labels(name)}
        probabilities[name] = {label: numbers(column) for label, column in columns.items() if column in cells.columns}
    return LabelledOutput(values, probabilities, probabilities)


def estimates_of(output: LabelledOutput, entry: str, task: Task, test: Corpus, metric: Metric) -> dict[str, Estimate]:
    """The output's scores under the task, by report target. Messages call it `entry`."""
    task, unknown = _with_predicted_classes(task, test, output, entry)
    if unknown:
        warn(f"{entry} predicts labels that neither training nor the test set has: {quoted(unknown, most=5)}.")
    prediction = _coded(task, test, output, entry)
    if not all(map(metric.can_score, reported_sets(task, test, prediction, metric).values())):
        raise InputError(
            f"{metric.name} needs a column `probability_<target>_<label>` for each class, which {entry} lacks. "
            "Add them, or choose another --metric."
        )
    return estimate_metric(task, test, prediction, metric)


def _with_predicted_classes(task: Task, test: Corpus, output: LabelledOutput, entry: str) -> tuple[Task, list[str]]:
    """The task with a code for every predicted class, and the predicted labels that it and the test set both lack."""
    unknown: list[str] = []
    for name in filter(task.class_labels, task.targets):
        known = [*task.class_labels(name), *sorted(set(single_labels(test.targets[name])))]
        predicted = set(single_labels(_as_labels(test, output, name, known)))
        strange = sorted(predicted - set(known))
        if strange and (len(strange) == len(predicted) or output.values[name].dtype != object):
            raise InputError(
                f"{entry} predicts {quoted(strange, most=5)}, but the classes of {name!r} are "
                f"{quoted(task.class_labels(name), most=5)}. Write the predictions as those labels."
            )
        unknown += strange
        if isinstance(task, Classification) and not isinstance(task, Detection):
            classes = task.classes[name] + sorted(predicted - set(task.classes[name]))
            task = replace(task, classes=task.classes | {name: classes})
    return task, unknown


def _coded(task: Task, test: Corpus, output: LabelledOutput, entry: str) -> Prediction:
    if task.numeric:
        numbers = {
            name: label_numbers(list(values)) if values.dtype == object else values
            for name, values in output.values.items()
        }
        usable = {name: values for name, values in numbers.items() if values is not None}
        if len(usable) < len(numbers):
            raise InputError(f"{entry} predicts labels that are no numbers, so it cannot be scored as a regression.")
        if not (task.targets[0] in usable or usable.keys() >= {target.name for target in task.report_targets}):
            raise InputError(f"{entry} predicts only {quoted(usable)}, and not each of {quoted(task.targets)}.")
        return Prediction(task.with_derived_targets(usable))

    labels = {name: _as_labels(test, output, name, task.class_labels(name)) for name in task.targets}
    scores, probabilities = (
        {
            name: np.column_stack([table[name][label] for label in task.class_labels(name)])
            for name in task.targets
            if table.get(name, {}).keys() >= set(task.class_labels(name))
        }
        for table in (output.scores, output.probabilities)
    )
    return Prediction(task.gold(replace(test, targets=labels)), scores, probabilities)


def _as_labels(test: Corpus, output: LabelledOutput, name: str, known: Sequence[str]) -> Array:
    values = output.values[name]
    labels = values if values.dtype == object else objects(map(as_cell, values.tolist()))
    return respelled(replace(test, targets={name: labels}), {name: known}).targets[name]
