"""A compact model as a pipeline of stock scikit-learn classes.

Every decision rule is an argmax of linear functions, of the logits or else of the probabilities, so a `LinearSVC` can
state it. No stock classifier has such a rule beside calibrated probabilities, so the `LinearSVC` borrows the
`predict_proba` of a `LogisticRegression`.

In this module, `weights` are (inputs + 1, outputs), with the intercepts in the last row.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.utils import column_or_1d

from gramtune.model.ensemble import Ensemble
from gramtune.model.linear import LinearMember
from gramtune.ngrams.fixed.stock import stock_vectorizer
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.decisions import ClassOffsets, CutPoints, DecisionRule, LabelThresholds, MinConfidence
from gramtune.runtime.errors import InputError
from gramtune.runtime.texts import Preprocessing, normalizing_functions
from gramtune.tasks.base import Task

_NEVER = -1e9


def stock_pipeline(ensemble: Ensemble, preprocessing: Preprocessing) -> Any:
    model = ensemble.members[0].member
    if len(ensemble.members) > 1 or not isinstance(model, LinearMember):
        raise InputError(
            "`to_sklearn` needs one linear model, and this file holds something else, such as an ensemble. Write one "
            "with `gramtune export STUDY`, and load that."
        )
    if model.dense:
        raise InputError(
            "This model reads embeddings or `features` columns, which `to_sklearn` cannot convert. Export it with "
            "--no-embeddings, and load that."
        )
    if model.subword_part:
        raise InputError(
            "This model has learnt from word vectors, and scikit-learn cannot cut words into their subwords. Predict "
            "with gramtune_runtime, or export the n-grams alone with --no-word-vectors."
        )
    config = model.vocabulary.config
    tfidf = TfidfTransformer(norm=None if config.norm == "none" else config.norm, sublinear_tf=config.sublinear_tf)
    tfidf.fit(np.ones((1, len(model.idf))))
    tfidf.idf_ = model.idf
    counts = stock_vectorizer(model.vocabulary, preprocessing.collapse_whitespace)
    steps = [("counts", counts), ("tfidf", tfidf), ("model", _predictor(model, ensemble.steps.decisions))]
    if preprocessing.normalize:
        steps.insert(0, ("normalize", _normalizer()))
    # Going through a table would give its columns' names, and going through one string its characters.
    texts = FunctionTransformer(partial(column_or_1d, dtype=object))
    return Pipeline([("texts", texts), *steps])


def _normalizer() -> Any:
    """A transformer of texts. A pickle can hold no function of gramtune's, so each step maps a standard one."""
    steps = [FunctionTransformer(partial(map, function)) for function in normalizing_functions()]
    return make_pipeline(*steps, FunctionTransformer(list))


def _predictor(model: LinearMember, decisions: Sequence[DecisionRule]) -> Any:
    task = model.task
    all_weights = np.vstack([model.weights.at(np.arange(len(model.idf))), model.intercepts])
    by_target = {name: all_weights[:, outputs] for name, outputs in model.output_slices.items()}
    by_target = task.with_derived_targets(by_target)
    rules = {rule.target: rule for rule in decisions}
    if task.numeric:
        parts = [_number_predictor(weights, rules.get(name)) for name, weights in by_target.items()]
        return _side_by_side(MultiOutputRegressor(LinearRegression()), parts)

    first_rule = rules.get(task.targets[0])
    if isinstance(first_rule, LabelThresholds):
        return _label_set_predictor(by_target[first_rule.target], first_rule)

    parts = [_class_predictor(task, name, weights, rules.get(name)) for name, weights in by_target.items()]
    predictor = _side_by_side(MultiOutputClassifier(LinearSVC()), parts)
    for rule in decisions:
        if isinstance(rule, ClassOffsets) and len(rule.targets) > 1:
            predict_proba = predictor.predict_proba
            predictor = _combination_classifier(task, rule, by_target)
            predictor.predict_proba = predict_proba
    return predictor


def _label_set_predictor(weights: Array, rule: LabelThresholds) -> Any:
    """One binary classifier for each label."""
    classes = np.arange(2)
    classifiers = []
    for of_label, threshold in zip(weights.T, rule.thresholds, strict=True):
        binary_weights = np.column_stack([np.zeros(len(of_label)), of_label])
        classifier = _classifier(_shifted(binary_weights, np.array([0, -logit(threshold)])), classes)
        classifier.predict_proba = _logistic(binary_weights, classes).predict_proba
        classifiers.append(classifier)
    return _multi_output(MultiOutputClassifier(LinearSVC()), classifiers)


def _number_predictor(weights: Array, rule: DecisionRule | None) -> Any:
    if isinstance(rule, CutPoints):
        return _classifier(_levels(rule, weights), rule.values)
    return _fitted(LinearRegression(), weights[:, 0])


def _class_predictor(task: Task, name: str, weights: Array, rule: DecisionRule | None) -> Any:
    labels = objects(task.class_labels(name))
    predict_proba = _logistic(weights, labels).predict_proba
    if isinstance(rule, CutPoints | MinConfidence):
        steps = [("probabilities", FunctionTransformer(predict_proba)), ("rule", _rule_on_probabilities(rule, labels))]
        predictor = Pipeline(steps)
    elif isinstance(rule, ClassOffsets):
        offsets = np.full(len(labels), _NEVER)
        offsets[rule.combinations[:, 0]] = rule.offsets
        predictor = _classifier(_shifted(weights, offsets), labels)
    else:
        predictor = _classifier(weights, labels)
    predictor.predict_proba = predict_proba
    return predictor


def _rule_on_probabilities(rule: CutPoints | MinConfidence, labels: Array) -> Any:
    """A classifier whose inputs are the classes' probabilities."""
    if isinstance(rule, MinConfidence):  # None is one more class, whose score is the threshold.
        return _classifier(np.diag([*np.ones(len(labels)), rule.threshold]), objects([*labels, None]))
    positions = np.argsort(rule.values)
    expected_position = np.append(positions, 0)[:, None]
    return _classifier(_levels(rule, expected_position)[:, positions], labels)


def _combination_classifier(task: Task, rule: ClassOffsets, by_target: dict[str, Array]) -> Any:
    """A classifier of the combinations of several targets' classes.

    The rule adds log probabilities. Those differ from the logits by one amount for all classes, so logits serve too.
    """
    weights = []
    labels = []
    for name, codes in zip(rule.targets, rule.combinations.T, strict=True):
        weights.append(by_target[name][:, codes])
        labels.append(objects(task.class_labels(name))[codes])
    return _classifier(_shifted(np.sum(weights, axis=0), rule.offsets), np.column_stack(labels))


def _levels(rule: CutPoints, weights: Array) -> Array:
    """Weights under which level k scores k × value, less the sum of the first k cuts. The value's own level wins."""
    return _shifted(weights * np.arange(len(rule.values)), -np.cumsum([0, *rule.cuts]))


def _shifted(weights: Array, offsets: Array) -> Array:
    """The weights with the offsets added to their intercepts."""
    return np.vstack([weights[:-1], weights[-1] + offsets])


def _logistic(weights: Array, labels: Array) -> Any:
    return _classifier(weights, labels, LogisticRegression)


def _classifier(weights: Array, labels: Array, kind: Any = LinearSVC) -> Any:
    if len(labels) == 2:  # For two classes, scikit-learn keeps one output: the second class's score less the first's.
        weights = np.diff(weights)
    classifier = _fitted(kind(), weights)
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
