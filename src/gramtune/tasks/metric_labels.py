"""`metric_labels`: averaging over some of the classes, as scikit-learn's `labels=` does."""

from collections.abc import Sequence
from dataclasses import replace

from gramtune.errors import InputError, quoted, suggestion
from gramtune.tasks.base import Task
from gramtune.tasks.classification import find_label

AVERAGED_METRICS = ("macro-f1", "micro-f1", "weighted-f1", "samples-f1", "macro-pr-f1")


def with_metric_labels(task: Task, wanted: Sequence[str]) -> Task:
    if task.numeric:
        raise InputError("`metric_labels` names classes, but this study predicts numbers. Remove it, or use `svm`.")
    if len(task.targets) > 1:
        raise InputError(f"`metric_labels` names the classes of one target, but there are {quoted(task.targets)}.")
    labels, codes = task.class_labels(task.targets[0]), set[int]()
    for label in wanted:
        if (code := find_label(labels, label)) is None:
            raise InputError(f"`metric_labels` has {label!r}, which no tuning row has. {suggestion(label, labels)}")
        codes.add(code)
    return replace(task, metric_labels=sorted(labels[code] for code in codes))
