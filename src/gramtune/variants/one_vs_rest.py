"""`LinearSVC`'s one-vs-rest problems, as lanes for the SVM solver."""

from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array

ABSENT = -1.0
"""The distance of a class that the training rows lack."""
_CONFIDENT_DISTANCE = 0.1


class Lanes(NamedTuple):
    """One lane for each class, or just the second's for two classes.

    Attributes:
        costs: (rows, lanes) signed, as the solver takes them.
        constants: (lanes,) the distance of a lane with only one side, which has no costs.
    """

    costs: Array
    constants: Array

    @classmethod
    def of(cls, labels: Array, classes: int, training: Array, c: float, balanced: bool) -> "Lanes":
        """The lanes of labels 0..`classes` − 1, of which only those marked by `training` are read."""
        labels = np.where(training, labels, 0)
        sizes = np.bincount(labels[training], minlength=classes)
        present = np.count_nonzero(sizes)
        weights = training.sum() / np.maximum(present * sizes, 1) if balanced else np.ones(classes)
        own = (c * weights[labels] * training).astype(np.float32)[:, None]
        # Among three or more classes, liblinear weights the positive side alone.
        rest = own if present == 2 else (c * training).astype(np.float32)[:, None]
        codes = np.array([1]) if classes == 2 else np.arange(classes)
        two_sided = (sizes[codes] > 0) & (present > 1)
        costs = np.where(labels[:, None] == codes, own, -rest) * two_sided
        return cls(costs, np.where(two_sided, 0, np.where(sizes[codes] > 0, -ABSENT, ABSENT)))


def by_class(lanes: Array, classes: int) -> Array:
    """One column for each class: with two, the first is the mirror of the second."""
    return np.concatenate([-lanes, lanes], axis=-1) if classes == 2 else lanes


def confident(distances: Array) -> Array:
    """Exactly one class claims the row, and clearly."""
    claimed: Array = ((distances > 0).sum(axis=1) == 1) & (distances.max(axis=1) >= _CONFIDENT_DISTANCE)
    return claimed


def class_scores(distances: Array, codes: Array, classes: int) -> Array:
    """(rows, classes) the highest distance among the columns that have each code."""
    scores = np.full((len(distances), classes), ABSENT)
    for code in np.unique(codes):
        scores[:, code] = distances[:, codes == code].max(axis=1)
    return scores
