"""Noticing a side column that gives the target away."""

from collections.abc import Iterator

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import first_seen_codes
from gramtune.tasks.base import TargetKind
from gramtune.tasks.splitting import StudyData

_SUSPICIOUS_R2 = 0.9
_MOST_DOCUMENTS = 5000


def leak_warnings(data: StudyData) -> Iterator[str]:
    """A warning for each feature from which alone a decision tree predicts a target, or one label, almost exactly."""
    if not data.tuning.features:
        return
    rows = np.random.RandomState(0).permutation(len(data.tuning))[:_MOST_DOCUMENTS]
    task, corpus = data.task, data.tuning.take(rows)
    for feature, cells in corpus.features.items():
        for target, gold in task.gold(corpus).items():
            columns = gold[:, None] == np.unique(gold) if task.kind is TargetKind.CLASS else gold.reshape(len(gold), -1)
            errors, spreads = _squared_errors(_as_numbers(cells), columns.astype(float), data.folds[rows])
            if task.kind is TargetKind.CLASS:
                errors, spreads = errors.sum(keepdims=True), spreads.sum(keepdims=True)
            if (errors < (1 - _SUSPICIOUS_R2) * spreads).any():
                yield (
                    f"The feature {feature!r} alone predicts {target!r} almost exactly, so it may give the target "
                    "away. Unless it is known before the target is, remove it from `features`."
                )


def _as_numbers(cells: Array) -> Array:
    """Numbers keep their order, and each other value gets a place of its own below them."""
    is_number = np.array([isinstance(cell, float) for cell in cells])
    places = -1.0 - first_seen_codes(cells)
    places[is_number] = np.unique(cells[is_number].astype(float), return_inverse=True)[1]
    return places


def _squared_errors(feature: Array, gold: Array, folds: Array) -> tuple[Array, Array]:
    """For each column of `gold`: the out-of-fold error of a tree, and the error of the mean."""
    from sklearn.tree import DecisionTreeRegressor

    predicted = np.zeros_like(gold)
    for held_out in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
        tree = DecisionTreeRegressor(min_samples_leaf=2, random_state=0).fit(feature[~held_out, None], gold[~held_out])
        predicted[held_out] = tree.predict(feature[held_out, None]).reshape(-1, gold.shape[1])
    return ((predicted - gold) ** 2).sum(axis=0), ((gold - gold.mean(axis=0)) ** 2).sum(axis=0)
