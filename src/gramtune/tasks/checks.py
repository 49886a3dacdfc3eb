"""Warnings about targets whose scores would mislead."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.metrics.registry import Metric
from gramtune.studyfile.space import show
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.classification import MOST_CLASSES, Classification, joint, label_numbers
from gramtune.tasks.detection import Detection
from gramtune.tasks.multilabel import MultiLabel
from gramtune.tasks.splitting import StudyData

_FEWEST_ALIKE = 3


def tuning_warnings(data: StudyData, targets: Sequence[TuningTarget], metric: Metric) -> Iterator[str]:
    """Warnings about the tuning documents. Too many combinations of classes raise an `InputError`."""
    task = data.task
    if rare := list(_rare_classes(data, targets)):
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
        folds_with_label = np.sum([marks[rows].any(axis=0) for rows in data.fold_masks], axis=0)
        is_rare = (marks.sum(axis=0) < data.fold_count) | (folds_with_label == 1)
        yield from (task.labels[code] for code in np.flatnonzero(is_rare))
    if isinstance(task, Classification):
        for target in targets:
            combined = joint([gold[name] for name in target.targets])
            _, firsts, codes, sizes = np.unique(combined, return_index=True, return_inverse=True, return_counts=True)
            if len(sizes) > MOST_CLASSES:
                raise InputError(
                    f"The targets {quoted(target.targets)} form {len(sizes):,} combinations, over the limit of "
                    f"{MOST_CLASSES:,} classes. Use `svm-independent`, or fewer targets."
                )
            folds_with_class = np.bincount(np.unique(codes * data.fold_count + data.folds) // data.fold_count)
            for row in firsts[(sizes < data.fold_count) | (folds_with_class == 1)]:
                yield " + ".join(task.classes[name][gold[name][row]] for name in target.targets)
