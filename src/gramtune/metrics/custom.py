"""A user's own metric: a function of the gold and the predicted values, or a scikit-learn scorer."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gramtune.metrics.registry import METRICS, Direction, Metric, Needs
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, warn

_NAMES_OF_SCORES = ("y_score", "y_proba", "y_prob", "pred_decision")


@dataclass(frozen=True)
class _Call:
    """Calls a user's function on each resample, with the labels and scores as scikit-learn would give them.

    Attributes:
        own_labels: by label, the value that the user's data had in its place, such as 1 for "1".
    """

    function: Callable[..., float]
    needs: Needs
    own_labels: Mapping[str, Any]

    def __call__(self, scored: ScoredSet) -> Array:
        function, gold, predicted = self.inputs(scored)
        takes_weights = "sample_weight" in inspect.signature(self.function).parameters
        is_weighted = takes_weights and np.ptp(scored.sample_weight) > 0
        all_repeats = [1] if scored.repeats is None else scored.repeats.T.astype(int)
        values = []
        for repeats in all_repeats:
            rows = np.repeat(np.arange(len(gold)), repeats)
            keywords = {"sample_weight": scored.sample_weight[rows]} if is_weighted else {}
            try:
                values.append(float(function(gold[rows], predicted[rows], **keywords)))
            except ValueError as error:  # For example, these rows or the training rows lack a class.
                values.append(np.nan)
                if scored.repeats is None:
                    warn(f"The metric gives no score on some rows: {error}")
        return np.array(values)

    def inputs(self, scored: ScoredSet) -> tuple[Callable[..., float], Array, Array]:
        """The function to call, with its `y_true` and its second argument."""
        scores = None if self.needs is Needs.PREDICTIONS else self.needs.read_from(scored)
        if scored.labels is None or scored.gold.ndim == 2:
            return self.function, scored.gold, scored.predicted if scores is None else scores
        labels = scored.labels
        if self.own_labels:
            labels = np.array([self.own_labels.get(label, label) for label in labels])
        if scores is None:
            return self.function, labels[scored.gold], labels[scored.predicted]

        # scikit-learn wants the columns in the sorted order of their labels, and of two only the positive column.
        columns = np.argsort(labels[: scores.shape[1]])
        parameters = inspect.signature(self.function).parameters
        function = partial(self.function, labels=labels[columns]) if "labels" in parameters else self.function
        if len(columns) > 2:
            return function, labels[scored.gold], scores[:, columns]
        first_is_positive = "pos_label" in parameters and labels[columns[0]] == parameters["pos_label"].default
        return function, labels[scored.gold], scores[:, columns[0 if first_is_positive else 1]]


def custom_metric(metric: Any, perfect: ScoredSet, own_labels: Mapping[str, Any] | None) -> Metric:
    """The `Metric` of a user's function or scorer. Raises an `InputError` if that cannot score the targets.

    Args:
        perfect: the tuning rows, with their gold values as the predictions.
    """
    is_scorer = hasattr(metric, "_score_func")  # A scorer has no public way to tell what it was made of.
    call = (
        _scorer_call(metric, perfect, own_labels) if is_scorer else _Call(metric, Needs.PREDICTIONS, own_labels or {})
    )
    name = getattr(_unwrapped(call.function), "__name__", "metric").strip("<>")
    if not is_scorer and perfect.labels is not None and _takes_scores(metric):
        raise InputError(
            f"`{name}` takes scores, but a plain function is given the predicted labels. Give a built-in metric's "
            f'name, or `make_scorer({name}, response_method="predict_proba")`, with `greater_is_better=False` for a '
            "loss."
        )
    _check_callable(call, name, perfect)

    wrapped = Metric(f"{name}-function" if name in METRICS else name, [], call, needs=call.needs)
    greater_is_better = metric._sign > 0 if is_scorer else _prefers_high_scores(wrapped, name, perfect)
    direction: Direction = "maximize" if greater_is_better else "minimize"
    return wrapped._replace(direction=direction, fingerprint=_fingerprint(wrapped, perfect))


def _scorer_call(scorer: Any, perfect: ScoredSet, own_labels: Mapping[str, Any] | None) -> _Call:
    methods = np.atleast_1d(scorer._response_method).tolist()
    if methods[0] == "predict":
        needs = Needs.PREDICTIONS
    elif "decision_function" in methods:
        needs = Needs.SCORES
    else:
        needs = Needs.PROBABILITIES
    if not own_labels and perfect.labels is not None and not isinstance(scorer._kwargs.get("pos_label"), str):
        with suppress(ValueError):  # scikit-learn's metrics take 1 as positive, and 10 as more than 9.
            own_labels = {label: int(label) for label in perfect.labels}
    return _Call(partial(scorer._score_func, **scorer._kwargs), needs, own_labels or {})


def _unwrapped(function: Any) -> Any:
    """The function inside any `partial`, which has no name of its own."""
    while hasattr(function, "func"):
        function = function.func
    return function


def _takes_scores(function: Any) -> bool:
    return any(name in _NAMES_OF_SCORES for name in inspect.signature(_unwrapped(function)).parameters)


def _check_callable(call: _Call, name: str, perfect: ScoredSet) -> None:
    has_scores = perfect.labels is not None and (perfect.levels is not None or perfect.gold.ndim == 2)
    if call.needs is not Needs.PREDICTIONS and not has_scores:
        raise InputError(
            f"The scorer of `{name}` needs probabilities or decision values, which exist only in a study of a single "
            "target with classes or sets of labels. Use a metric of the predictions."
        )
    try:
        function, gold, predicted = call.inputs(_predicting(perfect, np.arange(len(perfect.gold)), call.needs))
        function(gold, predicted)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` cannot score these targets as `{name}(y_true, y_pred)`: {error}") from error


def _prefers_high_scores(metric: Metric, name: str, perfect: ScoredSet) -> bool:
    """A plain function states no direction. It is maximised if the gold values score higher than shuffled values."""
    shuffled = np.random.RandomState(0).permutation(len(perfect.gold))
    gain = metric(perfect) - metric(_predicting(perfect, shuffled, metric.needs))
    if gain == 0 or np.isnan(gain):
        raise InputError(
            f"`{name}` scores the gold values no better than shuffled ones, so it is unclear whether higher is "
            "better. Wrap it in `make_scorer`, whose `greater_is_better` says so."
        )
    return gain > 0


def _fingerprint(metric: Metric, perfect: ScoredSet) -> str:
    """The metric's scores of three fixed predictions, which tell it from another function of the same name."""
    # Rows are drawn with replacement, since under a mere shuffle precision always equals recall.
    draws = np.random.RandomState(0).randint(len(perfect.gold), size=(3, len(perfect.gold)))
    return " ".join(f"{metric(_predicting(perfect, rows, metric.needs)):.6g}" for rows in draws)


def _predicting(perfect: ScoredSet, rows: Array, needs: Needs) -> ScoredSet:
    """The set in which each row is predicted to have the gold value of the row that `rows` names for it."""
    predicted = perfect.predicted[rows]
    if needs is Needs.PREDICTIONS or perfect.labels is None:
        return replace(perfect, predicted=predicted)
    marks = predicted if predicted.ndim == 2 else predicted[:, None] == np.arange(len(perfect.labels))
    probabilities = (marks + 1 / marks.shape[1]) / 2
    return replace(perfect, predicted=predicted, scores=probabilities, probabilities=probabilities)
