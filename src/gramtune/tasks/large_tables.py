"""Validating a large table on some of its folds. The other rows are only trained on.

A fold of a large table is already a large sample, and each further fold costs another fit of every trial. The models
are still fitted on nearly all rows, so the best `C`, the number of n-grams and the calibration suit the final model.
"""

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.tasks.splitting import StudyData

_ENOUGH_ROWS = 20_000
_ENOUGH_GROUPS = 2000
_ENOUGH_BALANCED_ROWS = 5000  # A mean over the classes must be as precise as on so many rows in classes of equal size.
_SMALLEST_CLASS = 5  # A class of fewer rows is often a typo, and no number of folds would measure it.


def enough_folds(data: StudyData, scores_positive_class: bool) -> int:
    """How many of the data's randomly drawn folds it takes to score a model precisely.

    Args:
        scores_positive_class: whether the study's metric is about the positive class alone.
    """
    tuning = data.tuning
    if len(tuning) <= _ENOUGH_ROWS:
        return data.fold_count
    weights = data.task.weights(tuning)
    sets_of_classes = _averaged_classes(data, scores_positive_class)
    for count in range(1, data.fold_count):
        is_validated = (data.folds < count) & tuning.is_random
        validated_weights = weights * is_validated
        if (
            _effective_size(validated_weights) >= _ENOUGH_ROWS
            and len(np.unique(tuning.groups[is_validated])) >= _ENOUGH_GROUPS
            and all(_has_enough_of_each(classes, validated_weights) for classes in sets_of_classes)
        ):
            return count
    return data.fold_count


def _averaged_classes(data: StudyData, scores_positive_class: bool) -> list[list[Array]]:
    """The sets of classes whose mean scores must be precise, with each class given as the numbers of its rows.

    Each target has the set of all its classes, and a second set if the metric is about only some of them.
    """
    task = data.task
    sets_of_classes = []
    for name in task.output_names:
        rows_by_class = task.rows_by_class(data.tuning, TuningTarget((name,)))
        sets_of_classes.append([rows for rows in rows_by_class.values() if len(rows) >= _SMALLEST_CLASS])
        named_labels = task.metric_labels or []
        if scores_positive_class and name in task.positive_labels:
            named_labels = [task.positive_labels[name]]
        sets_of_classes.append([rows for label, rows in rows_by_class.items() if label in named_labels])
    return sets_of_classes


def _effective_size(weights: Array) -> float:
    """How many rows of equal weight give a mean as precise as these weighted rows do (Kish 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _has_enough_of_each(classes: list[Array], weights: Array) -> bool:
    """Whether a mean over the classes is precise enough. Its variance is mostly that of the rarest classes' scores."""
    if not classes:
        return True
    sizes = np.array([max(_effective_size(weights[rows]), 1) for rows in classes])
    return bool(len(classes) ** 2 / (1 / sizes).sum() >= _ENOUGH_BALANCED_ROWS)
