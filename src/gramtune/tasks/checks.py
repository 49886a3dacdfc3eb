"""Warnings about targets whose scores would mislead."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.metrics.registry import Metric
from gramtune.studyfile.space import show
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.classification import MOST_CLASSES, Classification, joint, label_numbers
from gramtune.tasks.detection import Detection
from gramtune.tasks.metric_labels import AVERAGED_METRICS
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.splitting import StudyData

_FEWEST_ALIKE = 3


def tuning_warnings(data: StudyData, targets: Sequence[TuningTarget], metric: Metric) -> Iterator[str]:
    """Warnings about the tuning documents. Too many combinations of classes raise an `InputError`."""
    task = data.task
    if task.metric_labels and metric.name not in AVERAGED_METRICS:
        yield f"`metric_labels` has no effect on {metric.name}. It applies to {quoted(AVERAGED_METRICS)}."
    if (rare := list(_rare_classes(data, targets))) and data.on_dev:
        yield f"Only dev has these classes, so no trial and no blend predicts them: {quoted(rare, most=5)}."
    elif rare:
        yield (
            f"Some classes have fewer rows than there are folds, or lie in one fold: {quoted(rare, most=5)}. "
            "A fold whose training part lacks a class cannot predict it, and scores 0 on it."
        )
    if isinstance(task, Classification) and metric.name == "qwk":
        for name, labels in task.classes.items():
            if len(labels) > 2 and label_numbers(labels) is None:
                yield f"`qwk` takes the classes of {name!r} in this order: {quoted(labels)}. Number them to change it."
    if isinstance(task, Detection) and task.selected_share:
        selected = task.sampling_strata(data.tuning)
        if any(np.ptp(selected[rows]) == 0 for rows in data.fold_masks):
            yield (
                "Some folds hold only selected or only unselected rows. They get equal weights, so their scores "
                "describe that kind alone."
            )


def scoring_warnings(task: Task, test: Corpus) -> Iterator[str]:
    """Warnings about labelled documents that are only scored."""
    for name, values in test.targets.items() if len(test) >= _FEWEST_ALIKE else ():
        if len(set(values.tolist())) == 1:
            yield (
                f"Every value of {name!r} is {quoted([show(values[0])])}: {test.where(np.ones(len(test), bool))}. "
                "If that is a placeholder, the scores mean nothing; remove the column to predict without scoring."
            )
    if isinstance(task, MultiLabel):
        ((name, sets),) = test.targets.items()
        if unseen := sorted({label for labels in sets for label in labels} - set(task.labels)):
            yield f"Some test labels of {name!r} never occur in training, and are not scored: {quoted(unseen, most=5)}."
    if isinstance(task, Classification):
        for name, codes in task.gold(test).items():
            if len(unknown := test.targets[name][codes >= len(task.classes[name])]):
                yield (
                    f"{len(unknown):,} of the {len(test):,} test labels of {name!r} never occur in training, so they "
                    f"count as errors: {quoted(sorted(set(unknown)), most=5)}. "
                    f"The classes are {quoted(task.classes[name], most=5)}."
                )
    if isinstance(task, Detection) and task.selected_share:
        if "selected" not in test.extras:
            yield "A scored set lacks the `selected` column, so its rows get equal weights, as in a random sample."
        elif np.ptp(selected := task.sampling_strata(test)) == 0:
            kind = "selected" if selected[0] else "unselected"
            yield f"A scored set holds only {kind} rows. They get equal weights, so its scores are of that kind alone."


def _rare_classes(data: StudyData, targets: Sequence[TuningTarget]) -> Iterator[str]:
    task, gold = data.task, data.task.gold(data.tuning)
    if isinstance(task, MultiLabel):
        (marks,) = gold.values()
        is_rare = _is_rare(data, lambda rows: marks[rows].sum(axis=0))
        yield from (task.labels[code] for code in np.flatnonzero(is_rare))
    if isinstance(task, Classification):
        for target in targets:
            combined = joint([gold[name] for name in target.targets])
            _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
            if len(firsts) > MOST_CLASSES:
                raise InputError(
                    f"The targets {quoted(target.targets)} form {len(firsts):,} combinations, over the limit of "
                    f"{MOST_CLASSES:,} classes. Use `svm-independent`, or fewer targets."
                )
            for row in firsts[_is_rare(data, partial(_class_sizes, codes))]:
                yield " + ".join(task.classes[name][gold[name][row]] for name in target.targets)


def _class_sizes(codes: Array, rows: Array) -> Array:
    return np.bincount(codes[rows], minlength=codes.max() + 1)


def _is_rare(data: StudyData, sizes: Callable[[Array], Array]) -> Array:
    """Whether each class has fewer rows than there are folds, or lies in one. `sizes` counts them in a mask of rows."""
    totals = sizes(np.ones(len(data.folds), bool))
    in_one_fold = np.any([sizes(rows) == totals for rows in data.fold_masks], axis=0)
    return np.asarray((totals < data.fold_count) | in_one_fold)
