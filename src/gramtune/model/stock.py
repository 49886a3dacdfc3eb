"""A compact model as a pipeline of stock scikit-learn classes.

A decision rule is an argmax of linear functions, of the logits or else of the probabilities, so a `LinearSVC` states
it. No stock classifier has such a rule beside calibrated probabilities, so it borrows the `predict_proba` of a
`LogisticRegression`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.errors import InputError
from gramtune.model.ensemble import Ensemble
from gramtune.model.linear import LinearMember
from gramtune.ngrams.fixed.stock import stock_vectorizer
from gramtune.runtime.decisions import ClassOffsets, CutPoints, DecisionRule, LabelThresholds, MinConfidence
from gramtune.tasks.base import Task

_NEVER = -1e9


def stock_pipeline(ensemble: Ensemble, collapse_whitespace: bool) -> Any:
    (model, _), *others = ensemble.members
    if others or not isinstance(model, LinearMember):
        raise InputError("`to_sklearn` needs one linear model. Write one with `gramtune export`, and load that.")
    if model.dense:
        raise InputError("A stock pipeline reads no embeddings or side columns. Export with --no-embeddings.")
    config = model.vocabulary.config
    tfidf = TfidfTransformer(norm=None if config.norm == "none" else config.norm)
    tfidf.set_params(sublinear_tf=config.sublinear_tf).fit(np.ones((1, len(model.idf)))).idf_ = model.idf
    counts = stock_vectorizer(model.vocabulary, collapse_whitespace)
    return Pipeline([("counts", counts), ("tfidf", tfidf), ("model", _predictor(model, ensemble.steps.decisions))])


def _predictor(model: LinearMember, decisions: Sequence[DecisionRule]) -> Any:
    # Each target's (n-grams + 1, columns) weights, with the intercepts last.
    stacked = np.vstack([model.weights.at(np.arange(len(model.idf))), model.intercepts])
    task = model.task
    linear = task.with_derived_targets({name: stacked[:, columns] for name, columns in model.output_slices.items()})
    rules = {rule.target: rule for rule in decisions}
    if task.numeric:
        parts = [_number_predictor(weights, rules.get(name)) for name, weights in linear.items()]
        return _side_by_side(MultiOutputRegressor(LinearRegression()), parts)
    if isinstance(rule := rules.get(task.targets[0]), LabelThresholds):
        parts = []
        for column, threshold in zip(linear[rule.target].T, rule.thresholds, strict=True):
            weights = np.column_stack([0 * column, column])
            labels = np.arange(2)
            parts.append(_classifier(_shifted(weights, np.array([0, -logit(threshold)])), labels))
            parts[-1].predict_proba = _logistic(weights, labels).predict_proba
        return _multi_output(MultiOutputClassifier(LinearSVC()), parts)
    parts = [_class_predictor(task, name, weights, rules.get(name)) for name, weights in linear.items()]
    predictor = _side_by_side(MultiOutputClassifier(LinearSVC()), parts)
    for rule in decisions:
        if isinstance(rule, ClassOffsets) and len(rule.targets) > 1:
            by_target = predictor
            predictor = _combination_classifier(task, rule, linear)
            predictor.predict_proba = by_target.predict_proba
    return predictor


def _number_predictor(weights: Array, rule: DecisionRule | None) -> Any:
    if isinstance(rule, CutPoints):
        return _classifier(_levels(rule, weights), rule.values)
    return _fitted(LinearRegression(), weights[:, 0])


def _class_predictor(task: Task, name: str, weights: Array, rule: DecisionRule | None) -> Any:
    labels = objects(task.class_labels(name))
    probabilities = _logistic(weights, labels).predict_proba
    classes = len(labels)
    if isinstance(rule, CutPoints | MinConfidence):
        if isinstance(rule, CutPoints):
            positions = np.argsort(rule.values)
            last = _classifier(_levels(rule, np.append(positions, 0)[:, None])[:, positions], labels)
        else:  # None is one more class, whose score is the threshold.
            last = _classifier(np.diag([*np.ones(classes), rule.threshold]), objects([*labels, None]))
        predictor = Pipeline([("probabilities", FunctionTransformer(probabilities)), ("rule", last)])
    else:
        offsets = np.full(classes, _NEVER if rule else 0.0)
        if isinstance(rule, ClassOffsets):
            offsets[rule.combinations[:, 0]] = rule.offsets
        predictor = _classifier(_shifted(weights, offsets), labels)
    predictor.predict_proba = probabilities
    return predictor


def _combination_classifier(task: Task, rule: ClassOffsets, linear: dict[str, Array]) -> Any:
    """Log probabilities differ from the logits by the same amount for every class, so the logits can stand in."""
    by_target = list(zip(rule.targets, rule.combinations.T, strict=True))
    weights = np.sum([linear[name][:, codes] for name, codes in by_target], axis=0)
    labels = np.column_stack([objects(task.class_labels(name))[codes] for name, codes in by_target])
    return _classifier(_shifted(weights, rule.offsets), labels)


def _levels(rule: CutPoints, weights: Array) -> Array:
    """Level k scores k × value less the sum of the first k cuts. That is highest for the value's own level."""
    return _shifted(weights * np.arange(len(rule.values)), -np.cumsum([0, *rule.cuts]))


def _shifted(weights: Array, offsets: Array) -> Array:
    return np.vstack([weights[:-1], weights[-1] + offsets])


def _logistic(weights: Array, labels: Array) -> Any:
    return _classifier(weights, labels, LogisticRegression)


def _classifier(weights: Array, labels: Array, kind: Any = LinearSVC) -> Any:
    classifier = _fitted(kind(), np.diff(weights) if len(labels) == 2 else weights)
    classifier.classes_ = labels
    return classifier


def _fitted(estimator: Any, weights: Array) -> Any:
    estimator.coef_ = weights[:-1].T
    estimator.intercept_ = weights[-1]
    estimator.n_features_in_ = len(weights) - 1
    return estimator


def _side_by_side(joint: Any, estimators: list[Any]) -> Any:
    return estimators[0] if len(estimators) == 1 else _multi_output(joint, estimators)


def _multi_output(joint: Any, estimators: list[Any]) -> Any:
    joint.estimators_ = estimators
    if isinstance(joint, MultiOutputClassifier):
        joint.classes_ = [estimator.classes_ for estimator in estimators]
    return joint
