"""Simple models to compare a result with: an untuned scikit-learn pipeline, and the best constant."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric, Needs
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.words import Matrix, count_tokens, weigh
from gramtune.processes import map_in_pool
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.runtime.tfidf import smooth_idf
from gramtune.solvers import ridge, svm
from gramtune.tasks.base import Task
from gramtune.tasks.scoring import metric_function
from gramtune.tasks.splitting import StudyData
from gramtune.variants.member import ABSENT_MARGIN

_WORD = re.compile(r"\b\w\w+\b")  # scikit-learn's default
_CHARACTERS_WORTH_FORKING = 200_000


class Baseline(NamedTuple):
    title: str
    prediction: Prediction


def untuned_baseline(data: StudyData, metric: Metric, workers: int = 1) -> Baseline:
    """scikit-learn's defaults, with one model for each target. With no labelled test set, it predicts out of fold."""
    task = data.task
    tuning = data.tuning
    test = data.dataset.test if data.dataset.test and data.dataset.test.targets else None
    if test:
        prediction = _fit_untuned(task, data.final_training, test)
    else:
        processes = workers if sum(map(len, tuning.texts)) > _CHARACTERS_WORTH_FORKING else 1
        folds = map_in_pool(
            _untuned_fold, data, [(fold,) for fold in range(data.fold_count)], processes, lambda _: None
        )
        prediction = Prediction.concatenate(folds).take(data.validated_order)
    if metric.needs is Needs.PROBABILITIES:  # LinearSVC has none, so it gets the best calibration for these rows.
        prediction = task.fitting.for_trial(prediction, ScoreKind.MARGINS, test or data.validated, metric)
    return Baseline(f"untuned TfidfVectorizer + {'Ridge' if task.numeric else 'LinearSVC'}", prediction)


def constant_baseline(task: Task, tuning: Corpus, metric: Metric, size: int) -> Baseline:
    """The prediction for `size` documents that ignores their texts and does best on the tuning documents."""
    constants = task.scoring.constants(tuning, metric)
    score = metric_function(task, metric, tuning)

    def repeated(title: str, times: int) -> Prediction:
        values, priors = constants[title]
        tables = (values, priors, priors)
        columns = ({name: np.array([row]).repeat(times, axis=0) for name, row in table.items()} for table in tables)
        return Prediction(*columns)

    title = max(constants, key=lambda title: metric.sign * score(repeated(title, len(tuning))))
    return Baseline(title, repeated(title, size))


def fast_linear_svc(rows: Matrix, labels: Array, weights: Array, new_rows: Matrix) -> Array:
    """`LinearSVC().fit(rows, labels, weights).decision_function(new_rows)`, for rows of unit length."""
    present = np.unique(labels[weights > 0])
    costs = np.where(labels[:, None] == (present[1:] if len(present) == 2 else present), 1, -1) * weights[:, None]
    solution = svm.solve(Rows.of_matrix(rows), np.ones((len(labels), 1)), costs, np.zeros(0, np.int64))
    margins: Array = new_rows @ (rows.T @ solution.duals) + solution.dense_weights[0]
    return margins[:, 0] if len(present) == 2 else margins


def _untuned_fold(data: StudyData, fold: int) -> Prediction:
    return _fit_untuned(data.task, data.tuning.take(data.train_masks[fold]), data.tuning.take(data.fold_masks[fold]))


def count_words(texts: Sequence[str]) -> Matrix:
    return count_tokens([_WORD.findall(text.lower()) for text in texts])[0]


def _fit_untuned(task: Task, train: Corpus, new: Corpus) -> Prediction:
    return predict_untuned(task, train, count_words([*train.texts, *new.texts]))


def predict_untuned(task: Task, train: Corpus, counts: Matrix) -> Prediction:
    """`counts` has the words of the training documents, and then of those to predict."""
    gold = task.gold(train)
    weights = task.weights(train)
    frequencies = np.bincount(counts[: len(train)].indices, minlength=counts.shape[1])
    tfidf = weigh(counts, np.where(frequencies > 0, smooth_idf(frequencies, len(train)), 0), "l2")
    rows = tfidf[: len(train)]
    new_rows = tfidf[len(train) :]
    if task.numeric:
        models = {name: ridge.solve(rows, gold[name], weights, alpha=1) for name in task.output_names}
        return Prediction({name: new_rows @ slopes + intercept for name, (slopes, intercept) in models.items()})

    def margins(labels: Array, classes: int) -> Array:
        result = np.full((new_rows.shape[0], classes), ABSENT_MARGIN)
        present = np.unique(labels[weights > 0])
        if len(present) == 1:
            result[:, present] = -ABSENT_MARGIN
            return result
        values = fast_linear_svc(rows, labels, weights, new_rows)
        result[:, present] = np.column_stack([-values, values]) if len(present) == 2 else values
        return result

    if task.multilabel:
        ((name, marks),) = gold.items()
        by_label = np.column_stack([margins(column.astype(int), 2)[:, 1] for column in marks.T])
        return Prediction({name: by_label > 0}, {name: by_label})
    scores = {name: margins(codes, task.score_columns(name)) for name, codes in gold.items()}
    return Prediction({name: values.argmax(axis=1) for name, values in scores.items()}, scores)
