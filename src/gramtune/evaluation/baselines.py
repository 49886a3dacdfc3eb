"""Simple models to compare a result with: an untuned scikit-learn pipeline, and the best constant."""

from typing import NamedTuple

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.learning_curve import CurvePredictions, curve_predictions
from gramtune.evaluation.resampling import Resamples
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.untuned import UntunedModel
from gramtune.metrics.bootstrap import paired_difference
from gramtune.metrics.registry import Metric, Needs
from gramtune.processes import map_in_pool
from gramtune.runtime.arrays import Array
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.tasks.base import Task
from gramtune.tasks.records import Constant
from gramtune.tasks.scoring import metric_function
from gramtune.tasks.splitting import StudyData
from gramtune.variants.cross_validation import CrossValidation

_CHARACTERS_WORTH_FORKING = 200_000
_MOST_ROWS_HURT_BY_MIN_TEXTS = 2000  # With more rows, the n-grams that matter are in several texts anyway.
_ENOUGH_TEST_ROWS = 300
_RESAMPLES = 200


class UntunedResults(NamedTuple):
    """All that the untuned baseline tells about a study. The study's results share it.

    Attributes:
        prediction: of the test set, or out of fold if there is no labelled test set.
        curve: what the learning curve is scored from, if the rows and groups are enough for a curve.
        min_texts_costs: for a study of few rows, by target, the baseline with all n-grams as the `result`, set against
            itself with only those that `min_texts` allows.
    """

    prediction: Prediction
    curve: CurvePredictions | None
    min_texts_costs: list[BaselineScore]


def untuned_results(cv: CrossValidation, min_texts: int, workers: int = 1) -> UntunedResults:
    """Count the texts once, and make every fit of the untuned baseline from those counts."""
    data = cv.data
    test = data.dataset.test if data.dataset.test and data.dataset.test.targets else None
    documents = [*data.tuning.parts, *(test.parts if test else [])]
    model = UntunedModel(data.task, ["\n".join(parts) for parts in documents])  # `texts` would be normalised.
    curve = curve_predictions(cv, model)
    has_few_rows = len(data.tuning) <= _MOST_ROWS_HURT_BY_MIN_TEXTS
    main = _evaluate(model, cv, test, min_texts=1, workers=workers, overwrite=not has_few_rows)

    costs = []
    if min_texts > 1 and has_few_rows:
        unlimited = main
        if test and len(test) < min(len(data.validated), _ENOUGH_TEST_ROWS):  # The folds then tell more.
            test = None
            unlimited = _evaluate(model, cv, None, min_texts=1, workers=workers)
        costs = _min_texts_costs(unlimited, _evaluate(model, cv, test, min_texts, workers), cv.metric)
    return UntunedResults(main.prediction, curve, costs)


def baseline_scores(evaluated: EvaluatedResult, untuned: Prediction) -> list[BaselineScore]:
    """The result's paired difference from each baseline. `untuned` is the untuned baseline's prediction."""
    cv = evaluated.cv
    main = evaluated.main

    def against(kind: str, title: str, prediction: Prediction) -> list[BaselineScore]:
        return main.against(main.with_prediction(prediction).estimates(cv.metric), cv.metric, kind, title)

    scores = []
    if main.on_test and evaluated.fitted.best_member:
        scores += against("best-member", "its best member", evaluated.fitted.best_member)
    estimator = "Ridge" if cv.task.numeric else "LinearSVC"
    scores += against("untuned", f"untuned {estimator} on character and word n-grams", untuned)
    title, constant = _best_constant(cv.task, cv.data.final_training, cv.metric)
    scores += against("constant", title, _repeated(constant, len(main.corpus)))
    return scores


def alternative_scores(evaluated: EvaluatedResult) -> list[BaselineScore]:
    """The result's paired difference from what it would be without `require`, without `adapt` and without `distil`."""
    main = evaluated.main
    metric = evaluated.cv.metric
    alternatives = {
        "without-require": ("this model without the requirement", evaluated.without_require),
        "unadapted": ("this model before it adapted to the unlabelled texts", evaluated.splits.get("test-unadapted")),
        "teacher": ("its teacher, which needs the encoder", evaluated.splits.get("test-teacher")),
    }
    scores = []
    for kind, (title, evaluation) in alternatives.items():
        if evaluation and evaluation is not main:
            scores += main.against(evaluation.estimates(metric), metric, kind, title)
    return scores


def _evaluate(
    model: UntunedModel,
    cv: CrossValidation,
    test: Corpus | None,
    min_texts: int,
    workers: int,
    overwrite: bool = False,
) -> Evaluation:
    """The untuned baseline on `test`, or else out of fold. `model` has the tuning texts, and then the test texts."""
    data = cv.data
    if test:
        scored = test
        split = "test"
        train = data.final_training
        test_rows = len(data.tuning) + np.arange(len(test))
        prediction = model.predict(train, np.arange(len(train)), test_rows, min_texts, overwrite)
    else:
        scored = data.validated
        split = "dev" if data.on_dev else "out-of-fold"
        processes = workers if sum(map(len, data.tuning.texts)) > _CHARACTERS_WORTH_FORKING else 1
        jobs = [(fold, min_texts) for fold in range(data.fold_count)]
        by_fold = map_in_pool(_predict_fold, (model, data), jobs, processes, lambda _: None)
        prediction = Prediction.concatenate(by_fold).take(data.validated_order)
    if cv.metric.needs is Needs.PROBABILITIES:  # LinearSVC has no probabilities, so it is calibrated as a trial is.
        prediction = data.task.fitting.for_trial(prediction, ScoreKind.MARGINS, scored, cv.metric)
    return Evaluation(data.task, scored, prediction, split)


def _min_texts_costs(unlimited: Evaluation, limited: Evaluation, metric: Metric) -> list[BaselineScore]:
    corpus = unlimited.corpus
    resamples = Resamples(corpus.groups, unlimited.task.sampling_strata(corpus), _RESAMPLES)
    limited_sets = limited.metric_inputs(metric)
    title = "untuned, with only the n-grams that `min_texts` allows"
    costs = []
    for target, scored in unlimited.metric_inputs(metric).items():
        with_all, with_few = resamples.estimate([(scored, metric), (limited_sets[target], metric)])
        cost = paired_difference(with_all, with_few)
        costs.append(BaselineScore("untuned", title, limited.split, target, with_few.interval, with_all.interval, cost))
    return costs


def _predict_fold(shared: tuple[UntunedModel, StudyData], fold: int, min_texts: int) -> Prediction:
    model, data = shared
    training_rows = np.flatnonzero(data.train_masks[fold])
    return model.predict(data.tuning.take(training_rows), training_rows, np.flatnonzero(data.folds == fold), min_texts)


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
