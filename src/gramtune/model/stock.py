"""A compact model as a pipeline of stock scikit-learn classes.

A decision rule is an argmax of linear functions, so it is folded into a linear model's weights. The exception is the
rule that `qwk` gives ordered classes, which is refused.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.errors import InputError
from gramtune.model.ensemble import Ensemble
from gramtune.model.linear import LinearMember
from gramtune.ngrams.fixed.stock import stock_vectorizer
from gramtune.tasks.base import Task
from gramtune.tasks.decisions import ClassOffsets, CutPoints, DecisionRule, LabelThresholds


def stock_pipeline(ensemble: Ensemble, collapse_whitespace: bool) -> Any:
    (model, _), *others = ensemble.members
    if others or not isinstance(model, LinearMember):
        raise InputError("`to_sklearn` needs one linear model. Write one with `gramtune export`, and load that.")
    if model.dense:
        raise InputError("A stock pipeline reads no embeddings or side columns. Export with --no-embeddings.")
    vectorizing = model.vocabulary.vectorizing
    tfidf = TfidfTransformer(norm=None if vectorizing.norm == "none" else vectorizing.norm)
    tfidf.set_params(sublinear_tf=vectorizing.sublinear_tf).fit(np.ones((1, len(model.idf)))).idf_ = model.idf
    counts = stock_vectorizer(model.vocabulary.lookup, collapse_whitespace)
    return Pipeline([("counts", counts), ("tfidf", tfidf), ("model", _predictor(model, ensemble.steps.decisions))])


def _predictor(model: LinearMember, decisions: Sequence[DecisionRule]) -> Any:
    # Each target's (n-grams + 1, columns) weights, with the intercepts last.
    stacked, task = np.vstack([model.weights.at(np.arange(len(model.idf))), model.intercepts]), model.task
    linear = task.with_derived_targets({name: stacked[:, columns] for name, columns in model.output_slices.items()})
    parts = {
        name: _fitted(LinearRegression(), weights[:, 0])
        if task.numeric
        else _classifier(weights, objects(task.class_labels(name)))
        for name, weights in linear.items()
    }
    for rule in decisions:
        if isinstance(rule, LabelThresholds):
            shifted = _shifted(linear[rule.target], -logit(rule.thresholds))
            by_label = [_classifier(np.column_stack([0 * column, column]), np.arange(2)) for column in shifted.T]
            return _multi_output(MultiOutputClassifier(LinearSVC()), by_label)
        if isinstance(rule, CutPoints):
            parts[rule.target] = _cut_point_classifier(rule, linear[rule.target])
        elif len(rule.targets) > 1:
            return _combination_classifier(task, rule, linear)
        else:
            parts[rule.targets[0]] = _combination_classifier(task, rule, linear)
    if len(parts) == 1:
        return next(iter(parts.values()))
    joint = MultiOutputRegressor(LinearRegression()) if task.numeric else MultiOutputClassifier(LinearSVC())
    return _multi_output(joint, list(parts.values()))


def _combination_classifier(task: Task, rule: ClassOffsets, linear: dict[str, Array]) -> Any:
    """Log probabilities differ from the logits by the same amount for every class, so the logits can stand in."""
    by_target = list(zip(rule.targets, rule.combinations.T, strict=True))
    weights = np.sum([linear[name][:, codes] for name, codes in by_target], axis=0)
    labels = np.column_stack([objects(task.class_labels(name))[codes] for name, codes in by_target])
    return _classifier(_shifted(weights, rule.offsets), labels if len(by_target) > 1 else labels[:, 0])


def _cut_point_classifier(rule: CutPoints, weights: Array) -> Any:
    """Level k scores k × value less the sum of the first k cuts. That is highest for the value's own level."""
    if weights.shape[1] > 1:
        raise InputError(
            "No stock classifier has the decision rule that `qwk` gives ordered classes. "
            "Use `ridge` on the numbered classes, or another metric."
        )
    return _classifier(_shifted(weights * np.arange(len(rule.values)), -np.cumsum([0, *rule.cuts])), rule.values)


def _shifted(weights: Array, offsets: Array) -> Array:
    return np.vstack([weights[:-1], weights[-1] + offsets])


def _classifier(weights: Array, labels: Array) -> Any:
    classifier = _fitted(LinearSVC(), np.diff(weights) if len(labels) == 2 else weights)
    classifier.classes_ = labels
    return classifier


def _fitted(estimator: Any, weights: Array) -> Any:
    estimator.coef_, estimator.intercept_ = weights[:-1].T, weights[-1]
    estimator.n_features_in_ = len(weights) - 1
    return estimator


def _multi_output(joint: Any, estimators: list[Any]) -> Any:
    joint.estimators_, joint.n_features_in_ = estimators, estimators[0].n_features_in_
    if isinstance(joint, MultiOutputClassifier):
        joint.classes_ = [estimator.classes_ for estimator in estimators]
    return joint
