"""The thresholds that give each label its best F1."""

import numpy as np

from gramtune.arrays import Array


def best_f1_thresholds(scores: Array, gold: Array) -> tuple[Array, Array]:
    """For each column of the (rows, labels) arrays, the score above which to predict the label, and the F1 there.

    A label with no positive row gets an infinite threshold.
    """
    thresholds, best_f1 = np.full(scores.shape[1], np.inf), np.zeros(scores.shape[1])
    for label in np.flatnonzero(gold.any(axis=0)):
        negated, places = np.unique(-scores[:, label], return_inverse=True)
        hits, predicted = np.bincount(places, gold[:, label]).cumsum(), np.bincount(places).cumsum()
        f1 = 2 * hits / (predicted + hits[-1])
        last = int(f1.argmax())
        thresholds[label] = -negated[last : last + 2].mean() if last + 1 < len(f1) else -np.inf
        best_f1[label] = f1[last]
    return thresholds, best_f1
