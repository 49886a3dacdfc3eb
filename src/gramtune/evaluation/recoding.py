"""Putting other people's and other models' predictions into the codes of one task, so that all are scored alike.

In each function, `reference` gives the task and the test rows, and `entry` names the predictions in messages.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.lists import label_sets
from gramtune.data.readers.table import as_cell
from gramtune.data.spellings import respelled, single_labels
from gramtune.evaluation.core import Evaluation
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.labels import label_numbers
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.detection import Detection
from gramtune.tasks.multilabel import MultiLabel

_Values = dict[str, Array]
"""By target, predicted numbers, labels, or tuples of labels."""
_ColumnsByLabel = Mapping[str, Mapping[str, Array]]
"""By target and then by label, a score or a probability for each row."""


def recode_model(reference: Evaluation, other: Evaluation, entry: str) -> Evaluation:
    """Another model's evaluation of the same rows, under the reference's classes and weights."""
    scores = _by_label(other.task, other.prediction.scores)
    probabilities = _by_label(other.task, other.prediction.probabilities)
    return _recode(reference, _decoded(other), scores, probabilities, entry)


def recode_file(reference: Evaluation, cells: Cells, entry: str, origin: Evaluation | None = None) -> Evaluation:
    """The evaluation of a file of predictions, whose `cells` are in the order of the reference's rows.

    Args:
        origin: the stored evaluation of the model that wrote the file, if that is known.
    """
    task = reference.task
    values = {}
    probabilities = {}
    for name in task.output_names:
        columns = {label: f"probability_{name}_{label}" for label in task.class_labels(name)}
        probabilities[name] = {
            label: cells.filled_numbers(column) for label, column in columns.items() if column in cells.columns
        }
        if isinstance(task, MultiLabel):
            values[name] = label_sets(cells, [name], task.separator)
        elif task.numeric:
            values[name] = cells.filled_numbers(name)
        else:
            values[name] = _labels_of_every_row(cells, name, task.class_labels(name), probabilities[name], origin)
    return _recode(reference, values, probabilities, probabilities, entry)


def _labels_of_every_row(
    cells: Cells, name: str, classes: Sequence[str], probabilities: Mapping[str, Array], origin: Evaluation | None
) -> Array:
    """A row with no answer counts by its likeliest class, as it does in the scores of a model that may abstain."""
    labels = cells.labels(name)
    is_empty = labels == ""
    if not is_empty.any():
        return labels
    if len(probabilities) == len(classes):
        likeliest = objects(classes)[np.column_stack([probabilities[label] for label in classes]).argmax(axis=1)]
        return np.where(is_empty, likeliest, labels)
    if origin and name in origin.prediction.answered:
        labels = np.where(is_empty & ~origin.prediction.answered[name], _decoded(origin)[name], labels)
    if (labels == "").any():
        problem = (
            f"is not a prediction. Give every row one, or add a column `probability_{name}_<label>` for each class, so "
            "that such a row is scored by its most probable class."
        )
        cells.refuse(labels == "", name, problem)
    return labels


def _decoded(evaluation: Evaluation) -> _Values:
    values = {}
    for name, predicted in evaluation.prediction.values.items():
        labels = objects(evaluation.task.class_labels(name))
        if evaluation.task.numeric:
            values[name] = predicted
        elif evaluation.task.multilabel:
            values[name] = objects(tuple(labels[marks]) for marks in predicted)
        else:
            values[name] = labels[predicted]
    return values


def _by_label(task: Task, matrices: Mapping[str, Array]) -> _ColumnsByLabel:
    return {name: dict(zip(task.class_labels(name), matrix.T, strict=False)) for name, matrix in matrices.items()}


def _recode(
    reference: Evaluation, values: _Values, scores: _ColumnsByLabel, probabilities: _ColumnsByLabel, entry: str
) -> Evaluation:
    test = reference.corpus
    if reference.task.numeric:
        return reference.with_prediction(_numeric_prediction(reference.task, values, entry))
    task = _with_predicted_classes(reference.task, test, values, entry)
    labels = {name: _respelled_labels(test, name, values[name], task.class_labels(name)) for name in task.targets}
    codes = task.gold(replace(test, targets=labels))
    return reference.with_prediction(Prediction(codes, _matrices(task, scores), _matrices(task, probabilities)), task)


def _numeric_prediction(task: Task, values: _Values, entry: str) -> Prediction:
    numbers = {}
    for name, predicted in values.items():
        as_numbers = label_numbers(list(predicted)) if predicted.dtype == object else predicted
        if as_numbers is None:
            raise InputError(f"{entry} predicts labels that are not numbers, so it cannot be scored as a regression.")
        numbers[name] = as_numbers
    if task.targets[0] not in numbers and not numbers.keys() >= {target.name for target in task.report_targets}:
        raise InputError(f"{entry} predicts only {quoted(numbers)}, and not each of {quoted(task.targets)}.")
    return Prediction(task.with_derived_targets(numbers))


def _with_predicted_classes(task: Task, test: Corpus, values: _Values, entry: str) -> Task:
    """The task with a code for every predicted class. Labels that training and the test set both lack are warned of."""
    all_unknown = []
    for name in task.targets:
        known = [*task.class_labels(name), *sorted(set(single_labels(test.targets[name])))]
        predicted = set(single_labels(_respelled_labels(test, name, values[name], known)))
        unknown = sorted(predicted - set(known))
        are_numbers = values[name].dtype != object
        if unknown and (len(unknown) == len(predicted) or are_numbers):
            raise InputError(
                f"{entry} predicts {quoted(unknown, most=5)}, but the classes of {name!r} are "
                f"{quoted(task.class_labels(name), most=5)}. Write the predictions as those labels."
            )
        all_unknown += unknown
        if isinstance(task, Classification) and not isinstance(task, Detection):
            classes = task.classes[name] + sorted(predicted - set(task.classes[name]))
            task = replace(task, classes=task.classes | {name: classes})
    if all_unknown:
        warn(f"{entry} predicts labels that neither training nor the test set has: {quoted(all_unknown, most=5)}.")
    return task


def _respelled_labels(test: Corpus, name: str, predicted: Array, known: Sequence[str]) -> Array:
    """The predicted values as labels, in the spellings of the `known` labels."""
    labels = predicted if predicted.dtype == object else objects(map(as_cell, predicted.tolist()))
    return respelled(replace(test, targets={name: labels}), {name: known}).targets[name]


def _matrices(task: Task, columns: _ColumnsByLabel) -> dict[str, Array]:
    """A (rows, classes) matrix for each target that has a column for every one of the task's classes."""
    matrices = {}
    for name in task.targets:
        labels = task.class_labels(name)
        if columns.get(name, {}).keys() >= set(labels):
            matrices[name] = np.column_stack([columns[name][label] for label in labels])
    return matrices
