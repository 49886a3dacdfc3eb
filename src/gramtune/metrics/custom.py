"""A user's own metric: a function of the gold and the predicted values, or a scikit-learn scorer."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.errors import InputError, warn
from gramtune.metrics.registry import METRICS, Metric, Needs
from gramtune.metrics.scored_set import ScoredSet

_NAMES_OF_SCORES = ("y_score", "y_proba", "y_prob", "pred_decision")


@dataclass(frozen=True)
class _Call:
    """Calls the function on each resample, with the labels and scores as scikit-learn would give them."""

    function: Callable[..., float]
    needs: Needs
    own_labels: Mapping[str, Any]

    def __call__(self, scored: ScoredSet) -> Array:
        function, gold, predicted = self.inputs(scored)
        weighted = np.ptp(scored.sample_weight) > 0 and "sample_weight" in inspect.signature(self.function).parameters
        values = []
        for repeats in [1] if scored.repeats is None else scored.repeats.T.astype(int):
            rows = np.repeat(np.arange(len(gold)), repeats)
            keywords = {"sample_weight": scored.sample_weight[rows]} if weighted else {}
            try:
                values.append(float(function(gold[rows], predicted[rows], **keywords)))
            except ValueError as error:  # Such as for a class that these rows lack, or that training lacks.
                values.append(np.nan)
                if scored.repeats is None:
                    warn(f"The metric gives no score on some rows: {error}")
        return np.array(values)

    def inputs(self, scored: ScoredSet) -> tuple[Callable[..., float], Array, Array]:
        scores = {Needs.SCORES: scored.scores, Needs.PROBABILITIES: scored.probabilities}.get(self.needs)
        if scored.labels is None or scored.gold.ndim == 2:
            return self.function, scored.gold, scored.predicted if scores is None else scores
        own = self.own_labels
        labels = np.array([own.get(label, label) for label in scored.labels]) if own else scored.labels
        if scores is None:
            return self.function, labels[scored.gold], labels[scored.predicted]
        columns = np.argsort(labels[: scores.shape[1]])
        parameters = inspect.signature(self.function).parameters
        function = partial(self.function, labels=labels[columns]) if "labels" in parameters else self.function
        is_first = "pos_label" in parameters and labels[columns[0]] == parameters["pos_label"].default
        return function, labels[scored.gold], scores[:, columns if len(columns) > 2 else columns[0 if is_first else 1]]


def custom_metric(metric: Any, perfect: ScoredSet, own_labels: Mapping[str, Any] | None) -> Metric:
    """`perfect` predicts the tuning rows' gold values. A bare function is maximised if that beats a shuffled copy."""
    function = metric
    needs = Needs.PREDICTIONS
    sign = 0
    if hasattr(metric, "_score_func"):  # A scorer has no public way to tell what it was made of.
        function = partial(metric._score_func, **metric._kwargs)
        sign = metric._sign
        methods = np.atleast_1d(metric._response_method).tolist()
        needs = Needs.SCORES if "decision_function" in methods else Needs.PROBABILITIES
        needs = Needs.PREDICTIONS if methods[0] == "predict" else needs
        if not own_labels and perfect.labels is not None and not isinstance(metric._kwargs.get("pos_label"), str):
            with suppress(ValueError):  # scikit-learn's metrics take 1 as positive, and 10 as more than 9.
                own_labels = {label: int(label) for label in perfect.labels}
    named = function
    while hasattr(named, "func"):  # A `partial` has no name of its own.
        named = named.func
    name = getattr(named, "__name__", "metric").strip("<>")
    if not sign and perfect.labels is not None and inspect.signature(named).parameters.keys() & _NAMES_OF_SCORES:
        raise InputError(
            f"`{name}` takes scores, but a bare function gets the predicted labels. Give a built-in metric's name, or "
            f'`make_scorer({name}, response_method="predict_proba", greater_is_better=…)`.'
        )
    has_scores = perfect.labels is not None and (perfect.levels is not None or perfect.gold.ndim == 2)
    if needs is not Needs.PREDICTIONS and not has_scores:
        raise InputError(f"The scorer of `{name}` needs scores, which only one target with classes or labels has.")

    call = _Call(function, needs, own_labels or {})
    score = Metric(f"{name}-function" if name in METRICS else name, [], call, needs=needs)
    try:
        function, gold, predicted = call.inputs(_predicting(perfect, np.arange(len(perfect.gold)), needs))
        function(gold, predicted)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` cannot score these targets as `{name}(y_true, y_pred)`: {error}") from error
    if not sign:
        shuffled = np.random.RandomState(0).permutation(len(perfect.gold))
        if not (gain := score(perfect) - score(_predicting(perfect, shuffled, needs))) or np.isnan(gain):
            raise InputError(f"`{name}` scores the gold values no better than shuffled ones. Wrap it in `make_scorer`.")
        sign = np.sign(gain)
    # Rows are drawn with replacement, since under a mere shuffle precision always equals recall.
    draws = np.random.RandomState(0).randint(len(perfect.gold), size=(3, len(perfect.gold)))
    fingerprint = " ".join(f"{score(_predicting(perfect, rows, needs)):.6g}" for rows in draws)
    return score._replace(direction="maximize" if sign > 0 else "minimize", fingerprint=fingerprint)


def _predicting(perfect: ScoredSet, rows: Array, needs: Needs) -> ScoredSet:
    """Each row is given the gold value of another, as `rows` says."""
    predicted = perfect.predicted[rows]
    if needs is Needs.PREDICTIONS or perfect.labels is None:
        return replace(perfect, predicted=predicted)
    marks = predicted if predicted.ndim == 2 else predicted[:, None] == np.arange(len(perfect.labels))
    probabilities = (marks + 1 / marks.shape[1]) / 2
    return replace(perfect, predicted=predicted, scores=probabilities, probabilities=probabilities)
