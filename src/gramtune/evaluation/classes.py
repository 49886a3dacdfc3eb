"""Precision, recall and F1 by class, and the confusion matrix."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.labels import label_levels

_MOST_CLASSES_IN_A_MATRIX = 10


class ClassRow(NamedTuple):
    """One class's scores. `size` counts the rows that have the class."""

    label: str
    size: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassTable:
    """The scores of one target's classes.

    Attributes:
        confusion: the counts by gold class and then by predicted class, both in the order of `rows`. It is empty for
            many classes and for sets of labels.
        absent: the model's other classes, which no scored row has.
    """

    rows: list[ClassRow]
    confusion: list[list[int]]
    absent: list[str] = field(default_factory=list)


def class_table(scored: ScoredSet) -> ClassTable:
    """The table of the classes that occur, are predicted, or are named by `metric_labels`."""
    assert scored.labels is not None
    labels = scored.labels.tolist()
    is_multilabel = scored.gold.ndim == 2

    codes = np.flatnonzero(scored.totals.averaged[:, 0])
    if scored.averaged is not None:
        codes = np.union1d(codes, scored.averaged)
    levels = label_levels(labels, []) if scored.levels is None else scored.levels
    codes = codes[np.argsort(levels[codes], kind="stable")]

    totals = scored.totals.of_classes(np.arange(len(labels)))
    scores = np.hstack([totals.precision, totals.recall, totals.f1]).tolist()
    sizes = scored.gold.sum(axis=0) if is_multilabel else np.bincount(scored.gold, minlength=len(labels))
    rows = [ClassRow(labels[code], int(sizes[code]), *scores[code]) for code in codes]
    absent = [label for code, label in enumerate(labels) if code not in codes and not sizes[code]]
    if is_multilabel or len(codes) > _MOST_CLASSES_IN_A_MATRIX:
        return ClassTable(rows, [], absent)

    confusion = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(confusion, (scored.gold, scored.predicted), 1)
    return ClassTable(rows, confusion[np.ix_(codes, codes)].tolist(), absent)
