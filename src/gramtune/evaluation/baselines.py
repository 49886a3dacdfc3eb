"""Simple models to compare a result with: an untuned scikit-learn pipeline, and the best constant."""

import re
from collections.abc import Sequence

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.scores import BaselineScore
from gramtune.metrics.registry import Metric, Needs
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.words import Matrix, count_tokens, weigh
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.runtime.tfidf import smooth_idf
from gramtune.solvers import ridge, svm
from gramtune.tasks.base import Task
from gramtune.tasks.records import Constant
from gramtune.tasks.scoring import metric_function
from gramtune.tasks.splitting import StudyData
from gramtune.variants.member import ABSENT_MARGIN

_WORD = re.compile(r"\w\w+")  # It finds the same words as scikit-learn's default pattern, and sooner.
_CHARACTERS_WORTH_FORKING = 200_000


def baseline_scores(evaluated: EvaluatedResult, untuned: Prediction) -> list[BaselineScore]:
    """The result's paired difference from each baseline. `untuned` is what `untuned_baseline` gives."""
    cv = evaluated.cv
    main = evaluated.main

    def against(kind: str, title: str, prediction: Prediction) -> list[BaselineScore]:
        return main.against(main.with_prediction(prediction).estimates(cv.metric), cv.metric, kind, title)

    scores = []
    if main.on_test and evaluated.fitted.best_member:
        scores += against("best-member", "its best member", evaluated.fitted.best_member)
    scores += against("untuned", f"untuned TfidfVectorizer + {'Ridge' if cv.task.numeric else 'LinearSVC'}", untuned)
    title, constant = _best_constant(cv.task, cv.data.final_training, cv.metric)
    scores += against("constant", title, _repeated(constant, len(main.corpus)))
    return scores


def untuned_baseline(data: StudyData, metric: Metric, workers: int = 1) -> Prediction:
    """What scikit-learn's defaults predict for the test set, or out of fold if there is no labelled test set."""
    test = data.dataset.test
    if test and test.targets:
        scored = test
        prediction = _fit_and_predict(data.task, data.final_training, test)
    else:
        scored = data.validated
        processes = workers if sum(map(len, data.tuning.texts)) > _CHARACTERS_WORTH_FORKING else 1
        jobs = [(fold,) for fold in range(data.fold_count)]
        by_fold = map_in_pool(_predict_fold, data, jobs, processes, lambda _: None)
        prediction = Prediction.concatenate(by_fold).take(data.validated_order)
    if metric.needs is Needs.PROBABILITIES:  # LinearSVC has no probabilities, so it is calibrated as a trial is.
        return data.task.fitting.for_trial(prediction, ScoreKind.MARGINS, scored, metric)
    return prediction


def count_words(texts: Sequence[str]) -> Matrix:
    """The (texts, words) counts that `CountVectorizer()` gives."""
    return count_tokens([_WORD.findall(text.lower()) for text in texts])[0]


def predict_untuned(task: Task, train: Corpus, counts: Matrix) -> Prediction:
    """Fit tf-idf and a `Ridge` or `LinearSVC` for each target, all with scikit-learn's defaults, and predict.

    Args:
        counts: the word counts of the documents of `train`, followed by those of the documents to predict.
    """
    document_frequencies = np.bincount(counts[: len(train)].indices, minlength=counts.shape[1])
    idf = np.where(document_frequencies > 0, smooth_idf(document_frequencies, len(train)), 0)
    tfidf = weigh(counts, idf, "l2")
    rows = tfidf[: len(train)]
    new_rows = tfidf[len(train) :]
    gold = task.gold(train)
    weights = task.weights(train)

    values = {}
    scores = {}
    for name in task.output_names:
        if task.numeric:
            slopes, intercept = ridge.solve(rows, gold[name], weights, alpha=1)
            values[name] = new_rows @ slopes + intercept
        elif task.multilabel:
            by_label = [_class_margins(rows, marks.astype(int), weights, new_rows, 2)[:, 1] for marks in gold[name].T]
            scores[name] = np.column_stack(by_label)
            values[name] = scores[name] > 0
        else:
            scores[name] = _class_margins(rows, gold[name], weights, new_rows, task.score_columns(name))
            values[name] = scores[name].argmax(axis=1)
    return Prediction(values, scores)


def fast_linear_svc(rows: Matrix, labels: Array, weights: Array, new_rows: Matrix) -> Array:
    """`LinearSVC().fit(rows, labels, weights).decision_function(new_rows)`, for rows of unit length."""
    classes = np.unique(labels[weights > 0])
    is_binary = len(classes) == 2
    positive_classes = classes[1:] if is_binary else classes
    signed_costs = np.where(labels[:, None] == positive_classes, 1, -1) * weights[:, None]
    intercept_column = np.ones((len(labels), 1))
    solution = svm.solve(Rows.of_matrix(rows), intercept_column, signed_costs, np.zeros(0, np.int64))
    margins: Array = new_rows @ (rows.T @ solution.duals) + solution.dense_weights[0]
    return margins[:, 0] if is_binary else margins


def _class_margins(rows: Matrix, codes: Array, weights: Array, new_rows: Matrix, class_count: int) -> Array:
    """(new rows, classes) margins, with a column also for each class that the training rows lack."""
    margins = np.full((new_rows.shape[0], class_count), ABSENT_MARGIN)
    present = np.unique(codes[weights > 0])
    if len(present) == 1:
        margins[:, present] = -ABSENT_MARGIN
        return margins
    fitted = fast_linear_svc(rows, codes, weights, new_rows)
    margins[:, present] = np.column_stack([-fitted, fitted]) if len(present) == 2 else fitted
    return margins


def _predict_fold(data: StudyData, fold: int) -> Prediction:
    train = data.tuning.take(data.train_masks[fold])
    return _fit_and_predict(data.task, train, data.tuning.take(data.fold_masks[fold]))


def _fit_and_predict(task: Task, train: Corpus, new: Corpus) -> Prediction:
    return predict_untuned(task, train, count_words([*train.texts, *new.texts]))


def _best_constant(task: Task, training: Corpus, metric: Metric) -> tuple[str, Constant]:
    """The prediction that ignores the text and does best on the training documents, with its title."""
    constants = task.scoring.constants(training, metric)
    score = metric_function(task, metric, training)
    title = max(constants, key=lambda title: metric.sign * score(_repeated(constants[title], len(training))))
    return title, constants[title]


def _repeated(constant: Constant, documents: int) -> Prediction:
    """The constant as a prediction of so many documents. The probabilities are views of one row."""

    def for_each_document(value: Array) -> Array:
        return np.broadcast_to(value, (documents, *np.shape(value)))

    values = {name: for_each_document(value).copy() for name, value in constant.values.items()}
    probabilities = {name: for_each_document(priors) for name, priors in constant.probabilities.items()}
    return Prediction(values, scores=probabilities, probabilities=probabilities)
