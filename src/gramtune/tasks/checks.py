"""Warnings about targets and side columns whose scores would mislead."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramtune.data.corpus import Corpus, first_seen_codes
from gramtune.metrics.registry import AVERAGED_METRICS, Metric
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import quoted
from gramtune.runtime.labels import TuningTarget
from gramtune.studyfile.space import show
from gramtune.tasks.base import Task
from gramtune.tasks.splitting import StudyData

_FEWEST_ALIKE = 3
_SUSPICIOUS_R2 = 0.9
_MOST_DOCUMENTS = 5000


def tuning_warnings(data: StudyData, targets: Sequence[TuningTarget], metric: Metric) -> Iterator[str]:
    """Warnings about the tuning documents. Too many combinations of classes raise an `InputError`."""
    task = data.task
    if task.metric_labels and metric.name not in AVERAGED_METRICS:
        yield f"`metric_labels` has no effect on {metric.name}. It applies to {quoted(AVERAGED_METRICS)}."
    rare = []
    for target in targets:
        for label, rows in task.rows_by_class(data.tuning, target).items():
            is_always_trained_on = all(mask[rows].any() for mask in data.train_masks)
            if len(rows) < data.drawn_folds or not is_always_trained_on:
                rare.append(label)
    if rare and data.on_dev:
        yield (
            f"Only the dev set has these classes, so no trial can predict them: {quoted(rare, most=5)}. Add training "
            "rows of them."
        )
    elif rare and data.forward:
        yield (
            f"Some classes are rare, or begin so late that the earlier rows lack them: {quoted(rare, most=5)}. A fold "
            "cannot predict a class that it has not learnt, which lowers the out-of-fold score."
        )
    elif rare:
        yield (
            f"Some classes have too few rows for {data.drawn_folds}-fold cross-validation, or have all of them in one "
            f"fold: {quoted(rare, most=5)}. The model can hardly learn them, and their scores say little. Add rows of "
            "these classes, or merge them with others."
        )
    yield from _warnings_of_picked_classes(data, targets)
    yield from task.wording.tuning_warnings(data.tuning, data.folds, metric)


def _warnings_of_picked_classes(data: StudyData, targets: Sequence[TuningTarget]) -> Iterator[str]:
    """A warning for each of two classes that no random row has, which is usual in screening for a rare class."""
    for target in targets:
        rows_by_class = data.task.rows_by_class(data.tuning, target)
        for label, rows in rows_by_class.items():
            if len(rows_by_class) == 2 and not data.tuning.is_random[rows].any():
                yield (
                    f"A model picked every training row of {label!r}, and only random rows are scored. So the "
                    "out-of-fold scores say nothing about that class, and its threshold is a guess. `suggest --find` "
                    "still works. Before you ship the model, label random rows until some have that class."
                )


def scoring_warnings(task: Task, test: Corpus) -> Iterator[str]:
    """Warnings about labelled documents that are only scored."""
    for name, values in test.targets.items():
        if len(test) >= _FEWEST_ALIKE and len(set(values.tolist())) == 1:
            yield (
                f"Every value of {name!r} is {quoted([show(values[0])])}: {test.where(np.ones(len(test), bool))}. "
                "If that is a placeholder, the scores mean nothing; remove the column to predict without scoring."
            )
    yield from task.wording.scoring_warnings(test)


def leak_warnings(data: StudyData) -> Iterator[str]:
    """A warning for each feature from which alone a decision tree predicts a target, or one label, almost exactly."""
    if not data.tuning.features:
        return
    rows = np.random.RandomState(0).permutation(len(data.tuning))[:_MOST_DOCUMENTS]
    task = data.task
    corpus = data.tuning.take(rows)
    for feature, cells in corpus.features.items():
        for target in task.gold(corpus):
            columns = task.fitting.loss(corpus, target).gold
            errors, errors_of_mean = _squared_errors(_as_numbers(cells), columns.astype(float), data.folds[rows])
            if not task.multilabel:
                errors = errors.sum(keepdims=True)
                errors_of_mean = errors_of_mean.sum(keepdims=True)
            if (errors < (1 - _SUSPICIOUS_R2) * errors_of_mean).any():
                yield (
                    f"The feature {feature!r} alone predicts {target!r} almost exactly, so it may give the target "
                    "away, and the scores would be too high. Unless it is known at the time of predicting, remove it "
                    "from `features`."
                )


def _as_numbers(cells: Array) -> Array:
    """A rank for each cell. Numbers keep their order, and each other value gets a rank of its own below them."""
    is_number = np.array([isinstance(cell, float) for cell in cells])
    places = -1.0 - first_seen_codes(cells)
    places[is_number] = np.unique(cells[is_number].astype(float), return_inverse=True)[1]
    return places


def _squared_errors(feature: Array, gold: Array, folds: Array) -> tuple[Array, Array]:
    """For each column of `gold`: the out-of-fold error of a tree, and the error of the mean."""
    from sklearn.tree import DecisionTreeRegressor

    predicted = np.zeros_like(gold)
    for fold in np.unique(folds):
        held_out = folds == fold
        if held_out.all():
            continue
        tree = DecisionTreeRegressor(min_samples_leaf=2, random_state=0).fit(feature[~held_out, None], gold[~held_out])
        predicted[held_out] = tree.predict(feature[held_out, None]).reshape(-1, gold.shape[1])
    errors = ((predicted - gold) ** 2).sum(axis=0)
    errors_of_mean = ((gold - gold.mean(axis=0)) ** 2).sum(axis=0)
    return errors, errors_of_mean
